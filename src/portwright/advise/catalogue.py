"""What the indexes hold, fetched once and ahead of need, and what of it suits a site."""

from __future__ import annotations

import re
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.advise.site import READS_REQUIRES_PYTHON, Machine
from portwright.cuda.toolkits import Toolkit
from portwright.cuda.variants import toolkit_in
from portwright.formats.metadata import Metadata, inspect_sdist, parse_metadata
from portwright.formats.stub import MAX_BYTES, Stub, read_stub
from portwright.host.background import Memo
from portwright.index.client import Index, as_url
from portwright.index.pages import IndexFile, IndexLink, allows_python, file_of
from portwright.model.findings import Failure

MAX_SDIST_BYTES = 8 * 10**6
_FEW = 30
_SDISTS_READ = 3
"""For each project. They are downloaded whole."""


def _descending(version: Version) -> tuple[int, ...]:
    """Orders versions newest first, by their numbers alone."""
    return tuple(-number for number in (version.epoch, *version.release, *[0] * 8)[:9])


@dataclass(frozen=True, eq=False)
class Release:
    name: str
    version: Version
    files: tuple[IndexFile, ...]

    @cached_property
    def wheels(self) -> tuple[IndexFile, ...]:
        return tuple(file for file in self.files if file.tags)

    @cached_property
    def place(self) -> tuple[int, ...]:
        return _descending(self.version)

    @cached_property
    def toolkit(self) -> Toolkit | None:
        return toolkit_in(self.version.local) if self.version.local else None

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Choice(NamedTuple):
    """The file of a release that an installer would take."""

    release: Release
    file: IndexFile

    @property
    def is_wheel(self) -> bool:
        return bool(self.file.tags)


def usable(file: IndexFile, site: Machine) -> bool:
    if not file.tags and not site.only_binary.isdisjoint((":all:", file.name)):
        return False
    if file.label or (file.tags and site.rank(file.tags) is None):
        return False
    python = file.link.requires_python
    return (
        not python or allows_python(python, site.version) or not site.has_pip(READS_REQUIRES_PYTHON)
    )


def best_file(
    release: Release, site: Machine, *, yanked: bool = False, hashes: Collection[str] | None = None
) -> IndexFile | None:
    """In pip's order: not yanked, a wheel, the best tag, the last build, the last listed."""
    files = [f for f in release.files if usable(f, site) and (yanked or f.link.yanked is None)]
    files = [file for file in files if not hashes or not file.sha256 or file.sha256 in hashes]
    return min(
        reversed(files),
        key=lambda f: (f.link.yanked is not None, not f.tags, site.rank(f.tags) or 0, -f.build),
        default=None,
    )


