"""What a build's sanitizers reached, and the options for sanitizers that it was not set up for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from portwright.formats.archive import open_zip
from portwright.formats.wheel import Wheel
from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.model.wording import truncated_list
from portwright.runners.base import inherited_variables
from portwright.toolchain.args.instrumenting import kinds_of
from portwright.toolchain.sanitizers.binaries import is_binary, kinds_in
from portwright.toolchain.sanitizers.kinds import KINDS, instrumented_for
from portwright.toolchain.wrappers.compile_log import CompileLog

_NOT_INSTRUMENTED = {
    r"\.rlib": "Rust",
    r"\.(f|for|ftn|fpp|f\d\d)": "Fortran",
    r"\.cu": "CUDA's code for the GPU",
    r"\.(s|asm)": "assembly",
}
_MISSING_RUNTIME = re.compile(r"(?:cannot|could not) open .*clang_rt\.(profile|[a-z]+san)")
_RUNTIME_KINDS = {
    **{"asan": "address", "ubsan": "undefined", "profile": "coverage"},
    **{"tsan": "thread", "msan": "memory", "lsan": "leak"},
}
_ASKS_FOR_DEBUG_INFORMATION = re.compile(r"-g(gdb|dwarf-)?[1-5]?|[/-]Z[7iI]")


def _refusal(what: str, kinds: Collection[str]) -> Finding:
    hint = f"Turn it off in the project. Portwright can build with {', '.join(KINDS)}."
    if set(kinds) <= set(KINDS):
        options = " ".join(f"--sanitize {kind}" for kind in sorted(kinds))
        hint = f"Add {options}, which also reads its results, or turn it off in the project."
    message = f"The project compiles with {what}, which needs a runtime that this build lacks."
    return Finding("no-sanitizer", "error", message, hint)


def explain_missing_runtime(compile_log: CompileLog, *, failed: bool) -> Finding | None:
    """Refuse a sanitizer that the project's own build asks for, and the job doesn't."""
    if options := sorted(compile_log.instrumenting_options):
        return _refusal(" ".join(options), {kind for o in options for kind in kinds_of(o)})
    # CMake and Meson stop at their first check of the compiler.
    if failed and compile_log.failures and not compile_log.outputs:
        missing = _MISSING_RUNTIME.search(compile_log.failures[-1].errors)
        if missing:
            kind = _RUNTIME_KINDS.get(missing[1], missing[1])
            return _refusal("coverage" if kind == "coverage" else f"the {kind} sanitizer", [kind])
    return None


def _binaries(output: Wheel | Path) -> Iterator[tuple[str, bytes]]:
    if isinstance(output, Wheel):
        with open_zip(output.path) as archive:
            files = ((name, archive.read(name)) for name in output.members)
            yield from (file for file in files if is_binary(file[1]))
    else:
        files = ((p.name, p.read_bytes()) for p in sorted(output.rglob("*")) if p.is_file())
        yield from (file for file in files if is_binary(file[1]))


def _other_languages(compile_log: CompileLog) -> list[str]:
    suffixes = {path.suffix.lower() for each in compile_log.compiles for path in each.sources}
    suffixes.update(Path(name).suffix for name in compile_log.linked_libraries)
    return [
        language
        for pattern, language in _NOT_INSTRUMENTED.items()
        if any(re.fullmatch(pattern, suffix) for suffix in suffixes)
    ]


def _debug_information_note(job: Job) -> Iterator[Finding]:
    variables = {**inherited_variables(), **job.settings.environment}
    for name in ("CFLAGS", "CXXFLAGS", "CL", "_CL_"):
        for option in filter(
            _ASKS_FOR_DEBUG_INFORMATION.fullmatch, variables.get(name, "").split()
        ):
            yield Finding(
                "debug-information-moved",
                "note",
                f"{option} in {name} added to the symbols that are kept beside the build. The "
                "binaries themselves are stripped, as in any release.",
                "--debug builds with no optimization, and leaves the information in them.",
            )
            return


def review_instrumentation(
    job: Job, compile_log: CompileLog, output: Wheel | Path
) -> list[Finding]:
    """Say which parts of a finished build its sanitizers can't see."""
    if refusal := explain_missing_runtime(compile_log, failed=False):
        return [refusal]
    asked = instrumented_for(job.settings)
    if not asked:
        is_debug = job.settings.debug or job.settings.profile == "debug"
        return [] if is_debug or not compile_log.linked else list(_debug_information_note(job))
    found = {name: kinds_in(content) for name, content in _binaries(output)}
    languages = _other_languages(compile_log)
    if missing := asked.difference(*found.values()):
        reason = f" It can't see {truncated_list(languages)}." if languages else ""
        return [
            Finding(
                "nothing-instrumented",
                "error",
                f"No code was instrumented for --sanitize {' or '.join(sorted(missing))}, so a "
                f"test would show nothing.{reason}",
                "It works on the C and C++ that this build compiles. -v shows each command.",
            )
        ]
    unseen = [*languages, *(name for name, kinds in found.items() if not kinds)]
    unseen += (f"the source library {name}" for name in job.settings.source_libraries)
    unseen += (f"the library {name}" for name in (*job.settings.libraries, *job.found.libraries))
    if not unseen:
        return []
    message = f"Not instrumented: {truncated_list(unseen)}."
    hint = "The tests show faults and coverage only in the C and C++ that this build compiled."
    return [Finding("partly-instrumented", "warning", message, hint)]
