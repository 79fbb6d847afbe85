"""Checks for libraries and symbols that will not be found on a clean machine."""

from __future__ import annotations

from dataclasses import replace

from portwright.audit.package import is_extension_module
from portwright.audit.python_abi import breaks_stable_abi
from portwright.audit.results import AuditResults
from portwright.audit.simulation import ON_EVERY_MACHINE, LoadSimulation
from portwright.loader import macos
from portwright.loader.clean_windows import PYTHON_DLL, comes_with_python
from portwright.loader.files import BinaryFile
from portwright.loader.findings import (
    distinct_failures,
    edge_finding,
    undefined_symbol_finding,
    undefined_symbols,
)
from portwright.loader.graph import LoadEdge
from portwright.loader.origins import origin_of
from portwright.model.findings import Finding, Severity, Skipped
from portwright.model.wording import join_words, truncated_list


def _in_context(
    simulation: LoadSimulation, edge: LoadEdge, finding: Finding, has_entry_points: bool
) -> Finding:
    """Soften or qualify a finding where the package may not be at fault, or may work anyway."""
    origin = origin_of(edge.need.name) if edge.missing else None
    root = edge.chain[0]
    if origin and origin.is_driver:
        if edge.delayed:
            return replace(finding, code="needs-gpu-driver", severity="note")
        message = (
            f"{edge.parent.name} loads only on a machine with {origin.source}. "
            f"It needs {edge.need.name}."
        )
        return replace(finding, code="needs-gpu-driver", severity="warning", message=message)
    is_pythons = origin and comes_with_python(edge.need.name, None)
    if is_pythons and simulation.package.wheel and root.is_program:
        message = f"{finding.message} Python's copy is used only if its folder is on PATH."
        return replace(finding, severity="warning", message=message)
    if has_entry_points and not simulation.is_entry_point(root) and finding.severity == "error":
        # Such a library is a plug-in or a spare, and the rest works without it.
        message = f"{finding.message} No module or program needs {root.name} to load."
        return replace(finding, message=message)
    return finding


def _with_slice(simulation: LoadSimulation, edge: LoadEdge, finding: Finding) -> Finding:
    """Say which slices of a fat file have a fault, unless they all have it."""
    if edge.parent.is_mach_o and (machines := simulation.only_in_slices(edge)):
        message = f"{finding.message} This is in its code for {join_words(machines)}."
        return replace(finding, message=message)
    return finding


def _without_abi3_violations(simulation: LoadSimulation, edge: LoadEdge) -> LoadEdge:
    """Remove the imports that the stable ABI check reports, unless that code is ignored."""
    is_python = edge.lookup and PYTHON_DLL.fullmatch(edge.need.name)
    if not is_python or "abi3-violation" in simulation.settings.ignore:
        return edge
    rest = (
        name for name in edge.missing_symbols if not breaks_stable_abi(simulation.package, name)
    )
    return replace(edge, missing_symbols=tuple(rest))


