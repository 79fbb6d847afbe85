"""What the build records say against publishing some files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from portwright.build.records import BuildRecord, read_record
from portwright.model.findings import Finding
from portwright.model.wording import listing


def _why_not_tested(record: BuildRecord | None) -> str | None:
    if not record:
        return "No build record shows a test."
    if record.superseded:
        return "A later build of the same name failed, so the file is from an earlier source."
    if not (trials := record.latest_trials):
        return "The build did not run it."
    return next((trial.unverified for trial in trials if trial.unverified), None)


def judge_records(files: Sequence[Path]) -> Iterator[Finding]:
    """Refuse each file whose latest test failed, and warn of those that passed none."""
    untested: dict[str, list[str]] = {}
    for file in files:
        record = read_record(file)
        if record and not record.describes_the_file():
            record = None
        if record and record.failure:
            message = f"{file.name} failed its latest test. {record.failure}"
            hint = "Build it again until it passes, or take it out of the folder."
            yield Finding("failed-its-test", "error", message, hint)
        elif reason := _why_not_tested(record):
            untested.setdefault(reason, []).append(file.name)
    for reason, names in untested.items():
        yield Finding(
            "not-tested",
            "warning",
            f"Not tested: {listing(names)}. {reason}",
            "A published file can't be replaced, only yanked. `portwright build` tests what it "
            "makes, and keeps the records in .portwright beside the files: copy that folder too.",
        )
