"""Choosing the wheels that meet requirements on a target, by the target's markers and tags."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import resolvelib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from portwright.formats.requirements import parse_requirement
from portwright.formats.wheel import Wheel, read_wheel
from portwright.host.background import Memo
from portwright.index.client import Index
from portwright.index.pages import IndexFile, IndexLink, allows_python, is_pinned
from portwright.model.findings import Failure
from portwright.model.settings import WHEEL_PATH
from portwright.model.target import Target

if TYPE_CHECKING:
    from resolvelib.structs import RequirementInformation

BuildWheel = Callable[[str, Target], Path]
"""Makes a wheel from the path of an sdist, or the address of a source."""
_Key = tuple[str, frozenset[str]]


@dataclass(frozen=True)
class _Candidate:
    name: str
    extras: frozenset[str]
    file: IndexFile


def matching(files: Iterable[IndexFile], specifier: SpecifierSet) -> list[IndexFile]:
    """The files that a specifier allows, newest first. Yanked ones need an exact pin."""
    pinned = is_pinned(specifier)
    usable = [file for file in files if not file.label and (pinned or file.link.yanked is None)]
    versions = set(specifier.filter({file.version for file in usable}))
    allowed = [file for file in usable if file.version in versions]
    return sorted(allowed, key=lambda file: file.version, reverse=True)


class _Provider(resolvelib.AbstractProvider[Requirement, _Candidate, _Key]):
    def __init__(self, index: Index, target: Target, version: str, build: BuildWheel) -> None:
        self._index, self._target, self._version, self._build = index, target, version, build
        self._markers = target.markers(version)
        self._listings = Memo(index.obtainable)
        self._given: dict[str, IndexFile] = {}
        self._wheels: dict[IndexFile, Wheel] = {}

    def give(self, path: Path) -> str:
        """Make a wheel the only candidate for its project, and return the project's name."""
        wheel = read_wheel(path)
        if not self._target.accepts(wheel.tags):
            raise Failure(
                "wrong-wheel",
                f"{path.name} does not install on {self._target}.",
                "Choose the --python that its name shows, or another wheel.",
            )
        file = IndexFile(wheel.name, wheel.version, wheel.tags, IndexLink(path.absolute().as_uri()))
        self._given[wheel.name], self._wheels[file] = file, wheel
        return wheel.name

    def _applies(self, requirement: Requirement, extras: Iterable[str]) -> bool:
        marker = requirement.marker
        try:
            return not marker or any(marker.evaluate({**self._markers, "extra": e}) for e in extras)
        except (ValueError, KeyError) as error:
            raise Failure(
                "bad-requirement",
                f"The marker of {requirement} can't be evaluated.",
                "Mend it in the project that has this requirement.",
            ) from error

    def wanted(
        self, requirements: Iterable[Requirement], extras: Iterable[str]
    ) -> list[Requirement]:
        """The requirements that apply on the target. Their listings start to download."""
        wanted = [requirement for requirement in requirements if self._applies(requirement, extras)]
        for requirement in wanted:
            name, url = canonicalize_name(requirement.name), requirement.url
            if url and name not in self._given:
                is_wheel = url.partition("#")[0].endswith(".whl")
                path = self._index.fetch_url(url) if is_wheel else self._build(url, self._target)
                self.give(path)
            if name not in self._given:
                self._listings.start(name)
        return wanted

    def wheel(self, file: IndexFile) -> Wheel:
        if file not in self._wheels:
            path = self._index.fetch(file)
            self._wheels[file] = read_wheel(
                path if file.tags else self._build(str(path), self._target)
            )
        return self._wheels[file]

    def identify(self, requirement_or_candidate: Requirement | _Candidate) -> _Key:
        item = requirement_or_candidate
        return canonicalize_name(item.name), frozenset(item.extras)

    def get_preference(
        self,
        identifier: _Key,
        resolutions: Mapping[_Key, _Candidate],
        candidates: Mapping[_Key, Iterator[_Candidate]],
        information: Mapping[_Key, Iterator[RequirementInformation[Requirement, _Candidate]]],
        backtrack_causes: Sequence[RequirementInformation[Requirement, _Candidate]],
    ) -> tuple[bool, bool, str]:
        troubled = any(self.identify(c.requirement) == identifier for c in backtrack_causes)
        bounded = any(item.requirement.specifier for item in information[identifier])
        return not troubled, not bounded, identifier[0]

    def find_matches(
        self,
        identifier: _Key,
        requirements: Mapping[_Key, Iterator[Requirement]],
        incompatibilities: Mapping[_Key, Iterator[_Candidate]],
    ) -> list[_Candidate]:
        name, extras = identifier
        specifier = SpecifierSet()
        for requirement in requirements[identifier]:
            specifier &= requirement.specifier
        files = [self._given[name]] if name in self._given else self._listings(name)
        files = [file for file in files if allows_python(file.link.requires_python, self._version)]
        wheels = [file for file in files if self._target.accepts(file.tags)]
        wheels.sort(key=lambda f: min(self._target.tags.get(tag, 10**6) for tag in f.tags))
        best: dict[object, IndexFile] = {}
        for file in matching(wheels, specifier):
            best.setdefault(file.version, file)
        # Only a project with no fitting wheel at all is built, and only its newest sdist.
        chosen = list(best.values()) or matching((f for f in files if not f.tags), specifier)[:1]
        refused = {candidate.file for candidate in incompatibilities[identifier]}
        return [_Candidate(name, extras, file) for file in chosen if file not in refused]

    def is_satisfied_by(self, requirement: Requirement, candidate: _Candidate) -> bool:
        return requirement.specifier.contains(candidate.file.version, prereleases=True)

    def get_dependencies(self, candidate: _Candidate) -> list[Requirement]:
        needs = self.wanted(self.wheel(candidate.file).requires, ["", *candidate.extras])
        if candidate.extras:
            needs.append(Requirement(f"{candidate.name}=={candidate.file.version}"))
        return needs


def resolve(
    index: Index, wanted: Sequence[str], target: Target, version: str, build: BuildWheel
) -> list[Wheel]:
    """Resolve requirements and wheel paths for a target whose full Python version is given."""
    provider = _Provider(index, target, version, build)
    texts = [
        provider.give(Path(path[1])) + (path[2] or "")
        if (path := WHEEL_PATH.fullmatch(text))
        else text
        for text in wanted
    ]
    roots = provider.wanted(map(parse_requirement, texts), [""])
    resolver = resolvelib.Resolver(provider, resolvelib.BaseReporter())
    try:
        chosen = resolver.resolve(roots, max_rounds=2000).mapping.values()
    except resolvelib.ResolutionError as error:
        causes = {
            f"{cause.requirement.name}{cause.requirement.specifier}"
            + (f" (needed by {cause.parent.name})" if cause.parent else "")
            for cause in getattr(error, "causes", ())
        }
        raise Failure(
            "unmet-requirement",
            f"Nothing on {index} meets {' and '.join(sorted(causes) or texts)} for {target}.",
            "Check the name and version, try another --python, or add a wheel with --find-links.",
            exit_code=1,
        ) from error
    return [provider.wheel(candidate.file) for candidate in chosen if not candidate.extras]
