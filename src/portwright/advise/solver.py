"""Resolving as pip would on a site, from metadata alone, and keeping the reason when it can't.

A release that could never be installed, whatever else is chosen, is weeded out first by a plain
memoised search. That gives the chain to the blocker, and leaves resolvelib only real conflicts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from portwright.advise import site as pips
from portwright.advise.catalogue import Catalogue, Choice, Release, best_file, by_name
from portwright.advise.resolving import resolve
from portwright.advise.site import Machine
from portwright.advise.terms import Blocker, Key, Pin, Rules, Solution, extras_of, label, restated
from portwright.cuda.toolkits import Toolkit
from portwright.cuda.variants import agree, implied_toolkit, toolkit_in
from portwright.formats.metadata import Metadata
from portwright.index.pages import allows_python, is_pinned
from portwright.model.findings import Failure

MAX_RELEASES, _AHEAD, _SLOW = 3000, 12, 50


def _same_version(text: str, version: Version) -> bool:
    try:
        return Version(text) == version
    except InvalidVersion:
        return False


class Solver:
    def __init__(
        self, catalogue: Catalogue, site: Machine, roots: Sequence[Requirement], rules: Rules
    ) -> None:
        self.catalogue, self.site, self.rules = catalogue, site, rules
        self.roots = [root for root in roots if site.applies(root)]
        self.unread: dict[str, str] = {}
        """Requirements that name a source by its address, each with who has it."""
        self._constraints = by_name(c for c in rules.constraints if site.applies(c))
        self._asked = by_name(self.roots)
        self._choices: dict[tuple[Release, bool], Choice | None] = {}
        self._obstacles: dict[tuple[Choice, frozenset[str]], Blocker | None] = {}
        self._blockers: dict[tuple[Key, SpecifierSet], Blocker | None] = {}

    def constrained(self, requirement: Requirement) -> SpecifierSet:
        specifier = requirement.specifier
        for _, limit in self.limits(requirement.name):
            specifier &= limit.specifier
        return specifier

    def limits(self, name: str) -> list[tuple[str, Requirement]]:
        """What the user has said of a project's version, and in words how."""
        name = canonicalize_name(name)
        asked = [("you ask for", root) for root in self._asked.get(name, ())]
        said = asked + [("a constraint says", c) for c in self._constraints.get(name, ())]
        return [(how, limit) for how, limit in said if limit.specifier or limit.url]

    def _choice(self, release: Release, yanked: bool) -> Choice | None:
        if (release, yanked) not in self._choices:
            hashes = self.rules.hashes.get(release.name)
            file = best_file(release, self.site, yanked=yanked, hashes=hashes)
            self._choices[release, yanked] = Choice(release, file) if file else None
        return self._choices[release, yanked]

    def in_variant(self, releases: Sequence[Release]) -> Sequence[Release]:
        wanted = self.site.cuda
        if wanted is None or not (releases and self.catalogue.has_labels(releases[0].name)):
            return releases
        # Beside labelled builds, one with no label is for the CPU unless its metadata says more.
        return [r for r in releases if r.toolkit is None or agree(r.toolkit, wanted)]

    def options(self, name: str, specifier: SpecifierSet) -> Iterator[Choice]:
        """What a specifier allows and the site can take, newest first."""
        found = False
        for choice in self._options(name, specifier, not self.site.has_pip(pips.READS_YANKED)):
            found = True
            yield choice
        if not found and (is_pinned(specifier) or not self.site.has_pip(pips.YANKED_NEEDS_PIN)):
            yield from self._options(name, specifier, True)

    def _options(self, name: str, specifier: SpecifierSet, yanked: bool) -> Iterator[Choice]:
        pre, has_final, held = self.rules.pre or specifier.prereleases, False, []
        for release in self.in_variant(self.catalogue.between(name, specifier)):
            if not specifier.contains(release.version, prereleases=True):
                continue
            choice = self._choice(release, yanked)
            if release.version.is_prerelease and not pre:
                held += [choice] if choice else []
            elif not choice:  # pip drops pre-releases before it drops what is yanked
                any_yanked = any(file.link.yanked is not None for file in release.files)
                has_final = has_final or (any_yanked and bool(self._choice(release, True)))
            elif self.rules.sources or not self.catalogue.compiles(choice):
                has_final = True
                yield choice
        if not has_final and (not specifier or self.site.has_pip(pips.TAKES_LONE_PRERELEASE)):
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

    def toolkit_of(self, choice: Choice, extras: frozenset[str] = frozenset()) -> Toolkit | None:
        """By its version, its name, or the CUDA runtime that it depends on."""
        if choice.release.toolkit is not None:
            return choice.release.toolkit
        requires = self.catalogue.metadata(choice).requires if choice.is_wheel else ()
        needed = (r for r in requires if self.site.applies(r, extras))
        return toolkit_in(choice.release.name) or implied_toolkit(needed)

    def _is_other_variant(self, choice: Choice) -> bool:
        wanted, name = self.site.cuda, choice.release.name
        if not wanted or choice.release.toolkit is not None:
            return False  # a build that only depends on CUDA's libraries runs on the CPU too
        if (own := self.toolkit_of(choice)) is not None:
            return not agree(own, wanted)
        newest = next(self.options(name, SpecifierSet()), choice)
        return self.catalogue.has_labels(name) or bool(self.toolkit_of(newest))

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
        if not (extras and self.rules.keep_extras and name in self._asked):
            return []
        newest = next(self.options(name, self.constrained(requirement)), choice)
        asked = {extra for root in self._asked[name] for extra in extras_of(root)}
        offered = self.catalogue.metadata(newest).extras & extras & asked
        # An old sdist is not downloaded just to learn that.
        known = choice.release.wheels or choice == newest
        return sorted(offered - self.catalogue.metadata(choice).extras if known else offered)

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
        # One with no file at all is found without going any deeper.
        hopeless = [
            r for r, first in zip(needed, self._first_choices(needed), strict=True) if not first
        ]
        blocker = next(filter(None, map(self.blocker, hopeless or needed)), None)
        return blocker and replace(
            blocker, chain=(label(choice, requirement.extras), *blocker.chain)
        )

    def _first_choices(self, needed: Sequence[Requirement]) -> list[Choice | None]:
        """If each has one, their metadata starts to download."""
        firsts = [next(self.options(r.name, self.constrained(r)), None) for r in needed]
        self.catalogue.read_ahead(filter(None, firsts) if all(firsts) else ())
        return firsts

    def viable(self, requirement: Requirement) -> Iterator[Choice]:
        name, specifier = requirement.name, self.constrained(requirement)
        ahead, further = self.options(name, specifier), self.options(name, specifier)
        for number, choice in enumerate(islice(self.options(name, specifier), MAX_RELEASES)):
            if number == _SLOW:
                self.catalogue.announce(name)
                further = islice(further, _SLOW + _AHEAD, None)
            if number:
                self.catalogue.read_ahead(islice(ahead, {1: _AHEAD, _SLOW: _AHEAD}.get(number, 1)))
            # On a long way back, each release tends to need another release of something else.
            for later in islice(further, int(number >= _SLOW)):
                with suppress(Failure):
                    self._first_choices(self.dependencies(later, extras_of(requirement)))
            if not self.obstacle(requirement, choice):
                yield choice

    def _contradiction(self, requirement: Requirement, merged: SpecifierSet) -> Blocker | None:
        """For when each demand alone names a release, but together they name none."""
        name = requirement.name

        def exists(specifier: SpecifierSet) -> bool:
            listed = self.catalogue.between(name, specifier)
            return any(specifier.contains(r.version, prereleases=True) for r in listed)

        limits = [(how, r) for how, r in self.limits(name) if r.url or exists(r.specifier)]
        alone = exists(requirement.specifier) or any(limit.url for _, limit in limits)
        if exists(merged) or not alone or not limits or len(limits) < len(self.limits(name)):
            return None
        words = (f"{how} {r.url.rpartition('/')[2] if r.url else restated(r)}" for how, r in limits)
        return Blocker("limited", requirement, detail=", and ".join(dict.fromkeys(words)))

    def blocker(self, requirement: Requirement) -> Blocker | None:
        """Why no release can meet a requirement, told of the newest."""
        specifier = self.constrained(requirement)
        key = (canonicalize_name(requirement.name), extras_of(requirement)), specifier
        if key not in self._blockers:
            found = None
            if not (newest := next(self.options(requirement.name, specifier), None)):
                found = self._contradiction(requirement, specifier)
                found = found or Blocker("no-file", restated(requirement, specifier))
            elif not next(self.viable(requirement), None):
                left = islice(self.options(requirement.name, specifier), MAX_RELEASES, None)
                gave_up = Blocker("too-deep", requirement) if next(left, None) else None
                found = gave_up or self.obstacle(requirement, newest)
            self._blockers[key] = found
        return self._blockers[key]

    def every_blocker(self, first: Blocker) -> list[Blocker]:
        """The one that `solve` gave, and then each root's, once for each project."""
        distinct: dict[str, Blocker] = {}
        for found in filter(None, [first, *(self.blocker(r) for r in self.roots if not r.url)]):
            distinct.setdefault(canonicalize_name(found.requirement.name), found)
        return list(distinct.values())

    def solve(self) -> Solution | Blocker:
        roots = self._followed(self.roots, "")
        if blocker := next(filter(None, map(self.blocker, roots)), None):
            return blocker
        chosen = resolve(self, roots)
        return chosen if isinstance(chosen, Blocker) else self._pins(roots, chosen)

    def _pins(self, roots: Sequence[Requirement], chosen: Mapping[str, Choice]) -> Solution:
        pins: Solution = {}
        pending, seen = [(root, tuple[str, ...]()) for root in roots], set[Key]()
        for requirement, chain in pending:  # it grows, so that each gets its shortest chain
            name, extras = canonicalize_name(requirement.name), extras_of(requirement)
            choice, specifier = chosen[name], self.constrained(requirement)
            pin = pins.get(name) or Pin(choice, specifier, chain, self.catalogue.compiles(choice))
            pins[name] = replace(
                pin, specifier=pin.specifier & specifier, extras=pin.extras | extras
            )
            if (name, extras) not in seen:
                seen.add((name, extras))
                pending += (
                    (r, (*chain, label(choice, extras))) for r in self.dependencies(choice, extras)
                )
        return pins
