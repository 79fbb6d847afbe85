"""A site's front page: the install command for each machine, and a table of builds."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from portwright.cuda.toolkits import version_numbers
from portwright.cuda.variants import toolkit_in
from portwright.index.pages import allows_python
from portwright.model.target import DEFAULT_PYTHON, PYTHONS
from portwright.model.wording import dotted
from portwright.publish.conda_package import conda_path
from portwright.publish.site_record import CPU, PublishedFile, SiteRecord, parse_version
from portwright.publish.tags import ANY_PYTHON, SPECS_BY_FAMILY, platform_family, supports_python
from portwright.publish.torch_choices import (
    TorchChoice,
    build_of,
    choice_of,
    goes_with,
    is_floor,
    torch_choices,
    torch_for_cuda,
    torch_requirement,
)

_OTHER_TITLES = {
    "win32": "Windows 32-bit",
    "any": "Any system",
}
"""Platforms that published wheels may be for, though they are not build targets."""
_TARGET_TITLES = {family: spec.title for family, spec in SPECS_BY_FAMILY.items()}
_SYSTEM_ORDER = list(_TARGET_TITLES | _OTHER_TITLES)
_ADDRESS_PLACEHOLDER = "SITE"
_MAX_OPEN_PROJECTS = 3
"""With more than this, each project is folded into one line, and the page has a filter."""


@dataclass(frozen=True)
class _Choices:
    """The page's rows of radio buttons."""

    systems: Sequence[str]
    pythons: Sequence[str]
    variants: Sequence[str]
    torches: Sequence[TorchChoice]
    """Empty unless the site has extensions of PyTorch."""


@dataclass(frozen=True)
class _InstallCommand:
    """The wheel to install for some combinations of choices, or None if there is no build."""

    entry: PublishedFile | None
    index: str
    """The folder of the index to install it from."""
    css_classes: list[str]
    """One for each combination. The style sheet shows the checked one, with no script."""


@dataclass(frozen=True)
class _VersionRow:
    """A row of a project's table of builds."""

    version: str
    variant: str
    cells: list[str]
    """The Pythons that it has wheels for, on each system."""
    driver: str
    pip: str
    yanked: str | None


def _system_title(platform: str) -> str:
    family = platform_family(platform)
    return _TARGET_TITLES.get(family) or _OTHER_TITLES.get(family, family)


def _variant_title(variant: str) -> str:
    if variant == CPU:
        return "CPU"
    toolkit = toolkit_in(variant) if variant.startswith("cu") else None
    return f"CUDA {dotted(toolkit)}" if toolkit else variant


def _build_title(wheel: PublishedFile) -> str:
    build = build_of(wheel)
    variant = _variant_title(wheel.variant)
    return f"{variant}, {build.torch_text}" if build else variant


def _torch_title(torch: TorchChoice, wheels: Sequence[PublishedFile]) -> str:
    built = (wheel for wheel in wheels if choice_of(wheel) == torch)
    return f"{torch.title} and later" if all(map(is_floor, built)) else torch.title


def _sorted_pythons(labels: Iterable[str]) -> list[str]:
    return sorted(set(labels), key=lambda label: (version_numbers(label.rstrip("t+")), label))


def _systems(wheels: Iterable[PublishedFile]) -> list[str]:
    """List the wheels' platform families, with the well-known ones first."""
    families = {platform_family(wheel.platform) for wheel in wheels}
    known = [family for family in _SYSTEM_ORDER if family in families]
    return known + sorted(families.difference(known))


def _pythons_cell(wheels: Sequence[PublishedFile]) -> str:
    """Describe one version's wheels for one system, as in "3.12, 3.13 (glibc 2.28)"."""
    labels = _sorted_pythons(label for wheel in wheels for label in wheel.pythons)
    text = ", ".join("any" if label == ANY_PYTHON else label for label in labels)
    glibc = min((re.findall(r"manylinux_2_(\d+)", wheel.platform) for wheel in wheels), default=[])
    return f"{text} (glibc 2.{glibc[0]})" if glibc else text


def _driver_cell(wheels: Sequence[PublishedFile]) -> str:
    """Give the oldest NVIDIA driver, for each system if they differ."""
    drivers = {
        _system_title(wheel.platform): wheel.oldest_driver
        for wheel in wheels
        if wheel.oldest_driver
    }
    if len(set(drivers.values())) == 1:
        return next(iter(drivers.values()))
    return ", ".join(f"{version} on {system}" for system, version in drivers.items())


def _version_rows(wheels: Sequence[PublishedFile]) -> list[_VersionRow]:
    systems = _systems(wheels)
    rows = []
    for version, group in groupby(wheels, lambda wheel: wheel.version):
        builds = list(group)
        cells = [
            _pythons_cell([wheel for wheel in builds if platform_family(wheel.platform) == system])
            for system in systems
        ]
        pips = [wheel.oldest_pip for wheel in builds if wheel.oldest_pip]
        row = _VersionRow(
            version=version,
            variant=_build_title(builds[0]),
            cells=cells,
            driver=_driver_cell(builds),
            pip=max(pips, key=version_numbers, default="any"),
            yanked=builds[0].yanked,
        )
        rows.append(row)
    return rows


def _candidates(wheels: Sequence[PublishedFile]) -> list[PublishedFile]:
    """Return the best wheel of each kind, best first: the newest, and pre-releases last."""
    available = [wheel for wheel in wheels if wheel.yanked is None]
    available.sort(key=lambda wheel: parse_version(wheel.version).is_prerelease)
    best: dict[tuple[object, ...], PublishedFile] = {}
    for wheel in available:
        kind = (
            platform_family(wheel.platform),
            wheel.variant,
            choice_of(wheel),
            is_floor(wheel),
            *(pin for pin in wheel.pins if pin.lower().startswith("torch=")),
            *wheel.pythons,
            wheel.requires_python,
        )
        best.setdefault(kind, wheel)
    return list(best.values())


