"""Resolving as pip would on a site, from metadata alone, and keeping the reason when it can't.

A release that could never be installed, whatever else is chosen, is weeded out first by a plain
memoised search. That gives the chain to the blocker, and leaves resolvelib only real conflicts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Literal, NamedTuple

import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from portwright.advise import site as pips
from portwright.advise.catalogue import Catalogue, Choice, Release, best_file, by_name
from portwright.advise.site import Site
from portwright.cuda.toolkits import Toolkit
from portwright.cuda.variants import CPU, agree, implied_toolkit, toolkit_in
from portwright.formats.metadata import Metadata
from portwright.index.pages import allows_python
from portwright.model.findings import Failure

if TYPE_CHECKING:
    from resolvelib.structs import RequirementInformation

MAX_RELEASES, _MAX_ROUNDS, _AHEAD = 400, 20_000, 12
_Key = tuple[str, frozenset[str]]


@dataclass(frozen=True)
class Rules:
    sources: bool = True
    """Whether an sdist that needs a compiler will do."""
    keep_extras: bool = True
    """pip itself takes a release that lacks an extra that was asked for."""
    pre: bool = False
    constraints: tuple[Requirement, ...] = ()
    installed: Mapping[str, str] = field(default_factory=dict)
    """A dependency stays at such a version if it can."""


@dataclass(frozen=True)
class Blocker:
    kind: Literal["no-file", "python", "metadata", "extra", "cuda", "conflict", "too-deep"]
    requirement: Requirement
    chain: tuple[str, ...] = ()
    """The releases that lead to the requirement."""
    choice: Choice | None = None
    detail: str = ""


@dataclass(frozen=True)
class Pin:
    choice: Choice
    specifier: SpecifierSet
    chain: tuple[str, ...]
    compiles: bool

    @property
    def version(self) -> Version:
        return self.choice.release.version


Solution = dict[str, Pin]


class _Candidate(NamedTuple):
    choice: Choice
    extras: frozenset[str]


def extras_of(requirement: Requirement) -> frozenset[str]:
    return frozenset(map(canonicalize_name, requirement.extras))


def restated(
    requirement: Requirement, specifier: object = None, extras: Iterable[str] | None = None
) -> Requirement:
    """Without its marker and address, and perhaps with other versions or extras."""
    listed = ",".join(requirement.extras if extras is None else extras)
    return Requirement(
        f"{requirement.name}[{listed}]{requirement.specifier if specifier is None else specifier}"
    )


def is_pinned(specifier: SpecifierSet) -> bool:
    return any(s.operator in ("==", "===") and "*" not in s.version for s in specifier)


def _same_version(text: str, version: Version) -> bool:
    try:
        return Version(text) == version
    except InvalidVersion:
        return False


class Solver:
    def __init__(
        self, catalogue: Catalogue, site: Site, roots: Sequence[Requirement], rules: Rules
    ) -> None:
        self.catalogue, self.site, self.rules = catalogue, site, rules
        self.roots = [root for root in roots if site.applies(root)]
        self.unread: dict[str, str] = {}
        """Requirements that name a source by its address, each with who has it."""
        self._constraints = by_name(c for c in rules.constraints if site.applies(c))
        self._root_names = set(by_name(self.roots))
        self._choices: dict[tuple[Release, bool], Choice | None] = {}
        self._obstacles: dict[tuple[Choice, frozenset[str]], Blocker | None] = {}
        self._blockers: dict[tuple[_Key, SpecifierSet], Blocker | None] = {}

    def constrained(self, requirement: Requirement) -> SpecifierSet:
        specifier = requirement.specifier
        for constraint in self._constraints.get(canonicalize_name(requirement.name), ()):
            specifier &= constraint.specifier
        return specifier

    def _choice(self, release: Release, yanked: bool) -> Choice | None:
        if (release, yanked) not in self._choices:
            file = best_file(release, self.site, yanked=yanked)
            self._choices[release, yanked] = Choice(release, file) if file else None
        return self._choices[release, yanked]

    def in_variant(self, releases: Sequence[Release]) -> Sequence[Release]:
        wanted = self.site.cuda
        if wanted is None or not any(release.toolkit for release in releases):
            return releases
        # Beside labelled builds, one with no label is for the CPU unless its metadata says more.
        return [r for r in releases if r.toolkit is None or agree(r.toolkit, wanted)]

    def options(self, name: str, specifier: SpecifierSet) -> Iterator[Choice]:
        """What a specifier allows and the site can take, newest first."""
        yanked = is_pinned(specifier) or not self.site.has_pip(pips.READS_YANKED)
        pre, found, held = self.rules.pre or specifier.prereleases, False, []
        for release in self.in_variant(self.catalogue.releases(name)):
            if specifier.contains(release.version, prereleases=True) and (
                choice := self._choice(release, yanked)
            ):
                if release.version.is_prerelease and not pre:
                    held.append(choice)
                elif self.rules.sources or not self.catalogue.compiles(choice):
                    found = True
                    yield choice
        newest_pip = self.site.pip and self.site.has_pip(pips.TAKES_LONE_PRERELEASE)
        if not found and (not specifier or newest_pip):
            yield from (c for c in held if self.rules.sources or not self.catalogue.compiles(c))

    def dependencies(self, choice: Choice, extras: frozenset[str]) -> list[Requirement]:
        requires = self.catalogue.metadata(choice).requires
        return self._followed(
            (r for r in requires if self.site.applies(r, extras)), str(choice.release)
        )

    def _followed(self, requirements: Iterable[Requirement], owner: str) -> list[Requirement]:
        followed = []
        for requirement in requirements:
            if requirement.url and not self.catalogue.give(requirement):
                self.unread[requirement.name] = owner
            else:
                followed.append(requirement)
        self.catalogue.look_ahead(requirement.name for requirement in followed)
        return followed

    def toolkit_of(self, choice: Choice) -> Toolkit | None:
        """By its version, its name, or the CUDA runtime that it depends on."""
        if choice.release.toolkit is not None:
            return choice.release.toolkit
        requires = self.catalogue.metadata(choice).requires if choice.is_wheel else ()
        return toolkit_in(choice.release.name) or implied_toolkit(
            filter(self.site.applies, requires)
        )

    def _is_other_variant(self, choice: Choice) -> bool:
        wanted, name = self.site.cuda, choice.release.name
        if not wanted or choice.release.toolkit is not None:
            return False  # a build that only depends on CUDA's libraries runs on the CPU too
        if name not in self._root_names:
            return any(release.toolkit for release in self.catalogue.releases(name))
        if (own := self.toolkit_of(choice)) is not None:
            return not agree(own, wanted)
        newest = next(self.options(name, SpecifierSet()), choice)
        return any(r.toolkit for r in self.catalogue.releases(name)) or self.toolkit_of(
            newest
        ) not in (None, CPU)

    def _refusal(self, choice: Choice, metadata: Metadata) -> str | None:
        release = choice.release
        if metadata.malformed and self.site.has_pip(pips.REFUSES_MALFORMED):
            return f"the malformed requirement {metadata.malformed[0]!r}"
        if choice.is_wheel and self.site.has_pip(pips.CHECKS_METADATA):
            if metadata.name != release.name:
                return f"the name {metadata.name!r}, unlike its file"
            if not _same_version(metadata.version, release.version):
                return f"the version {metadata.version!r}, unlike its file"
        return None

    def _lost_extras(self, requirement: Requirement, choice: Choice) -> list[str]:
        """Those that were asked for and that newer releases have."""
        name, extras = choice.release.name, extras_of(requirement)
        if not (extras and self.rules.keep_extras and name in self._root_names):
            return []
        newest = next(self.options(name, self.constrained(requirement)), choice)
        asked = {extra for root in by_name(self.roots)[name] for extra in extras_of(root)}
        offered = self.catalogue.metadata(newest).extras & extras & asked
        return sorted(
            offered
            - (
                self.catalogue.metadata(choice).extras
                if choice.release.wheels or choice is newest
                else set()
            )
        )

    def obstacle(self, requirement: Requirement, choice: Choice) -> Blocker | None:
        key = choice, extras_of(requirement)
        if key not in self._obstacles:
            self._obstacles[key] = None  # in a cycle, hope for the best
            self._obstacles[key] = self._obstacle(requirement, choice)
        return self._obstacles[key]

    def _obstacle(self, requirement: Requirement, choice: Choice) -> Blocker | None:
        if lost := self._lost_extras(requirement, choice):
            return Blocker("extra", requirement, (), choice, lost[0])
        try:
            metadata = self.catalogue.metadata(choice)
        except Failure as failure:
            if failure.finding.code != "bad-wheel":
                raise
            return Blocker("metadata", requirement, (), choice, "no metadata that can be read")
        if refusal := self._refusal(choice, metadata):
            return Blocker("metadata", requirement, (), choice, refusal)
        if not allows_python(metadata.requires_python, self.site.version):
            return Blocker("python", requirement, (), choice, metadata.requires_python or "")
        if self._is_other_variant(choice):
            return Blocker("cuda", requirement, (), choice)
        needed = self.dependencies(choice, extras_of(requirement))
        firsts = [next(self.options(r.name, self.constrained(r)), None) for r in needed]
        # One with no file at all is found without going any deeper.
        hopeless = [r for r, first in zip(needed, firsts, strict=True) if not first]
        if not hopeless:
            self.catalogue.read_ahead(filter(None, firsts))
        blocker = next(filter(None, map(self.blocker, hopeless or needed)), None)
        return blocker and replace(
            blocker, chain=(label(choice, requirement.extras), *blocker.chain)
        )

    def viable(self, requirement: Requirement) -> Iterator[Choice]:
        name, specifier = requirement.name, self.constrained(requirement)
        ahead = self.options(name, specifier)
        for number, choice in enumerate(islice(self.options(name, specifier), MAX_RELEASES)):
            if number:
                self.catalogue.read_ahead(islice(ahead, _AHEAD if number == 1 else 1))
            if not self.obstacle(requirement, choice):
                yield choice

    def blocker(self, requirement: Requirement) -> Blocker | None:
        """Why no release can meet a requirement, told of the newest."""
        specifier = self.constrained(requirement)
        key = (canonicalize_name(requirement.name), extras_of(requirement)), specifier
        if key not in self._blockers:
            found = None
            if not (newest := next(self.options(requirement.name, specifier), None)):
                found = Blocker("no-file", restated(requirement, specifier))
            elif not next(self.viable(requirement), None):
                found = self.obstacle(requirement, newest)
            self._blockers[key] = found
        return self._blockers[key]

    def solve(self) -> Solution | Blocker:
        roots = self._followed(self.roots, "")
        if blocker := next(filter(None, map(self.blocker, roots)), None):
            return blocker
        try:
            result = resolvelib.Resolver(_Provider(self), resolvelib.BaseReporter()).resolve(
                roots, _MAX_ROUNDS
            )
        except resolvelib.ResolutionImpossible as error:
            return _conflict(self, list(error.causes))
        except resolvelib.ResolutionTooDeep:
            return Blocker("too-deep", roots[0])
        chosen = {name: candidate.choice for (name, _), candidate in result.mapping.items()}
        return self._pins(roots, chosen)

    def _pins(self, roots: Sequence[Requirement], chosen: Mapping[str, Choice]) -> Solution:
        pins: Solution = {}
        pending, seen = [(root, tuple[str, ...]()) for root in roots], set[_Key]()
        for requirement, chain in pending:  # it grows, so that each gets its shortest chain
            name, extras = canonicalize_name(requirement.name), extras_of(requirement)
            choice, specifier = chosen[name], self.constrained(requirement)
            pin = pins.get(name) or Pin(choice, specifier, chain, self.catalogue.compiles(choice))
            pins[name] = replace(pin, specifier=pin.specifier & specifier)
            if (name, extras) not in seen:
                seen.add((name, extras))
                pending += (
                    (r, (*chain, label(choice, extras))) for r in self.dependencies(choice, extras)
                )
        return pins


def label(choice: Choice, extras: Iterable[str]) -> str:
    listed = ",".join(sorted(extras))
    return f"{choice.release.name}{f'[{listed}]' if listed else ''} {choice.release.version}"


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
    words = [f"a constraint says {name}{merged}"] * bool(merged)
    for who, requirement in demands.values():
        merged &= requirement.specifier
        words.append(f"{who} {restated(requirement)}")
    return Blocker("conflict", Requirement(f"{name}{merged}"), detail=", and ".join(words))


class _Provider(resolvelib.AbstractProvider[Requirement, _Candidate, _Key]):
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._order = {name: number for number, name in enumerate(by_name(solver.roots))}

    def identify(self, requirement_or_candidate: Requirement | _Candidate) -> _Key:
        if isinstance(item := requirement_or_candidate, Requirement):
            return canonicalize_name(item.name), extras_of(item)
        return item.choice.release.name, item.extras

    def get_preference(
        self,
        identifier: _Key,
        resolutions: Mapping[_Key, _Candidate],
        candidates: Mapping[_Key, Iterator[_Candidate]],
        information: Mapping[_Key, Iterator[RequirementInformation[Requirement, _Candidate]]],
        backtrack_causes: Sequence[RequirementInformation[Requirement, _Candidate]],
    ) -> tuple[bool, bool, int, bool, str]:
        name, extras = identifier
        pinned = any(is_pinned(item.requirement.specifier) for item in information[identifier])
        troubled = any(self.identify(c.requirement) == identifier for c in backtrack_causes)
        return not pinned, not troubled, self._order.get(name, len(self._order)), not extras, name

    def find_matches(
        self,
        identifier: _Key,
        requirements: Mapping[_Key, Iterator[Requirement]],
        incompatibilities: Mapping[_Key, Iterator[_Candidate]],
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
