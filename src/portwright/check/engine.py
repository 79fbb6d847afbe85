"""Checking a whole tree: each file by itself, then what the files say of one another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from portwright.check.files import Tree, is_auxiliary, language_of
from portwright.check.reach import file_sights
from portwright.check.rule import Spot
from portwright.check.scanning import Scan, glance_at, in_sight, scan
from portwright.check.sight import Sight
from portwright.check.survey import Glance, Survey, make_survey
from portwright.check.workers import Workers
from portwright.model.findings import Skipped
from portwright.model.settings import Compiler

_LINES_SHOWN = 5


class Hazard(NamedTuple):
    path: str
    spot: Spot


@dataclass(frozen=True)
class CheckResult:
    hazards: list[Hazard]
    scans: Mapping[str, Scan]
    """Those of the files that Windows sees."""
    skipped: list[Skipped]


def _skips(path: str, found: Scan, sight: Sight) -> Iterator[Skipped]:
    if sight == Sight.HIDDEN:
        yield Skipped(
            path, "Only other systems build or import it, going by its name or its users."
        )
    elif sight == Sight.OWN:
        yield Skipped(path, "It was written for Windows.")
    elif found.problem:
        yield Skipped(path, found.problem)
    for code in found.unknown_codes:
        yield Skipped(path, f"A comment in it ignores {code}, which is the code of no rule.")
    if found.unparsed and sight < Sight.OWN:
        lines = ",".join(map(str, found.unparsed[:_LINES_SHOWN]))
        more = len(found.unparsed) - _LINES_SHOWN
        place = f"{path}:{lines}" + f" and {more} more lines" * (more > 0)
        yield Skipped(place, "These lines parse only in part. The rest of the file was checked.")


class Checker:
    """It can check again after a change, reading only what that may have affected."""

    def __init__(self, tree: Tree, compiler: Compiler, workers: Workers) -> None:
        self._tree, self._compiler, self._workers = tree, compiler, workers
        self._glances: dict[str, Glance] = {}
        self._scans: dict[str, Scan] = {}
        self._survey: Survey | None = None
        self._contents: dict[str, bytes] = {}

    def _read(self, contents: Mapping[str, bytes]) -> None:
        sizes = {**self._tree.sources, **{path: len(data) for path, data in contents.items()}}
        # The largest go first, so that no worker is left alone with one at the end.
        everything = {path: contents.get(path) for path in sorted(sizes, key=lambda p: -sizes[p])}
        changed = {
            path: content
            for path, content in everything.items()
            if path not in self._scans or content is not self._contents.get(path)
        }
        surveyed = {p: c for p, c in changed.items() if language_of(p) in ("c", "python", None)}
        for path, seen in self._workers.map(glance_at, self._tree.root, surveyed).items():
            self._glances[path] = Glance() if isinstance(seen, str) else seen
        survey = make_survey(self._tree.root, self._glances, msvc=self._compiler != "mingw")
        same = self._survey and replace(self._survey, includes=survey.includes) == survey
        for path, found in self._workers.map(scan, survey, changed if same else everything).items():
            self._scans[path] = Scan(problem=found) if isinstance(found, str) else found
        self._survey, self._contents = survey, dict(contents)

    def _judged(self, path: str, spot: Spot, sight: Sight) -> Spot | None:
        if spot.msvc_only and self._compiler == "mingw":
            return None
        matters_less = is_auxiliary(path) or (spot.msvc_only and self._compiler == "any")
        return in_sight(spot, max(sight, Sight.OPTIONAL if matters_less else Sight.SEEN))

    def check(self, contents: Mapping[str, bytes]) -> CheckResult:
        """`contents` has the files that differ from the disk."""
        self._read(contents)
        scans = dict(sorted(self._scans.items()))
        sights = file_sights({path: found.references for path, found in scans.items()})
        seen = {path: found for path, found in scans.items() if sights[path] < Sight.HIDDEN}
        facts = set[str]().union(*(found.facts for found in seen.values()))
        hazards = []
        for path, found in seen.items():
            places = set()
            for spot in sorted(found.spots, key=lambda s: (s.start, s.severity != "error")):
                holds = (not spot.given or spot.given in facts) and facts.isdisjoint(spot.unless)
                # One `long` may be shown to hold several things, and gets one new type.
                place = (
                    spot.start,
                    spot.code.partition("-")[0],
                    spot.code[:5] == "long-" or spot.message,
                )
                if holds and place not in places:
                    places.add(place)
                    if judged := self._judged(path, spot, sights[path]):
                        hazards.append(Hazard(path, judged))
        skipped = [s for path, found in scans.items() for s in _skips(path, found, sights[path])]
        return CheckResult(hazards, seen, skipped)
