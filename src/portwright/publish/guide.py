"""The front page: the command for each machine, and a table of what exists."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from portwright.cuda.toolkits import numbers
from portwright.cuda.variants import toolkit_in
from portwright.index.pages import allows_python
from portwright.model.target import DEFAULT_PYTHON, PYTHONS
from portwright.model.wording import dotted
from portwright.publish.holes import covers, family
from portwright.publish.record import CPU, Entry, SiteRecord, version_of

_SYSTEMS = {
    "win_amd64": "Windows",
    "win_arm64": "Windows ARM64",
    "win32": "Windows 32-bit",
    "manylinux_x86_64": "Linux",
    "manylinux_aarch64": "Linux ARM64",
    "macosx_arm64": "macOS",
    "macosx_x86_64": "macOS Intel",
    "any": "Any system",
}
UNKNOWN_ADDRESS = "SITE"


@dataclass(frozen=True)
class _Answer:
    classes: str
    """One for each choice that it answers."""
    entry: Entry | None


@dataclass(frozen=True)
class _Row:
    version: str
    variant: str
    cells: list[str]
    driver: str
    pip: str
    yanked: str | None


def _system(platform: str) -> str:
    return _SYSTEMS.get(platform, platform)


def _variant(label: str) -> str:
    toolkit = label.startswith("cu") and toolkit_in(label)
    return f"CUDA {dotted(toolkit)}" if toolkit else "CPU" if label == CPU else label


def _in_order(pythons: Iterable[str]) -> list[str]:
    return sorted(set(pythons), key=lambda text: (numbers(text.rstrip("t+")), text))


def _most(versions: Iterable[str | None]) -> str:
    return max(filter(None, versions), key=numbers, default="")


def _rows(entries: Sequence[Entry], systems: Sequence[str]) -> list[_Row]:
    rows = []
    for version, group in groupby(entries, lambda entry: entry.version):
        own, cells = list(group), []
        for system in systems:
            there = [entry for entry in own if family(entry.platform) == system]
            pythons = _in_order(python for entry in there for python in entry.pythons)
            glibc = min((re.findall(r"manylinux_2_(\d+)", e.platform) for e in there), default=[])
            text = ", ".join(pythons).replace("3.0+", "any")
            cells.append(text + "".join(f" (glibc 2.{minor})" for minor in glibc))
        drivers = {_system(family(e.platform)): e.oldest_driver for e in own if e.oldest_driver}
        driver = ", ".join(f"{number} on {system}" for system, number in drivers.items())
        driver = _most(drivers.values()) if len(set(drivers.values())) == 1 else driver
        pip = _most(entry.oldest_pip for entry in own) or "any"
        rows.append(_Row(version, _variant(own[0].variant), cells, driver, pip, own[0].yanked))
    return rows


def _answers(entries: Sequence[Entry], choices: Sequence[Sequence[str]]) -> list[_Answer]:
    """For each choice, the newest wheel that suits it. A pre-release serves only if none does."""
    plain = all(entry.variant == CPU for entry in entries)
    live = sorted(
        (e for e in entries if e.yanked is None), key=lambda e: version_of(e.version).is_prerelease
    )
    newest: dict[tuple[object, ...], Entry] = {}
    for entry in live:
        newest.setdefault(
            (family(entry.platform), entry.variant, *entry.pythons, entry.requires_python), entry
        )
    found: dict[tuple[object, ...], tuple[Entry | None, list[str]]] = {}
    for (a, system), (b, python), (c, variant) in product(*map(enumerate, choices)):
        fitting = (
            entry
            for (platform, own, *_), entry in newest.items()
            if platform in (system, "any") and (plain or own == variant)
            if covers(entry.pythons, python)
            and allows_python(entry.requires_python, f"{python.rstrip('t')}.99")
        )
        best = next(fitting, None)
        key = (best.version, best.oldest_driver, best.oldest_pip) if best else ()
        found.setdefault(key, (best, []))[1].append(f"c{a}-{b}-{c}")
    return [_Answer(" ".join(classes), entry) for entry, classes in found.values()]


def _systems(entries: Iterable[Entry]) -> list[str]:
    own = {family(entry.platform) for entry in entries}
    return [name for name in _SYSTEMS if name in own] + sorted(own - _SYSTEMS.keys())


def front_page(record: SiteRecord) -> str:
    projects = record.by_project("wheel")
    wheels = [entry for entries in projects.values() for entry in entries]
    systems = [name for name in _systems(wheels) if name != "any"] or ["any"]
    own = {tuple(entry.pythons) for entry in wheels}
    known = (str(python) for python in PYTHONS if any(covers(p, str(python)) for p in own))
    pythons = _in_order([*known, *(p for named in own for p in named if not p.endswith("+"))])
    variants = sorted(
        {entry.variant for entry in wheels}, key=lambda v: (v != CPU, toolkit_in(v) or (), v)
    )
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"system": lambda tag: _system(family(tag)), "variant": _variant}
    shown = [
        {
            "name": name,
            "summary": entries[0].summary,
            "answers": _answers(entries, (systems, pythons, variants)),
            "systems": _systems(entries),
            "rows": _rows(entries, _systems(entries)),
        }
        for name, entries in projects.items()
    ]
    return environment.get_template("front.html").render(
        projects=shown,
        programs=record.by_project("programs"),
        conda=sorted({entry.project for entry in record.entries if entry.kind == "conda"}),
        systems=systems,
        pythons=pythons,
        default_python=str(DEFAULT_PYTHON)
        if str(DEFAULT_PYTHON) in pythons
        else "".join(pythons[:1]),
        variants=variants,
        address=record.url or UNKNOWN_ADDRESS,
        knows_address=bool(record.url),
    )
