"""Build records: each artifact's inputs and test results, kept for resuming and publishing."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from portwright.build.inputs import Inputs, portwright_hash
from portwright.host.credentials import redact, redact_report
from portwright.host.hashes import sha256_of
from portwright.host.textfile import write_atomically
from portwright.model.findings import Artifact, Finding, Report, Skipped, Trial
from portwright.model.job import Job
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.wording import dotted
from portwright.toolchain.pins import pinned

FORMAT = 2
"""Format 1 lacks `failure`, `superseded`, `later_trials`, and each trial's `unverified`."""
FOLDER = ".portwright"
_FORMAT_2_DEFAULTS = {"failure": None, "superseded": False, "later_trials": ()}
_MAY_NOT_RUN = [
    name for name, spec in PLATFORM_TABLE.items() if spec.module == "windows" and spec.is_cross
]
_UNREADABLE = (OSError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Rejected:
    """A file that was built, and then failed its audit or its tests."""

    name: str
    sha256: str


@dataclass(frozen=True)
class BuildRecord:
    """What is recorded about one artifact in the output folder."""

    keys: frozenset[str]
    sha256: str
    tests_asked: bool
    report: Report
    failure: str | None
    """Why its latest test failed, though it was delivered before that."""
    superseded: bool
    """Whether a later build of this name, from another source, failed."""
    later_trials: tuple[Trial, ...]
    """The results of `portwright test`, the latest for each Python."""

    @property
    def latest_trials(self) -> list[Trial]:
        """The result that counts for each Python, from the build or from a later test."""
        by_python = {trial.python: trial for trial in self.artifact.trials}
        for trial in self.later_trials:
            # An import alone doesn't resolve what the build could not verify.
            if trial.command or trial.python not in by_python:
                by_python[trial.python] = trial
        return list(by_python.values())

    @property
    def artifact(self) -> Artifact:
        return self.report.artifacts[0]

    def describes_the_file(self) -> bool:
        """Return whether the artifact still exists, unchanged since it was recorded."""
        return self.artifact.path.is_file() and sha256_of(self.artifact.path) == self.sha256

    def is_up_to_date(self, key: str, *, test: bool) -> bool:
        """Return whether the job with this key of `Inputs` needs no new build."""
        if key not in self.keys or self.failure or self.superseded:
            return False
        # An emulated Windows can't run some artifacts, however often that is tried.
        may_not_run = any(name in self.artifact.path.name for name in _MAY_NOT_RUN)
        was_tested = self.tests_asked and (self.artifact.trials or may_not_run)
        if test and not was_tested:
            return False
        return self.describes_the_file()


def _record_path(artifact: Path) -> Path:
    return artifact.parent / FOLDER / f"{artifact.name}.json"


def _save(artifact: Path, document: dict[str, Any]) -> None:
    path = _record_path(artifact)
    path.parent.mkdir(exist_ok=True)
    current = {
        **document,
        "format": FORMAT,
        "tested": document["tested"] and not document["failure"],
    }
    write_atomically(path, json.dumps(current, indent=1))


def _load(artifact: Path) -> dict[str, Any] | None:
    with suppress(*_UNREADABLE):
        document: dict[str, Any] = json.loads(_record_path(artifact).read_bytes())
        if document["format"] in (1, FORMAT):
            return {**_FORMAT_2_DEFAULTS, **document}
    return None


def _tool_versions(job: Job) -> dict[str, str]:
    own = "unknown"
    with suppress(PackageNotFoundError):
        own = version("portwright")
    matches = (re.search(r"clang-\d+-([\d.]+)", name) for name in pinned("clang"))
    clang = next(match[1] for match in matches if match)
    tools = {"portwright": own, "portwright-code": portwright_hash(), "clang": clang}
    if job.cuda:
        tools["cuda"] = dotted(job.cuda)
    if job.torch:
        tools["torch"] = job.torch
    return tools


def write_record(report: Report, jobs: Sequence[Job], inputs: Inputs, *, test: bool) -> None:
    """Write the record of the one artifact in a report."""
    report = redact_report(report)
    (artifact,) = report.artifacts
    sha256 = sha256_of(artifact.path)
    earlier = _load(artifact.path) or {}
    # Building the same bytes again with no test doesn't undo a test that they failed.
    still_fails = not artifact.trials and earlier.get("sha256") == sha256
    document = {
        "format": FORMAT,
        "artifact": artifact.path.name,
        "sha256": sha256,
        "source_sha256": inputs.sha256,
        "tools": _tool_versions(jobs[0]),
        "jobs": {inputs.key(job): str(job) for job in jobs},
        "tests_asked": test,
        "tested": artifact.tested,
        **_FORMAT_2_DEFAULTS,
        "failure": earlier["failure"] if still_fails else None,
        "trials": list(map(asdict, artifact.trials)),
        "findings": [{**asdict(finding), "log": None} for finding in report.findings],
        "skipped": list(map(asdict, report.skipped)),
    }
    _save(artifact.path, document)


def _bare_document(artifact: Path, sha256: str) -> dict[str, Any]:
    """Make an empty record, for a file whose build is not known."""
    unknown: dict[str, Any] = {
        "source_sha256": None,
        "tools": {},
        "jobs": {},
        "findings": [],
        "skipped": [],
    }
    untried = {"tests_asked": False, "tested": False, "trials": []}
    return {"artifact": artifact.name, "sha256": sha256, **unknown, **untried, **_FORMAT_2_DEFAULTS}


def _document_of(artifact: Path) -> dict[str, Any]:
    """Load a file's record, or make an empty one if it has none that is current."""
    sha256 = sha256_of(artifact)
    document = _load(artifact)
    is_current = document and document.get("sha256") == sha256 and read_record(artifact)
    return document if document and is_current else _bare_document(artifact, sha256)


def record_rejection(
    out: Path, rejected: Rejected, inputs: Inputs, findings: Sequence[Finding]
) -> None:
    """Record a failed build on the file of the same name that an earlier build delivered."""
    artifact = out / rejected.name
    if not artifact.is_file():
        return
    document = _document_of(artifact)
    if document["sha256"] == rejected.sha256 or document.get("source_sha256") == inputs.sha256:
        cause = next((f.message for f in findings if f.severity == "error"), "It failed.")
        document["failure"] = redact(cause)
    else:
        document["superseded"] = True
    _save(artifact, document)


def record_trials(artifact: Path, trials: Sequence[Trial]) -> None:
    """Add what `test` found to a wheel's record, if it lies in a folder that has records."""
    folder = _record_path(artifact).parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        return
    document = _document_of(artifact)
    latest = {trial.python: trial for trial in map(_trial_from_json, document["later_trials"])}
    for trial in trials:
        before = latest.get(trial.python)
        if before and before.command and not trial.command and not trial.failed:
            continue  # a successful import doesn't replace the result of a test command
        if trial.passed and (trial.command or (before and before.failed)):
            document["failure"] = None
        latest[trial.python] = trial
    if failed := next((trial for trial in latest.values() if trial.failed), None):
        what = f"`{failed.command}`" if failed.command else "Importing it"
        document["failure"] = f"{what} failed on Python {failed.python}."
    _save(artifact, {**document, "later_trials": list(map(asdict, latest.values()))})


def _trial_from_json(fields: dict[str, Any]) -> Trial:
    return Trial(**{**fields, "loaded": tuple(fields["loaded"])})


def read_record(artifact: Path) -> BuildRecord | None:
    """Read an artifact's record. Return None if it is missing or unreadable."""
    with suppress(*_UNREADABLE):
        if found := _load(artifact):
            report = Report(
                tuple(Finding(**{**f, "chain": tuple(f["chain"])}) for f in found["findings"]),
                (Artifact(artifact, tuple(map(_trial_from_json, found["trials"]))),),
                tuple(Skipped(**skipped) for skipped in found["skipped"]),
            )
            return BuildRecord(
                frozenset(found["jobs"]),
                found["sha256"],
                found["tests_asked"],
                report,
                found["failure"],
                found["superseded"],
                tuple(map(_trial_from_json, found["later_trials"])),
            )
    return None


def read_records(out: Path) -> Iterator[BuildRecord]:
    """Read the records of all the artifacts in an output folder."""
    paths = sorted((out / FOLDER).glob("*.json"))
    return filter(None, (read_record(out / path.stem) for path in paths))
