"""The smallest changes that would work. Each is proved by resolving again."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from portwright.advise.catalogue import by_name
from portwright.advise.causes import likely_meant, versions_named
from portwright.advise.question import Question, clean, exact, pinned
from portwright.advise.site import KNOWS_EVERY_TAG, REFUSES_MALFORMED, Machine
from portwright.advise.terms import Blocker, restated
from portwright.formats.requirements import quoted
from portwright.host.background import Memo
from portwright.model.findings import Failure, Finding
from portwright.model.platform import Platform
from portwright.model.target import PLATFORMS, PYTHONS, Python

GO_BACK = "Go back to releases that have wheels"
_VERSIONS_TRIED = 10
_MINORS = range(8, 20)
_BUILDS_HELP = (
    "no-wheel-for-os",
    "no-wheel-for-arch",
    "no-wheel-for-abi",
    "python-too-new",
    "python-too-old",
    "source-only",
)


@dataclass(frozen=True)
class Remedy:
    change: str
    commands: tuple[str, ...]
    installs: Mapping[str, str]
    """The versions that the packages asked for would get."""
    verified: bool = True


def root_of(cause: Finding) -> str:
    """The package that was asked for, at the start of a finding's chain."""
    return canonicalize_name(re.split(r"[ \[]", cause.chain[0])[0]) if cause.chain else ""


def remedy(change: str, question: Question, *first: str, pins: bool = False) -> Remedy | None:
    """`first` are commands to run before the installation."""
    found = pinned(question) if pins else (solution := clean(question)) and (question, solution)
    if not found:
        return None
    asked = by_name(found[0].roots)
    installs = {name: str(pin.version) for name, pin in found[1].items() if name in asked}
    final = found[0] if question.site.cuda is None else exact(*found)
    # The command has no constraints, so what they settled is written out.
    for name in sorted(by_name(question.rules.constraints).keys() & found[1].keys()):
        own = asked[name][0] if name in asked else Requirement(name)
        final = final if own.url else final.having(restated(own, f"=={found[1][name].version}"))
    return Remedy(change, (*first, final.command()), installs)


def _newer_pip(question: Question, cause: Finding) -> Iterator[Remedy | None]:
    site, start = question.site, question.installer
    if cause.code == "pip-too-old":
        newer = replace(question, site=replace(site, pip=None))
        yield remedy("Upgrade pip", newer, f"{start} --upgrade pip", pins=True)
    if cause.code == "bad-metadata" and question.has_pip and site.has_pip(REFUSES_MALFORMED):
        older = replace(question, site=replace(site, pip=(24, 0)))
        yield remedy("Use a pip from before it checked this", older, f'{start} "pip<24.1"')
    if not question.rules.pre and cause.code == "pre-release-only":
        yield remedy(
            "Allow pre-releases", replace(question, rules=replace(question.rules, pre=True))
        )


def _other_name(question: Question, cause: Finding) -> Iterator[Remedy | None]:
    if cause.code == "unknown-package" and len(cause.chain) == 1:
        (root, *_) = by_name(question.roots)[canonicalize_name(cause.chain[0])]
        meant = likely_meant(question.solver(), root.name)
        if meant and meant.is_strong:
            other = restated(Requirement(meant.project), root.specifier, root.extras)
            yield remedy(f"If you meant {meant.project}", question.having(other, instead=root.name))


def _nearest_versions(question: Question, root: Requirement) -> Iterator[Remedy | None]:
    """The closest release that works on each side of those that were asked for."""
    solver = question.solver(sources=False)
    releases = solver.catalogue.releases(root.name)
    inside = [r.version for r in releases if root.specifier.contains(r.version, prereleases=True)]
    options = [
        c
        for c in solver.options(root.name, Requirement(root.name).specifier)
        if c.release.version not in inside
    ]
    pivot = max(inside or versions_named(root.specifier), default=None)
    above = [c for c in reversed(options) if pivot and c.release.version > pivot]
    below = [choice for choice in options if choice not in above]
    same_but_for_label = below and pivot and below[0].release.version.public == pivot.public
    for side in (below,) if same_but_for_label else (above, below):
        solver.catalogue.read_ahead(side[:1])
        for release in (choice.release for choice in side[:_VERSIONS_TRIED]):
            asked = question.having(restated(root, solver.catalogue.exactly(release)))
            if found := remedy(f"Use {release}", asked, pins=True):
                yield found
                break


def _other_versions(question: Question, cause: Finding) -> Iterator[Remedy | None]:
    if not clean(question) and (found := remedy(GO_BACK, question, pins=True)):
        yield found
        return
    named = [root for root in question.roots if root.specifier and not root.url]
    if cause.code == "version-conflict":
        for root in named[:_VERSIONS_TRIED]:
            loose = question.having(restated(root, ""))
            if settled := pinned(loose):
                version = settled[1][canonicalize_name(root.name)].version
                yield remedy(
                    f"Use another {root.name}", settled[0].having(restated(root, f"=={version}"))
                )
        return
    for root in by_name(named).get(root_of(cause), [])[:1]:
        yield from _nearest_versions(question, root)


def _could_help(question: Question, site: Machine, cause: Finding) -> bool:
    """A cheap test that spares resolving for sites on which the blocker has nothing either."""
    name = cause.chain[-1] if cause.chain else None
    sdists = cause.code in ("requires-python", "version-conflict")
    return not name or sdists or bool(question.catalogue.with_wheels(name, site))


