"""What each artifact was built from and how it fared, kept for resuming and publishing."""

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

from portwright.build.inputs import Inputs, own_code
from portwright.host.cache import sha256_of
from portwright.host.credentials import redact, redact_report
from portwright.host.textfile import write_whole
from portwright.model.findings import Artifact, Finding, Report, Skipped, Trial
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.settings import Job
from portwright.model.wording import dotted
from portwright.toolchain.pins import pinned

FORMAT = 2
"""Format 1 lacks `failure`, `superseded`, `later_trials`, and each trial's `unverified`."""
FOLDER = ".portwright"
_NO_LATER_NEWS = {"failure": None, "superseded": False, "later_trials": ()}
_MAY_NOT_RUN = [name for name, spec in PLATFORM_TABLE.items() if spec.missing_modules]
_UNREADABLE = (OSError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Rejected:
    """A file that was built, and then failed its audit or its tests."""

    name: str
    sha256: str


@dataclass(frozen=True)
class BuildRecord:
    keys: frozenset[str]
    sha256: str
    tests_asked: bool
    report: Report
    failure: str | None
    """Why its latest test failed, though it was delivered before that."""
    superseded: bool
    """Whether a later build of this name, from another source, failed."""
    later_trials: tuple[Trial, ...]
    """Those of `portwright test`, the latest for each Python."""

    @property
    def latest_trials(self) -> list[Trial]:
        by_python = {trial.python: trial for trial in self.artifact.trials}
        for trial in self.later_trials:
            # An import alone doesn't settle what the build could not verify.
            if trial.command or trial.python not in by_python:
                by_python[trial.python] = trial
        return list(by_python.values())

    @property
    def artifact(self) -> Artifact:
        return self.report.artifacts[0]

    def describes_the_file(self) -> bool:
        return self.artifact.path.is_file() and sha256_of(self.artifact.path) == self.sha256

    def serves(self, key: str, *, test: bool) -> bool:
        # An emulated Windows can't run some artifacts, however often that is tried.
        may_not_run = any(name in self.artifact.path.name for name in _MAY_NOT_RUN)
        tried = self.tests_asked and (self.artifact.trials or may_not_run)
        fits = key in self.keys and (tried or not test) and not (self.failure or self.superseded)
        return fits and self.describes_the_file()


def _place(artifact: Path) -> Path:
    return artifact.parent / FOLDER / f"{artifact.name}.json"


def _save(artifact: Path, document: dict[str, Any]) -> None:
    path = _place(artifact)
    path.parent.mkdir(exist_ok=True)
    current = {
        **document,
        "format": FORMAT,
        "tested": document["tested"] and not document["failure"],
    }
    write_whole(path, json.dumps(current, indent=1))


def _load(artifact: Path) -> dict[str, Any] | None:
    with suppress(*_UNREADABLE):
        document: dict[str, Any] = json.loads(_place(artifact).read_bytes())
        if document["format"] in (1, FORMAT):
            return {**_NO_LATER_NEWS, **document}
    return None


def _tools(job: Job) -> dict[str, str]:
    own = "unknown"
    with suppress(PackageNotFoundError):
        own = version("portwright")
    clang = next(m[1] for name in pinned("clang") if (m := re.search(r"clang-\d+-([\d.]+)", name)))
    tools = {"portwright": own, "portwright-code": own_code(), "clang": clang}
    return tools | ({"cuda": dotted(job.cuda)} if job.cuda else {})


def write_record(report: Report, jobs: Sequence[Job], inputs: Inputs, *, test: bool) -> None:
    report = redact_report(report)
    (artifact,) = report.artifacts
    sha256, earlier = sha256_of(artifact.path), _load(artifact.path) or {}
    # Building the same bytes again with no test doesn't undo a test that they failed.
    still_fails = not artifact.trials and earlier.get("sha256") == sha256
    document = {
        "format": FORMAT,
        "artifact": artifact.path.name,
        "sha256": sha256,
        "source_sha256": inputs.sha256,
        "tools": _tools(jobs[0]),
        "jobs": {inputs.key(job): str(job) for job in jobs},
        "tests_asked": test,
        "tested": artifact.tested,
        **_NO_LATER_NEWS,
        "failure": earlier["failure"] if still_fails else None,
        "trials": list(map(asdict, artifact.trials)),
        "findings": [{**asdict(finding), "log": None} for finding in report.findings],
        "skipped": list(map(asdict, report.skipped)),
    }
    _save(artifact.path, document)


def _bare_document(artifact: Path, sha256: str) -> dict[str, Any]:
    """A record for a file of which only a test is known."""
    unknown: dict[str, Any] = {
        "source_sha256": None,
        "tools": {},
        "jobs": {},
        "findings": [],
        "skipped": [],
    }
    untried = {"tests_asked": False, "tested": False, "trials": []}
    return {"artifact": artifact.name, "sha256": sha256, **unknown, **untried, **_NO_LATER_NEWS}


def _document_of(artifact: Path) -> dict[str, Any]:
    sha256, document = sha256_of(artifact), _load(artifact)
    is_current = document and document.get("sha256") == sha256 and read_record(artifact)
    return document if document and is_current else _bare_document(artifact, sha256)


def record_rejection(
    out: Path, rejected: Rejected, inputs: Inputs, findings: Sequence[Finding]
) -> None:
    """Mark the file that an earlier build delivered under the name that has now failed."""
    if not (artifact := out / rejected.name).is_file():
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
    if not _place(artifact).parent.is_dir() or not os.access(_place(artifact).parent, os.W_OK):
        return
    document = _document_of(artifact)
    latest = {trial.python: trial for trial in map(_trial, document["later_trials"])}
    for trial in trials:
        before = latest.get(trial.python)
        if before and before.command and not trial.command and not trial.failed:
            continue  # an import alone says nothing against what a suite showed
        if trial.passed and (trial.command or (before and before.failed)):
            document["failure"] = None
        latest[trial.python] = trial
    if failed := next((trial for trial in latest.values() if trial.failed), None):
        what = f"`{failed.command}`" if failed.command else "Importing it"
        document["failure"] = f"{what} failed on Python {failed.python}."
    _save(artifact, {**document, "later_trials": list(map(asdict, latest.values()))})


def _trial(fields: dict[str, Any]) -> Trial:
    return Trial(**{**fields, "loaded": tuple(fields["loaded"])})


def read_record(artifact: Path) -> BuildRecord | None:
    """One that can't be read counts as none."""
    with suppress(*_UNREADABLE):
        if found := _load(artifact):
            report = Report(
                tuple(Finding(**{**f, "chain": tuple(f["chain"])}) for f in found["findings"]),
                (Artifact(artifact, tuple(map(_trial, found["trials"]))),),
                tuple(Skipped(**skipped) for skipped in found["skipped"]),
            )
            return BuildRecord(
                frozenset(found["jobs"]),
                found["sha256"],
                found["tests_asked"],
                report,
                found["failure"],
                found["superseded"],
                tuple(map(_trial, found["later_trials"])),
            )
    return None


def read_records(out: Path) -> Iterator[BuildRecord]:
    paths = sorted((out / FOLDER).glob("*.json"))
    return filter(None, (read_record(out / path.stem) for path in paths))
