"""The findings for what is wrong in a load graph, shared by `audit`, `doctor` and `test`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from portwright.ecosystem.symbols import list_symbols, owner_of
from portwright.ecosystem.system_packages import LINUX_MANAGERS, Manager, install_for_loading
from portwright.loader import macos_findings
from portwright.loader.export_findings import not_exported
from portwright.loader.files import BinaryFile
from portwright.loader.graph import LoadEdge, LoadGraph
from portwright.loader.origins import LibraryOrigin, origin_of
from portwright.model.findings import Finding
from portwright.model.wording import truncated_list

_INSTALL_IT = "Install the package that provides it, or reinstall this one if it should include it."


def _bundle_hint(origin: LibraryOrigin | None, *, in_wheel: bool) -> str:
    """Advise a maintainer to ship a library, and say what else would do."""
    if in_wheel:
        advice = "Bundle it with `portwright repair --add-path DIR`"
        alternative = origin.alternative if origin else "require the wheel that has it"
    else:
        advice = "Ship it where the loader looks"
        alternative = origin.alternative if origin else None
    hint = f"{advice}, or {alternative}." if alternative else f"{advice}."
    if origin and origin.kind == "vc-redist":
        hint += " Pass --vc-redist if your users are sure to have it."
    return hint


def hint_for_user(name: str, managers: Sequence[Manager] = LINUX_MANAGERS) -> str:
    """Say how to get a library that is missing on the user's machine."""
    if commands := install_for_loading(name, managers):
        return f"Install the system's package of it: run {commands}."
    origin = origin_of(name)
    return origin.user_hint if origin else _INSTALL_IT


def missing_library(
    name: str,
    parent: str,
    path: str | None,
    *,
    windows: bool,
    on_this_machine: bool,
    in_wheel: bool = True,
    linked: bool = True,
) -> Finding:
    """Report that `parent` needs a library that is missing.

    With `on_this_machine`, it is missing on this machine and the hint is for a user. Otherwise it
    is missing on a clean machine and the hint is for the maintainer, who can bundle it if it is
    `in_wheel`. A library that is not `linked` is only named in the parent's strings.
    """
    origin = origin_of(name)
    if on_this_machine:
        problem = "was not found"
    elif windows:
        problem = "a clean Windows does not have"
    else:
        problem = "not every Linux has"
    message = f"{parent} {'needs' if linked else 'may load'} {name}, which {problem}."
    if origin:
        message += f" It comes from {origin.source}."
    code = "missing-dll" if windows else "missing-library"
    if origin and origin.kind == "debug":
        code = "debug-runtime"
    if on_this_machine:
        return Finding(code, "error", message, hint_for_user(name), path)
    if origin and origin.maintainer_hint:
        return Finding(code, "error", message, origin.maintainer_hint, path)
    hint = _bundle_hint(origin, in_wheel=in_wheel)
    return Finding(code, "error", message, hint, path, remedy="bundle" if in_wheel else None)


def damaged_binary(file: BinaryFile, hint: str) -> Finding:
    """Report a file that is named like a binary but can't be read as one."""
    message = f"{file.name} is damaged, or is not a binary: {file.damage or 'it has no header'}."
    return Finding("bad-binary", "error", message, hint, file.path)


def _unusable(edge: LoadEdge, file: BinaryFile) -> Finding:
    """Report a library that was found, but is damaged or for another architecture."""
    start = f"{edge.parent.name} needs {edge.need.name}, but {file.path}"
    wanted = edge.parent.binary
    if file.binary and wanted and (file.binary.format == wanted.format or edge.parent.is_mach_o):
        built_for = macos_findings.built_for(file) if edge.parent.is_mach_o else file.binary.machine
        message = f"{start} is for {built_for}, not {wanted.machine}."
        hint = f"Replace it with the {wanted.machine} build."
        return Finding("wrong-architecture", "error", message, hint, edge.parent.path)
    message = f"{start} is not a library that can be loaded: {file.damage or 'it has no header'}."
    return Finding(
        "bad-binary", "error", message, "Replace it with an intact copy.", edge.parent.path
    )


