"""A package's builds for CUDA, and the best one that a machine can run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.advise.catalogue import by_name
from portwright.advise.question import Question, clean
from portwright.advise.solver import Solver
from portwright.advise.terms import Blocker, Solution, restated
from portwright.cuda.toolkits import Toolkit, known_majors
from portwright.cuda.variants import CPU, OTHER, Hardware, agree, toolkit_in

_RELEASES_READ = 40
_SUFFIX = re.compile(r"-(cu(da)?\d+x?|gpu|cpu)$")


@dataclass(frozen=True)
class Build:
    """One way to ask for a package, and the releases that it has for a site."""

    requirement: Requirement
    toolkit: Toolkit
    versions: tuple[Version, ...]
    renames: str | None = None
    """The package that it stands in for, if it is another project."""


def _by_version(solver: Solver, root: Requirement) -> Iterator[Build]:
    choices = [c for c in solver.options(root.name, root.specifier) if c.is_wheel]
    unlabelled = [choice for choice in choices if choice.release.toolkit is None]
    # Going through the releases' metadata is worth it only if the newest depends on CUDA.
    implied = unlabelled[:_RELEASES_READ] if unlabelled and solver.toolkit_of(unlabelled[0]) else []
    solver.catalogue.read_ahead(implied)
    groups: dict[Toolkit, list[Version]] = {}
    for choice in choices:
        toolkit = solver.toolkit_of(choice) if choice in implied else choice.release.toolkit
        if toolkit is not None or (not implied and len(unlabelled) < len(choices)):
            groups.setdefault(toolkit or CPU, []).append(choice.release.version)
    for toolkit, versions in groups.items():
        yield Build(root, toolkit, tuple(versions))


def _by_extra(solver: Solver, root: Requirement) -> Iterator[Build]:
    for newest in islice(solver.options(root.name, root.specifier), 1):
        offered: dict[Toolkit, str] = {}
        # Of cuda12, cuda12-local and cuda12-pip, the plain one brings all that it needs.
        for extra in sorted(solver.catalogue.metadata(newest).extras, key=lambda e: (len(e), e)):
            implied = "cuda" in extra or "gpu" in extra
            toolkit = toolkit_in(extra) or (
                implied and solver.toolkit_of(newest, frozenset([extra]))
            )
            if toolkit and toolkit not in (OTHER, solver.toolkit_of(newest)):
                offered.setdefault(toolkit, extra)
        others = [extra for extra in root.extras if toolkit_in(extra) is None]
        for toolkit, extra in offered.items():
            yield Build(restated(root, extras=[*others, extra]), toolkit, (newest.release.version,))


def _by_name(solver: Solver, root: Requirement, wanted: Toolkit | None) -> Iterator[Build]:
    own = canonicalize_name(root.name)
    stem = _SUFFIX.sub("", own)
    majors = [wanted[0]] if wanted else [major for major in known_majors() if major >= 11]
    names = [
        f"{stem}-{form.format(major)}" for major in majors for form in ("cuda{}x", "cu{}", "cuda{}")
    ]
    names += (
        [f"{stem}-{form}{wanted[0]}{wanted[1]}" for form in ("cuda", "cu")]
        if wanted and wanted[1:]
        else []
    )
    solver.catalogue.look_ahead([*names, f"{stem}-gpu"])
    for name in (name for name in names if name != own):
        sibling = restated(Requirement(name), root.specifier, ())
        versions = tuple(
            c.release.version for c in solver.options(name, root.specifier) if c.is_wheel
        )
        if versions and (toolkit := toolkit_in(name)):
            yield Build(sibling, toolkit, versions, root.name)
    # This suffix names no toolkit, so that must come from the project's own needs or extras.
    if (gpu := restated(Requirement(f"{stem}-gpu"), root.specifier, ())).name != own:
        for build in (*_by_version(solver, gpu), *_by_extra(solver, gpu)):
            yield replace(build, renames=root.name)


def list_builds(question: Question, *, siblings: bool) -> list[Build]:
    """Those of the packages asked for, and of dependencies that are themselves built for CUDA."""
    plain = replace(question, site=replace(question.site, cuda=None, pip=None))
    solver, builds = plain.solver(), list[Build]()
    for root in (root for root in solver.roots if not root.url):
        own = [*_by_version(solver, root), *_by_extra(solver, root)]
        if siblings and (not own or toolkit_in(root.name)) and len(solver.roots) <= 3:
            own += _by_name(solver, root, question.site.cuda)
        builds += own
    if not isinstance(solution := solver.solve(), Blocker):
        for name in solution.keys() - by_name(solver.roots).keys():
            own_toolkit = solver.toolkit_of(solution[name].choice)
            # Whatever depends on it can go back with it, so all of its releases count.
            if solver.catalogue.has_labels(name) or (own_toolkit and not toolkit_in(name)):
                builds += _by_version(solver, Requirement(name))
    return sorted(builds, key=lambda build: (build.toolkit, build.requirement.name), reverse=True)


def for_toolkit(question: Question, builds: Sequence[Build], toolkit: Toolkit) -> Question:
    """The question, with the extras or names that select a toolkit."""
    asked, changed = replace(question, site=replace(question.site, cuda=toolkit)), set[str]()
    for build in (build for build in builds if toolkit and agree(build.toolkit, toolkit)):
        name = build.renames or build.requirement.name
        if name not in changed and any(root.name == name for root in question.roots):
            changed.add(name)
            asked = asked.having(build.requirement, instead=name)
    return asked


def best_build(
    question: Question, builds: Sequence[Build], hardware: Hardware | None
) -> tuple[Toolkit, Question, Solution] | None:
    """The newest release that runs on the GPU, with its newest toolkit. Failing that, the CPU's."""
    toolkits = dict.fromkeys(
        b.toolkit for b in builds if b.toolkit and hardware and not hardware.obstacle(b.toolkit)
    )
    found = []
    for toolkit in toolkits:
        asked = for_toolkit(question, builds, toolkit)
        if solution := clean(asked, sources=False):
            versions = [
                Version(solution[name].version.public)
                for name in by_name(asked.roots)
                if name in solution
            ]
            found.append((versions, toolkit, asked, solution))
    if found:
        return max(found, key=lambda option: option[:2])[1:]
    asked = for_toolkit(question, builds, CPU)
    for root in (root for root in question.roots if any(map(toolkit_in, root.extras))):
        asked = asked.having(restated(root, extras=[e for e in root.extras if not toolkit_in(e)]))
    return (CPU, asked, solution) if (solution := clean(asked, sources=False)) else None
