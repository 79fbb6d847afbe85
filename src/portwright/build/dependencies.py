"""Gathering the libraries and tools of a build."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portwright.build.libraries import openmp_source
from portwright.build.libraries.copyleft import files_to_link_gpl
from portwright.build.libraries.prefix import (
    Dependencies,
    PrefixPart,
    add_msvc_names,
    drop_absent_requirements,
    merge_parts,
)
from portwright.build.libraries.wheel_libraries import fetch_library_wheel
from portwright.ecosystem.catalogue import catalogue, library_named, spec_name
from portwright.host.context import Context
from portwright.host.folders import remove_tree
from portwright.index.conda import conda_environment
from portwright.index.conda_records import read_components
from portwright.model.findings import Failure, no_such
from portwright.model.job import Job
from portwright.model.target import Target
from portwright.platforms.base import support_for
from portwright.toolchain.fortran import compiler as fortran

_UNDER_WINE = "C:/conda"
# What packages record as their folder where they can't run in place. On a Mac, only root could
# put a file there for a bundled library to read.
_RECORDED_PREFIXES = {"Windows": _UNDER_WINE, "macOS": "/var/empty/portwright"}


def fetch_conda_libraries(context: Context, target: Target, specs: Sequence[str]) -> PrefixPart:
    """Install conda packages for a target."""
    root = support_for(target).conda_root
    seen_as = _RECORDED_PREFIXES.get(target.platform_info.system)
    environment = conda_environment(context, specs, target.platform_info, seen_as)
    recorded_as = (Path(seen_as or environment) / root).as_posix()
    return PrefixPart(environment / root, recorded_as, read_components(environment, root))


def conda_specs(specs: Sequence[str]) -> list[str]:
    """Leave out of `libraries` those that come as wheels or from source."""
    others = {openmp_source.NAME, *(entry.name for entry in catalogue() if entry.wheel)}
    return [spec for spec in specs if spec_name(spec) not in others]


def _library_parts(context: Context, target: Target, specs: Sequence[str]) -> list[PrefixPart]:
    from_conda = conda_specs(specs) if specs else []
    parts = [fetch_conda_libraries(context, target, from_conda)] if from_conda else []
    for spec in specs:
        if spec not in from_conda and (entry := library_named(spec_name(spec))):
            parts.append(fetch_library_wheel(context, entry, spec, target))
    return parts


def _users_part(folder: Path) -> PrefixPart:
    if not folder.is_dir():
        raise no_such("folder", folder)
    if not any((folder / name).is_dir() for name in ("include", "lib", "lib64", "bin")):
        raise Failure(
            "bad-setting",
            f"The library prefix {folder} has no include/, lib/ or bin/.",
            "Name the folder that holds those, as given to --prefix or CMAKE_INSTALL_PREFIX.",
        )
    return PrefixPart(folder, str(folder.resolve()))


def fetch_dependencies(
    context: Context, job: Job, built: Sequence[PrefixPart], home: Path, *, under_wine: bool = False
) -> Dependencies:
    """Fetch a job's libraries and tools, and gather the libraries in a prefix within `home`.

    `built` are those that were compiled for it, which hide conda-forge's.
    """
    settings, target = job.settings, job.target
    support = support_for(target)
    prefix = home / "conda" / support.conda_root
    seen_as = (Path(_UNDER_WINE) / support.conda_root if under_wine else prefix).as_posix()
    specs = [*settings.libraries, *job.found.libraries]
    specs += [name for name in settings.conda_requirements if name not in map(spec_name, specs)]
    tools = [*settings.build_tools, *job.found.tools]
    compiler = None
    parts = []
    if fortran.TOOL in map(spec_name, tools):
        from portwright.toolchain.fortran.install import fetch_fortran

        if settings.abi == "msvc":
            message = "gfortran's code needs MinGW's runtime, so it can't be used with --abi msvc."
            raise Failure("bad-setting", message, "Build this project with --abi mingw.")
        tools = [spec for spec in tools if spec_name(spec) != fortran.TOOL]
        compiler = fetch_fortran(context, support.fetch_toolchain(context, job))
        specs += compiler.conda_runtime
        if runtime := compiler.static_runtime:
            parts.append(PrefixPart(runtime, str(runtime), compiler.components))
    named = [spec_name(spec) for spec in (*settings.libraries, *settings.conda_requirements)]
    for part in _library_parts(context, target, specs):
        hidden = files_to_link_gpl(part.components, named) if job.found.libraries else frozenset()
        parts.append(replace(part, hidden=hidden))
    parts += [*built, *map(_users_part, settings.library_prefixes)]
    remove_tree(home / "conda")
    merge_parts(parts, prefix, seen_as, link=not (settings.before_all or settings.before_build))
    if target.is_windows:
        add_msvc_names(prefix)
    components = [component for part in parts for component in part.components]
    drop_absent_requirements(prefix, components)
    if not tools:
        return Dependencies(prefix, seen_as, None, components, compiler)
    environment = conda_environment(context, tools, None, None)
    programs = [c for c in read_components(environment, "") if c.name in map(spec_name, tools)]
    return Dependencies(prefix, seen_as, environment / "bin", components, compiler, programs)
