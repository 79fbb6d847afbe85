"""The reasons for which a build is tried again with other settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.workflows.pipeline.artifacts import BuildResult


class RetryPolicy(Protocol):
    """One reason to build again, and how to choose between the two results."""

    announcement: str
    """Ends the line of progress "Building ... again, "."""

    def next_job(self, job: Job, result: BuildResult) -> Job | None:
        """Return the job with changed settings, or None if this policy has nothing to try."""

    def choose(self, first: BuildResult, second: BuildResult) -> BuildResult:
        """Return the result to keep."""


class MsvcDialect:
    """Build again with _MSC_VER defined, since some projects detect Windows only by that."""

    announcement = "as for MSVC"
    note = Finding(
        "msvc-dialect",
        "note",
        "The code did not compile as for MinGW, so it was built again with _MSC_VER defined.",
        'Set dialect = "msvc" to skip the first try.',
    )

    def next_job(self, job: Job, result: BuildResult) -> Job | None:
        if job.settings.dialect != "auto" or not result.failed_through_cl:
            return None
        return replace(job, settings=replace(job.settings, dialect="msvc"))

    def choose(self, first: BuildResult, second: BuildResult) -> BuildResult:
        if not second.artifact:
            # The error of the build that got further is the one that is left to fix.
            got_further = not first.artifact and second.compiled > first.compiled
            return second if got_further else first
        if first.artifact and second.failed_through_cl:
            return first
        return replace(second, findings=[self.note, *second.findings])


RETRY_POLICIES: Sequence[RetryPolicy] = (MsvcDialect(),)