def _missing_symbols(edge: LoadEdge, file: BinaryFile) -> Finding:
    """Report a library that was found, but without some symbols or symbol versions."""
    names = [f"ordinal {name[1:]}" if name[0] == "#" else name for name in edge.missing_symbols]
    by_name = file.is_pe or file.is_mach_o
    what = list_symbols(names) if by_name else f"the version {truncated_list(names)}"
    message = (
        f"{edge.parent.name} needs {what} from {edge.need.name}, which {file.path} does not have."
    )
    hint = "It was built against another version of that library. Use that version, or rebuild it."
    code = "missing-symbol" if by_name else "missing-version"
    return Finding(code, "error", message, hint, edge.parent.path)


def edge_finding(edge: LoadEdge, *, on_this_machine: bool, in_wheel: bool = True) -> Finding | None:
    """Report what is wrong with an edge, if anything. `missing_library` describes the options."""
    parent = edge.parent
    if edge.unusable:
        finding = _unusable(edge, edge.unusable)
    elif edge.missing and parent.is_mach_o:
        finding = macos_findings.missing_dylib(
            edge, on_this_machine=on_this_machine, in_wheel=in_wheel
        )
    elif edge.missing:
        finding = missing_library(
            edge.need.name,
            parent.name,
            parent.path,
            windows=parent.is_pe,
            on_this_machine=on_this_machine,
            in_wheel=in_wheel,
        )
    elif edge.missing_symbols and edge.file:
        finding = _missing_symbols(edge, edge.file)
    elif edge.missing_symbols and edge.lookup:
        finding = not_exported(edge, edge.lookup)
    else:
        return None
    if edge.delayed:
        message = f"{finding.message} It is delay-loaded, so only a call into it will fail."
        finding = replace(finding, severity="warning", message=message)
    if edge.need.weak and edge.missing:
        message = f"{finding.message} It is linked weakly, so only a use of it will fail."
        finding = replace(finding, severity="warning", message=message)
    return replace(finding, chain=edge.names)


def undefined_symbol_finding(
    chain: Sequence[BinaryFile], symbols: Sequence[str], *, on_this_machine: bool = False
) -> Finding:
    """Report the undefined symbols of the last ELF or Mach-O file in a chain."""
    if chain[-1].is_mach_o:
        return macos_findings.unbound_symbols(chain, symbols, on_this_machine=on_this_machine)
    hint = "Link the library that defines it, in the version that the headers came from."
    if on_this_machine:
        owner = owner_of(symbols[0])
        library = owner.name if owner else "one of its libraries"
        hint = (
            f"It was built against another version of {library}. Use that version, or rebuild it."
        )
    if all(symbol.startswith(("Py", "_Py")) for symbol in symbols):
        hint = "It was built for another Python. Reinstall it with this one's pip."
    elif any(symbol.startswith(("_ZTVN10__cxxabiv1", "__gxx_personality")) for symbol in symbols):
        hint = "It is C++ that was linked as C. Link it with g++, or add -lstdc++."
    elif any("B5cxx11" in symbol or "__cxx11" in symbol or "Ss" in symbol for symbol in symbols):
        # These are how the new and the old std::string appear in mangled names.
        hint += " Both must agree on _GLIBCXX_USE_CXX11_ABI."
    listed = list_symbols(symbols)
    message = f"{chain[-1].name} needs {listed}, which none of its libraries defines."
    names = tuple(file.name for file in chain)
    return Finding("missing-symbol", "error", message, hint, chain[-1].path, chain=names)


def distinct_failures(graphs: Iterable[LoadGraph]) -> Iterator[tuple[LoadEdge, int]]:
    """Yield one edge for each problem, with the number of other files that it affects."""
    groups: dict[object, list[LoadEdge]] = {}
    for graph in graphs:
        for edge in graph.edges:
            if edge.missing or edge.missing_symbols:
                # A missing library is one problem. Missing symbols are one for each importer.
                pair = (edge.parent, edge.file) if edge.missing_symbols else None
                groups.setdefault((edge.need.name.lower(), edge.unusable, pair), []).append(edge)
    for edges in groups.values():
        worst = min(edges, key=lambda edge: edge.delayed or edge.need.weak)
        yield worst, len({edge.parent.path for edge in edges}) - 1


def undefined_symbols(
    graphs: Iterable[LoadGraph],
) -> Iterator[tuple[tuple[BinaryFile, ...], tuple[str, ...]]]:
    """Yield, once for each file with undefined symbols, its chain and those symbols."""
    found = {chain[-1]: (chain, names) for graph in graphs for chain, names in graph.undefined}
    return iter(found.values())
