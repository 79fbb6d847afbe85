"""The check for OpenMP runtimes that abort when they meet in one process."""

from __future__ import annotations

from collections.abc import Iterator

from portwright.audit.providers import FindProviders, find_in_requirements
from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.loader.files import BinaryFile
from portwright.loader.openmp import (
    ABORTS,
    INTEL_RUNTIMES,
    clashing,
    is_exposed,
    loaded_name,
    registration_of,
)
from portwright.loader.origins import BUNDLED_HASH
from portwright.model.wording import truncated_list


def _runtimes_by_process(simulation: LoadSimulation) -> Iterator[list[BinaryFile]]:
    """Yield the runtimes of each program, and then those that one Python could load."""
    setup = simulation.setup
    in_python: dict[str, BinaryFile] = {}
    for graph in simulation.graphs:
        runtimes = list(filter(registration_of, graph.files))
        if graph.root.is_program:
            yield runtimes
            continue
        if (
            graph.root in runtimes
            and graph.root.is_mach_o
            and not simulation.is_entry_point(graph.root)
        ):
            continue  # nothing links this copy
        for file in runtimes:
            # The loader reuses a library of the same name, unless it is given a path.
            may_get_path = not BUNDLED_HASH.search(file.name) and setup.may_reach(file)
            by_path = file.path in setup.preloaded or may_get_path
            # dyld loads each path that it finds, whatever the file's name.
            key = file.path if by_path or file.is_mach_o else loaded_name(file)
            in_python.setdefault(key, file)
    yield list(in_python.values())


def _hint(file: BinaryFile) -> str:
    if file.is_pe:
        return (
            "Use one runtime for all, or have `portwright build` or `portwright repair` bundle "
            "LLVM's, which they make safe beside others."
        )
    return (
        "Use one runtime for all, or use the packages in separate processes. When building, "
        "--external leaves a runtime out, so that the user's own is loaded."
    )


def _intel_from_outside(
    simulation: LoadSimulation, file: BinaryFile, find: FindProviders, results: AuditResults
) -> str | None:
    """Say how Intel's runtime would get into the process from outside the package, if it would."""
    assert file.binary
    intel = INTEL_RUNTIMES[file.binary.format]
    if intel in (loaded_name(file), file.name):
        return None
    for edge in simulation.edges:
        if edge.need.file_name.lower() == intel and not edge.file:
            return f"{edge.parent.name} needs {intel}"
    provider = find_in_requirements(simulation.package, find, [intel], results).get(intel)
    return f"{provider}, which it requires, has {intel}" if provider else None


def check_openmp(simulation: LoadSimulation, find: FindProviders, results: AuditResults) -> None:
    """Warn of runtimes that would meet, and note one that a wheel exposes to other packages."""
    processes = list(_runtimes_by_process(simulation))
    if group := next(filter(None, map(clashing, processes)), None):
        paths = truncated_list([file.path for file in group])
        message = f"One process can load the OpenMP runtimes {paths}. If two start, {ABORTS}."
        results.add("openmp-clash", "warning", message, _hint(group[0]), group[0].path)
        return
    file = next(filter(is_exposed, processes[-1]), None)
    if not file or not simulation.package.wheel:
        return
    if other := _intel_from_outside(simulation, file, find, results):
        message = f"It has the OpenMP runtime {file.name}, and {other}. If both start, {ABORTS}."
        results.add("openmp-clash", "warning", message, _hint(file), file.path)
    else:
        message = (
            f"It has the OpenMP runtime {file.name}. If another package starts its own copy of "
            f"LLVM's or Intel's runtime too, {ABORTS}."
        )
        results.add("openmp-clash", "note", message, _hint(file), file.path)
