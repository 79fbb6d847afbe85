"""The pipeline for one batch: each artifact is built, audited and tested, and then delivered."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from portwright.build.cibuildwheel.job_settings import IDENTIFIER_VARIABLE
from portwright.build.records import Rejected
from portwright.host.log import Log
from portwright.host.os_errors import file_errors
from portwright.model.findings import (
    Artifact,
    Failure,
    Finding,
    Report,
    Skipped,
    Trial,
    has_errors,
)
from portwright.model.job import Job
from portwright.model.overrides import with_extras
from portwright.model.wording import join_words
from portwright.runners.wine.spare import expect_test
from portwright.verify.evidence import not_verified
from portwright.workflows.pipeline.artifacts import BuildResult, BuiltArtifact
from portwright.workflows.pipeline.batches import Batch
from portwright.workflows.pipeline.builder import ArtifactBuilder
from portwright.workflows.pipeline.parallel import ParallelBuilds
from portwright.workflows.pipeline.wheel_review import review_built_wheel
from portwright.workflows.pipeline.wheels import BuiltWheel
from portwright.workflows.shared.delivery import deliver, reject

STOPS_EVERY_JOB = ("disk-full", "no-wine", "no-emulator")
_IS_PURE = ("nothing-compiled", "pure-fallback")
_FOR_TESTS = re.compile(r"test_.*|before_test|why_untested|vc_redist|timeout|ignore|given")
_HOW_TO_BUNDLE = (
    "Name the conda-forge package that has it in the `libraries` setting. If another package "
    "provides it, list it in `external-dlls`."
)


@dataclass(frozen=True)
class JobResult:
    """The report on one artifact, or on the failure to build it."""

    jobs: Sequence[Job]
    """The jobs that the artifact serves, or that failed with it."""
    report: Report
    seconds: float = 0
    rejected: Rejected | None = None
    """The file that was built, if it then failed its audit or its tests."""


def failure_report(failure: Failure, label: str) -> Report:
    """Turn a Failure into a report on the job or source `label`."""
    return Report((replace(failure.finding, job=label),), status=failure.exit_code)


def _build_settings(job: Job) -> dict[str, object]:
    """Return those of a job's settings that can change what is built, by their names in files."""
    values = {each.name: getattr(job.settings, each.name) for each in fields(job.settings)}
    values["environment"] = {**job.settings.environment, IDENTIFIER_VARIABLE: ""}
    return {n.replace("_", "-"): v for n, v in values.items() if not _FOR_TESTS.fullmatch(n)}


def _unused_build_settings(artifact: BuiltArtifact, served: Sequence[Job]) -> Iterator[Skipped]:
    """Report the jobs that have their own settings for a build, and were served by another's."""
    used = _build_settings(served[0])
    for job in served[1:]:
        if differing := [key for key, value in _build_settings(job).items() if value != used[key]]:
            yield Skipped(
                f"Building {job} with its own {join_words(differing)}",
                f"{artifact.path.name} serves it, and was built with {served[0].target}'s.",
            )


