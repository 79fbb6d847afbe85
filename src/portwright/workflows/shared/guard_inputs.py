"""What the audit of a wheel tells its guard."""

from __future__ import annotations

from portwright.audit.gpu import check_gpu
from portwright.audit.package import is_extension_module
from portwright.audit.results import AuditResults
from portwright.audit.simulation import ON_EVERY_MACHINE, LoadSimulation
from portwright.repair.guard import GuardInputs


def cuda_needs(simulation: LoadSimulation) -> dict[str, object] | None:
    """Return what a wheel needs of CUDA, as the audit reports it."""
    results = AuditResults()
    check_gpu(simulation, results)
    found = results.needs.get("cuda")
    return found if isinstance(found, dict) else None


def guard_inputs(simulation: LoadSimulation) -> GuardInputs:
    """Gather the libraries, modules and CUDA version that a guard checks for."""
    cuda = cuda_needs(simulation) or {}
    toolkits = cuda.get("toolkits")
    driver = cuda.get("oldest_driver")
    return GuardInputs(
        simulation.graphs,
        {graph.root.path for graph in simulation.graphs if is_extension_module(graph.root)},
        ON_EVERY_MACHINE,
        (toolkits[0], str(driver)) if driver and isinstance(toolkits, list) else None,
    )
