"""Explaining the errors of the compilers and the linker."""

from __future__ import annotations

import mmap
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.build.working_copy import WorkingCopy
from portwright.host.process import last_lines
from portwright.model.findings import Finding
from portwright.model.wording import truncated_list
from portwright.toolchain.wrappers.compile_log import CompileFailure

# An error of clang, lld or gfortran: its file and line if it has them, its message, and the lines
# quoted beneath it.
ERROR = re.compile(
    r"^(?:(.+?):(\d+):\d+|\S+): (?:[Ff]atal )?[Ee]rror: (.*)((?:\n(?: *\d* \||>>>).*)*)", re.M
)
PATCH_HINT = "Fix the source, or list a patch in the `patches` setting."
LIBRARY_HINT = (
    "If conda-forge has it, name its package with --library NAME. If not, build it as one of the "
    "`source-libraries`, or give --library-prefix DIR."
)
# gfortran quotes the source first, and gives its message last.
_GFORTRAN_ERROR = re.compile(
    r"(?m)^(.+:\d+:\d+)(?:-\d+)?:\n\n((?:.* \|.*\n)+)((?:Fatal )?Error: .*)"
)
_UNDEFINED = re.compile(r"undefined symbol: (?:__declspec\(dllimport\) )?([^'\n]+)")
_MISSING_LIBRARY = re.compile(
    r"(?:unable to find library|library not found for) -l(.+)|could not open '(.+?)'"
)
_VISUAL_STUDIO_HEADER = re.compile(r"(atl|afx|ppl|concrt|concurrent_|winrt/).*\.h")
_VISUAL_STUDIO_LIBRARY = re.compile(
    r"(?i)((lib)?(ucrt|vcruntime|concrt)|msvcp?rt|libcp?mt|legacy_stdio_\w+|atls|mfc\w+)[d\d]*\.lib"
)
_ADD_TO_SDK = (
    "Add that part of Visual Studio to the SDK's folder. xwin has ATL with --include-atl, and the "
    "debug runtime with --include-debug-libs."
)
_PLACES_SHOWN = 100


def _has_msvc_cxx_names(library: Path, name: str) -> bool:
    """Return whether a library defines a function of this name, as MSVC would mangle it."""
    if library.suffix.lower() != ".lib" or not library.stat().st_size:
        return False
    word = re.sub(r"<.*>", "", name.partition("(")[0]).rpartition("::")[2].split()[-1:]
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        # ?name@, or ??0name@ and the like for constructors, destructors and templates.
        pattern = rb"\?(\?[0-9$])?" + re.escape("".join(word).lstrip("~").encode()) + b"@"
        return bool(re.search(pattern, data))


def _header_cause(header: str, source: WorkingCopy, *, msvc_abi: bool) -> tuple[str, str, str]:
    """Return the code, message and hint for a header that was not found."""
    if _VISUAL_STUDIO_HEADER.fullmatch(header.lower()):
        if msvc_abi:
            message = f"<{header}> comes with Visual Studio, but your copy of the SDK lacks it."
            return "incomplete-sdk", message, _ADD_TO_SDK
        return (
            "needs-msvc",
            f"<{header}> comes only with Visual Studio.",
            "Turn this part of the project off, try --abi msvc --sdk DIR, or build it on Windows "
            "with Visual Studio.",
        )
    hint = LIBRARY_HINT
    ending = "/" + re.sub(r"^(\.\.?/)+", "", header.replace("\\", "/"))
    if own := sorted(file for file in source.files if str(file).endswith(ending)):
        place = os.path.relpath(own[0], source.project)
        hint = f"The project has {place}, but this build doesn't search that folder. {hint}"
    return "missing-library", f"The header {header} was not found.", hint


def _undefined_cause(error: str, failure: CompileFailure) -> tuple[str, str, str]:
    symbol = _UNDEFINED.search(error)
    name = symbol[1] if symbol else ""
    is_cxx = "(" in name or "::" in name
    msvc = [path.name for path in failure.libraries if is_cxx and _has_msvc_cxx_names(path, name)]
    is_msvcs = msvc or re.search(r"__cdecl|^\?|__CxxFrameHandler|type_info::`vftable", name)
    if is_msvcs and not failure.msvc_abi:
        return (
            "needs-msvc-abi",
            f"{msvc[0] if msvc else 'A library'} has a C++ interface in MSVC's ABI ({name}), "
            "which Portwright's MinGW-ABI compiler can't link to.",
            "Use the library's C interface, build it as one of the `source-libraries`, or build "
            "with --abi msvc --sdk DIR and your copy of Microsoft's SDK.",
        )
    return (
        "link-error",
        f"Linking failed: undefined symbol {name}.",
        "No file or library in the link defines it. A source file or a library may be left out for "
        "this target, or a library's version may not be the one that the project expects.",
    )


