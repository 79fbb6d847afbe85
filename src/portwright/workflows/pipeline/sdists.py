"""`build --sdist`: make a source's sdist, so that its wheels are built from that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from portwright.build.builders.dispatch import run_sdist_build
from portwright.build.fetch_source import Source, unpack_sdist
from portwright.build.inputs import content_hash
from portwright.build.project import read_project
from portwright.host.log import Log
from portwright.model.findings import Artifact, Failure, Report, Skipped
from portwright.model.job import Job
from portwright.model.platform_table import BUILD_MACHINE
from portwright.model.settings import Settings
from portwright.workflows.pipeline.batches import supported_targets
from portwright.workflows.pipeline.builder import ArtifactBuilder
from portwright.workflows.shared.delivery import deliver


@dataclass(frozen=True)
class MadeSdist:
    """An sdist that is yet to be delivered."""

    path: Path
    source: Source
    """Its content, unpacked."""

    def deliver(self, out: Path, *, failed: bool) -> Report:
        """Copy it into `out`, unless a wheel failed to build from it, or to pass its tests."""
        if failed:
            reason = (
                "A wheel that was built from it failed. If that builds without --sdist, the "
                "sdist lacks a file: see MANIFEST.in, or your backend's settings."
            )
            return Report(skipped=(Skipped(f"Delivering {self.path.name}", reason),))
        return Report(artifacts=(Artifact(deliver(self.path, out)),))


def _job_for(source: Source, settings: Settings) -> Job:
    """Plan a job for this machine, since Windows would change line endings and permissions."""
    kept = Settings(
        build_requires=settings.build_requires,
        build_tools=settings.build_tools,
        libraries=settings.libraries,
        environment=settings.environment,
        config_settings=settings.config_settings,
        disable_workarounds=settings.disable_workarounds,
        rust_toolchain=settings.rust_toolchain,
        timeout=settings.timeout,
    )
    requires_python = source.project.requires_python
    targets = supported_targets(kept, BUILD_MACHINE.tags[0], requires_python)
    if not targets:
        message = f"{source.name} requires Python {requires_python}."
        raise Failure("unsupported-python", message, "Make its sdist with `python -m build`.")
    return Job(source.name, source.tree, source.folder, targets[0], kept)


def _earlier_if_same(made: Path, tree: Path, out: Path) -> Path:
    """Prefer the file that was delivered before, if only the times in it differ.

    An index refuses a second file of one name with other bytes.
    """
    earlier, unpacked = out / made.name, tree.parent / "earlier/tree"
    if not earlier.is_file():
        return made
    unpacked.parent.mkdir()
    try:
        unpack_sdist(earlier, unpacked)
    except Failure:
        return made
    return earlier if content_hash(unpacked) == content_hash(tree) else made


def make_sdist(
    builder: ArtifactBuilder, source: Source, settings: Settings, out: Path
) -> MadeSdist:
    """Have a project's backend make its sdist, and unpack that. Raise Failure if it can't."""
    if source.project.makes_programs:
        message = f"{source.name} has no Python packaging, so it has no sdist."
        raise Failure("bad-setting", message, "Leave out --sdist.")
    job = _job_for(source, settings)
    builder.context.step(f"Making the sdist of {source.name}")
    log = Log(builder.context, f"{source.name} sdist")
    folder = builder.new_folder()
    with builder.open_env(job, source.project, [], None, None, log) as env:
        made = run_sdist_build(env, source.project, folder)
    if not isinstance(made, Path):
        message = f"The sdist could not be made. {made.message}"
        hint = f"{made.hint} The log is {log.path}."
        raise Failure(made.code, message, hint, excerpt=made.excerpt, exit_code=1)
    tree = folder / "tree"
    unpack_sdist(made, tree)
    project = read_project(tree, made.name)
    unpacked = replace(source, tree=tree, folder=".", project=project)
    return MadeSdist(_earlier_if_same(made, tree, out), unpacked)
