"""What the checks of one package have found so far."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from portwright.model.findings import Finding, Severity, Skipped


@dataclass
class AuditResults:
    """The findings, skipped checks and run-time requirements of one package."""

    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    needs: dict[str, object] = field(default_factory=dict)
    """What it requires of a machine, as in the JSON output."""
    summary: list[str] = field(default_factory=list)
    """The same requirements, as lines for people."""

    def add(
        self, code: str, severity: Severity, message: str, hint: str, path: str | None = None
    ) -> None:
        """Add a finding."""
        self.findings.append(Finding(code, severity, message, hint, path))

    def record_need(self, key: str, value: object, summary: Iterable[str]) -> None:
        """Record something that the package requires of a machine."""
        self.needs[key] = value
        self.summary += summary
