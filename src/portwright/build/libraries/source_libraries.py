"""Building the source libraries of a job, each once for its platform."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from urllib.parse import quote

from portwright.build.diagnosis import DiagnosedError, Diagnosis, diagnose
from portwright.build.environment import BuildEnv, StepFailedError, open_build_env
from portwright.build.inputs import content_hash
from portwright.build.libraries import openmp_source
from portwright.build.libraries.build_systems import (
    INSTALL_PREFIX,
    build_commands,
    detect_build_system,
)
from portwright.build.libraries.library_sources import (
    fetch_library_source,
    licence_files,
    version_of,
)
from portwright.build.libraries.prefix import PrefixPart, files_of, relocatable_files, relocate
from portwright.build.libraries.variables import entries_in
from portwright.ecosystem.catalogue import library_named, look_up, spec_name
from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.host.log import Log
from portwright.model.component import Component
from portwright.model.findings import Failure
from portwright.model.job import FoundDependencies, Job
from portwright.model.settings import Settings
from portwright.model.source_library import SourceLibrary
from portwright.platforms.base import toolchain_for
from portwright.toolchain.meson import fetch_meson
from portwright.toolchain.sanitizers.kinds import without_instrumenting_options

CACHE_VERSION = "1"
"""Raise this when a change alters how libraries are built."""
_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS", "LDFLAGS")


def build_order(settings: Settings) -> list[str]:
    """Order the source libraries so that each follows those that it requires."""
    libraries = settings.source_libraries
    named = set(map(spec_name, settings.libraries))
    for name, library in libraries.items():
        for required in library.requires:
            package = spec_name(required)
            if required not in libraries and package not in named and not library_named(package):
                raise Failure(
                    "bad-setting",
                    f"The source library {name} requires {required}, which is not a known library.",
                    f"Add [source-libraries.{package}], or name its conda package in `libraries`.",
                )
    graph = {name: [r for r in each.requires if r in libraries] for name, each in libraries.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        message = f"Source libraries require one another: {' -> '.join(reversed(error.args[1]))}."
        raise Failure("bad-setting", message, "Remove one of those from `requires`.") from error


def _required(name: str, libraries: Mapping[str, SourceLibrary]) -> set[str]:
    """Return all that a source library requires, directly or not."""
    direct = libraries[name].requires
    return {
        *direct,
        *(r for each in direct if each in libraries for r in _required(each, libraries)),
    }


def _library_job(job: Job, name: str) -> Job:
    """Return the job that builds one library. Of the project's settings, it has few."""
    settings = job.settings
    library = settings.source_libraries[name]
    conda = sorted(_required(name, settings.source_libraries) - settings.source_libraries.keys())
    own = Settings(
        libraries=(*settings.libraries, *conda),
        library_prefixes=settings.library_prefixes,
        build_tools=settings.build_tools,
        environment={**without_instrumenting_options({}), **library.environment},
        timeout=settings.timeout,
        abi=settings.abi,
        sdk=settings.sdk,
        macos_sdk=settings.macos_sdk,
    )
    found = FoundDependencies(tools=job.found.tools)
    return Job(name, job.tree, library.subdirectory, job.target, own, found=found)


def _entry_name(
    context: Context, job: Job, library: SourceLibrary, required: Sequence[PrefixPart]
) -> str:
    """Name a library's cache entry after all that it is made from, wherever that is kept."""
    toolchain = toolchain_for(context, job)
    source = content_hash(library.source) if isinstance(library.source, Path) else library.source
    key = digest(
        CACHE_VERSION,
        repr(replace(library, source=source, patches=(), license=None, version=None)),
        *map(content_hash, (*library.patches, *job.settings.library_prefixes)),
        *job.settings.libraries,
        *(part.folder.parent.name for part in required),
        *(os.environ.get(name, "") for name in _FLAG_VARIABLES),
        repr(toolchain.flags),
        toolchain.llvm.name,
    )
    return f"{job.name}-{job.target.platform}-{key}"


def _explain(env: BuildEnv, failed: StepFailedError) -> DiagnosedError:
    """Say why a library did not build. Only a tool is then fetched without being asked for."""
    name = env.job.name
    found = diagnose(env.source, env.compilers.compile_log, failed.result, env.log.tail)
    cause = found.finding
    hint = f"Change its args or patches in [source-libraries.{name}]. The log has all its output."
    present = entries_in(env.dependencies.prefix)
    tools = []
    for need in found.needs:
        entry = look_up(need)
        if entry and entry.is_tool:
            tools.append(need)
        elif entry and entry not in present and not need.is_guess and not entry.is_called(name):
            hint = f'Add "{entry.name}" to `requires` in [source-libraries.{name}].'
    message = f"The source library {name} did not build. {cause.message}"
    path = cause.path and f"{name}/{cause.path}"
    finding = replace(cause, code="source-library-failed", message=message, hint=hint, path=path)
    return DiagnosedError(Diagnosis(finding, tools))


