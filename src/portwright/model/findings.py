"""The one kind of answer that every command gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning", "note"]
Effect = Literal["build", "run", "silent"]
"""A hazard breaks the build, fails when it is run, or gives wrong results in silence."""


@dataclass(frozen=True)
class Finding:
    """One thing that was learned: its cause, its place, and what to do next."""

    code: str
    severity: Severity
    message: str
    hint: str
    path: str | None = None
    line: int | None = None
    excerpt: str | None = None
    """The few lines of a tool's output that show the cause."""
    log: Path | None = None
    job: str | None = None
    subject: str | None = None
    """The archive or folder that `path` is in."""
    chain: tuple[str, ...] = ()
    """The files that lead to a library, each needing the next."""
    column: int | None = None
    effect: Effect | None = None
    compilers: Literal["all", "msvc"] | None = None
    """The Windows compilers that a hazard concerns."""
    fix: Literal["safe", "unsafe"] | None = None
    vendored: bool = False
    remedy: Literal["bundle"] | None = None
    """The kind of step that the hint advises, for a command that would word it otherwise."""


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


@dataclass(frozen=True)
class Trial:
    """One installation of a wheel on its target, and what came of it."""

    python: str
    ran_on: str
    passed: bool
    loaded: tuple[str, ...] = ()
    """The modules that were imported and the DLLs that were loaded."""
    command: str | None = None
    unverified: str | None = None
    """Why it did not pass, if nothing failed either."""

    @property
    def failed(self) -> bool:
        return not self.passed and not self.unverified


@dataclass(frozen=True)
class Artifact:
    """A wheel that was delivered or examined."""

    path: Path
    trials: tuple[Trial, ...] = ()

    @property
    def tested(self) -> bool:
        """Whether it was tried on its target and passed every time."""
        return bool(self.trials) and all(trial.passed for trial in self.trials)


@dataclass(frozen=True)
class Skipped:
    """Something that was not done or not checked."""

    what: str
    reason: str


@dataclass(frozen=True)
class Report:
    """The result of a command."""

    findings: tuple[Finding, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    details: Mapping[str, object] = field(default_factory=dict)
    """The command's own keys in JSON output."""
    status: int = 0
    """An exit code that overrides the one that follows from the findings."""

    @property
    def exit_code(self) -> int:
        return self.status or int(has_errors(self.findings))


class Failure(Exception):
    """The work can't go on.

    `exit_code` is 2 when the request or its input can't be used, and 1 when the work was tried
    and failed.
    """

    def __init__(
        self,
        code: str,
        message: str,
        hint: str,
        *,
        path: str | None = None,
        line: int | None = None,
        excerpt: str | None = None,
        exit_code: int = 2,
    ) -> None:
        super().__init__(message)
        self.finding = Finding(code, "error", message, hint, path, line, excerpt)
        self.exit_code = exit_code


def no_such(kind: str, path: object) -> Failure:
    return Failure("missing-file", f"There is no {kind} {path}.", "Check the path.")
