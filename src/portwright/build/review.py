"""The warnings about a build that succeeded."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from portwright.build.compile_errors import explain_compile_failure
from portwright.build.diagnosis import diagnose_compile_failure, explain_configuration
from portwright.build.working_copy import WorkingCopy
from portwright.ecosystem.catalogue import Need
from portwright.formats.wheel import Wheel
from portwright.model.findings import Finding
from portwright.model.settings import Settings
from portwright.model.wording import truncated_list
from portwright.toolchain.args.dropped import effect_of_dropping
from portwright.toolchain.wrappers.compile_log import CompileLog

_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_ROWS_SHOWN = 8
# Every CPU that runs Windows 11 has these.
_UNIVERSAL = {"-msse3", "-mssse3", "-msse4.1", "-msse4.2", "-mcrc32", "-mpopcnt", "-mcx16"}


def _nothing_compiled(source: WorkingCopy, settings: Settings) -> list[Finding]:
    own = (path for path in source.files if path.is_relative_to(source.project))
    native = sorted(path for path in own if path.suffix in _NATIVE_SOURCES)
    if not native:
        return []
    finding = Finding(
        "nothing-compiled",
        "note" if settings.allow_pure else "warning",
        "The project has native sources, but its wheel is pure Python.",
        "It may turn its extensions off on this platform, or need a variable to turn them on.",
        native[0].relative_to(source.project).as_posix(),
    )
    return [finding]


def review_wheel(
    source: WorkingCopy, compile_log: CompileLog, wheel: Wheel, output: str, settings: Settings
) -> list[Finding]:
    """Report native code that the backend left out of a wheel without failing."""
    if compile_log.real_failures:
        cause = explain_compile_failure(source, compile_log.real_failures[0])
    elif wheel.is_native:
        return []
    elif error := explain_configuration(output):
        cause = error.finding
    else:
        return _nothing_compiled(source, settings)
    if wheel.is_native and compile_log.linked:
        message = f"The build went on without a part that did not compile. {cause.message}"
        return [replace(cause, code="optional-part-failed", severity="warning", message=message)]
    fallback = replace(
        cause,
        code="pure-fallback",
        severity="warning" if settings.allow_pure else "error",
        message=f"The build fell back to pure Python. {cause.message}",
        hint=f"{cause.hint} --allow-pure accepts the wheel as it is.",
    )
    return [fallback]


def left_out_for(
    source: WorkingCopy, compile_log: CompileLog, wheel: Wheel, output: str
) -> list[Need]:
    """List what was lacking for the native code that the backend left out."""
    # A setup.py may try for a library with a probe, and build no extension if that fails.
    failures = compile_log.real_failures if wheel.is_native else compile_log.failures
    causes = [diagnose_compile_failure(source, failure) for failure in failures]
    if not wheel.is_native and (error := explain_configuration(output)):
        causes.append(error)
    return list(dict.fromkeys(need for cause in causes for need in cause.needs))


def _dropped_options(compile_log: CompileLog) -> Iterator[Finding]:
    if compile_log.native_options:
        yield Finding(
            "march-native",
            "warning",
            f"{', '.join(sorted(compile_log.native_options))} was ignored, so that the result does "
            "not depend on this machine's CPU.",
            "To require newer CPUs on purpose, set CFLAGS and CXXFLAGS to -march=x86-64-v3.",
        )
    if compile_log.serial_openmp:
        yield Finding(
            "no-openmp",
            "warning",
            "-fopenmp was ignored, so any parallel loops run on one thread.",
            "For this target, OpenMP is a library: add --library llvm-openmp.",
        )


def _ignored_options(source: WorkingCopy, compile_log: CompileLog) -> Iterator[Finding]:
    effects = {
        option: effect
        for option in compile_log.dropped_options
        if (effect := effect_of_dropping(option))
    }
    if not effects:
        return
    files = filter(None, map(compile_log.dropped_options.get, effects))
    file = next((file for file in files if file in source.files), None)
    yield Finding(
        "option-ignored",
        "warning",
        f"The build went on without {truncated_list(list(effects))}, so the result may not be "
        "what was meant.",
        "If that matters, pass clang's own option in its place. -v shows each command that ran.",
        os.path.relpath(file, source.project) if file else None,
        excerpt="\n".join(f"{option}: {effect}" for option, effect in effects.items()),
    )


def _duplicate_symbols(compile_log: CompileLog) -> Iterator[Finding]:
    if compile_log.merged_symbols:
        yield Finding(
            "duplicate-symbols",
            "warning",
            f"Several files define {truncated_list(sorted(compile_log.merged_symbols))}. The first "
            "definition was kept, as link.exe does for `inline` functions.",
            "If they are not the same inline function, rename one or make it static.",
        )


def _added_features(source: WorkingCopy, compile_log: CompileLog) -> Iterator[Finding]:
    rows = [
        f"{os.path.relpath(file, source.project)}: {' '.join(features)}"
        for file, features in sorted(compile_log.added_features.items())
        if not _UNIVERSAL.issuperset(features)
    ]
    if rows:
        yield Finding(
            "cpu-features",
            "warning",
            "These files use intrinsics of newer CPUs. Unlike cl, clang may then use such "
            "instructions anywhere in them.",
            "That is safe if the code that checks the CPU is in other files. If not, mark the "
            'functions that need them with __attribute__((target("..."))).',
            excerpt="\n".join(rows),
        )


def _truncated_pointers(source: WorkingCopy, compile_log: CompileLog) -> Iterator[Finding]:
    casts = [
        (os.path.relpath(file, source.project), line, warning)
        for (file, line), warning in sorted(compile_log.narrow_casts.items())
        if file.is_relative_to(source.tree)
    ]
    if not casts:
        return
    rows = [f"{path}:{line}: {warning[:200]}" for path, line, warning in casts[:_ROWS_SHOWN]]
    if len(casts) > _ROWS_SHOWN:
        rows.append(f"and {len(casts) - _ROWS_SHOWN} more")
    first_path, first_line, _ = casts[0]
    yield Finding(
        "pointer-truncated",
        "warning",
        "The compiler warns that a pointer is converted to or from a narrower integer. If the "
        "integer holds an address, the upper half is lost, and using it crashes.",
        "Use uintptr_t or intptr_t. On Windows, `long` has only 32 bits.",
        first_path,
        first_line,
        excerpt="\n".join(rows),
    )


def _unanswered_probes(compile_log: CompileLog) -> Iterator[Finding]:
    if compile_log.not_run:
        yield Finding(
            "probe-not-run",
            "warning",
            f"The build tried to run {truncated_list(compile_log.not_run)}, which nothing here can "
            "run. It went on as if that had failed, so it may have left a feature out.",
            "The log shows each of CMake's checks. Give the right result of one with -C "
            "cmake.define.NAME=VALUE.",
        )


def review_compiles(source: WorkingCopy, compile_log: CompileLog) -> list[Finding]:
    """Report the options that were dropped or added, and the compiler's most serious warnings."""
    return [
        *_dropped_options(compile_log),
        *_ignored_options(source, compile_log),
        *_unanswered_probes(compile_log),
        *_duplicate_symbols(compile_log),
        *_added_features(source, compile_log),
        *_truncated_pointers(source, compile_log),
    ]
