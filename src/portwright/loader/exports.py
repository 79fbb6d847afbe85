"""What Windows' and Python's own DLLs export, for a machine where the files are not at hand.

Each DLL has a file in export_lists/, in which a heading names the editions that have the names
below it. An edition such as `x86_64@3.12.7` was read from that release's real DLL, and is complete.
One such as `arm64` comes from import libraries and the SDK, which leave some exports out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from portwright.formats.binary import Need

FOLDER = Path(__file__).with_name("export_lists")
WINE = "wine"
"""The edition with the names that only Wine's DLL lists. Windows has some of them too."""
ONLY_IN_WINE = re.compile(r"_*wine_", re.IGNORECASE)
CRT_SET = "api-ms-win-crt-"
_STABLE_ABI = ("python3", "python3t")


@dataclass(frozen=True, eq=False)
class Lookup:
    """What the lists say of the imports from one DLL, where that is more than "all are there"."""

    has_list: bool = True
    releases: tuple[str, ...] = ()
    """The versions whose real DLL was compared, oldest first."""
    lacking: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The imports that are not always there, each with the releases that lack it."""
    absent: frozenset[str] = frozenset()
    """Those of them that no other choice of a patch release would bring."""
    unsettled: tuple[str, ...] = ()
    """Ordinals, and names on which the sources disagree."""


class PythonRange(NamedTuple):
    """The releases of Python 3 that a binary must load in."""

    minors: range
    allows: Callable[[str], bool] = lambda version: True
    """Narrows them, as Requires-Python does. Asked only about an import that some release lacks."""


class _Section(NamedTuple):
    editions: frozenset[str]
    names: frozenset[str]


class _Selection(NamedTuple):
    """The editions of a DLL that a binary may meet."""

    releases: Mapping[str, str]
    """Each edition with its version, which is empty unless the real file was read."""
    in_all: frozenset[str]


@cache
def _listed_dlls() -> frozenset[str]:
    return frozenset(path.stem for path in FOLDER.glob("*.txt"))


@cache
def _sections(stem: str) -> tuple[_Section, ...]:
    parts = (FOLDER / f"{stem}.txt").read_text(encoding="utf-8").split("\n[")[1:]
    pairs = (part.split("]", 1) for part in parts)
    return tuple(_Section(frozenset(head.split()), frozenset(body.split())) for head, body in pairs)


def list_name(dll: str) -> str:
    """The list that a DLL's imports are looked up in."""
    stem = dll.lower().removesuffix(".dll")
    # Since Windows 10 each of the C runtime's API sets is only another name for all of ucrtbase.
    return "ucrtbase" if stem.startswith(CRT_SET) else stem


@lru_cache(2**10)
def _select(stem: str, machine: str, minors: range | None = None) -> _Selection | None:
    if stem not in _listed_dlls() or (stem in _STABLE_ABI and minors is None):
        return None
    sections, releases = _sections(stem), {}
    for edition in frozenset[str]().union(*(section.editions for section in sections)):
        own, _, version = edition.partition("@")
        if own == machine and (minors is None or int(version.split(".")[1]) in minors):
            releases[edition] = version
    if not releases:
        return None
    common = (section.names for section in sections if section.editions.issuperset(releases))
    return _Selection(releases, frozenset[str]().union(*common))


def _series(stem: str, version: str) -> str:
    """Releases that a user can swap for one another. Only python3.dll spans several series."""
    return version.rpartition(".")[0] if stem in _STABLE_ABI else ""


def _compare(stem: str, editions: Mapping[str, str], names: frozenset[str]) -> Lookup:
    """Look for each name in some editions of a DLL, which are given with their versions."""
    versions = set(filter(None, editions.values()))
    every_series = {_series(stem, version) for version in editions.values()}
    lacking, absent, unsettled = {}, set(), []
    for name in sorted(names):
        having = next((s.editions for s in _sections(stem) if name in s.names), frozenset())
        # Ordinals differ from build to build. A name that an incomplete list has only for Wine
        # or another machine may well be exported on this one.
        if name.startswith("#") or (having and not versions):
            unsettled.append(name)
            continue
        with_it = {version for edition, version in editions.items() if edition in having}
        if with_it == set(editions.values()):
            continue
        lacking[name] = frozenset(versions - with_it)
        if {_series(stem, version) for version in with_it} != every_series:
            absent.add(name)
    releases = tuple(sorted(versions, key=lambda version: list(map(int, version.split(".")))))
    return Lookup(True, releases, lacking, frozenset(absent), tuple(unsettled))


def look_up(need: Need, machine: str, pythons: PythonRange | None = None) -> Lookup | None:
    """Compare imports from a DLL of Windows or Python with its list. None says that all are there.

    Without `pythons`, python3.dll is not judged, since each Python adds to its exports.
    """
    stem = list_name(need.name)
    if not stem.startswith("python"):
        pythons = None
    if selection := _select(stem, machine, pythons.minors if pythons else None):
        if not (doubtful := need.symbols - selection.in_all):
            return None
        editions = {
            edition: version
            for edition, version in selection.releases.items()
            if not pythons or pythons.allows(version)
        }
        if editions:
            return _compare(stem, editions, doubtful)
    wines = frozenset(filter(ONLY_IN_WINE.match, need.symbols))
    return Lookup(False, lacking=dict.fromkeys(sorted(wines), frozenset()), absent=wines)


def exporters_of(name: str, machine: str) -> list[str]:
    """The DLLs of Windows and of the C runtime that are known to export a name."""
    stems = (stem for stem in sorted(_listed_dlls()) if not stem.startswith(("python", CRT_SET)))
    selections = {stem: _select(stem, machine) for stem in stems}
    return [f"{stem}.dll" for stem, found in selections.items() if found and name in found.in_all]


def outside_crt_set(need: Need, machine: str) -> frozenset[str]:
    """Imports that the C runtime has, but in another API set than the one that they name.

    Before Windows 10 the sets are real files, each of which forwards only its own functions.
    """
    own = _select(need.name.lower().removesuffix(".dll"), machine)
    whole = _select("ucrtbase", machine)
    return (need.symbols - own.in_all) & whole.in_all if own and whole else frozenset()
