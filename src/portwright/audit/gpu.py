"""Checks what a package requires of CUDA, the driver and the GPU."""

from __future__ import annotations

from collections.abc import Iterable

from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.cuda.toolkits import (
    CudaLibrary,
    Toolkit,
    cuda_library,
    is_driver_library,
    oldest_driver,
    toolkit_of_ptx,
    version_numbers,
)
from portwright.formats.binary import GpuCode
from portwright.loader.files import BinaryFile
from portwright.model.wording import dotted, truncated_list


def _toolkits(libraries: Iterable[CudaLibrary]) -> tuple[list[Toolkit], bool]:
    """Return the toolkits that some libraries point to, and whether one would do for all."""
    choices = [library.toolkits for library in libraries if library.toolkits]
    every = sorted({toolkit for choice in choices for toolkit in choice})
    majors = [{toolkit[0] for toolkit in choice} for choice in choices]
    common = [toolkit for toolkit in every if all(toolkit[0] in own for own in majors)]
    exact = [toolkit for toolkit in common if len(toolkit) > 1]
    certain = sorted({choice[0] for choice in choices if len(choice) == 1})
    return exact or common or certain or every, bool(common or not choices)


def _architectures(codes: Iterable[GpuCode], prefix: str) -> list[str]:
    """Return names such as sm_86 or compute_90a, oldest first."""
    kinds = sorted({(code.capability, code.suffix) for code in codes})
    return [f"{prefix}_{capability}{suffix}" for capability, suffix in kinds]


def _check_run_time(
    simulation: LoadSimulation, named: dict[str, BinaryFile], results: AuditResults
) -> list[str]:
    """Report and return the CUDA libraries that are only named in strings, and not provided."""
    own = {file.name.lower() for file in simulation.package.files} | simulation.providers.keys()
    names = [n for n in sorted(named) if n.lower() not in own and cuda_library(n)]
    if names:
        products = sorted({library.product for n in names if (library := cuda_library(n))})
        results.add(
            "cuda-at-run-time",
            "note",
            f"It may load {', '.join(names[:12])} by name while it runs, from "
            f"{' and '.join(products)}.",
            "No import table shows this, so it fails only when the GPU is first used. Tell users, "
            "or require NVIDIA's wheels.",
            named[names[0]].path,
        )
    return names


def check_gpu(simulation: LoadSimulation, results: AuditResults) -> None:
    """Record the toolkit, driver and GPUs that a package needs, and report mixed toolkits."""
    files = {file: None for graph in simulation.graphs for file in graph.files if file.binary}
    binaries = [(file, file.binary) for file in files if file.binary]
    named = {name: file for file, binary in reversed(binaries) for name in binary.names_in_strings}
    linked = {edge.need.name for edge in simulation.edges} | {file.name for file in files}
    codes = {code for _, binary in binaries for code in binary.gpu_code}
    certain = {name: library for name in linked if (library := cuda_library(name))}
    libraries = certain | {name: library for name in named if (library := cuda_library(name))}
    if not (libraries or codes or any(map(is_driver_library, linked))):
        return
    # Strings often list several versions to try, so they count only where nothing is linked.
    toolkits, agree = _toolkits(certain.values())
    if not agree:
        message = (
            f"It links libraries of different CUDA toolkits: {truncated_list(sorted(certain))}."
        )
        results.add("mixed-cuda", "warning", message, "Build every part with the same toolkit.")
    ptx = [code for code in codes if code.ptx]
    ptx_toolkit = toolkit_of_ptx(max(code.ptx for code in ptx if code.ptx)) if ptx else None
    toolkits = toolkits or _toolkits(libraries.values())[0]
    if not toolkits and ptx_toolkit:
        toolkits = [ptx_toolkit]
    windows = any(binary.format == "PE" for _, binary in binaries)
    driver = oldest_driver(toolkits[0], windows=windows) if toolkits else None
    ptx_driver = oldest_driver(ptx_toolkit, windows=windows, for_ptx=True) if ptx_toolkit else None
    compiled = _architectures((code for code in codes if not code.ptx), "sm")
    if ptx_driver and not compiled:
        driver = max(ptx_driver, driver or ptx_driver, key=version_numbers)
    # A library that no module or program needs is loaded later, if at all.
    first = [
        graph for graph in simulation.graphs if simulation.is_entry_point(graph.root)
    ] or simulation.graphs
    starts = not any(
        is_driver_library(edge.need.name) and not edge.delayed for g in first for edge in g.edges
    )
    cudnn = sorted({library.cudnn for library in libraries.values() if library.cudnn})
    cuda = {
        "toolkits": list(map(dotted, toolkits)),
        "cudnn": cudnn,
        "architectures": compiled,
        "ptx": _architectures(ptx, "compute"),
        "oldest_driver": driver,
        "oldest_driver_for_ptx": ptx_driver,
        "loaded_by_name": _check_run_time(simulation, named, results),
        "starts_without_gpu": starts,
    }
    parts = [f"CUDA {' or '.join(map(dotted, toolkits)) or 'of an unknown version'}"]
    if cudnn:
        parts.append(f"cuDNN {' or '.join(map(str, cudnn))}")
    if driver:
        parts.append(f"NVIDIA driver {driver} or later")
    lines = [f"to use the GPU: {', '.join(parts)}"]
    if compiled:
        lines.append(f"a GPU that runs {', '.join(compiled)}")
    if ptx:
        newer = f"with driver {ptx_driver} or later" if ptx_driver else "with a recent driver"
        oldest = _architectures(ptx, "compute")[0]
        lines.append(f"{'or any' if compiled else 'any'} GPU from {oldest} on through PTX, {newer}")
    lines.append("no GPU to start" if starts else "NVIDIA's driver even to start")
    results.record_need("cuda", cuda, lines)
