"""`support`: show the platforms and Pythons on which requirements install."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from portwright.advise.blocker_findings import explain_blocker
from portwright.advise.machine import Machine
from portwright.advise.request import InstallRequest
from portwright.advise.requirements import rewrite
from portwright.advise.solution import Blocker
from portwright.advise.support_grid import SupportCell, support_cells
from portwright.host.credentials import redact
from portwright.model.events import Progress
from portwright.model.findings import Failure, Finding, Report
from portwright.model.platform import Platform
from portwright.model.wording import join_words
from portwright.workflows.shared.context import Access, StrPath
from portwright.workflows.shared.install_request import (
    open_request,
    parse_python_version,
    parse_torch,
    read_requirements,
)

_DEFAULT_PLATFORMS = (
    *("win_amd64", "win_arm64", "win32", "linux_x86_64", "linux_aarch64", "musllinux_x86_64"),
    *("macosx_arm64", "macosx_x86_64"),
)
_DEFAULT_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15")
# By default --require leaves out the newest and the free-threaded, which few projects support.
_REQUIRED_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")


def _unknown_projects(request: InstallRequest) -> Iterator[Finding]:
    roots = [root for root in request.roots if not root.url]
    request.catalogue.prefetch_releases(root.name for root in roots)
    for root in roots:
        if not request.catalogue.releases(root.name):
            yield explain_blocker(request.finder(), Blocker("no-candidate", rewrite(root)))


def _check_required(
    grid: Sequence[SupportCell], platform: str, pythons: Sequence[str]
) -> Iterator[Finding]:
    """Report a required platform's obstacles, once for all the Pythons that share each."""
    groups: dict[tuple[str, bool], list[SupportCell]] = {}
    for cell in grid:
        if cell.platform == platform and cell.python in pythons and cell.obstacles:
            has_wheels = cell.status == "wheel"
            groups.setdefault((cell.obstacles[0].package, has_wheels), []).append(cell)
    for (_, has_wheels), cells in groups.items():
        example = cells[-1]
        obstacle = example.obstacles[0]
        where = f"{platform} with Python {join_words(cell.python for cell in cells)}"
        hint = (
            f"For details, run `portwright why` with --target {platform} --python {example.python}."
        )
        if has_wheels:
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
    torch: str | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Resolve for each platform and Python. The report's `details` have `support`.

    A platform in `require` gives an error unless everything has wheels there. `torch` describes a
    PyTorch that every machine has, such as 2.7.1+cu128.
    """
    torch_version = parse_torch(torch) if torch else None
    required = [Platform.parse(text) for text in require]
    shown = [Platform.parse(text) for text in targets or _DEFAULT_PLATFORMS]
    platforms = dict.fromkeys([*shown, *required])
    versions = dict.fromkeys(map(parse_python_version, pythons or _DEFAULT_PYTHONS))
    machines = [
        Machine(platform, python, patch) for platform in platforms for python, patch in versions
    ]
    if not (requirements or files):
        requirements = (".",)
    wanted = read_requirements(requirements, files)
    inputs = [redact(str(text)) for text in (*requirements, *files)]
    # A project may well declare that it needs nothing, but an empty file proves nothing.
    if required and not (wanted.requirements or wanted.projects):
        message = (
            f"There is no requirement in {join_words(inputs)}, so --require has nothing to check."
        )
        raise Failure("bad-requirement", message, "Check that this is the file you meant.")

    with open_request(wanted, machines[0], access, progress) as request:
        findings = list(_unknown_projects(request))
        grid = list(support_cells(request, machines, wanted.requires_python, torch_version))
    if not grid:
        message = f"The project requires Python {wanted.requires_python}."
        raise Failure("unsupported-python", message, "Choose a --python in that range.")

    columns = list(dict.fromkeys(cell.python for cell in grid))
    usual_columns = [python for python in columns if python in _REQUIRED_PYTHONS]
    required_pythons = usual_columns if usual_columns and not pythons else columns
    for platform in required:
        findings += _check_required(grid, str(platform), required_pythons)
    support = {
        "requirements": inputs,
        "platforms": list(map(str, platforms)),
        "pythons": columns,
        "cells": list(map(asdict, grid)),
    }
    return Report(tuple(findings), skipped=tuple(wanted.skipped), details={"support": support})
