"""`check --online`: find the requirements of a project that have no wheels for Windows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from packaging.requirements import Requirement

from portwright.check.engine import CheckResult
from portwright.check.file_types import is_auxiliary
from portwright.check.rules.dependencies import UNIX_DEPENDENCY, recorded_requirements
from portwright.model.events import Progress
from portwright.model.findings import Failure, Finding, Skipped
from portwright.model.settings import Settings
from portwright.workflows.shared.context import Access
from portwright.workflows.support import support_grid

_TARGET = "win_amd64"
_DEFAULT_PYTHON = "3.12"


def _requirements(result: CheckResult) -> dict[str, tuple[str, int]]:
    """Map each requirement that no rule has reported to the first file and line that has it."""
    reported = {
        (path, diagnostic.line)
        for path, diagnostic in result.diagnostics
        if diagnostic.code == UNIX_DEPENDENCY.code
    }
    places: dict[str, tuple[str, int]] = {}
    for path, file in result.files.items():
        if is_auxiliary(path):
            continue
        for line, requirement in recorded_requirements(file.facts):
            if (path, line) not in reported:
                places.setdefault(requirement, (path, line))
    return places


def _to_finding(requirement: str, cell: Mapping[str, Any], path: str, line: int) -> Finding:
    """Describe a cell of the support grid that has no current wheel."""
    problem = "resolves to an old release" if cell["old"] else "cannot be installed from wheels"
    command = f"portwright why '{requirement}' --target {_TARGET} --python {cell['python']}"
    return Finding(
        UNIX_DEPENDENCY.code,
        "error" if cell["status"] == "blocked" else "warning",
        f"{requirement} {problem} on Windows. {cell['obstacles'][0]['message']}",
        f"Run `{command}` to see what would work.",
        path=path,
        line=line,
        excerpt=requirement,
        effect="build",
        compilers="all",
    )


def check_requirements(
    result: CheckResult, settings: Settings, access: Access | None, progress: Progress | None
) -> tuple[list[Finding], list[Skipped]]:
    """Resolve each requirement for Windows. Return the findings, and what was not looked up."""
    findings = []
    skipped = []
    for requirement, (path, line) in _requirements(result).items():
        parsed = Requirement(requirement)
        if parsed.url:
            skipped.append(Skipped(f"Looking up {parsed.name}", "It is a direct URL reference."))
            continue
        try:
            report = support_grid(
                f"{requirement} ",  # the space keeps a name from being mistaken for a folder
                targets=[_TARGET],
                pythons=settings.pythons or [_DEFAULT_PYTHON],
                access=access,
                progress=progress,
            )
        except Failure as failure:
            if failure.finding.code != "bad-requirement":
                raise
            skipped.append(Skipped(f"Looking up {requirement}", failure.finding.message))
            continue
        grid: Any = report.details["support"]
        unsupported = [cell for cell in grid["cells"] if cell["status"] != "wheel" or cell["old"]]
        if unsupported:
            findings.append(_to_finding(requirement, unsupported[0], path, line))
    return findings, skipped
