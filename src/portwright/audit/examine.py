"""Putting a subject through every check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from portwright.audit.architecture import check_architecture
from portwright.audit.cpu import check_cpu
from portwright.audit.dependencies import check_dependencies
from portwright.audit.exports import check_export_coverage
from portwright.audit.gpu import check_gpu
from portwright.audit.linux_policy import check_linux
from portwright.audit.loading import Loading
from portwright.audit.names import check_names
from portwright.audit.python_abi import check_python
from portwright.audit.record import check_record
from portwright.audit.subject import Subject
from portwright.audit.suppliers import FindProviders, consult_requirements
from portwright.audit.verdict import Verdict
from portwright.audit.windows_runtime import check_redistribution, check_windows
from portwright.model.findings import Finding, Skipped
from portwright.model.settings import Settings
from portwright.model.wording import listing

MAX_OF_A_CODE = 25
_ORDER = ("error", "warning", "note")
_ON_BINARIES = (
    check_architecture,
    check_python,
    check_windows,
    check_export_coverage,
    check_linux,
    check_dependencies,
    check_redistribution,
    check_gpu,
)


@dataclass(frozen=True)
class Audit:
    loading: Loading
    verdict: Verdict

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.verdict.findings if finding.severity == "error"]


def _finish(subject: Subject, verdict: Verdict, ignore: tuple[str, ...]) -> Iterator[Finding]:
    members = {subject.place(name): name for name in subject.names}
    counts = Counter[str]()
    for finding in sorted(verdict.findings, key=lambda finding: _ORDER.index(finding.severity)):
        counts[finding.code] += 1
        if finding.code not in ignore and counts[finding.code] <= MAX_OF_A_CODE:
            path = finding.path and members.get(finding.path, finding.path)
            yield replace(finding, path=path, subject=str(subject.path))
    for code, count in counts.items():
        if code in ignore:
            verdict.skipped.append(
                Skipped(f"Reporting {code} ({count})", "It is set to be ignored.")
            )
        elif count > MAX_OF_A_CODE:
            reason = f"Only the first {MAX_OF_A_CODE} of a code are shown."
            verdict.skipped.append(
                Skipped(f"Listing {count - MAX_OF_A_CODE} more of {code}", reason)
            )


def _as_source(subject: Subject, verdict: Verdict) -> None:
    """An sdist's binaries are often test data or for other platforms, and may never be loaded."""
    verdict.findings = [
        replace(f, severity="warning")
        if f.severity == "error" and f.code != "not-redistributable"
        else f
        for f in verdict.findings
    ]
    if files := [file for file, _ in subject.binaries()]:
        message = f"The sdist has binaries: {listing([file.name for file in files])}."
        hint = "If they are left over from a build, exclude them."
        verdict.add("prebuilt-binary", "note", message, hint, files[0].path)


def examine(
    subject: Subject, settings: Settings, find: FindProviders, *, cpu: bool = False
) -> Audit:
    verdict = Verdict()
    loading = consult_requirements(Loading(subject, settings), find, verdict)
    for check in _ON_BINARIES:
        check(loading, verdict)
    if cpu:
        check_cpu(subject, verdict)
    if subject.kind == "sdist":
        _as_source(subject, verdict)
    check_names(subject, verdict)
    check_record(subject, verdict)
    verdict.findings = list(_finish(subject, verdict, settings.ignore))
    return Audit(loading, verdict)
