"""Compare a new wheel with its settings, and with the project's other wheels."""

from __future__ import annotations

from packaging.utils import canonicalize_name

from portwright.build.fetch_source import Source
from portwright.formats.wheel import Wheel
from portwright.host.log import Log
from portwright.index.client import Index
from portwright.model.findings import Failure, Finding
from portwright.model.job import Job
from portwright.workflows.pipeline.builder import ArtifactBuilder
from portwright.workflows.pipeline.missing_extensions import find_missing_extensions
from portwright.workflows.pipeline.wheels import BuiltWheel


def _unused_settings(builder: ArtifactBuilder, source: Source, wheel: Wheel) -> list[Finding]:
    """Warn of a [package.NAME] table that was missed because the name was not known in time."""
    name_was_known = wheel.name == canonicalize_name(source.name)
    if name_was_known or not builder.settings.has_table_for(wheel.name):
        return []
    message = f"[package.{wheel.name}] was not applied: only the build revealed the project's name."
    hint = f"Name the table [package.{source.name}], after the source."
    return [Finding("settings-not-applied", "warning", message, hint)]


def review_built_wheel(
    builder: ArtifactBuilder,
    source: Source,
    job: Job,
    wheel: Wheel,
    findings: list[Finding],
    *,
    test: bool,
) -> tuple[list[Finding], list[str]]:
    """Return the build's findings with what was learned, and the reasons not to call it tested."""
    context = builder.context

    def build_to_compare(other: Job) -> Wheel | None:
        context.step(
            f"The wheel is pure Python. Checking whether the one for {other.target} is too"
        )
        try:
            artifact = builder.build(other, source.project, Log(context, str(other))).artifact
        except Failure as failure:
            if failure.finding.code == "disk-full":
                raise
            return None
        return artifact.wheel if isinstance(artifact, BuiltWheel) else None

    findings = [*findings, *_unused_settings(builder, source, wheel)]
    index = Index(context)  # without --out, since an earlier wheel of our own is no evidence
    return find_missing_extensions(index, job, wheel, findings, build_to_compare, test=test)
