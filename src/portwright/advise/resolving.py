"""Choosing one release of each project so that all requirements hold, with resolvelib."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.advise.catalogue import Choice, by_name
from portwright.advise.terms import Blocker, Key, extras_of, restated
from portwright.index.pages import is_pinned

if TYPE_CHECKING:
    from resolvelib.structs import RequirementInformation

    from portwright.advise.solver import Solver

_MAX_ROUNDS = 20_000


class _Candidate(NamedTuple):
    choice: Choice
    extras: frozenset[str]


def _conflict(
    solver: Solver, causes: Sequence[RequirementInformation[Requirement, _Candidate]]
) -> Blocker:
    """resolvelib lists the demands of every release that it tried. The newest of each will do."""
    name = canonicalize_name(causes[0].requirement.name)
    demands: dict[object, tuple[str, Requirement]] = {}
    about = [c for c in causes if canonicalize_name(c.requirement.name) == name]
    for cause in sorted(
        about, key=lambda c: c.parent.choice.release.version if c.parent else Version("0")
    ):
        parent = cause.parent and cause.parent.choice.release
        if not parent or parent.name != name:
            who = f"{parent} needs" if parent else "you ask for"
            demands[parent.name if parent else cause.requirement] = who, cause.requirement
    merged = solver.constrained(Requirement(name))
    words = [f"{how} {restated(limit)}" for how, limit in solver.limits(name)]
    for who, requirement in demands.values():
        merged &= requirement.specifier
        words.append(f"{who} {restated(requirement)}")
    return Blocker(
        "conflict", Requirement(f"{name}{merged}"), detail=", and ".join(dict.fromkeys(words))
    )


class _Provider(resolvelib.AbstractProvider[Requirement, _Candidate, Key]):
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._order = {name: number for number, name in enumerate(by_name(solver.roots))}

    def identify(self, requirement_or_candidate: Requirement | _Candidate) -> Key:
        if isinstance(item := requirement_or_candidate, Requirement):
            return canonicalize_name(item.name), extras_of(item)
        return item.choice.release.name, item.extras

    def get_preference(
        self,
        identifier: Key,
        resolutions: Mapping[Key, _Candidate],
        candidates: Mapping[Key, Iterator[_Candidate]],
        information: Mapping[Key, Iterator[RequirementInformation[Requirement, _Candidate]]],
        backtrack_causes: Sequence[RequirementInformation[Requirement, _Candidate]],
    ) -> tuple[bool, bool, int, bool, str]:
        name, extras = identifier
        pinned = any(is_pinned(item.requirement.specifier) for item in information[identifier])
        troubled = any(self.identify(c.requirement) == identifier for c in backtrack_causes)
        return not pinned, not troubled, self._order.get(name, len(self._order)), not extras, name

    def find_matches(
        self,
        identifier: Key,
        requirements: Mapping[Key, Iterator[Requirement]],
        incompatibilities: Mapping[Key, Iterator[_Candidate]],
    ) -> Callable[[], Iterator[_Candidate]]:
        (name, extras), specifier = identifier, SpecifierSet()
        for requirement in (*requirements[identifier], *requirements.get((name, frozenset()), ())):
            specifier &= requirement.specifier
        merged = restated(Requirement(name), specifier, extras)
        refused = {candidate.choice.release for candidate in incompatibilities[identifier]}
        kept = None if name in self._order else self._solver.rules.installed.get(name)

        def matches() -> Iterator[_Candidate]:
            first = [restated(merged, specifier & f"==={kept}")] if kept else []
            for wanted in (*first, merged):
                viable = self._solver.viable(wanted)
                yield from (_Candidate(c, extras) for c in viable if c.release not in refused)

        return matches

    def is_satisfied_by(self, requirement: Requirement, candidate: _Candidate) -> bool:
        return requirement.specifier.contains(candidate.choice.release.version, prereleases=True)

    def get_dependencies(self, candidate: _Candidate) -> list[Requirement]:
        release = candidate.choice.release
        same = [Requirement(f"{release.name}==={release.version}")] if candidate.extras else []
        return [*same, *self._solver.dependencies(*candidate)]


def resolve(solver: Solver, roots: Sequence[Requirement]) -> dict[str, Choice] | Blocker:
    try:
        resolver = resolvelib.Resolver(_Provider(solver), resolvelib.BaseReporter())
        chosen = resolver.resolve(roots, _MAX_ROUNDS).mapping
    except resolvelib.ResolutionImpossible as error:
        return _conflict(solver, list(error.causes))
    except resolvelib.ResolutionTooDeep:
        return Blocker("too-deep", roots[0])
    return {name: candidate.choice for (name, _), candidate in chosen.items()}
