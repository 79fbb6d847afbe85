"""`plan`: the jobs that `build` would run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.model.events import Progress
from portwright.model.findings import Report
from portwright.workflows.pipeline.sources import BuildOptions, read_settings, run_sources
from portwright.workflows.shared.context import Access, StrPath


def plan_builds(
    *sources: StrPath,
    out: StrPath = "wheelhouse",
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    files: Sequence[StrPath] = (),
    all_versions: bool = False,
    missing: bool = False,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """List the jobs of `build_wheels`, and build none. `details` have `jobs` and `matrix`."""
    options = BuildOptions(out=Path(out), access=access, missing=missing, only_plan=True)
    summary = run_sources(
        sources,
        files,
        options,
        read_settings(settings, config),
        progress,
        all_versions=all_versions,
    )
    report = summary.report()
    return replace(report, details={**report.details, "matrix": summary.matrix()})
