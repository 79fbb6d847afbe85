"""Running every check on a package."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from portwright.audit.architecture import check_architecture
from portwright.audit.cpu import check_cpu
from portwright.audit.dependencies import check_dependencies
from portwright.audit.export_coverage import check_export_coverage
from portwright.audit.file_names import check_names
from portwright.audit.gpu import check_gpu
from portwright.audit.linux_policy import check_linux
from portwright.audit.macos_policy import check_macos
from portwright.audit.openmp import check_openmp
from portwright.audit.package import AuditedPackage
from portwright.audit.providers import FindProviders, with_required_packages
from portwright.audit.python_abi import check_python
from portwright.audit.record import check_record
from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.audit.windows_runtime import check_redistribution, check_windows
from portwright.model.findings import Finding, Skipped
from portwright.model.settings import Settings
from portwright.model.wording import truncated_list

MAX_FINDINGS_PER_CODE = 25
_ORDER = ("error", "warning", "note")
_BINARY_CHECKS = (
    check_architecture,
    check_python,
    check_windows,
    check_export_coverage,
    check_linux,
    check_macos,
    check_dependencies,
    check_redistribution,
    check_gpu,
)


@dataclass(frozen=True)
class CompletedAudit:
    """The results of an audit, and the load graphs that they came from."""

    simulation: LoadSimulation
    results: AuditResults

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.results.findings if finding.severity == "error"]


def _findings_to_show(
    package: AuditedPackage, results: AuditResults, ignore: tuple[str, ...]
) -> Iterator[Finding]:
    """Yield the findings to show, errors first, and record the others as skipped."""
    members = {package.install_path(name): name for name in package.names}
    counts = Counter[str]()
    distinct = dict.fromkeys(results.findings)  # the slices of a fat file often share a fault
    for finding in sorted(distinct, key=lambda finding: _ORDER.index(finding.severity)):
        counts[finding.code] += 1
        if finding.code not in ignore and counts[finding.code] <= MAX_FINDINGS_PER_CODE:
            path = members.get(finding.path, finding.path) if finding.path else finding.path
            yield replace(finding, path=path, subject=str(package.path))
    for code, count in counts.items():
        if code in ignore:
            results.skipped.append(
                Skipped(f"Reporting {code} ({count})", "It is set to be ignored.")
            )
        elif count > MAX_FINDINGS_PER_CODE:
            reason = f"Only the first {MAX_FINDINGS_PER_CODE} of each code are shown."
            results.skipped.append(
                Skipped(f"Listing {count - MAX_FINDINGS_PER_CODE} more of {code}", reason)
            )


def _adjust_for_sdist(package: AuditedPackage, results: AuditResults) -> None:
    """Turn an sdist's errors into warnings, since its binaries may never be loaded."""
    results.findings = [
        replace(f, severity="warning")
        if f.severity == "error" and f.code != "not-redistributable"
        else f
        for f in results.findings
    ]
    if files := list({file.path: file for file, _ in package.binaries()}.values()):
        message = f"The sdist has binaries: {truncated_list([file.name for file in files])}."
        hint = "If they are left over from a build, exclude them."
        results.add("prebuilt-binary", "note", message, hint, files[0].path)


def run_checks(
    package: AuditedPackage, settings: Settings, find: FindProviders, *, cpu: bool = False
) -> CompletedAudit:
    """Audit a package. With `cpu`, also check the x86 instructions that it uses."""
    results = AuditResults()
    simulation = with_required_packages(LoadSimulation(package, settings), find, results)
    for check in _BINARY_CHECKS:
        check(simulation, results)
    check_openmp(simulation, find, results)
    if cpu:
        check_cpu(package, results)
    if package.kind == "sdist":
        _adjust_for_sdist(package, results)
    check_names(package, results)
    check_record(package, results)
    results.findings = list(_findings_to_show(package, results, settings.ignore))
    return CompletedAudit(simulation, results)
