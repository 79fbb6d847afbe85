"""What one test run on the target has shown, and the verdict that follows."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from portwright.host.credentials import redact
from portwright.model.findings import Finding, Skipped, Trial


@dataclass
class Evidence:
    """The results that are collected while one artifact is tested on one Python."""

    loaded: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    unverified_reasons: list[str] = field(default_factory=list)
    """Why the artifact can't be called tested, even if nothing failed."""
    files: list[Path] = field(default_factory=list)
    """What is to be delivered beside the artifact, such as its coverage."""

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def to_trial(self, python: str, ran_on: str, command: str | None) -> Trial:
        """Give the verdict: passed, failed, or not verified."""
        reasons = [] if self.failed else list(dict.fromkeys(self.unverified_reasons))
        return Trial(
            python,
            ran_on,
            passed=not self.failed and not reasons,
            loaded=tuple(self.loaded),
            command=redact(command) if command else None,
            unverified=redact(" ".join(reasons)) or None,
        )


def not_verified(name: str, trial: Trial) -> list[Skipped]:
    """Make the report's entry for a trial that neither passed nor failed."""
    return [Skipped(f"Verifying {name}", trial.unverified)] if trial.unverified else []
