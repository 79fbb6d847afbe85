"""`build`: wheels or programs, from every source and for every target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from portwright.model.events import Progress
from portwright.model.findings import Report
from portwright.workflows.pipeline.sources import BuildOptions, read_settings, run_sources
from portwright.workflows.shared.context import Access, StrPath


def build_wheels(
    *sources: StrPath,
    out: StrPath = "wheelhouse",
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    test: bool = True,
    files: Sequence[StrPath] = (),
    all_versions: bool = False,
    missing: bool = False,
    rebuild: bool = False,
    scheduler: str | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Build wheels from folders, sdists, git URLs or requirements, and test them on the target.

    `settings` has the keys of a settings file, and overrides the environment and the files. Of the
    requirements in `files`, those with no wheel are built. A job that fails becomes a finding, and
    the others continue. Failure is raised if none can start. The report's `details` have `jobs`.
    """
    options = BuildOptions(
        out=Path(out), access=access, missing=missing, test=test, rebuild=rebuild
    )
    stack = read_settings(settings, config)
    return run_sources(
        sources, files, options, stack, progress, all_versions=all_versions, scheduler=scheduler
    ).report()