def _run_build_system(context: Context, env: BuildEnv, library: SourceLibrary) -> Path:
    """Build and install a library, and return the folder that it was installed into."""
    name, folder = env.job.name, env.source.project
    system = library.build_system or detect_build_system(folder)
    if not system:
        raise Failure(
            "bad-setting",
            f"The source of {name} has no CMakeLists.txt, meson.build or configure at its top.",
            f"Set subdirectory in [source-libraries.{name}], or build it in `before-all`.",
        )
    args = tuple(arg.replace("{prefix}", env.dependencies.seen_as) for arg in library.args)
    cross_file = env.compilers.wrappers.parent / "cross.ini"
    commands = build_commands(
        system, replace(library, args=args), folder, env.home / "build", cross_file
    )
    path = [fetch_meson(context)] if system == "meson" else []
    if system == "configure":  # its scripts call ar, windres and the like by name
        path.append(env.compilers.wrappers)
    staging = env.home / "staging"
    try:
        for command in commands:
            env.run(
                f"{name}: {shlex.join(command)}", ["env", f"DESTDIR={staging}", *command], path=path
            )
    except StepFailedError as failed:
        raise _explain(env, failed) from None
    installed = staging / INSTALL_PREFIX.lstrip("/")
    if not any(installed.glob("*")):
        message = f"The source library {name} was built, but installed nothing."
        hint = f"Turn its installation on with args in [source-libraries.{name}]."
        raise Failure("source-library-failed", message, hint, exit_code=1)
    return installed


def _tidy(prefix: Path, built_against: Path) -> None:
    """Make an installed library usable from any build's prefix."""
    for archive in prefix.glob("lib/*.la"):  # libtool's record of paths that are gone
        archive.unlink()
    for file in relocatable_files(prefix):
        relocate(file, file, str(built_against), INSTALL_PREFIX)


def _build_library(
    context: Context, job: Job, library: SourceLibrary, required: Sequence[PrefixPart], log: Log
) -> PrefixPart:
    def fill(folder: Path) -> None:
        context.step(f"Building the library {job.name} for {job.target.platform}")
        tree = folder.with_name("tree")
        fetch_library_source(context, job.name, library, tree)
        for file in licence_files(tree):
            copy = folder / "licenses" / file.relative_to(tree)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        own = replace(job, tree=tree)
        if (library.build_system or detect_build_system(tree / job.project)) == "configure":
            # libtool would pass GNU ld's options to lld-link. A DLL of C serves both ABIs.
            own = replace(own, settings=replace(job.settings, abi="mingw", sdk=None))
        with open_build_env(context, own, required, None, None, log) as env:
            _run_build_system(context, env, library).rename(folder / "prefix")
            _tidy(folder / "prefix", env.dependencies.prefix)

    entry = context.cache.ensure("libraries", _entry_name(context, job, library, required), fill)
    version = version_of(library)
    checksum = f"?checksum=sha256:{library.sha256}" if library.sha256 else ""
    component = Component(
        job.name,
        version,
        library.license,
        f"pkg:generic/{quote(job.name)}@{quote(version)}{checksum}",
        tuple(sorted(filter(Path.is_file, (entry / "licenses").rglob("*")))),
        files_of(entry / "prefix"),
    )
    return PrefixPart(entry / "prefix", INSTALL_PREFIX, [component])


def build_source_libraries(context: Context, job: Job, log: Log) -> list[PrefixPart]:
    """Build those of a job's source libraries that are not in the cache, and return them all."""
    if openmp_source.NAME in map(spec_name, (*job.settings.libraries, *job.found.libraries)):
        own = {openmp_source.NAME: openmp_source.openmp_library(context)}
        job = replace(
            job,
            settings=replace(
                job.settings, source_libraries={**own, **job.settings.source_libraries}
            ),
        )
    libraries = job.settings.source_libraries
    parts: dict[str, PrefixPart] = {}
    for name in build_order(job.settings):
        names = _required(name, libraries)
        required = [part for other, part in parts.items() if other in names]
        parts[name] = _build_library(
            context, _library_job(job, name), libraries[name], required, log
        )
    return list(parts.values())
