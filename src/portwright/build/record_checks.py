"""Check the build records of files that are about to be published."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from portwright.build.records import BuildRecord, read_record
from portwright.build.symbol_files import SUFFIX
from portwright.model.findings import Finding
from portwright.model.wording import truncated_list

# A wheel's build tag, or the end of the name of an archive of programs.
_LABELLED = re.compile(
    r"-\d\w*(debug|sanitized)(?:-[^-]+){3}\.whl$|-(debug|sanitized)\.(?:zip|tar\.gz)$"
)


def why_not_for_release(file: Path) -> str | None:
    """Return why a file that a build made must not be published, if its name shows that."""
    if file.name.endswith(SUFFIX):
        return "It has symbols, which are not for an index."
    if label := _LABELLED.search(file.name):
        return f"It is a {label[1] or label[2]} build."
    return None


def _why_not_tested(record: BuildRecord | None) -> str | None:
    """Return why a file does not count as tested, or None if it does."""
    if not record:
        return "No build record shows a test."
    if record.superseded:
        return "A later build of the same name failed, so the file is from an earlier source."
    trials = record.latest_trials
    if not trials:
        return "The build did not run it."
    return next((trial.unverified for trial in trials if trial.unverified), None)


def check_build_records(files: Sequence[Path]) -> Iterator[Finding]:
    """Yield an error for each file whose latest test failed, and warnings for untested files."""
    untested: dict[str, list[str]] = {}
    for file in files:
        record = read_record(file)
        if record and not record.describes_the_file():
            record = None
        if record and record.failure:
            message = f"{file.name} failed its latest test. {record.failure}"
            hint = "Fix it and build it again, or remove it from the folder."
            yield Finding("failed-its-test", "error", message, hint)
        elif reason := _why_not_tested(record):
            untested.setdefault(reason, []).append(file.name)
    for reason, names in untested.items():
        yield Finding(
            "not-tested",
            "warning",
            f"Not tested: {truncated_list(names)}. {reason}",
            "A published file can't be replaced, only yanked. `portwright build` tests what it "
            "builds, and keeps the records in .portwright next to the files: copy that folder too.",
        )