def _other_python(question: Question, cause: Finding) -> Iterator[Remedy | None]:
    site, own = question.site, question.site.python.minor
    releases = question.catalogue.releases(cause.chain[-1]) if cause.chain else []
    tagged = {
        tag.interpreter for release in releases[:5] for file in release.wheels for tag in file.tags
    }
    known = [m for m in _MINORS if m <= max(PYTHONS).minor or f"cp3{m}" in tagged]
    same = [own] if site.python.free_threaded or site.pypy_abi else []
    for minors in (
        [*same, *(m for m in known if m > own)],
        [m for m in reversed(known) if m < own],
    ):
        for minor in minors:
            other = replace(site, python=Python(minor), patch=99, pip=None, pypy_abi=None)
            launcher = f"py -3.{minor}" if site.platform.system == "Windows" else f"python3.{minor}"
            asked = replace(question, site=other, python=launcher, has_pip=True)
            if _could_help(question, other, cause) and (
                found := remedy(f"Use Python 3.{minor}", asked)
            ):
                yield found
                return


def _neighbours(platform: Platform) -> Iterator[tuple[str, Platform]]:
    """The other platforms that the same machine can run."""
    if platform.arch == "win32":
        yield "Use 64-bit Python", Platform.parse("win_amd64")
    if platform.arch == "win_arm64":
        yield "Use x64 Python, which Windows emulates", Platform.parse("win_amd64")
    if platform.system == "Windows":
        arch = "aarch64" if platform.machine == "arm64" else "x86_64"
        yield "Use Linux, in WSL", Platform.parse(f"linux_{arch}")
    elif platform.system == "Linux":
        arch = {"i686": "x86_64", "armv7l": "aarch64"}.get(platform.arch, platform.arch)
        change = "Use a recent 64-bit Linux with glibc, such as a Debian container"
        yield change, Platform.parse(f"linux_{arch}")
    else:
        yield "Use a newer macOS", replace(platform, version=None)
        if platform.arch == "arm64":
            yield "Use an Intel Python, under Rosetta", replace(platform, arch="x86_64")


def _other_platform(question: Question, cause: Finding) -> Iterator[Remedy | None]:
    for change, platform in _neighbours(question.site.platform):
        other = replace(question.site, platform=platform, pip=None)
        differs = platform != question.site.platform and _could_help(question, other, cause)
        if differs and (
            found := remedy(change, replace(question, site=other, python="python", has_pip=True))
        ):
            yield found
            return


def _other_index(question: Question, cause: Finding) -> Iterator[Remedy | None]:
    for url, catalogue in question.other_indexes.items():
        options = (*question.options, "--extra-index-url", url)
        try:
            asked = replace(question, catalogue=catalogue, options=options)
            yield remedy("Add another index", asked, pins=True)
        except Failure as failure:
            question.catalogue.index.refusals[url] = failure.finding


def _building(question: Question, cause: Finding) -> Iterator[Remedy | None]:
    site, found = question.site, question.solver().solve()
    if (
        cause.code not in _BUILDS_HELP
        or str(site.platform) not in PLATFORMS
        or site.python not in PYTHONS
    ):
        return
    if not isinstance(found, Blocker) and (compiled := [p for p in found.values() if p.compiles]):
        sources = [quoted(f"{pin.choice.release.name}=={pin.version}") for pin in compiled]
        build = (
            f"portwright build {' '.join(sources)} --target {site.platform} --python {site.python}"
        )
        install = replace(question, options=(*question.options, "-f", "wheelhouse")).command()
        yield Remedy("Build it on a Linux machine", (build, install), {}, verified=False)


_Search = Callable[[Question, Finding], Iterator[Remedy | None]]
_OF_THE_PLATFORM = ("no-wheel-for-os", "no-wheel-for-libc", "needs-64-bit", "system-too-old")
_SITE_IS_NOT_IT = (
    "unknown-package",
    "no-such-release",
    "yanked",
    "bad-metadata",
    "pre-release-only",
    "source-only",
    "unknown-extra",
)


def prepare_remedies(question: Question) -> None:
    """An old pip will likely be the cause, so start to fetch what its remedies will read."""
    if question.site.has_pip(KNOWS_EVERY_TAG):
        return
    solver, current = question.solver(), replace(question, site=replace(question.site, pip=None))
    Memo[None, object](lambda _: clean(current)).start(None)
    for root in (root for root in solver.roots[:3] if not root.url):
        wheels = (choice for choice in solver.options(root.name, SpecifierSet()) if choice.is_wheel)
        question.catalogue.read_ahead(islice(wheels, 1))


def find_remedies(question: Question, cause: Finding, *, versions: bool = True) -> list[Remedy]:
    """The searches spend their time waiting for the index, so they run side by side."""
    search = Memo[_Search, list[Remedy]](lambda way: list(filter(None, way(question, cause))))
    small = [_newer_pip, _other_name, _other_index, *[_other_versions] * versions]
    moving = cause.code not in _SITE_IS_NOT_IT
    last_resort = cause.code in ("pip-too-old", "version-conflict")
    # Another Python seldom mends these.
    likely = _other_platform if cause.code in _OF_THE_PLATFORM else _other_python
    for way in (*small, *[likely] * (moving and not last_resort)):
        search.start(way)
    found = [remedy for way in small for remedy in search(way)]
    if moving and not (found and last_resort):
        found += search(_other_python) or search(_other_platform)
    return [*found, *search(_building)]