def _check_libraries(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report libraries that are missing, unusable, or without a symbol that is imported."""
    has_entry_points = any(simulation.is_entry_point(graph.root) for graph in simulation.graphs)
    in_wheel = simulation.package.wheel is not None
    for edge, others in distinct_failures(simulation.graphs):
        edge = _without_abi3_violations(simulation, edge)
        finding = edge_finding(edge, on_this_machine=False, in_wheel=in_wheel)
        if not finding:
            continue
        finding = _in_context(simulation, edge, finding, has_entry_points)
        finding = _with_slice(simulation, edge, finding)
        if others:
            also = f"{others} more {'file needs' if others == 1 else 'files need'} it."
            finding = replace(finding, message=f"{finding.message} {also}")
        results.findings.append(finding)


def _check_undefined_symbols(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report symbols that nothing defines. A plug-in may take them from its host."""
    with_frameworks = {
        edge.chain[0]
        for edge in simulation.edges
        if edge.supplier == macos.SYSTEM and ".framework/" in edge.need.name
    }
    for chain, symbols in undefined_symbols(simulation.graphs):
        finding = undefined_symbol_finding(chain, symbols)
        root = chain[0]
        # A framework loads many others, whose exports are not known. They are not C++.
        if root in with_frameworks and not any(name.startswith("_Z") for name in symbols):
            message = f"{finding.message} A framework that it loads may."
            finding = replace(finding, severity="note", message=message)
        host_is_known = simulation.package.wheel or is_extension_module(root) or root.is_program
        if finding.severity == "error" and not (simulation.is_entry_point(root) and host_is_known):
            message = f"{finding.message} It loads only into a program that does."
            finding = replace(finding, severity="warning", message=message)
        results.findings.append(finding)


def _off_path_hint(simulation: LoadSimulation, root: BinaryFile, library: BinaryFile) -> str:
    if library.is_mach_o:
        return "Name it by a path from @loader_path. In a wheel, `portwright repair` does that."
    if not library.is_pe:
        return "Add that folder, starting from $ORIGIN, to its RUNPATH."
    if root.is_program:
        return f"Put the DLL beside {root.name}."
    hint = "Call os.add_dll_directory on that folder in __init__.py, or move the DLL beside it."
    if simulation.setup.sets_path:
        return f"{simulation.setup.sets_path} sets PATH, which Python 3.8 and later ignore. {hint}"
    return hint


def _off_path(
    simulation: LoadSimulation, edge: LoadEdge, library: BinaryFile, loaded_by: BinaryFile | None
) -> Finding:
    """Report a library that is off the search path. `loaded_by` is a module that does find it."""
    severity: Severity = "warning" if loaded_by or edge.delayed or edge.need.weak else "error"
    if loaded_by:
        code = "load-order"
        outcome = f"finds it only if {loaded_by.name} has been imported first"
    else:
        code = "off-search-path"
        outcome = "doesn't look"
    message = (
        f"{edge.parent.name} needs {edge.need.name}. It is at {library.path}, "
        f"where the loader {outcome}."
    )
    hint = _off_path_hint(simulation, edge.chain[0], library)
    return Finding(code, severity, message, hint, edge.parent.path, chain=edge.names)


def _why_it_may_be_found(
    simulation: LoadSimulation, root: BinaryFile, library: BinaryFile, *, hosted: bool
) -> str | None:
    """Return a reason not to report a library that is off the search path, if there is one.

    It is `hosted` if some module or program of the package loads it.
    """
    setup = simulation.setup
    is_entry_point = simulation.is_entry_point(root)
    if hosted and not is_entry_point:
        return "Only plug-ins can't find them, and their host has loaded them by then."
    # Before 3.8, Python searches PATH for a module's DLLs.
    is_old_python = (simulation.oldest_python or 8) < 8 or simulation.package.is_for_python_2
    searches_path = (root.is_pe and is_old_python) or not is_extension_module(root)
    source = None if root.is_program else setup.may_reach(library)
    if not source and searches_path:
        source = setup.sets_path
    if source and (is_entry_point or root.is_pe):
        return f"{source} seems to arrange that, with a path that is known only at run time."
    return None


def _check_search_paths(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report libraries that are in the package, but not where the loader looks."""
    entry_graphs = [graph for graph in simulation.graphs if simulation.is_entry_point(graph.root)]
    hosted = {file for graph in entry_graphs for file in graph.files}
    loaded_by: dict[BinaryFile, BinaryFile] = {}
    for graph in entry_graphs:
        if is_extension_module(graph.root) and not any(edge.off_path for edge in graph.edges):
            for file in graph.files:
                loaded_by.setdefault(file, graph.root)

    unchecked: dict[str, dict[str, None]] = {}
    reported = set[BinaryFile]()
    of_plug_ins: list[Finding] = []
    for edge in simulation.edges:
        library = edge.file
        if not edge.off_path or not library:
            continue
        root = edge.chain[0]
        # dyld takes a library that is loaded already only if it has that very install name.
        may_be_loaded = not library.is_mach_o or macos.is_reused(edge)
        reason = _why_it_may_be_found(simulation, root, library, hosted=library in hosted)
        if reason and may_be_loaded:
            unchecked.setdefault(reason, {})[library.name] = None
        elif library not in reported:
            reported.add(library)
            is_module = is_extension_module(root)
            module = loaded_by.get(library) if is_module and may_be_loaded else None
            finding = _with_slice(simulation, edge, _off_path(simulation, edge, library, module))
            # A plug-in's host decides where @rpath and @executable_path lead.
            depends_on_host = may_be_loaded or edge.need.name.startswith(("@rpath", "@exec"))
            if simulation.is_entry_point(root) or not depends_on_host:
                results.findings.append(finding)
            else:
                of_plug_ins.append(finding)

    if of_plug_ins:
        first, *others = dict.fromkeys(of_plug_ins)
        message = f"{first.message} Whatever loads it must load that first."
        if others:
            message += f" The same goes for {len(others)} more libraries."
        results.findings.append(replace(first, severity="warning", message=message))
    for reason, names in unchecked.items():
        results.skipped.append(
            Skipped(f"Whether {truncated_list(list(names))} will be found", reason)
        )


def _record_external_libraries(simulation: LoadSimulation, results: AuditResults) -> None:
    """Record the libraries that must come from outside the package."""
    sources: dict[str, dict[str, str]] = {}
    trusted = set()
    for edge in simulation.edges:
        name = edge.need.name
        if edge.missing and not edge.unusable:
            origin = origin_of(name)
            sources.setdefault(origin.source if origin else "", {}).setdefault(name.lower(), name)
        elif edge.supplier and edge.supplier not in ON_EVERY_MACHINE:
            sources.setdefault(edge.supplier, {}).setdefault(name.lower(), name)
            trusted.add(name)
    rows = [(source, sorted(names.values())) for source, names in sorted(sources.items())]
    results.record_need(
        "libraries",
        [{"name": name, "from": source or None} for source, names in rows for name in names],
        [
            truncated_list(names, 6) + (f", from {source}" if source else "")
            for source, names in rows
        ],
    )
    if trusted:
        reason = "They come from outside the package, and were not read."
        what = (
            f"The symbols of {truncated_list(sorted(trusted))}, and whether they are loaded in time"
        )
        results.skipped.append(Skipped(what, reason))


def check_dependencies(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report what the loader will not find, and record what must come from elsewhere."""
    _check_libraries(simulation, results)
    _check_undefined_symbols(simulation, results)
    _check_search_paths(simulation, results)
    _record_external_libraries(simulation, results)
