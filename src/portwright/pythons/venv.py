"""A virtual environment of a target's CPython, which is filled from this machine."""

from __future__ import annotations

import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from portwright.formats.wheel import Wheel
from portwright.formats.wheel_install import install_wheel
from portwright.index.client import Index
from portwright.index.resolve import BuildWheel, resolve
from portwright.model.target import Target
from portwright.pythons.availability import full_version
from portwright.pythons.installed_version import installed_version
from portwright.pythons.shared_wheels import SharedWheels
from portwright.pythons.target_libraries import overlay_target_libraries
from portwright.runners.base import Command, CompletedRun, Runner


@dataclass(frozen=True)
class PackageSource:
    """Where an environment's packages come from: an index, or a build of their sdist."""

    index: Index
    build_wheel: BuildWheel


def _as_on(target: Target, version: str, requirements: Sequence[str]) -> list[str]:
    """Decide the requirements' markers for a target, though this machine's wheels will serve."""
    decided = []
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:  # a wheel's path, or else the resolver will explain it
            decided.append(text)
            continue
        if not requirement.marker or requirement.marker.evaluate(target.markers(version)):
            requirement.marker = None
            decided.append(str(requirement))
    return decided


class VirtualEnv(ABC):
    """A virtual environment on a runner. Subclasses give each system's layout."""

    def __init__(
        self,
        runner: Runner,
        target: Target,
        base: Path,
        packages: PackageSource,
        python: Path,
        site_packages: Path,
    ) -> None:
        self.runner = runner
        self.target = target
        self.builds_for = target
        """The target that its Python claims to be, which differs in a cross build."""
        self.base = base
        """The CPython that it is an environment of."""
        self.version = installed_version(base) or full_version(target)
        self.scripts = python.parent
        self.root = python.parents[1]
        self.site_packages = site_packages
        self.python = runner.target_path(python)
        self.variables = {"VIRTUAL_ENV": runner.target_path(self.root)}
        self.path = [self.scripts]
        self.shared: SharedWheels | None = None
        self.wheels: list[Wheel] = []
        """What is installed."""
        self._packages = packages
        self._installed: set[Path] = set()
        self._own_files: dict[str, str] = {}
        self._create()

    @property
    def home(self) -> Path:
        return self.runner.home

    @property
    def description(self) -> str:
        """The Python and how it is run, for reports."""
        platform = self.target.platform_info
        kind = "free-threaded " if self.target.python.free_threaded else ""
        machine = platform.markers["platform_machine"]
        python = f"{kind}{platform.system} CPython {self.version} ({machine})"
        return self.runner.describe(python + platform.with_libc)

    @abstractmethod
    def _add_python(self) -> None:
        """Put the interpreter into `scripts`, and write pyvenv.cfg."""

    @abstractmethod
    def _resolve_program(self, command: Command) -> list[str]:
        """Return the arguments that replace a command's first, such as the venv's Python."""

    def activated(self, command: Command) -> Command:
        """Return a command with the environment active. Its own `path` is searched first."""
        return replace(
            command,
            args=[*self._resolve_program(command), *command.args[1:]],
            env={**self.variables, **command.env},
            path=[*command.path, *self.path],
        )

    def run(self, command: Command) -> CompletedRun:
        """Run a command with the environment active."""
        return self.runner.run(self.activated(command))

    def _create(self) -> None:
        self.scripts.mkdir(parents=True)
        self.site_packages.mkdir(parents=True)
        self._add_python()
        self.add_files({})

    def use_base(self, cpython: Path) -> None:
        """Make this an environment of another copy of the same CPython."""
        self.base = cpython
        self._add_python()

    def _write_config(self, home: Path) -> None:
        (self.root / "pyvenv.cfg").write_text(
            f"home = {self.runner.target_path(home)}\n"
            f"include-system-site-packages = false\nversion = {self.version}\n",
            encoding="utf-8",
        )

    def add_files(self, files: Mapping[str, str]) -> None:
        """Put files into site-packages, where they stay whatever is installed."""
        self._own_files |= files
        for name, text in self._own_files.items():
            file = self.site_packages / name
            file.parent.mkdir(exist_ok=True)
            file.write_text(text, encoding="utf-8")

    def add_script(self, script: Path) -> str:
        """Copy one of Portwright's scripts to the target, and return its path there."""
        return self.runner.target_path(Path(shutil.copy(script, self.home / "portwright")))

    def install(self, requirements: Sequence[str]) -> None:
        """Make the environment hold just these requirements and wheels, and what they need."""
        index = self._packages.index
        build_wheel = self._packages.build_wheel
        if self.builds_for.is_macos:
            requirements = _as_on(self.builds_for, self.version, requirements)
        wheels = resolve(index, requirements, self.target, self.version, build_wheel)
        if not self._installed <= {wheel.path for wheel in wheels}:
            shutil.rmtree(self.root)
            self._installed.clear()
            self._create()
        for wheel in wheels:
            if wheel.path in self._installed:
                continue
            if self.shared and self.shared.can_share(wheel.path):
                self.shared.link(wheel.path, partial(self._unpack_to_share, wheel))
            else:
                self._unpack(wheel, self.root, self.site_packages, self.python)
            self._installed.add(wheel.path)
            if self.builds_for.spec.is_cross and self.builds_for != self.target:
                overlay_target_libraries(index, wheel, self.builds_for, self.site_packages)
        self.wheels = wheels

    def _unpack_to_share(self, wheel: Wheel, root: Path) -> None:
        """Install a wheel into a folder of the cache, for other environments too."""
        self._unpack(wheel, root, root / self.site_packages.relative_to(self.root), self.python)

    def _unpack(self, wheel: Wheel, root: Path, packages: Path, python: str) -> None:
        scripts = root / self.scripts.relative_to(self.root)
        install_wheel(wheel, root, packages, scripts, python, self.target.platform, "portwright")
