"""Download or build the wheels that satisfy requirements on a target, to fill an environment."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.formats.requirements import parse_requirement
from portwright.formats.wheel import Wheel, read_wheel
from portwright.host.background import Memo
from portwright.index.client import Index
from portwright.index.pages import IndexFile, IndexLink, allows_python, is_pinned
from portwright.index.provider import Provider, ResolutionFailure, UnsatisfiedRequirement
from portwright.model.findings import Failure
from portwright.model.settings import WHEEL_PATH
from portwright.model.target import Target

if TYPE_CHECKING:
    from portwright.formats.metadata import Metadata

BuildWheel = Callable[[str, Target], Path]
"""Builds a wheel from the path of an sdist, or the URL of a source tree."""

_MAX_ROUNDS = 2000


def matching_files(files: Iterable[IndexFile], specifier: SpecifierSet) -> list[IndexFile]:
    """Return the files that a specifier allows, newest first. Yanked ones need an exact pin."""
    pinned = is_pinned(specifier)
    usable = [file for file in files if not file.label and (pinned or not file.is_yanked)]
    versions = set(specifier.filter({file.version for file in usable}))
    allowed = [file for file in usable if file.version in versions]
    return sorted(allowed, key=lambda file: file.version, reverse=True)


class _WheelSource:
    """The provider's source for builds. It prefers any wheel to an sdist, and downloads them."""

    def __init__(
        self, index: Index, target: Target, python_version: str, build_wheel: BuildWheel
    ) -> None:
        self._index = index
        self._target = target
        self._python_version = python_version
        self._build_wheel = build_wheel
        self._markers = target.markers(python_version)
        self._listings = Memo(index.available_files)
        self._direct: dict[str, IndexFile] = {}
        """By project, the wheels that were given by path or URL."""
        self._requires_python: dict[tuple[str, Version], str | None] = {}
        """What the releases that were read say of themselves."""
        self.wheels: dict[IndexFile, Wheel] = {}
        """The wheel that was downloaded or built for each file."""

    def add_wheel(self, path: Path) -> str:
        """Make a wheel the only candidate for its project, and return the project's name."""
        wheel = read_wheel(path)
        if not self._target.accepts(wheel.tags):
            raise Failure(
                "wrong-wheel",
                f"{path.name} does not install on {self._target}.",
                "Choose the --python that its name shows, or another wheel.",
            )
        file = IndexFile(wheel.name, wheel.version, wheel.tags, IndexLink(path.absolute().as_uri()))
        self._direct[wheel.name] = file
        self.wheels[file] = wheel
        return wheel.name

    def find(self, requirement: Requirement) -> Iterator[IndexFile]:
        offered: set[IndexFile] = set()
        # If every wheel's own Requires-Python rules it out, a second pass finds an sdist.
        while files := [file for file in self._best_files(requirement) if file not in offered]:
            offered.update(files)
            yield from files

    def _best_files(self, requirement: Requirement) -> list[IndexFile]:
        """Return the best wheel of each version. With no wheel at all, return the newest sdist."""
        name = requirement.name
        listed = [self._direct[name]] if name in self._direct else self._listings(name)
        files = [file for file in listed if self._may_support_python(file)]
        ranks = self._target.tags
        wheels = [file for file in files if self._target.accepts(file.tags)]
        wheels.sort(key=lambda wheel: min(ranks[tag] for tag in wheel.tags if tag in ranks))
        best: dict[Version, IndexFile] = {}
        for wheel in matching_files(wheels, requirement.specifier):
            best.setdefault(wheel.version, wheel)
        if best:
            return list(best.values())
        sdists = (file for file in files if not file.is_wheel)
        return matching_files(sdists, requirement.specifier)[:1]

    def _may_support_python(self, file: IndexFile) -> bool:
        if not allows_python(file.link.requires_python, self._python_version):
            return False
        declared = self._requires_python.get((file.name, file.version))
        return allows_python(declared, self._python_version)

    def metadata(self, file: IndexFile) -> Metadata:
        if file == self._direct.get(file.name):
            # The caller chose this very wheel, for example to test it, and there is no other.
            return replace(self.wheels[file].metadata, requires_python=None)
        if file not in self.wheels:
            self._remember(file, self._index.fetch(file))
        return self.wheels[file].metadata

    def build(self, sdist: IndexFile) -> Metadata:
        """Build an sdist, once, and return its wheel's metadata."""
        if sdist not in self.wheels:
            self._remember(sdist, self._build_wheel(str(self._index.fetch(sdist)), self._target))
        return self.wheels[sdist].metadata

    def _remember(self, file: IndexFile, wheel_path: Path) -> None:
        self.wheels[file] = read_wheel(wheel_path)
        self._requires_python[file.name, file.version] = self.wheels[file].requires_python

    def follow(
        self, requirements: Iterable[Requirement], extras: frozenset[str]
    ) -> list[Requirement]:
        applicable = [each for each in requirements if self._applies(each, extras)]
        for requirement in applicable:
            name = canonicalize_name(requirement.name)
            if requirement.url and name not in self._direct:
                self.add_wheel(self._wheel_from_url(requirement.url))
            if name not in self._direct:
                self._listings.start(name)
        return applicable

    def _wheel_from_url(self, url: str) -> Path:
        if url.partition("#")[0].endswith(".whl"):
            return self._index.fetch_url(url)
        return self._build_wheel(url, self._target)

    def _applies(self, requirement: Requirement, extras: frozenset[str]) -> bool:
        if not requirement.marker:
            return True
        environments = ({**self._markers, "extra": extra} for extra in ("", *extras))
        try:
            return any(map(requirement.marker.evaluate, environments))
        except (ValueError, KeyError) as error:
            raise Failure(
                "bad-requirement",
                f"The marker of {requirement} could not be evaluated.",
                "Fix it in the project that has this requirement.",
            ) from error


def _describe(cause: UnsatisfiedRequirement) -> str:
    text = f"{cause.requirement.name}{cause.requirement.specifier}"
    return f"{text} (needed by {cause.parent.name})" if cause.parent else text


def resolve(
    index: Index, requirements: Sequence[str], target: Target, version: str, build_wheel: BuildWheel
) -> list[Wheel]:
    """Return the wheels that satisfy some requirements and wheel paths, with their dependencies.

    `version` is the full version of the target's Python.
    """
    source = _WheelSource(index, target, version, build_wheel)
    texts = []
    for text in requirements:
        if match := WHEEL_PATH.fullmatch(text):
            extras = match[2] or ""
            text = source.add_wheel(Path(match[1])) + extras
        texts.append(text)
    roots = source.follow(map(parse_requirement, texts), frozenset())
    chosen = Provider(source, roots, version, build_sdist=source.build).resolve(_MAX_ROUNDS)
    if isinstance(chosen, ResolutionFailure):
        unsatisfied = " and ".join(sorted(set(map(_describe, chosen.causes))) or texts)
        raise Failure(
            "unmet-requirement",
            f"No distribution on {index} satisfies {unsatisfied} for {target}.",
            "Check the name and version, try another --python, or add a wheel with --find-links.",
            exit_code=1,
        )
    return [source.wheels[file] for file in chosen.values()]
