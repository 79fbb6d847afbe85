"""Finding the libraries that a package leaves to the packages that it requires."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from portwright.audit.package import AuditedPackage
from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.cuda.toolkits import cuda_library
from portwright.formats.wheel import Wheel
from portwright.loader.clean_macos import machines_of
from portwright.loader.origins import BUNDLED_HASH, OriginKind, origin_of
from portwright.model.findings import Failure, Skipped
from portwright.model.target import DEFAULT_PYTHON, Target
from portwright.model.wording import truncated_list

if TYPE_CHECKING:
    from packaging.requirements import Requirement

FindProviders = Callable[[Wheel, Target, Collection[str]], Mapping[str, str]]
"""Looks in a wheel's requirements for libraries, by lower-case name."""
CONDA = "its conda dependencies"


def _missing(simulation: LoadSimulation, *kinds: OriginKind) -> list[str]:
    """Return the missing libraries whose origin is unknown or is of one of these kinds."""
    names = {
        edge.need.name.lower() for edge in simulation.edges if edge.missing and not edge.unusable
    }
    return sorted(n for n in names if not (origin := origin_of(n)) or origin.kind in kinds)


def _may_be_in_another_wheel(name: str) -> bool:
    """Return whether a required wheel's file of the same name could be the library."""
    # A name or a folder that a repair tool made up belongs to this wheel alone.
    if BUNDLED_HASH.search(name) or ".dylibs/" in name:
        return False
    # No other path of a Mach-O file can lead into another package.
    return "/" not in name or name.startswith(("@rpath/", "@loader_path/../"))


def _nvidia_wheel(name: str, requires: Iterable[Requirement]) -> str | None:
    """Describe the required wheel of NVIDIA's that provides a library, if there is one."""
    if not (library := cuda_library(name)):
        return None
    majors = [toolkit[0] for toolkit in library.toolkits] or [11, 12, 13]
    stem = f"nvidia-{library.component}"
    # From CUDA 13 on, the wheels' names have no suffix.
    wheels = {f"{stem}-cu{major}" for major in majors} | ({stem} if 13 in majors else set())
    for requirement in requires:
        own = canonicalize_name(requirement.name)
        # NVIDIA's toolkit package has an extra for each library.
        as_extra = own == "cuda-toolkit" and library.extra in requirement.extras
        if own in wheels or as_extra:
            extra = re.search(r'extra == "([\w.-]+)"', str(requirement.marker))
            if extra:
                return f"{requirement.name}, which [{extra[1]}] adds"
            return f"{requirement.name}, which it requires"
    return None


def find_in_requirements(
    package: AuditedPackage, find: FindProviders, wanted: Sequence[str], results: AuditResults
) -> Mapping[str, str]:
    """Look for libraries in the wheels that a wheel requires. A failure is recorded as skipped."""
    wheel = package.wheel
    if not wanted or not wheel or not package.platforms or not wheel.requires:
        return {}
    python = package.pythons[-1] if package.pythons else DEFAULT_PYTHON
    python = max(python, DEFAULT_PYTHON) if package.is_abi3 else python
    # Its requirements may well ask for a newer system than it does.
    oldest = package.platforms[0]
    # Few wheels are universal, so one of a fat wheel's processors stands for all.
    arch = machines_of(oldest)[0] if oldest.arch == "universal2" else oldest.arch
    platform = str(replace(oldest, arch=arch, version=None))
    try:
        return find(wheel, Target(platform, python), wanted)
    except Failure as failure:
        what = f"Looking for {truncated_list(wanted)} in the wheels that it requires"
        results.skipped.append(Skipped(what, failure.finding.message))
        return {}


def with_required_packages(
    simulation: LoadSimulation, find: FindProviders, results: AuditResults
) -> LoadSimulation:
    """Simulate again with what the requirements provide. The index is queried only if needed."""
    package = simulation.package
    wheel = package.wheel
    if package.conda_index.get("depends"):
        names = _missing(simulation, "cuda", "other", "vc-redist", "python")
        in_prefix = (name for name in names if not name.startswith("/"))
        return simulation.with_providers(dict.fromkeys(in_prefix, CONDA))
    if not wheel or not package.platforms:
        return simulation
    named = {
        name.lower()
        for _, binary in package.matching_binaries()
        for name in binary.names_in_strings
    }
    wanted = filter(cuda_library, {*named, *_missing(simulation, "cuda")})
    nvidia = {name: found for name in wanted if (found := _nvidia_wheel(name, wheel.requires))}
    simulation = simulation.with_providers(nvidia)
    missing = filter(_may_be_in_another_wheel, _missing(simulation, "cuda", "other"))
    file_names = {name: name.rpartition("/")[2] for name in missing}
    found_in = dict(find_in_requirements(package, find, sorted(set(file_names.values())), results))
    found_in |= {name: found_in[file] for name, file in file_names.items() if file in found_in}
    return simulation.with_providers(
        {n: f"{own}, which it requires" for n, own in found_in.items()}
    )
