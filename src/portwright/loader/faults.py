"""The faults of load graphs, as findings. The same words serve `audit`, `doctor` and `test`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from portwright.loader.export_faults import not_exported
from portwright.loader.files import File
from portwright.loader.graph import Link, LoadGraph
from portwright.loader.origins import origin_of
from portwright.model.findings import Finding
from portwright.model.wording import listing


def _is_windows(file: File) -> bool:
    return bool(file.binary and file.binary.format == "PE")


def missing(name: str, parent: str, path: str | None, *, windows: bool, here: bool) -> Finding:
    """`here` is for the user of this machine. Otherwise the reader maintains the package."""
    clean = "which a new Windows does not have" if windows else "which not every Linux has"
    message = f"{parent} needs {name}, {'which was not found' if here else clean}."
    code = "missing-dll" if windows else "missing-library"
    hint = (
        "Install the package that has it, or install this one again if it should have brought it."
        if here
        else "Bundle it with `portwright repair --add-path DIR`, or require the wheel that has it."
    )
    if origin := origin_of(name):
        message += f" It comes from {origin.source}."
        hint = origin.to_get if here else origin.to_ship
        code = "debug-runtime" if origin.kind == "debug" and "debug" in origin.source else code
    return Finding(code, "error", message, hint, path, remedy=None if here or origin else "bundle")


def damaged(file: File, hint: str) -> Finding:
    message = f"{file.name} is damaged, or is not a binary: {file.damage or 'it has no header'}."
    return Finding("bad-binary", "error", message, hint, file.path)


def _unusable(link: Link, file: File) -> Finding:
    start = f"{link.parent.name} needs {link.need.name}, but {file.path}"
    wanted = link.parent.binary
    if file.binary and wanted and file.binary.format == wanted.format:
        message = f"{start} is for {file.binary.machine}, not {wanted.machine}."
        hint = f"Replace it with the {wanted.machine} build."
        return Finding("wrong-architecture", "error", message, hint, link.parent.path)
    message = f"{start} is not a library that can be loaded: {file.damage or 'it has no header'}."
    return Finding(
        "bad-binary", "error", message, "Replace it with a whole copy.", link.parent.path
    )


def _lacking(link: Link, file: File) -> Finding:
    names = [f"ordinal {name[1:]}" if name[0] == "#" else name for name in link.lacking]
    what = listing(names) if _is_windows(file) else f"the version {listing(names)}"
    message = f"{link.parent.name} needs {what} from {link.need.name}, which {file.path} lacks."
    hint = "It was built against another version of that library. Use that one, or build it again."
    code = "missing-symbol" if _is_windows(file) else "missing-version"
    return Finding(code, "error", message, hint, link.parent.path)


def link_fault(link: Link, *, here: bool) -> Finding | None:
    if link.unusable:
        finding = _unusable(link, link.unusable)
    elif link.missing:
        parent, windows = link.parent, _is_windows(link.parent)
        finding = missing(link.need.name, parent.name, parent.path, windows=windows, here=here)
    elif link.lacking and link.file:
        finding = _lacking(link, link.file)
    elif link.lacking and link.lookup:
        finding = not_exported(link, link.lookup)
    else:
        return None
    if link.delayed:
        message = f"{finding.message} It is delay-loaded, so only a call into it will fail."
        finding = replace(finding, severity="warning", message=message)
    return replace(finding, chain=link.names)


def symbol_fault(chain: Sequence[File], symbols: Sequence[str]) -> Finding:
    hint = "Link the library that defines it, in the version that the headers came from."
    if all(symbol.startswith(("Py", "_Py")) for symbol in symbols):
        hint = "It was built for another Python. Install it again with this one's pip."
    elif any(symbol.startswith(("_ZTVN10__cxxabiv1", "__gxx_personality")) for symbol in symbols):
        hint = "It is C++ that was linked as C. Link it with g++, or add -lstdc++."
    elif any("B5cxx11" in symbol or "__cxx11" in symbol or "Ss" in symbol for symbol in symbols):
        hint += " Both must agree on _GLIBCXX_USE_CXX11_ABI."
    message = f"{chain[-1].name} needs {listing(symbols)}, which none of its libraries defines."
    names = tuple(file.name for file in chain)
    return Finding("missing-symbol", "error", message, hint, chain[-1].path, chain=names)


def distinct(graphs: Iterable[LoadGraph]) -> Iterator[tuple[Link, int]]:
    """One link for each thing that is wrong, with the number of other files that it affects."""
    groups: dict[object, list[Link]] = {}
    for link in (link for graph in graphs for link in graph.links):
        if link.missing or link.lacking:
            key = link.need.name.lower(), link.unusable, link.lacking and (link.parent, link.file)
            groups.setdefault(key, []).append(link)
    for links in groups.values():
        yield min(links, key=lambda link: link.delayed), len({link.parent for link in links}) - 1


def undefined(graphs: Iterable[LoadGraph]) -> Iterator[tuple[tuple[File, ...], tuple[str, ...]]]:
    """Each file with undefined symbols, once."""
    found = {chain[-1]: (chain, names) for graph in graphs for chain, names in graph.undefined}
    return iter(found.values())