class Catalogue:
    def __init__(self, index: Index) -> None:
        self.index = index
        self._listings = Memo(self._list)
        self._wheels = Memo[IndexFile, Metadata](lambda file: parse_metadata(index.metadata(file)))
        self._sdists = Memo(self._inspect)
        self._budget, self._lock = dict[str, int](), threading.Lock()
        self._labelled = Memo[str, bool](lambda name: any(r.toolkit for r in self.releases(name)))
        self._announced = set[str]()
        self._given: dict[str, list[Release]] = {}

    def give(self, requirement: Requirement) -> bool:
        """Let a requirement's own address be its project's only file, if it is a wheel's."""
        file = (
            file_of(IndexLink.of(as_url(requirement.url or "")))
            if ".whl" in (requirement.url or "")
            else None
        )
        if file and file.tags:
            name = canonicalize_name(requirement.name)
            self._given.setdefault(name, [Release(name, file.version, (file,))])
        return bool(file and file.tags)

    def is_given(self, name: str) -> bool:
        return name in self._given

    def exactly(self, release: Release) -> str:
        """The specifier for a release and no other: ==1.0 would match 1.0+cu130 too."""
        labelled = (r.version for r in self.releases(release.name) if r.version.local)
        shadowed = any(version.public == str(release.version) for version in labelled)
        return f"{'===' if shadowed else '=='}{release.version}"

    def _list(self, name: str) -> list[Release]:
        grouped: dict[Version, list[IndexFile]] = {}
        for file in self.index.files(name):
            grouped.setdefault(file.version, []).append(file)
        return [Release(name, v, tuple(grouped[v])) for v in sorted(grouped, reverse=True)]

    def releases(self, name: str) -> list[Release]:
        """Newest first."""
        name = canonicalize_name(name)
        return self._given.get(name) or self._listings(name)

    def between(self, name: str, specifier: SpecifierSet) -> list[Release]:
        """The releases near enough to a specifier's bounds to be worth testing against it."""
        releases, start, stop = self.releases(name), 0, None
        for clause in specifier if len(releases) > _FEW else ():
            if bound := re.fullmatch(r"(\d+(?:\.\d+)*)(?:[a-z+].*|\.[a-z].*)?", clause.version):
                place = _descending(Version(bound[1]))
                if clause.operator in ("<", "<=", "=="):
                    start = max(start, bisect_left(releases, place, key=lambda r: r.place))
                if clause.operator in (">", ">=", "==", "~="):
                    stop = bisect_right(
                        releases, place, hi=stop or len(releases), key=lambda r: r.place
                    )
        return releases[start:stop]

    def has_labels(self, name: str) -> bool:
        """Whether any of a project's versions names a toolkit."""
        return self._labelled(name)

    def announce(self, name: str) -> None:
        if name not in self._announced:
            self._announced.add(name)
            self.index.context.step(f"Going back through the releases of {name}")

    def look_ahead(self, names: Iterable[str]) -> None:
        for name in map(canonicalize_name, names):
            if name not in self._given:
                self._listings.start(name)

    def read_ahead(self, choices: Iterable[Choice]) -> None:
        for choice in choices:
            if choice.is_wheel:
                self._wheels.start(choice.file)

    def _inspect(self, file: IndexFile) -> tuple[Metadata, bool | None]:
        with self._lock:
            self._budget[file.name] = used = self._budget.get(file.name, 0) + 1
        if used > _SDISTS_READ or (self.index.size(file) or 0) > MAX_SDIST_BYTES:
            return Metadata(complete=False), None
        try:
            return inspect_sdist(self.index.fetch(file))
        except Failure as failure:
            if failure.finding.code not in ("bad-archive", "unsafe-archive", "too-large"):
                raise
            return Metadata(complete=False), None

    def metadata(self, choice: Choice) -> Metadata:
        if choice.is_wheel:
            return self._wheels(choice.file)
        if siblings := choice.release.wheels:
            return replace(self._wheels(siblings[0]), malformed=())
        return Metadata(complete=False) if self.compiles(choice) else self._sdists(choice.file)[0]

    def compiles(self, choice: Choice) -> bool:
        """Whether installing it takes a compiler, as its project's nearest wheels show."""
        if choice.is_wheel:
            return False
        releases = self.releases(choice.release.name)
        at = releases.index(choice.release)
        nearest = sorted(range(len(releases)), key=lambda number: abs(number - at))
        if wheels := next((releases[n].wheels for n in nearest if releases[n].wheels), None):
            if all(tag.platform != "any" for wheel in wheels for tag in wheel.tags):
                return True
            if choice.release.wheels:
                return False
        native = self._sdists(choice.file)[1]
        return not wheels if native is None else native

    def stub(self, choice: Choice) -> Stub | None:
        """Stubs are made from wheels, so only a release with some is looked into."""
        file = choice.file
        if choice.is_wheel or not any(r.wheels for r in self.releases(choice.release.name)):
            return None
        with suppress(Failure):
            return (
                read_stub(self.index.fetch(file))
                if (self.index.size(file) or 0) <= MAX_BYTES
                else None
            )
        return None

    def with_wheels(self, name: str, site: Machine) -> list[Release]:
        """The final releases that have a wheel for a site, newest first."""
        finals = (r for r in self.releases(name) if not r.version.is_prerelease)
        return [r for r in finals if (file := best_file(r, site)) and file.tags]


def by_name(requirements: Iterable[Requirement]) -> Mapping[str, list[Requirement]]:
    grouped: dict[str, list[Requirement]] = {}
    for requirement in requirements:
        grouped.setdefault(canonicalize_name(requirement.name), []).append(requirement)
    return grouped
