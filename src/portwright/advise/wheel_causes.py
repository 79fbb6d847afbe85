"""Why none of some releases' wheels fits a site.

The files are narrowed by one condition after another, the hardest to change first. The condition
that leaves none is the cause.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from packaging.tags import Tag

from portwright.advise.catalogue import Release
from portwright.advise.site import Machine
from portwright.index.pages import IndexFile, allows_python
from portwright.model.platform import RECENT, Platform
from portwright.model.wording import dotted, series


class Cause(NamedTuple):
    code: str
    words: str
    """To follow the name of what was asked for."""
    hint: str


class _Entry(NamedTuple):
    file: IndexFile
    tag: Tag
    platform: Platform | None


_Step = tuple[Callable[[_Entry], bool], Callable[[Sequence[_Entry]], Cause]]
_platform = cache(Platform.of_tag)
_ASK = "Ask its makers for one."


def _platforms(entries: Sequence[_Entry]) -> list[Platform]:
    return sorted({entry.platform for entry in entries if entry.platform}, key=str)


def _span(minors: Sequence[int]) -> str:
    if len(minors) > 2 and minors[-1] - minors[0] == len(minors) - 1:
        return f"3.{minors[0]} to 3.{minors[-1]}"
    return series(f"3.{minor}" for minor in minors)


def _architecture(site: Machine, entries: Sequence[_Entry]) -> Cause:
    have, system = series(sorted(p.arch for p in _platforms(entries))), site.platform.system
    if site.platform.machine in ("x86", "arm"):
        words = f"has no wheel for 32-bit Python. Those for {system} are for 64-bit Python: {have}"
        return Cause("needs-64-bit", words, "Install a 64-bit Python, if the system is 64-bit.")
    words = f"has no wheel for {site.platform.arch}. Those for {system} are for {have}"
    return Cause("no-wheel-for-arch", words, _ASK)


def _python(site: Machine, entries: Sequence[_Entry]) -> Cause:
    own = site.python.minor
    tagged = ((re.fullmatch(r"[cp][py]3(\d+)", e.tag.interpreter), e.tag) for e in entries)
    minors = sorted(
        {
            int(m[1])
            for m, t in tagged
            if m and t.interpreter[:2] != "pp" and not t.abi.endswith("t")
        }
    )
    abi3 = [e for e in entries if e.tag.abi == "abi3"]
    fit_ordinary = replace(
        site, python=replace(site.python, free_threaded=False), pip=None, pypy_abi=None
    )
    if any((e.tag.interpreter, e.tag.abi) in _pairs(fit_ordinary) for e in entries):
        kind = "PyPy" if site.pypy_abi else "free-threaded Python"
        words = f"has wheels for ordinary CPython 3.{own}, but none for {kind}"
        return Cause("no-wheel-for-abi", words, f"Use the ordinary build of CPython 3.{own}.")
    have = (
        f"Python {_span(minors)}{' and later' * bool(abi3)}"
        if minors
        else series(sorted(e.tag.interpreter for e in entries))
    )
    words = f"has no wheel for Python {site.python}. Those for {site.system} are for {have}"
    if minors and own < minors[-1] and (own < minors[0] or abi3):
        return Cause("python-too-old", words, "Use a newer Python.")
    if minors and own > minors[-1]:
        return Cause(
            "python-too-new", words, "Use an older Python, or a newer release if there is one."
        )
    return Cause("no-wheel-for-abi", words, "Use one of those Pythons.")


def requires_python(site: Machine, specifier: str) -> Cause:
    newer = any(allows_python(specifier, f"3.{m}.99") for m in range(site.python.minor, 40))
    own = site.python.version if site.patch == 99 else site.version
    hint = f"Use {'a newer' if newer else 'an older'} Python, or another release."
    return Cause("requires-python", f"requires Python {specifier}, not {own}", hint)


def _floor(site: Machine, entries: Sequence[_Entry]) -> Cause:
    platform, oldest = site.platform, min(p.version or (0, 0) for p in _platforms(entries))
    name = platform.libc or "macOS"
    own = platform.version or RECENT[platform.libc]
    words = f"needs {name} {dotted(oldest)} or later, and the target has {dotted(own)}"
    hint = "Use a newer system or container, or an older release."
    return Cause(
        "system-too-old", words, hint + " glibc can't be upgraded alone." * (name == "glibc")
    )


def _pip(site: Machine, entries: Sequence[_Entry]) -> Cause:
    needed, kind = min(site.first_pip(entry.tag) for entry in entries)
    words = (
        f"has wheels for this platform, but pip {dotted(site.pip or ())} is too old to see them: "
        f"{kind} tags need pip {dotted(needed)} or later"
    )
    return Cause("pip-too-old", words, "Upgrade pip.")


def yanked(files: Sequence[IndexFile]) -> Cause:
    reason = next((file.link.yanked for file in files if file.link.yanked), None)
    words = "was yanked" + (
        f": {reason.strip().rstrip('.')[:300]!r}" if reason else ", with no reason given"
    )
    return Cause(
        "yanked", words, "Use another release. pip takes a yanked one only if it is pinned with ==."
    )


def _pairs(site: Machine) -> set[tuple[str, str]]:
    return {(tag.interpreter, tag.abi) for tag in site.tags}


def _steps(site: Machine) -> list[_Step]:
    own, current = site.platform, replace(site, pip=None)
    far_off = {"glibc": (2, 99), "musl": (1, 9), None: (99, 0)}[own.libc]
    newest, pairs = set(replace(own, version=far_off).tags), _pairs(current)
    other_libc = "glibc" if own.libc == "musl" else "musl"

    def for_any(test: Callable[[Platform], bool]) -> Callable[[_Entry], bool]:
        return lambda e: e.tag.platform == "any" or bool(e.platform and test(e.platform))

    def no_system(entries: Sequence[_Entry]) -> Cause:
        have = series(sorted(platform.system for platform in _platforms(entries)))
        return Cause("no-wheel-for-os", f"has no wheel for {own.system}, only for {have}", _ASK)

    def no_libc(_: Sequence[_Entry]) -> Cause:
        words = f"has no wheel for Linux with {own.libc}, only for {other_libc}"
        return Cause("no-wheel-for-libc", words, f"Use a distribution or image with {other_libc}.")

    def variants_only(_: Sequence[_Entry]) -> Cause:
        words = "has only PEP 825 variant wheels for this platform, which installers pass over"
        return Cause("no-wheel-for-abi", words, "Ask its makers for an ordinary wheel.")

    return [
        (for_any(lambda p: p.system == own.system), no_system),
        (for_any(lambda p: p.libc == own.libc or not p.version), no_libc),
        (
            lambda e: e.tag.platform in newest or e.tag.platform == "any",
            lambda es: _architecture(site, es),
        ),
        (lambda e: (e.tag.interpreter, e.tag.abi) in pairs, lambda es: _python(site, es)),
        (
            lambda e: allows_python(e.file.link.requires_python, site.version),
            lambda es: requires_python(site, es[-1].file.link.requires_python or ""),
        ),
        (lambda e: e.tag in current.tags, lambda es: _floor(site, es)),
        (lambda e: not e.file.label, variants_only),
        (lambda e: e.tag in site.tags, lambda es: _pip(site, es)),
        (lambda e: e.file.link.yanked is None, lambda es: yanked([e.file for e in es])),
    ]


def why_no_wheel(releases: Sequence[Release], site: Machine) -> Cause | None:
    """`releases` come newest first. None if a wheel of theirs does fit."""
    files = [file for release in releases for file in release.files]
    if not any(allows_python(file.link.requires_python, site.version) for file in files):
        return requires_python(site, files[-1].link.requires_python or "")
    entries = [_Entry(file, tag, _platform(tag.platform)) for file in files for tag in file.tags]
    if not entries:
        if all(file.link.yanked is not None for file in files):
            return yanked(files)
        return Cause("source-only", "has no wheel for any platform", _ASK)
    for test, explain in _steps(site):
        if not (left := list(filter(test, entries))):
            return explain(entries)
        entries = left
    return None
