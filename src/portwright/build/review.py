"""What deserves saying about a build that ended well."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from portwright.build.diagnosis import explain_configuration, explain_refusal
from portwright.build.workshop import Workshop
from portwright.formats.wheel import Wheel
from portwright.model.findings import Finding
from portwright.model.settings import Job

_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_ROWS_SHOWN = 8
# Every CPU that runs Windows 11 has these.
_UNIVERSAL = {"-msse3", "-mssse3", "-msse4.1", "-msse4.2", "-mcrc32", "-mpopcnt", "-mcx16"}


def _lost_extensions(job: Job, workshop: Workshop, wheel: Wheel, output: str) -> list[Finding]:
    journal = workshop.journal
    refusals = journal.real_refusals
    cause = explain_refusal(workshop, refusals[0]) if refusals else None
    if cause := cause or (None if wheel.is_native else explain_configuration(output)):
        if wheel.is_native and journal.linked:
            message = f"The build went on without a part that did not compile. {cause.message}"
            return [
                replace(cause, code="optional-part-failed", severity="warning", message=message)
            ]
        return [
            replace(
                cause,
                code="pure-fallback",
                severity="warning" if job.settings.allow_pure else "error",
                message=f"The build fell back to pure Python. {cause.message}",
                hint=f"{cause.hint} --allow-pure accepts the wheel as it is.",
            )
        ]
    if wheel.is_native:
        return []
    own = (path for path in journal.original if path.is_relative_to(workshop.project))
    if source := min((path for path in own if path.suffix in _NATIVE_SOURCES), default=None):
        return [
            Finding(
                "nothing-compiled",
                "note" if job.settings.allow_pure else "warning",
                "The project has native sources, but its wheel is pure Python.",
                "It may turn its extensions off on this platform, or need a variable to turn them "
                "on.",
                source.relative_to(workshop.project).as_posix(),
            )
        ]
    return []


def _native_options(workshop: Workshop) -> Iterator[Finding]:
    if options := workshop.journal.native_options:
        yield Finding(
            "march-native",
            "warning",
            f"{', '.join(sorted(options))} was ignored, so that the wheel does not depend on this "
            "machine's CPU.",
            "To require newer CPUs on purpose, set CFLAGS and CXXFLAGS to -march=x86-64-v3.",
        )


def _serial_openmp(workshop: Workshop) -> Iterator[Finding]:
    if workshop.journal.serial_openmp:
        yield Finding(
            "no-openmp",
            "warning",
            "-fopenmp was ignored, so any parallel loops run on one thread.",
            "For this target, OpenMP comes from conda-forge: add --library llvm-openmp.",
        )


def _merged_symbols(workshop: Workshop) -> Iterator[Finding]:
    if symbols := sorted(workshop.journal.merged_symbols):
        yield Finding(
            "duplicate-symbols",
            "note",
            f"Several files define {', '.join(symbols[:3])}{' and more' * (len(symbols) > 3)}. "
            "The first definition was kept, as link.exe does for `inline` functions.",
            "If they are not the same inline function, rename one or make it static.",
        )


def _added_features(workshop: Workshop) -> Iterator[Finding]:
    rows = [
        f"{os.path.relpath(source, workshop.project)}: {' '.join(features)}"
        for source, features in sorted(workshop.journal.added_features.items())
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


def truncated_pointers(workshop: Workshop) -> Iterator[Finding]:
    """Report the compiler's warnings of addresses that are kept in too few bits."""
    places = [
        (os.path.relpath(file, workshop.project), line, warning)
        for (file, line), warning in sorted(workshop.journal.narrow_casts.items())
        if file.is_relative_to(workshop.tree)
    ]
    if not places:
        return
    rows = [f"{path}:{line}: {warning[:200]}" for path, line, warning in places[:_ROWS_SHOWN]]
    if more := places[_ROWS_SHOWN:]:
        rows.append(f"and {len(more)} more")
    yield Finding(
        "pointer-truncated",
        "warning",
        "The compiler warns that a pointer is converted to or from a narrower integer. If the "
        "integer holds an address, the upper half is lost, and using it crashes.",
        "Use uintptr_t or intptr_t. On Windows, `long` has only 32 bits.",
        *places[0][:2],
        excerpt="\n".join(rows),
    )


def review_build(job: Job, workshop: Workshop, wheel: Wheel, output: str) -> list[Finding]:
    return [
        *_lost_extensions(job, workshop, wheel, output),
        *_native_options(workshop),
        *_serial_openmp(workshop),
        *_merged_symbols(workshop),
        *_added_features(workshop),
        *truncated_pointers(workshop),
    ]