def _installs_on(wheel: PublishedFile, system: str, python: str) -> bool:
    latest_patch = f"{python.rstrip('t')}.99"
    return (
        platform_family(wheel.platform) in (system, "any")
        and supports_python(wheel.pythons, python)
        and allows_python(wheel.requires_python, latest_patch)
    )


def _what_it_shows(wheel: PublishedFile) -> tuple[object, ...]:
    """Return all that the page says with a wheel's command."""
    target = wheel.path if wheel.needs_url else wheel.version
    return target, wheel.oldest_driver, wheel.oldest_pip, torch_for_cuda(wheel)


def _install_commands(
    wheels: Sequence[PublishedFile],
    choices: _Choices,
    offered: Sequence[PublishedFile],
    what_it_shows: Callable[[PublishedFile], tuple[object, ...]],
) -> list[_InstallCommand]:
    """Find the best offered wheel for every choice, and merge the commands that read the same."""
    has_variants = any(wheel.variant != CPU for wheel in wheels)
    candidates = _candidates(offered)
    commands: dict[tuple[object, ...], _InstallCommand] = {}
    torches: Sequence[TorchChoice | None] = choices.torches or [None]
    for torch_index, torch in enumerate(torches):
        fitting = [wheel for wheel in candidates if not torch or goes_with(wheel, torch)]
        suffix = f"-{torch_index}" if torch else ""
        combinations = product(
            enumerate(choices.systems), enumerate(choices.pythons), enumerate(choices.variants)
        )
        for (s, system), (p, python), (v, variant) in combinations:
            of_variant = (each for each in fitting if each.variant == variant or not has_variants)
            best = next(
                (wheel for wheel in of_variant if _installs_on(wheel, system, python)), None
            )
            index = best.variant if best else ""
            if best and torch:  # its dependencies on this site must be for the same pair
                index = variant + torch.name
            key = what_it_shows(best) if best else ()
            command = commands.setdefault((*key, index), _InstallCommand(best, index, []))
            command.css_classes.append(f"c{s}-{p}-{v}{suffix}")
    return list(commands.values())


def _conda_specs(record: SiteRecord, wheels: Iterable[PublishedFile]) -> dict[str, str]:
    """Map the path of each wheel that is in the channel to the spec that selects its package."""
    packages = {e.path: e.conda for e in record.entries if e.conda and e.yanked is None}
    specs = {}
    for wheel in wheels:
        if package := packages.get(conda_path(wheel) or ""):
            # The Python is left to the environment, as with pip, and glibc to the machine.
            variant = re.sub(r"^[^_]*_|(_glibc\d+)?_\d+$", "", package["build"])
            specs[wheel.path] = f"{package['name']}={package['version']}=*_{variant}_*"
    return specs


def _section(
    name: str, wheels: Sequence[PublishedFile], choices: _Choices, specs: Mapping[str, str]
) -> dict[str, object]:
    """Return all that the page shows of one project."""
    in_channel = [wheel for wheel in wheels if wheel.path in specs]
    conda = _install_commands(wheels, choices, in_channel, lambda wheel: (specs[wheel.path],))
    return {
        "name": name,
        "version": next((wheel.release for wheel in _candidates(wheels)), "yanked"),
        "summary": wheels[0].summary,
        "commands": _install_commands(wheels, choices, wheels, _what_it_shows),
        "conda_commands": conda if specs else [],
        "systems": _systems(wheels),
        "rows": _version_rows(wheels),
    }


def _choices(wheels: Sequence[PublishedFile]) -> _Choices:
    """Offer every system, Python, variant and torch that some wheel on the site is for."""
    labels = {label for wheel in wheels for label in wheel.pythons}
    pythons = [str(python) for python in PYTHONS if supports_python(labels, str(python))]
    pythons += (label for label in labels if not label.endswith("+"))
    variants = {wheel.variant for wheel in wheels}
    return _Choices(
        systems=[system for system in _systems(wheels) if system != "any"] or ["any"],
        pythons=_sorted_pythons(pythons),
        variants=sorted(variants, key=lambda name: (name != CPU, toolkit_in(name) or (), name)),
        torches=torch_choices(wheels),
    )


def render_front_page(record: SiteRecord) -> str:
    """Render the site's index.html."""
    projects = record.by_project("wheel")
    all_wheels = [wheel for wheels in projects.values() for wheel in wheels]
    choices = _choices(all_wheels)
    default_python = str(DEFAULT_PYTHON)
    if choices.pythons and default_python not in choices.pythons:
        default_python = choices.pythons[0]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "system": _system_title,
        "variant": _variant_title,
        "torch_requirement": torch_requirement,
        "torch_for_cuda": torch_for_cuda,
    }
    specs = _conda_specs(record, all_wheels)
    programs = record.by_project("programs")
    return environment.get_template("front.html").render(
        projects=[_section(name, wheels, choices, specs) for name, wheels in projects.items()],
        programs=programs,
        is_long=len(projects) + len(programs) > _MAX_OPEN_PROJECTS,
        conda_specs=specs,
        systems=choices.systems,
        pythons=choices.pythons,
        default_python=default_python,
        variants=choices.variants,
        torches=[_torch_title(torch, all_wheels) for torch in choices.torches],
        address=record.url or _ADDRESS_PLACEHOLDER,
        knows_address=bool(record.url),
    )