def _cause(error: str, failure: CompileFailure, source: WorkingCopy) -> tuple[str, str, str]:
    """Return the code, message and hint for one error message of the compiler or linker."""
    if header := re.match(r"'(.+)' file not found", error):
        return _header_cause(header[1], source, msvc_abi=failure.msvc_abi)
    if _MISSING_LIBRARY.match(error):
        matches = _MISSING_LIBRARY.findall(failure.errors)
        names = list(dict.fromkeys(one or other for one, other in matches))
        which = (
            f"library {names[0]} was"
            if len(names) == 1
            else f"libraries {truncated_list(names, 8)} were"
        )
        if failure.msvc_abi and all(map(_VISUAL_STUDIO_LIBRARY.fullmatch, names)):
            return "incomplete-sdk", f"The {which} not found in the SDK.", _ADD_TO_SDK
        return "missing-library", f"The {which} not found.", LIBRARY_HINT
    if absent := re.match(r"no such file or directory: '(.+)'", error):
        hint = "If an earlier step should have made it, look in the log for why it didn't."
        return "build-failed", f"The build uses the file {absent[1]}, which is not there.", hint
    if "undefined symbol" in error:
        return _undefined_cause(error, failure)
    if error.startswith("duplicate symbol"):
        hint = "Two of the link's files or libraries define it. The log names both."
        return "link-error", f"Linking failed: {error}.", hint
    return "compile-error", f"Compilation failed: {error.rstrip('.')}.", PATCH_HINT


def _hint_by_place(file: Path | None, source: WorkingCopy) -> str:
    """Advise on a compile error by whose code it is in."""
    if file is None:
        return (
            "The compiler rejected its command, not a line of the source. The log has the command."
        )
    if file in source.files:
        return PATCH_HINT
    if file.is_relative_to(source.tree):
        return "The build generated this file. The tool that wrote it may be too new or too old."
    return (
        "The error is in a header that is not the project's own. Its version may not be one that "
        "the project supports, or a macro of the project's may clash with it."
    )


def _explain(source: WorkingCopy, failure: CompileFailure, error: re.Match[str]) -> Finding:
    code, message, hint = _cause(error[3] or "#error", failure, source)
    file = Path(os.path.normpath(failure.cwd / error[1])) if error[1] else None
    if code == "compile-error":
        hint = _hint_by_place(file, source)
    path = source.shorten_paths(str(file)) if file else None
    line = int(error[2]) if error[2] else None
    excerpt = source.shorten_paths("\n".join(text[:300] for text in error[0].splitlines()[:6]))
    return Finding(code, "error", source.shorten_paths(message), hint, path, line, excerpt)


def errors_of(failure: CompileFailure) -> Iterator[re.Match[str]]:
    """Yield each error of a call, without the driver's remarks that a tool has failed."""
    text = _GFORTRAN_ERROR.sub(r"\1: \3\n\2", failure.errors)
    errors = list(ERROR.finditer(text))
    yield from errors[:1]
    yield from (e for e in errors[1:] if not re.match(r"too many errors|\w+ command failed", e[3]))


def explain_compile_failure(source: WorkingCopy, failure: CompileFailure) -> Finding:
    """Explain the first error of a compile or link, with its source line."""
    if error := next(errors_of(failure), None):
        return _explain(source, failure, error)
    hint = "If the machine ran out of memory, set CMAKE_BUILD_PARALLEL_LEVEL=1."
    excerpt = source.shorten_paths(last_lines(failure.errors))
    message = "The compiler crashed or was killed."
    return Finding("compile-error", "error", message, hint, excerpt=excerpt)


def group_errors(errors: Sequence[tuple[str, Finding]]) -> list[Finding]:
    """Merge errors, each given with the compiler's message, into one finding for each kind."""
    kinds: dict[str, dict[str, Finding]] = defaultdict(dict)
    for text, finding in errors:
        # Errors are of one kind if only the names in them differ.
        kind = re.sub(r"'[^']*'|`[^`]*`|\d+|(?<=symbol: ).*|; .*| \[-W.*| \(aka .*", "", text)
        place = f"{finding.path}:{finding.line}: " if finding.path else ""
        kinds[kind].setdefault(f"{place}{text[:200]}", finding)
    findings = []
    for places in sorted(kinds.values(), key=len, reverse=True):
        first = next(iter(places.values()))
        if len(places) > 1:
            rows = list(places)[:_PLACES_SHOWN]
            if len(places) > _PLACES_SHOWN:
                rows.append(f"and {len(places) - _PLACES_SHOWN} more, which the log has")
            message = f"{first.message} There are {len(places)} errors of this kind."
            first = replace(first, message=message, excerpt="\n".join(rows))
        findings.append(first)
    return findings


def explain_every_error(source: WorkingCopy, failures: Sequence[CompileFailure]) -> list[Finding]:
    """Explain all the errors of a build that kept going, grouped by kind."""
    errors = ((error, failure) for failure in failures for error in errors_of(failure))
    return group_errors([(source.shorten_paths(e[3]), _explain(source, f, e)) for e, f in errors])
