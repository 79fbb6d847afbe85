"""Running a batch on this machine: each wheel is audited and tested before it is delivered."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from portwright.audit.examine import examine
from portwright.audit.intake import read_subject
from portwright.build.records import Rejected
from portwright.build.source import Source
from portwright.formats.wheel import Wheel
from portwright.host.context import Host, Log, file_errors
from portwright.index.client import Index
from portwright.index.providers import find_providers
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped, Trial
from portwright.model.settings import Job
from portwright.model.target import Target
from portwright.runners.opening import open_environment
from portwright.verify.commands import run_test_command
from portwright.verify.evidence import not_verified
from portwright.workflows.batches import Batch
from portwright.workflows.delivery import deliver, reject
from portwright.workflows.lost_extensions import find_lost_extensions
from portwright.workflows.programs import make_archive, not_run
from portwright.workflows.side_by_side import SideBySide
from portwright.workflows.trials import examine_installed
from portwright.workflows.wheels import Made, WheelMaker, with_hint

STOPS_EVERY_JOB = ("disk-full", "no-wine", "no-emulator")
_BUNDLING = (
    "Name the conda-forge package that has it in the `libraries` setting. If something else "
    "brings it, list it in `external-dlls`."
)


@dataclass(frozen=True)
class Result:
    jobs: Sequence[Job]
    """All that its one artifact serves, or that failed with it."""
    report: Report
    seconds: float = 0
    rejected: Rejected | None = None
    """The file that was built, if it then failed its audit or its tests."""


def _served(made: Made, jobs: list[Job]) -> list[Job]:
    """An abi3 or Python-free wheel is built once, and tested on each Python that it fits."""
    if any(finding.code in ("nothing-compiled", "pure-fallback") for finding in made.findings):
        return jobs[:1]  # another Python may get the extension that this one didn't
    fitting = (job for job in jobs[1:] if made.wheel and job.target.accepts(made.wheel.tags))
    return [jobs[0], *fitting]


@dataclass
class _Attempt:
    """The making of one artifact."""

    maker: WheelMaker
    out: Path
    test: bool
    findings: list[Finding] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    status: int = 0
    requires_python: str | None = None
    rejected: Rejected | None = None

    @property
    def host(self) -> Host:
        return self.maker.host

    @property
    def report(self) -> Report:
        found = tuple(self.findings), tuple(self.artifacts), tuple(self.skipped)
        return Report(*found, status=self.status)

    def _add(self, findings: Sequence[Finding], label: str, log: Log | None) -> None:
        for finding in findings:
            failed = log and (finding.severity == "error" or finding.excerpt)
            self.findings.append(
                replace(finding, job=label, log=log.path if log and failed else None)
            )

    @contextmanager
    def _contained(self, label: str, log: Log | None = None) -> Iterator[None]:
        """Record a failure and let the other jobs go on, unless none of them could succeed."""
        try:
            with file_errors(self.host.cache.home):
                yield
        except Failure as failure:
            if failure.finding.code in STOPS_EVERY_JOB:
                raise
            self._add([failure.finding], label, log if log and log.path.stat().st_size else None)
            self.status = max(self.status, failure.exit_code)

    def programs(self, batch: Batch) -> list[Job]:
        (job,) = batch.jobs()
        log = Log(self.host, label := f"{job.name} {batch.platform} {job.variant}".rstrip())
        with self._contained(label, log):
            made, self.rejected = make_archive(
                self.host, job, batch.source.project, self.out, log, test=self.test
            )
            self._add([with_hint(finding, job) for finding in made.findings], label, log)
            self.artifacts += made.artifacts
            self.skipped += made.skipped
        return [job]

    def wheel(self, batch: Batch, making: SideBySide) -> list[Job]:
        """Build for the oldest Python that is left. Return the jobs that this settles."""
        left = batch.jobs(self.requires_python)
        first, log, served = left[0], making.begin(left), left[:1]
        with self._contained(str(first), log):
            made = making.made(first, log)
            if made.wheel:  # a setup.py tells only now
                self.requires_python = made.wheel.requires_python or self.requires_python
            if first not in (jobs := batch.jobs(self.requires_python)):
                return []
            found, doubts = [*made.findings, *self._unused_table(batch.source, made)], list[str]()
            if made.wheel:
                # Without --out, since an earlier wheel of our own is no evidence.
                index, build = Index(self.host), partial(self._build_to_compare, batch.source)
                found, doubts = find_lost_extensions(
                    index, first, made.wheel, found, build, test=self.test
                )
            ignored = first.settings.ignore
            self._add(
                [f for f in found if f.severity == "error" or f.code not in ignored],
                str(first),
                log,
            )
            if made.wheel and any(finding.severity == "error" for finding in found):
                self._reject(made.wheel, log)
            elif made.wheel:
                self._deliver(made.wheel, served := _served(made, jobs), doubts, log)
        return served

    def _build_to_compare(self, source: Source, job: Job) -> Wheel | None:
        self.host.step(f"The wheel is pure Python. Seeing whether that for {job.target} is too")
        try:
            return self.maker.make(job, source.project, Log(self.host, str(job))).wheel
        except Failure as failure:
            if failure.finding.code == "disk-full":
                raise
            return None

    def _unused_table(self, source: Source, made: Made) -> list[Finding]:
        name = made.wheel and made.wheel.name
        if not name or name == canonicalize_name(source.name):
            return []
        message = f"[package.{name}] was not applied: only the build revealed the project's name."
        hint = f"Name the table [package.{source.name}], after the source."
        unused = Finding("settings-not-applied", "warning", message, hint)
        return [unused] if self.maker.settings.has_table_for(name) else []

    def _trial(self, job: Job, wheel: Wheel, doubts: list[str], log: Log) -> Trial | None:
        settings = job.settings
        self.host.step(f"Testing {wheel.path.name} on Python {job.target.python}")
        with (
            self._contained(str(job), log),
            open_environment(
                self.host, job.target, self.maker.supply, vc_redist=settings.vc_redist
            ) as env,
        ):
            env.provide([str(wheel.path), *settings.test_requires])
            has_command, project = bool(settings.test_command), job.tree / job.project
            evidence = examine_installed(
                env, wheel, settings, log, has_command=has_command, project=project
            )
            evidence.doubts += doubts
            if not evidence.failed:
                run_test_command(env, job, wheel, evidence, log)
            trial = evidence.trial(str(job.target.python), env.description, settings.test_command)
            self._add(evidence.findings, str(job), log)
            self.skipped += [*evidence.skipped, *not_verified(wheel.path.name, trial)]
            return trial
        return None

    def _passes_audit(self, job: Job, wheel: Wheel, log: Log) -> bool:
        def find(wheel: Wheel, _: Target, wanted: Collection[str]) -> Mapping[str, str]:
            return find_providers(self.maker.index, wheel.requires, job.target, wanted)

        audit = examine(read_subject(wheel.path), job.settings, find)
        for finding in audit.verdict.findings:
            if finding.severity != "note":
                hint = _BUNDLING if "--add-path" in finding.hint else finding.hint
                self._add([replace(finding, hint=hint, subject=None)], str(job), log)
        return not audit.errors

    def _reject(self, wheel: Wheel, log: Log) -> None:
        self.rejected, skipped = reject(wheel.path, log)
        self.skipped.append(skipped)

    def _deliver(self, wheel: Wheel, jobs: list[Job], doubts: list[str], log: Log) -> None:
        sound = self._passes_audit(jobs[0], wheel, log)
        trials = []
        for job in jobs if self.test and sound else ():
            try:
                trials.append(self._trial(job, wheel, doubts, log))
            except Failure as failure:
                self.skipped.append(
                    not_run(f"{wheel.path.name} on Python {job.target.python}", failure)
                )
        if not self.test:
            self.skipped.append(Skipped(f"Testing {wheel.path.name}", "Tests were turned off."))
        if not sound or any(not trial or trial.failed for trial in trials):
            self._reject(wheel, log)
            return
        self.artifacts.append(Artifact(deliver(wheel.path, self.out), tuple(filter(None, trials))))


def run_batch(maker: WheelMaker, batch: Batch, out: Path, *, test: bool) -> Iterator[Result]:
    """A last result with no jobs has the Pythons that the project turned out not to support."""
    requires = None
    with closing(SideBySide(maker, batch.source)) as making:
        while batch.jobs(requires):
            attempt, start = _Attempt(maker, out, test, requires_python=requires), time.monotonic()
            is_program = batch.source.project.makes_programs
            jobs = attempt.programs(batch) if is_program else attempt.wheel(batch, making)
            yield Result(jobs, attempt.report, time.monotonic() - start, attempt.rejected)
            batch, requires = batch.without(*jobs), attempt.requires_python
    if requires:
        try:
            yield Result((), Report(skipped=tuple(batch.unsupported(requires))))
        except Failure as failure:
            yield Result((), failed(failure, batch.source.name))


def failed(failure: Failure, label: str) -> Report:
    return Report((replace(failure.finding, job=label),), status=failure.exit_code)
