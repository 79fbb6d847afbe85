"""Planning a wheel's repair from its audit, for `repair` and for `build`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from portwright.audit.simulation import LoadSimulation
from portwright.repair.plan import RepairPlan, plan_repair


def plan_wheel_repair(
    simulation: LoadSimulation, folders: Sequence[Path], *, ambient: bool
) -> RepairPlan:
    """Plan a wheel's repair. With `ambient`, this machine's search path is used after `folders`."""
    if not simulation.package.platforms:
        return RepairPlan()
    package = simulation.package
    plan = plan_repair(simulation.edges, simulation.is_provided, folders, ambient=ambient)
    native = {file.path for file, _ in package.matching_binaries()}
    others = {file.path for file in package.files} - native
    plan.foreign = {name for name in package.names if package.install_path(name) in others}
    plan.retag = bool(native) and not any(platform.version for platform in package.platforms)
    return plan
