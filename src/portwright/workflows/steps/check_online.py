"""`check --online`: which of a project's requirements have no wheels for Windows."""

from __future__ import annotations

from typing import Any

from packaging.requirements import Requirement

from portwright.check.engine import CheckResult
from portwright.check.files import is_auxiliary
from portwright.check.rules.unix_only import DEPENDENCY, REQUIRES
from portwright.model.events import Progress
from portwright.model.findings import Failure, Finding, Skipped
from portwright.model.settings import Settings
from portwright.workflows.steps.access import Access
from portwright.workflows.support import support_grid

_TARGET, _PYTHON = "win_amd64", "3.12"


def lacking_wheels(
    outcome: CheckResult,
    settings: Settings,
    skipped: list[Skipped],
    access: Access | None,
    progress: Progress | None,
) -> list[Finding]:
    """What can't be asked is added to `skipped`."""
    known = {(path, spot.line) for path, spot in outcome.hazards if spot.code == DEPENDENCY.code}
    places: dict[str, tuple[str, int]] = {}
    for path, scan in outcome.scans.items():
        for fact in sorted(scan.facts) if not is_auxiliary(path) else ():
            line, _, text = fact.removeprefix(REQUIRES).partition(":")
            if fact.startswith(REQUIRES) and (path, int(line)) not in known:
                places.setdefault(text, (path, int(line)))
    findings = []
    for text, place in places.items():
        if Requirement(text).url:
            skipped.append(Skipped(f"Asking about {Requirement(text).name}", "It is given by URL."))
            continue
        try:
            report = support_grid(
                f"{text} ",  # with a space after it, a name can't be taken for a folder
                targets=[_TARGET],
                pythons=settings.pythons or [_PYTHON],
                access=access,
                progress=progress,
            )
        except Failure as failure:
            if failure.finding.code != "bad-requirement":
                raise
            skipped.append(Skipped(f"Asking about {text}", failure.finding.message))
            continue
        grid: Any = report.details["support"]
        lacking = [cell for cell in grid["cells"] if cell["status"] != "wheel" or cell["old"]]
        for cell in lacking[:1]:
            cause = cell["obstacles"][0]["message"]
            what = "gets only an old release" if cell["old"] else "does not install from wheels"
            hint = (
                f"`portwright why '{text}' --target {_TARGET} --python {cell['python']}` says "
                "what would work."
            )
            findings.append(
                Finding(
                    DEPENDENCY.code,
                    "error" if cell["status"] == "blocked" else "warning",
                    f"{text} {what} on Windows. {cause}",
                    hint,
                    *place,
                    excerpt=text,
                    effect="build",
                    compilers="all",
                )
            )
    return findings
