"""What the checks of one subject have found so far."""

from __future__ import annotations

from dataclasses import dataclass, field

from portwright.model.findings import Finding, Severity, Skipped


@dataclass
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    needs: dict[str, object] = field(default_factory=dict)
    summary: list[str] = field(default_factory=list)
    """The needs again, in words."""

    def add(
        self, code: str, severity: Severity, message: str, hint: str, path: str | None = None
    ) -> None:
        self.findings.append(Finding(code, severity, message, hint, path))

    def need(self, key: str, value: object, *words: str) -> None:
        self.needs[key] = value
        self.summary += words
