"""The builds that cibuildwheel's `build`, `skip`, `archs` and `enable` select."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from portwright.build.cibuildwheel.config import Config
from portwright.index.pages import allows_python
from portwright.model.findings import Failure, Skipped
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.selectors import identifier, matches
from portwright.model.settings import Settings
from portwright.model.target import PYTHONS, Python, Target
from portwright.model.wording import join_words

_DEFAULT_IMAGE = "manylinux_2_28"
# cibuildwheel builds for these only when its command line or CIBW_PLATFORM says so.
_ON_REQUEST = ("android", "ios", "pyodide")


@cache
def _known() -> dict[str, Any]:
    """Read `interpreters`, each with the group that enables it, and `platforms`, by system."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def system_of(target: Target) -> str:
    """Return the name of a target's table, as in [tool.cibuildwheel.linux]."""
    return target.platform_info.system.lower()


def image_of(config: Config, target: Target) -> str | None:
    """Return the manylinux image in which cibuildwheel would build for a target, if any."""
    if target.platform_info.libc != "glibc":
        return None
    written = config.written(system_of(target), identifier(target))
    return str(written.get(f"manylinux-{target.platform_info.arch}-image") or _DEFAULT_IMAGE)


def platform_of_image(image: str, target: Target) -> str:
    """Return the tag whose glibc is nearest to the one that an image's name shows."""
    is_old = re.search(r"manylinux(1\b|1_|2010|2014|_2_(\d|1\d|2[0-7])(?!\d))", image)
    return target.spec.tags[-1 if is_old else 0]


@dataclass(frozen=True)
class Selection:
    """What a project's settings for cibuildwheel say of the jobs, where Portwright's are silent."""

    config: Config
    settings: Settings
    requires_python: str | None

    def _has_arch(self, system: str, platform: str) -> bool:
        if self.config.variables.get("CIBW_PLATFORM", "") not in ("", "auto", system):
            return False
        archs = set(map(str.lower, self.config.get("archs", system))) or {"auto"}
        platforms = _known()["platforms"]
        words = {word for each in platforms.values() for row in each.values() for word in row}
        if unknown := sorted(archs - words - {"all"}):
            message = f"cibuildwheel's archs has {unknown[0]!r}, which is no architecture."
            raise Failure("bad-setting", message, "Use names such as auto, AMD64 or aarch64.")
        return bool(archs & {"all", *platforms[system][platform]})

    def _selects(self, system: str, name: str) -> bool:
        """Return whether a build is selected, if its architecture is."""
        interpreter = name.partition("-")[0]
        group = _known()["interpreters"].get(interpreter, {}).get("enable")
        enabled = self.config.get("enable", system)
        # "all" dates from when cp313t was there to enable, but now leaves it out.
        by_all = "all" in enabled and not interpreter.startswith("cp")
        if group and group not in enabled and not by_all:
            return False
        minor = re.findall(r"p3(\d+)", interpreter)[0]
        requires = self.config.variables.get("CIBW_PROJECT_REQUIRES_PYTHON") or self.requires_python
        skip = () if "skip" in self.settings.given else self.config.get("skip", system)
        return (
            allows_python(requires, f"3.{minor}.99")
            and matches(self.config.get("build", system) or ["*"], name)
            and not matches(skip, name)
        )

    def _selects_target(self, target: Target, *, any_arch: bool = False) -> bool:
        system, name = system_of(target), identifier(target)
        has_arch = any_arch or self._has_arch(system, name.partition("-")[2])
        return has_arch and self._selects(system, name)

    def _with_image(self, target: Target) -> Target:
        image = image_of(self.config, target)
        return Target(platform_of_image(image, target), target.python) if image else target

    def _selected(self, pythons: Sequence[Python]) -> list[Target]:
        every = (Target(spec.tags[0], p) for spec in PLATFORM_TABLE.values() for p in pythons)
        return list(filter(self._selects_target, every))

    def targets(self) -> list[Target]:
        """List the targets. A platform or Python that Portwright's own settings name is kept."""
        pythons = sorted(set(map(Python.parse, self.settings.pythons)))
        if "targets" not in self.settings.given:
            usual = self._selected(PYTHONS)
            if pythons:
                platforms = dict.fromkeys(target.platform for target in usual)
                usual = [
                    target
                    for python in pythons
                    for target in self._selected([python]) or [Target(p, python) for p in platforms]
                ]
            return list(map(self._with_image, usual))
        targets = []
        for platform in self.settings.targets:
            own = [p for p in PYTHONS if self._selects_target(Target(platform, p), any_arch=True)]
            chosen = pythons or own or sorted({t.python for t in self._selected(PYTHONS)})
            targets += [Target(platform, python) for python in chosen]
        return targets

    def _unbuildable(self) -> Iterator[str]:
        """Yield a pattern for each build that is selected, and that Portwright can't make."""
        buildable = {
            identifier(Target(spec.tags[0], PYTHONS[0])).partition("-")[2]
            for spec in PLATFORM_TABLE.values()
        }
        abis = {python.abi for python in PYTHONS}
        for system, platforms in _known()["platforms"].items():
            for platform in (each for each in platforms if self._has_arch(system, each)):
                for name in _known()["interpreters"]:
                    if not self._selects(system, f"{name}-{platform}"):
                        continue
                    if platform not in buildable and "targets" not in self.settings.given:
                        yield f"*-{platform}"
                    if platform in buildable and name not in abis and not self.settings.pythons:
                        yield f"{name}-*" if name.startswith("cp") else f"{name[:2]}*"
        if "targets" not in self.settings.given:
            yield from (f"*-{system}_*" for system in _ON_REQUEST if self.config.mentions(system))

    def left_out(self) -> list[Skipped]:
        """List the selected builds that Portwright can't make."""
        patterns = sorted(set(self._unbuildable()))
        what = f"cibuildwheel's builds {join_words(patterns)}"
        return [Skipped(what, "Portwright has no such targets.")] if patterns else []
