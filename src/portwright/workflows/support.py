"""`support`: the platforms and Pythons on which some requirements install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from portwright.advise.causes import explain_blocker
from portwright.advise.grid import Cell, cells
from portwright.advise.question import Question
from portwright.advise.site import Machine
from portwright.advise.terms import Blocker, restated
from portwright.host.credentials import redact
from portwright.model.events import Progress
from portwright.model.findings import Failure, Finding, Report
from portwright.model.platform import Platform
from portwright.model.wording import series
from portwright.workflows.steps.access import Access, StrPath
from portwright.workflows.steps.query import described_python, open_question, read_wanted

PLATFORMS = (
    "win_amd64",
    "win_arm64",
    "win32",
    "linux_x86_64",
    "linux_aarch64",
    "musllinux_x86_64",
    "macosx_arm64",
    "macosx_x86_64",
)
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15")
_PYTHONS_REQUIRED = ("3.10", "3.11", "3.12", "3.13", "3.14")


def _absent(question: Question) -> Iterator[Finding]:
    solver = question.solver()
    question.catalogue.look_ahead(root.name for root in question.roots if not root.url)
    for root in question.roots:
        if not root.url and not question.catalogue.releases(root.name):
            yield explain_blocker(solver, Blocker("no-file", restated(root)))


def _gate(grid: Sequence[Cell], platform: str, pythons: Sequence[str]) -> Iterator[Finding]:
    row = [cell for cell in grid if cell.platform == platform and cell.python in pythons]
    groups: dict[tuple[str, bool], list[Cell]] = {}
    for cell in (cell for cell in row if cell.obstacles):
        groups.setdefault((cell.obstacles[0].package, cell.status == "wheel"), []).append(cell)
    for (_, installs), same in groups.items():
        obstacle = same[-1].obstacles[0]
        where = f"{platform} with Python {series(c.python for c in same)}"
        hint = (
            f"Ask `portwright why` the same, with --target {platform} --python {same[-1].python}."
        )
        if installs:
            message = f"Only an older release installs on {where}. {obstacle.message}"
            yield Finding("old-release", "warning", message, hint, chain=obstacle.chain)
        else:
            message = f"It does not install from wheels on {where}. {obstacle.message}"
            yield Finding("unsupported-target", "error", message, hint, chain=obstacle.chain)


def support_grid(
    *requirements: StrPath,
    files: Sequence[StrPath] = (),
    targets: Sequence[str] = (),
    pythons: Sequence[str] = (),
    require: Sequence[str] = (),
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Resolve for each platform and Python. The report's `details` have `support`.

    A platform in `require` gives an error unless everything has wheels there.
    """
    required = [Platform.parse(text) for text in require]
    platforms = dict.fromkeys([*map(Platform.parse, targets or PLATFORMS), *required])
    versions = dict.fromkeys(map(described_python, pythons or PYTHONS))
    sites = [Machine(platform, *version) for platform in platforms for version in versions]
    wanted = read_wanted(requirements or (() if files else (".",)), files)
    title = [redact(str(text)) for text in (*requirements, *files)] or ["."]
    # A project may well declare that it needs nothing, but an empty file proves nothing.
    if required and not (wanted.requirements or wanted.projects):
        message = f"There is no requirement in {series(title)}, so --require has nothing to check."
        raise Failure("bad-requirement", message, "Check that this is the file you meant.")
    with open_question(wanted, sites[0], access, progress) as question:
        findings = list(_absent(question))
        grid = list(cells(question, sites, wanted.requires_python))
    if not grid:
        message = f"The project requires Python {wanted.requires_python}."
        raise Failure("unsupported-python", message, "Choose a --python in that range.")
    gated = [str(python) for python, _ in versions] if pythons else _PYTHONS_REQUIRED
    gated = gated if any(cell.python in gated for cell in grid) else [cell.python for cell in grid]
    findings += (finding for platform in required for finding in _gate(grid, str(platform), gated))
    support = {
        "requirements": title,
        "platforms": list(map(str, platforms)),
        "pythons": list(dict.fromkeys(cell.python for cell in grid)),
        "cells": list(map(asdict, grid)),
    }
    return Report(tuple(findings), (), tuple(wanted.skipped), {"support": support})
