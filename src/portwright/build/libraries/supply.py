"""Choosing the packages that supply libraries and tools to a job, where that may be done."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from portwright.build.dependencies import conda_specs, fetch_conda_libraries
from portwright.build.libraries import openmp_source
from portwright.build.libraries.copyleft import gpl_dependency, is_gpl
from portwright.build.libraries.wheel_libraries import find_library_wheel
from portwright.ecosystem.catalogue import CatalogueEntry, spec_name
from portwright.host.apt import is_debian
from portwright.host.context import Context
from portwright.index.client import Index
from portwright.index.conda import choose_packages
from portwright.model.findings import Failure
from portwright.model.job import Job


@dataclass(frozen=True)
class Unavailable:
    """Why a library or tool was not fetched."""

    reason: Literal["absent", "gpl", "unreachable", "dropped"]
    detail: str = ""


def _gpl_in(context: Context, job: Job, specs: Sequence[str], spec: str) -> Unavailable | None:
    part = fetch_conda_libraries(context, job.target, specs)
    if found := gpl_dependency(spec_name(spec), part.folder, part.components):
        return Unavailable("gpl", f"{found.name} is under {found.license}")
    return None


def _choose_libraries(
    context: Context, job: Job, entries: Sequence[CatalogueEntry]
) -> dict[CatalogueEntry, str | Unavailable]:
    if not job.target.spec.conda_subdir:
        return dict.fromkeys(entries, Unavailable("absent"))
    settings = job.settings
    have = conda_specs([*settings.libraries, *job.found.libraries, *settings.conda_requirements])
    chosen = choose_packages(context, have, [e.specs for e in entries], job.target.platform_info)
    together = [*have, *filter(None, chosen)]
    return {
        entry: _gpl_in(context, job, together, spec) or spec if spec else Unavailable("absent")
        for entry, spec in zip(entries, chosen, strict=True)
    }


def choose_supply(
    context: Context, job: Job, entries: Sequence[CatalogueEntry]
) -> dict[CatalogueEntry, str | Unavailable]:
    """Return for each entry the spec to add to the job, or the reason that there is none."""
    supply: dict[CatalogueEntry, str | Unavailable] = {}
    try:
        for entry in entries:
            if entry.own:
                supply[entry] = entry.name
            elif entry.wheel:
                file = find_library_wheel(Index(context), entry.name, job.target)
                supply[entry] = entry.name if file else Unavailable("absent")
            elif entry.is_tool:
                (spec,) = choose_packages(context, (), [entry.specs], None)
                supply[entry] = spec or Unavailable("absent")
            elif is_gpl(entry.license):
                supply[entry] = Unavailable("gpl", f"{entry.name} is under {entry.license}")
        if libraries := [entry for entry in entries if entry not in supply]:
            supply |= _choose_libraries(context, job, libraries)
        for entry in libraries:
            is_absent = supply[entry] == Unavailable("absent")
            if entry.name == openmp_source.CONDA_PACKAGE and is_absent and is_debian():
                supply[entry] = openmp_source.NAME
    except Failure as failure:
        if failure.finding.code == "disk-full":
            raise
        return {
            entry: supply.get(entry, Unavailable("unreachable", str(failure))) for entry in entries
        }
    return supply
