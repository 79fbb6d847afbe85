"""The finding for an import that a DLL of Windows or Python does not export."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from portwright.loader.exports import ONLY_IN_WINE, ExportLookup, exporters_of, list_name
from portwright.loader.graph import LoadEdge
from portwright.model.findings import Finding, Severity
from portwright.model.wording import join_words, truncated_list

PYTHON_HINT = (
    "Build it with the headers and import library of the oldest Python that it is for, and "
    "use only what that Python exports on Windows."
)
_PATCH_HINT = "Avoid that part of Python's API, or exclude those releases with Requires-Python."
_RUNTIME_HINT = (
    "Check its declaration and the import library: some C functions exist only in headers or "
    "static libraries. If only a newer runtime has it, build against an older one."
)
_WINDOWS_HINT = (
    "Check its spelling, and which DLL Microsoft's documentation gives for it. If it is "
    "undocumented or very new, look it up with GetProcAddress."
)
_WINE_HINT = "Only Wine has it. Look it up with GetProcAddress, and do without it on Windows."


def _ranges(releases: Sequence[str], chosen: Collection[str]) -> str:
    """List the chosen releases, writing consecutive ones as "3.12.0 to 3.12.9"."""
    runs = [list(run) for is_chosen, run in groupby(releases, chosen.__contains__) if is_chosen]
    return join_words(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)


def _hint(edge: LoadEdge, name: str, is_absent: bool) -> str:
    """Return the hint for one symbol. `is_absent` is False if some patch releases have it."""
    stem = list_name(edge.need.name)
    if stem.startswith("python"):
        return PYTHON_HINT if is_absent else _PATCH_HINT
    if ONLY_IN_WINE.match(name):
        return _WINE_HINT
    if stem.startswith(("ucrtbase", "vcruntime", "msvcrt")):
        return _RUNTIME_HINT  # naming another C runtime that has it would invite mixing the two
    if edge.parent.binary and (homes := exporters_of(name, edge.parent.binary.machine)):
        return f"{name} is in {join_words(homes)}. Correct the import library or the DLL's name."
    return _WINDOWS_HINT


def not_exported(edge: LoadEdge, lookup: ExportLookup) -> Finding:
    """Report `edge.missing_symbols`. It is a warning if only some patch releases miss them."""
    absent = [name for name in edge.missing_symbols if name in lookup.absent]
    names = absent or edge.missing_symbols
    them = "it" if len(names) == 1 else "them"
    message = f"{edge.parent.name} needs {truncated_list(names)} from {edge.need.name}, which "
    if lookup.releases:
        affected = {release for name in names for release in lookup.missing_symbols[name]}
        if any(lookup.missing_symbols[name] != affected for name in names):
            them = "all of them"
        product = "Python" if list_name(edge.need.name).startswith("python") else "version"
        message += f"does not export {them} in {product} {_ranges(lookup.releases, affected)}."
    else:
        message += f"is not known to export {them} on any Windows."
    hint = _hint(edge, names[0], bool(absent))
    severity: Severity = "error" if absent else "warning"
    return Finding("missing-symbol", severity, message, hint, edge.parent.path)
