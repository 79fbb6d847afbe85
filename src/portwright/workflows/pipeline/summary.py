"""Collect the results of a run's jobs into one report."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path

from portwright.build.fetch_source import Source
from portwright.model.findings import Artifact, Finding, Report, Skipped
from portwright.model.platform import Platform
from portwright.model.platform_table import spec_of
from portwright.model.settings import Settings
from portwright.model.target import Python
from portwright.model.wording import dotted
from portwright.publish.runner_tests import alpine_image, test_columns
from portwright.workflows.pipeline.run_batch import JobResult


@dataclass(frozen=True)
class _JobRow:
    """One entry of the report's `jobs`. The field names are its JSON keys."""

    source: str
    name: str
    version: str | None
    target: str
    python: str | None
    cuda: str
    result: str
    seconds: float
    artifact: str | None
    torch: str | None


def _verdict(report: Report, python: str | None) -> str:
    """Return a built job's result: failed, audited, tested or unverified."""
    if not report.artifacts:
        return "failed"
    trials = [trial for trial in report.artifacts[0].trials if trial.python == (python or "")]
    if not trials:
        return "audited"
    return "tested" if all(trial.passed for trial in trials) else "unverified"


@dataclass
class BuildSummary:
    """The findings, artifacts and job rows of a run so far."""

    findings: list[Finding] = field(default_factory=list)
    artifacts: dict[Path, Artifact] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    rows: list[_JobRow] = field(default_factory=list)
    status: int = 0
    _untested: list[_JobRow] = field(default_factory=list)
    _settings: dict[_JobRow, tuple[Settings, Path]] = field(default_factory=dict)
    """Each job's, with the folder that they were read in."""

    def add(self, report: Report) -> None:
        """Merge a report into the summary."""
        self.findings += report.findings
        self.skipped += report.skipped
        self.status = max(self.status, report.status)
        for artifact in report.artifacts:
            earlier = self.artifacts.get(artifact.path, artifact).trials
            trials = tuple(dict.fromkeys((*earlier, *artifact.trials)))
            self.artifacts[artifact.path] = Artifact(artifact.path, trials)

    def add_result(self, source: Source, result: JobResult, verdict: str | None = None) -> None:
        """Merge a result, and add a row for each job. `verdict` is for jobs that were not run."""
        report = result.report
        self.add(report)
        for number, job in enumerate(result.jobs):
            python = None if source.project.makes_programs else str(job.target.python)
            row = _JobRow(
                source=source.given,
                name=source.name,
                version=source.project.version,
                target=job.target.platform,
                python=python,
                cuda=dotted(job.cuda) or "none",
                result=verdict or _verdict(report, python),
                # Jobs that share an artifact count its time once.
                seconds=round(result.seconds, 1) if number == 0 else 0,
                artifact=report.artifacts[0].path.name if report.artifacts else None,
                torch=job.torch or None,
            )
            self.rows.append(row)
            self._settings[row] = job.settings, source.path

    def add_untested(self, source: Source, result: JobResult) -> None:
        """Add to a plan an artifact that is up to date, but was built with --no-test."""
        self.add_result(source, result, "unchanged")
        self._untested.append(self.rows[-1])
        reason = "It was built with --no-test, so a `build` without that option makes it again."
        self.skipped = [s for s in self.skipped if s not in result.report.skipped]
        self.skipped.append(Skipped(f"Testing {self.rows[-1].artifact}", reason))

    def report(self) -> Report:
        """Return the run's report, without repeated findings."""
        return Report(
            tuple(dict.fromkeys(self.findings)),
            tuple(self.artifacts.values()),
            tuple(dict.fromkeys(self.skipped)),
            {"jobs": list(map(asdict, self.rows))},
            self.status,
        )

    def matrix(self) -> dict[str, list[dict[str, str]]]:
        """Return GitHub Actions matrices: a build for each batch, and a test for each Python."""
        planned = [row for row in self.rows if row.result == "planned" or row in self._untested]
        batches: dict[tuple[str, str, str, str | None], list[_JobRow]] = {}
        for row in planned:
            batches.setdefault((row.source, row.target, row.cuda, row.torch), []).append(row)
        builds = []
        tests = []
        on_windows = []
        for number, ((source, target, cuda, torch), rows) in enumerate(batches.items(), 1):
            pythons = [row.python for row in rows if row.python]
            named = {"id": f"{number}-{target}-{cuda}", "target": target, "cuda": cuda}
            named["torch"] = torch or ""
            builds.append({**named, "source": source, "pythons": " ".join(pythons)})
            platform = Platform.parse(target)
            runner = spec_of(platform).github_runner
            for row in rows:
                if not (runner and row.python):
                    continue
                settings, folder = self._settings[row]
                # Tests that can't run for any other reason get a job, which fails and says why.
                if "test-skip" in settings.why_untested:
                    continue
                test = {**named, "name": row.name, "python": row.python, "runner": runner}
                image = alpine_image(Python.parse(row.python)) if platform.libc == "musl" else ""
                if image is not None:
                    tests.append({**test, "image": image, **test_columns(settings, folder)})
                if platform.system == "Windows":
                    on_windows.append(test)
        # The workflows of the first release read "windows".
        return {"build": builds, "windows": on_windows, "test": tests}
