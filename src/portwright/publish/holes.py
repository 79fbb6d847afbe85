"""What a release lacks: a build that its others, or the release before it, lead users to expect."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from portwright.model.findings import Finding
from portwright.publish.record import CPU, Entry, SiteRecord

_SHOWN = 8


def covers(pythons: Iterable[str], python: str) -> bool:
    """Only a wheel that is bound to no ABI serves a free-threaded Python of another name."""
    minor = int(python.rstrip("t+").partition(".")[2])
    later = (int(own[2:-1]) for own in pythons if own.endswith("+"))
    return python in pythons or any(
        first <= minor and not (first and python.endswith("t")) for first in later
    )


def family(platform: str) -> str:
    """The tag without its system's version."""
    return re.sub(r"_\d+_\d+", "", platform)


def _missing(own: Sequence[Entry], before: Sequence[Entry]) -> Iterator[str]:
    if any(entry.platform == "any" for entry in own):
        return
    every = [entry for entry in (*own, *before) if entry.platform != "any"]
    pythons = {python for entry in own for python in entry.pythons if not python.endswith("+")}
    for platform in sorted({family(entry.platform) for entry in every}):
        there = [entry for entry in every if family(entry.platform) == platform]
        # CUDA is expected on every x86-64 platform, and elsewhere where it has been.
        sample = own if re.fullmatch("win_amd64|manylinux_x86_64", platform) else []
        for variant in sorted({entry.variant for entry in (*there, *sample)}):
            have = [e for e in own if (family(e.platform), e.variant) == (platform, variant)]
            expected = {*pythons, *(python for entry in there for python in entry.pythons)}
            expected -= {"3.10", "3.10+"} if platform == "win_arm64" else set()
            lacking = sorted(p for p in expected if not any(covers(e.pythons, p) for e in have))
            if lacking:
                yield f"{platform}{f' {variant}' * (variant != CPU)} for {', '.join(lacking)}"


def _broken_pins(own: Sequence[Entry], projects: Mapping[str, Sequence[Entry]]) -> Iterator[str]:
    """No other index can have a pin with a local version. Others count if the site has the name."""
    for text in sorted({pin for entry in own for pin in entry.pins}):
        pin = Requirement(text)
        have = [e for e in projects.get(canonicalize_name(pin.name), ()) if e.yanked is None]
        is_ours = have or "+" in str(pin.specifier)
        if is_ours and not any(pin.specifier.contains(e.version, True) for e in have):
            yield text


def find_holes(record: SiteRecord, releases: Iterable[tuple[str, str]]) -> Iterator[Finding]:
    projects = record.by_project("wheel")
    for name, release in sorted(releases):
        live = [entry for entry in projects.get(name, ()) if entry.yanked is None]
        if not (own := [entry for entry in live if entry.release == release]):
            continue
        older = live[live.index(own[-1]) + 1 :]
        if missing := list(_missing(own, [e for e in older if e.release == older[0].release])):
            more = f"; and {len(missing) - _SHOWN} more" * (len(missing) > _SHOWN)
            message = f"{name} {release} has no wheel of {'; '.join(missing[:_SHOWN])}{more}."
            hint = "Those users get an older release, or none. Build them and publish again."
            yield Finding("release-hole", "warning", message, hint)
        for pin in _broken_pins(own, projects):
            message = f"{name} {release} requires {pin}, which this site has not published."
            yield Finding("unpublished-pin", "warning", message, "Publish that build too.")
