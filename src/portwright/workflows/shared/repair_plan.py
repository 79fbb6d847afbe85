"""Planning a wheel's repair from its audit, for `repair` and for `build`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portwright.audit.package import is_extension_module
from portwright.audit.simulation import LoadSimulation
from portwright.model.platform import Platform
from portwright.repair.plan import RepairPlan, plan_repair


def _as_built(simulation: LoadSimulation) -> LoadSimulation:
    """Simulate a new wheel as one for macOS if its binaries are, whatever its backend called it."""
    package = simulation.package
    binaries = list(package.binaries())
    deciding = [pair for pair in binaries if is_extension_module(pair[0])] or binaries
    if any(package.matches_platform(binary) for _, binary in deciding):
        return simulation
    machines = sorted({binary.machine for file, binary in deciding if file.is_mach_o})
    platforms = [Platform("macOS", machine) for machine in machines]
    if not platforms:
        return simulation
    return replace(simulation, package=replace(package, assumed_platforms=platforms))


def plan_wheel_repair(
    simulation: LoadSimulation, folders: Sequence[Path], *, ambient: bool
) -> RepairPlan:
    """Plan a wheel's repair.

    With `ambient`, this machine's search path is used after `folders`. Without it, the wheel is
    taken to be one that was just built, and that has yet to get its real tag.
    """
    if not simulation.package.platforms:
        return RepairPlan()
    if not ambient:
        simulation = _as_built(simulation)
    package = simulation.package
    libc = next((platform.libc for platform in package.platforms if platform.version), None)
    plan = plan_repair(
        simulation.edges, simulation.is_provided, folders, ambient=ambient, libc=libc
    )
    native = {file.path for file, _ in package.matching_binaries()}
    others = {file.path for file in package.files} - native
    plan.foreign = {name for name in package.names if package.install_path(name) in others}
    plan.retag = bool(native) and not any(platform.version for platform in package.platforms)
    return plan
