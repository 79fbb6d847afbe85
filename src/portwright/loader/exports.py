"""What Windows' and Python's own DLLs export, for use where the real files are not available.

Each DLL has a file in export_lists/, in which a heading names the editions that have the names
below it. An edition such as `x86_64@3.12.7` was read from that release's real DLL, and is complete.
One such as `arm64` comes from import libraries and the SDK, which leave some exports out.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from portwright.formats.binary import NeededLibrary

FOLDER = Path(__file__).with_name("export_lists")
WINE = "wine"
"""The edition with the names that only Wine's DLL lists. Windows has some of them too."""
ONLY_IN_WINE = re.compile(r"_*wine_", re.IGNORECASE)
CRT_SET = "api-ms-win-crt-"
_STABLE_ABI = ("python3", "python3t")


@dataclass(frozen=True, eq=False)
class ExportLookup:
    """The result of looking up the imports from one DLL, if not all of them were found."""

    has_list: bool = True
    releases: tuple[str, ...] = ()
    """The versions whose real DLL was compared, oldest first."""
    missing_symbols: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The imports that are not always exported, each with the releases that don't export it."""
    absent: frozenset[str] = frozenset()
    """Those of them that choosing another patch release would not fix."""
    unsettled: tuple[str, ...] = ()
    """Ordinals, and names on which the sources disagree."""


class PythonRange(NamedTuple):
    """The releases of Python 3 that a binary must load in."""

    minors: range
    allows: Callable[[str], bool] = lambda version: True
    """Narrows them, as Requires-Python does. Called only if some release misses an import."""


class _ExportGroup(NamedTuple):
    """The names under one heading of a list."""

    editions: frozenset[str]
    names: frozenset[str]


class _SelectedEditions(NamedTuple):
    """The editions of a DLL that a binary may be loaded with."""

    releases: Mapping[str, str]
    """Each edition with its version, which is empty unless the real file was read."""
    in_all: frozenset[str]


@cache
def _listed_dlls() -> frozenset[str]:
    return frozenset(path.stem for path in FOLDER.glob("*.txt"))


@cache
def _sections(stem: str) -> tuple[_ExportGroup, ...]:
    """Parse a list, whose headings are editions in square brackets."""
    parts = (FOLDER / f"{stem}.txt").read_text(encoding="utf-8").split("\n[")[1:]
    pairs = (part.split("]", 1) for part in parts)
    return tuple(
        _ExportGroup(frozenset(head.split()), frozenset(body.split())) for head, body in pairs
    )


def list_name(dll: str) -> str:
    """Return the name of the list in which a DLL's imports are looked up."""
    stem = dll.lower().removesuffix(".dll")
    # Since Windows 10 each of the C runtime's API sets is only another name for all of ucrtbase.
    return "ucrtbase" if stem.startswith(CRT_SET) else stem


@lru_cache(2**10)
def _select(stem: str, machine: str, minors: range | None = None) -> _SelectedEditions | None:
    """Select a DLL's editions for a machine and some versions of Python, if it has any."""
    if stem not in _listed_dlls() or (stem in _STABLE_ABI and minors is None):
        return None
    sections = _sections(stem)
    releases = {}
    for edition in frozenset[str]().union(*(section.editions for section in sections)):
        own, _, version = edition.partition("@")
        if own == machine and (minors is None or int(version.split(".")[1]) in minors):
            releases[edition] = version
    if not releases:
        return None
    common = (section.names for section in sections if section.editions.issuperset(releases))
    return _SelectedEditions(releases, frozenset[str]().union(*common))


def _series(stem: str, version: str) -> str:
    """Return what interchangeable releases have in common. Only python3.dll has several series."""
    return version.rpartition(".")[0] if stem in _STABLE_ABI else ""


def _compare(stem: str, editions: Mapping[str, str], names: frozenset[str]) -> ExportLookup:
    """Look for each name in some editions of a DLL, which are given with their versions."""
    versions = set(filter(None, editions.values()))
    every_series = {_series(stem, version) for version in editions.values()}
    missing_symbols = {}
    absent = set()
    unsettled = []
    for name in sorted(names):
        present_in = next((s.editions for s in _sections(stem) if name in s.names), frozenset())
        # Ordinals differ from build to build. A name that an incomplete list has only for Wine
        # or another machine may well be exported on this one.
        if name.startswith("#") or (present_in and not versions):
            unsettled.append(name)
            continue
        with_it = {version for edition, version in editions.items() if edition in present_in}
        if with_it == set(editions.values()):
            continue
        missing_symbols[name] = frozenset(versions - with_it)
        if {_series(stem, version) for version in with_it} != every_series:
            absent.add(name)
    releases = tuple(sorted(versions, key=lambda version: list(map(int, version.split(".")))))
    return ExportLookup(True, releases, missing_symbols, frozenset(absent), tuple(unsettled))


def look_up_imports(
    need: NeededLibrary, machine: str, pythons: PythonRange | None = None
) -> ExportLookup | None:
    """Look up the imports from a DLL of Windows or Python. Return None if all are exported.

    Without `pythons`, python3.dll is not checked, since each Python adds to its exports.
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
    wine_only = frozenset(filter(ONLY_IN_WINE.match, need.symbols))
    missing_symbols = dict.fromkeys(sorted(wine_only), frozenset[str]())
    return ExportLookup(has_list=False, missing_symbols=missing_symbols, absent=wine_only)


def exporters_of(name: str, machine: str) -> list[str]:
    """Return the DLLs of Windows and of the C runtime that are known to export a name."""
    stems = (stem for stem in sorted(_listed_dlls()) if not stem.startswith(("python", CRT_SET)))
    selections = {stem: _select(stem, machine) for stem in stems}
    return [f"{stem}.dll" for stem, found in selections.items() if found and name in found.in_all]


def only_in_other_pythons(names: Iterable[str], version: str) -> list[str]:
    """Return the public functions that other Pythons export, and one such as "313t" doesn't.

    The lists are of Windows' builds. They serve for other systems too, since a function that only
    those have is in no list. Private functions differ between systems, and are left out.
    """
    own = f"python{version}"
    if own not in _listed_dlls():
        return []
    doubtful = {name for name in names if name.startswith("Py")}
    doubtful = doubtful.difference(*(section.names for section in _sections(own)))
    others = (stem for stem in _listed_dlls() if doubtful and stem.startswith("python"))
    return sorted({name for stem in others for s in _sections(stem) for name in doubtful & s.names})


def outside_crt_set(need: NeededLibrary, machine: str) -> frozenset[str]:
    """Return the imports that the C runtime has, but not in the API set that they name.

    Before Windows 10 the sets are real files, each of which forwards only its own functions.
    """
    own = _select(need.name.lower().removesuffix(".dll"), machine)
    whole = _select("ucrtbase", machine)
    return (need.symbols - own.in_all) & whole.in_all if own and whole else frozenset()