@dataclass
class _Pipeline:
    """Takes one artifact through every step, and collects its report."""

    builder: ArtifactBuilder
    batch: Batch
    out: Path
    test: bool
    requires_python: str | None
    findings: list[Finding] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    status: int = 0
    rejected: Rejected | None = None

    def _add(self, findings: Iterable[Finding], job: Job, log: Log | None) -> None:
        for finding in findings:
            is_error = finding.severity == "error"
            if is_error or finding.code not in job.settings.ignore:
                path = log.path if log and (is_error or finding.excerpt) else None
                label = self.batch.source.project.label(job)
                self.findings.append(replace(finding, job=label, log=path))

    @contextmanager
    def _recording_failure(self, job: Job, log: Log) -> Iterator[None]:
        """Record a failure and let the other jobs go on, unless none of them could succeed."""
        try:
            with file_errors(self.builder.context.cache.home):
                yield
        except Failure as failure:
            if failure.finding.code in STOPS_EVERY_JOB:
                raise
            self._add([failure.finding], job, log if log.path.stat().st_size else None)
            self.status = max(self.status, failure.exit_code)

    def run(self, builds: ParallelBuilds) -> JobResult:
        """Take the batch's oldest Python through every step."""
        started = time.monotonic()
        remaining = self.batch.jobs(self.requires_python)
        log = builds.start(remaining)
        finished = remaining[:1]
        job = remaining[0]
        will_test = self.test and not job.settings.why_untested
        expecting = expect_test(job.target, vc_redist=job.settings.vc_redist)
        with self._recording_failure(job, log), expecting if will_test else nullcontext():
            finished = self._finish(job, builds.result(job, log), log)
        report = Report(
            tuple(self.findings), tuple(self.artifacts), tuple(self.skipped), status=self.status
        )
        return JobResult(finished, report, time.monotonic() - started, self.rejected)

    def _finish(self, job: Job, built: BuildResult, log: Log) -> list[Job]:
        """Review, audit, test and deliver. Return the jobs that are finished by this."""
        artifact = built.artifact
        findings = built.findings
        unverified_reasons: list[str] = []
        if isinstance(artifact, BuiltWheel):
            # A setup.py reveals the Pythons that it supports only now.
            self.requires_python = artifact.wheel.requires_python or self.requires_python
            if job not in self.batch.jobs(self.requires_python):
                return []
            findings, unverified_reasons = review_built_wheel(
                self.builder, self.batch.source, job, artifact.wheel, findings, test=self.test
            )
        self._add(findings, job, log)
        if not artifact:
            return [job]
        if has_errors(findings):
            self._reject(artifact, log)
            return [job]
        served = [job]
        # If this wheel is pure, another Python may still get the extension.
        if not any(finding.code in _IS_PURE for finding in built.findings):
            served += filter(artifact.serves, self.batch.jobs(self.requires_python)[1:])
        self.skipped += _unused_build_settings(artifact, served)
        passed_audit = self._audit(artifact, job, log)
        trials = self._test(artifact, served, unverified_reasons, log) if passed_audit else None
        if trials is None:
            self._reject(artifact, log)
        else:
            self.artifacts.append(Artifact(deliver(artifact.path, self.out), tuple(trials)))
        return served

    def _audit(self, artifact: BuiltArtifact, job: Job, log: Log) -> bool:
        """Audit an artifact, and return whether it passed."""
        findings = artifact.audit(job, self.builder.index)
        for finding in findings:
            if finding.severity != "note":
                hint = _HOW_TO_BUNDLE if finding.remedy == "bundle" else finding.hint
                self._add([replace(finding, hint=hint, subject=None)], job, log)
        return not has_errors(findings)

    def _test(
        self,
        artifact: BuiltArtifact,
        jobs: Sequence[Job],
        unverified_reasons: Sequence[str],
        log: Log,
    ) -> list[Trial] | None:
        """Test on each job's target. Return the trials, or None if any failed."""
        name = artifact.path.name
        if not self.test:
            self.skipped.append(Skipped(f"Testing {name}", "Tests were turned off."))
            return []
        if any(job.settings.before_test and job.settings.test_command is None for job in jobs):
            self.skipped.append(Skipped("Running before-test", "There is no test-command."))
        trials: list[Trial | None] = []
        tree = self.builder.as_prepared(jobs[0]).tree
        for job in jobs:
            if job.settings.why_untested:
                trials.append(self._skipped_trial(artifact, job, job.settings.why_untested))
                continue
            try:
                prepared = replace(job, tree=tree)
                trials.append(self._trial(artifact, prepared, unverified_reasons, log))
            except Failure as failure:
                # A target that can't be run here is no fault of the build.
                if failure.finding.code != "no-emulator":
                    raise
                # For the other targets, "audited" with no trial is a released result.
                if job.target.is_macos or job.target.is_musl:
                    cause = f"{failure} {failure.finding.hint}"
                    trials.append(self._skipped_trial(artifact, job, cause))
                    continue
                if isinstance(artifact, BuiltWheel):
                    name = f"{artifact.path.name} on Python {job.target.python}"
                reason = f"Audited, not run. {failure} {failure.finding.hint}"
                self.skipped.append(Skipped(f"Testing {name}", reason))
        if any(trial is None or trial.failed for trial in trials):
            return None
        return [trial for trial in trials if trial]

    def _skipped_trial(self, artifact: BuiltArtifact, job: Job, cause: str) -> Trial:
        """Record a test that was not run, so that an artifact's others can't make it tested."""
        python = str(job.target.python) if isinstance(artifact, BuiltWheel) else ""
        reason = f"Audited, not run. {cause}"
        place = str(job.target) if python else job.target.platform
        trial = Trial(python, place, passed=False, unverified=reason)
        self.skipped += not_verified(artifact.path.name, trial)
        return trial

    def _trial(
        self, artifact: BuiltArtifact, job: Job, unverified_reasons: Sequence[str], log: Log
    ) -> Trial | None:
        """Test on one job's target. If that can't be set up, record why and return None."""
        with self._recording_failure(job, log):
            if job.settings.test_extras and isinstance(artifact, BuiltWheel):
                requires = (*job.settings.test_requires, with_extras(artifact.path, job.settings))
                job = replace(job, settings=replace(job.settings, test_requires=requires))
            run = artifact.test(self.builder.context, job, self.builder.packages, log)
            run.evidence.unverified_reasons += unverified_reasons
            trial = run.evidence.to_trial(run.python, run.ran_on, job.settings.test_command)
            self._add(run.evidence.findings, job, log)
            for file in run.evidence.files:
                deliver(file, self.out)
            self.skipped += [*run.evidence.skipped, *not_verified(artifact.path.name, trial)]
            return trial
        return None

    def _reject(self, artifact: BuiltArtifact, log: Log) -> None:
        self.rejected, skipped = reject(artifact.path, log)
        self.skipped.append(skipped)


def run_batch(
    builder: ArtifactBuilder, batch: Batch, out: Path, *, test: bool
) -> Iterator[JobResult]:
    """Yield a result for each artifact of a batch.

    A last one with no jobs lists the Pythons that the project turned out not to support.
    """
    requires_python = None
    with closing(ParallelBuilds(builder, batch.source)) as builds:
        while batch.jobs(requires_python):
            pipeline = _Pipeline(builder, batch, out, test, requires_python)
            result = pipeline.run(builds)
            yield result
            batch = batch.without(*result.jobs)
            requires_python = pipeline.requires_python
    if requires_python:
        try:
            yield JobResult((), Report(skipped=tuple(batch.unsupported(requires_python))))
        except Failure as failure:
            yield JobResult((), failure_report(failure, batch.source.name))
