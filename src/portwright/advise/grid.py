"""Where some requirements install: one cell for each platform and Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.advise.answer import fallbacks
from portwright.advise.catalogue import by_name
from portwright.advise.causes import explain_blocker, explain_compiling
from portwright.advise.question import Question
from portwright.advise.remedies import root_of
from portwright.advise.site import Machine
from portwright.advise.solver import Solver
from portwright.advise.terms import Blocker
from portwright.index.pages import allows_python
from portwright.model.findings import Finding

Status = Literal["wheel", "source", "blocked"]


@dataclass(frozen=True)
class Obstacle:
    package: str
    code: str
    message: str
    chain: tuple[str, ...]
    last_wheel: str | None
    """The newest version of the package that does have a wheel here."""


@dataclass(frozen=True)
class Cell:
    platform: str
    python: str
    status: Status
    obstacles: tuple[Obstacle, ...] = ()
    versions: dict[str, str] | None = None
    """What the packages asked for get."""
    old: bool = False
    """One of them gets an older release than its newest."""
    since: dict[str, str] | None = None
    """For each that is native, the version from which every release has had a wheel here."""


def _obstacle(solver: Solver, finding: Finding) -> Obstacle:
    name = canonicalize_name(finding.chain[-1]) if finding.chain else ""
    fitting = solver.catalogue.with_wheels(name, solver.site) if name else []
    last = str(fitting[0].version) if fitting else None
    return Obstacle(name, finding.code, finding.message, finding.chain, last)


def _since(solver: Solver, name: str, version: Version) -> str | None:
    fitting = {release.version for release in solver.catalogue.with_wheels(name, solver.site)}
    releases = (r for r in solver.catalogue.releases(name) if r.version <= version)
    counted = (
        r.version
        for r in releases
        if not r.version.is_prerelease and any(f.link.yanked is None for f in r.files)
    )
    run = list(takewhile(fitting.__contains__, counted))
    return str(run[-1]) if run else None


def _cell(question: Question) -> Cell:
    solver, site = question.solver(), question.site
    place = str(site.platform), str(site.python)
    if isinstance(found := solver.solve(), Blocker):
        causes = (explain_blocker(solver, b, guess=False) for b in solver.every_blocker(found))
        return Cell(*place, "blocked", tuple(_obstacle(solver, cause) for cause in causes))
    roots = [name for name in by_name(solver.roots) if name in found]
    versions = {name: str(found[name].version) for name in roots}
    if compiled := [explain_compiling(solver, pin) for pin in found.values() if pin.compiles]:
        return Cell(*place, "source", tuple(_obstacle(solver, c) for c in compiled), versions)
    held = [(warning, cause) for warning, cause in fallbacks(solver, found) if cause]
    old = any(root_of(cause) in roots for _, cause in held)
    obstacles = tuple(_obstacle(solver, replace(c, chain=warning.chain)) for warning, c in held)
    # A pure wheel has always fitted, whatever its dependencies did.
    native = [n for n in roots if any(tag.platform != "any" for tag in found[n].choice.file.tags)]
    since = {name: first for name in native if (first := _since(solver, name, found[name].version))}
    return Cell(*place, "wheel", obstacles, versions, old, since)


def cells(
    question: Question, sites: Sequence[Machine], requires_python: str | None
) -> Iterator[Cell]:
    question.catalogue.look_ahead(root.name for root in question.roots if not root.url)
    for site in sites:
        if allows_python(requires_python, site.version):
            yield _cell(
                replace(question, site=replace(site, only_binary=question.site.only_binary))
            )
