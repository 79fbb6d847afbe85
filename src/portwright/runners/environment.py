"""A virtual environment of a target's CPython, filled from the host."""

from __future__ import annotations

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from portwright.formats.archive import open_zip
from portwright.formats.installing import install_wheel
from portwright.formats.wheel import Wheel
from portwright.index.client import Index
from portwright.index.resolve import BuildWheel, resolve
from portwright.model.target import Target
from portwright.runners.cpython import full_version
from portwright.runners.launch import Launch, Outcome
from portwright.runners.shared_wheels import SharedWheels

_STATIC = re.compile(r"\.(a|lib)$")
_FOR_COMPILERS = re.compile(r"^(?![^/]*\.data/).*\.(a|lib|h|hpp|pc|ini)$")


@dataclass(frozen=True)
class Supply:
    """Where an environment's packages come from."""

    index: Index
    build_wheel: BuildWheel


class Environment(ABC):
    base: Path
    """The Python that it is an environment of."""
    shared: SharedWheels | None = None

    def __init__(self, target: Target, supply: Supply, python: Path, site_packages: Path) -> None:
        self.target = self.presents = target
        self.scripts, self.root, self.home = python.parents[:3]
        """`home` is a private folder, which on Windows is drive C:."""
        self.site_packages, self.python = site_packages, self.spelled(python)
        self._supply, self._installed, self._kept = supply, set[Path](), dict[str, str]()
        self._create()

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def spelled(self, path: Path) -> str:
        """A path of this machine, as the target's programs name it."""

    @abstractmethod
    def on_host(self, path: str, cwd: Path) -> str:
        """A path that the target's programs gave, as this machine names it."""

    @abstractmethod
    def run(self, launch: Launch) -> Outcome:
        """Run a command with the environment active. Its own `path` is searched first."""

    @abstractmethod
    def _add_python(self) -> None: ...

    @property
    def is_emulated(self) -> bool:
        return self.target.is_arm

    @property
    def _kind(self) -> str:
        return "free-threaded " * self.target.python.free_threaded

    def _create(self) -> None:
        self.scripts.mkdir(parents=True)
        self.site_packages.mkdir(parents=True)
        self._add_python()
        self.keep({})

    def _configure(self, home: Path) -> None:
        (self.root / "pyvenv.cfg").write_text(
            f"home = {self.spelled(home)}\n"
            f"include-system-site-packages = false\nversion = {full_version(self.target)}\n",
            encoding="utf-8",
        )

    def keep(self, files: Mapping[str, str]) -> None:
        """Put files into site-packages, to stay whatever is installed."""
        self._kept |= files
        for name, text in self._kept.items():
            (self.site_packages / name).write_text(text, encoding="utf-8")

    def provide(self, wanted: Sequence[str]) -> None:
        """Make the environment hold just these requirements and wheels, and what they need."""
        supply, version = self._supply, full_version(self.target)
        wheels = resolve(supply.index, wanted, self.target, version, supply.build_wheel)
        if not self._installed <= {wheel.path for wheel in wheels}:
            shutil.rmtree(self.root)
            self._installed.clear()
            self._create()
        for wheel in wheels:
            if wheel.path not in self._installed:
                if self.shared and self.shared.holds(wheel.path):
                    self.shared.link(wheel.path, partial(self._install, wheel))
                else:
                    self._install(wheel, self.root)
                self._installed.add(wheel.path)
                if self.presents.is_arm and not self.target.is_arm:
                    self._lay_over(wheel)

    def _install(self, wheel: Wheel, root: Path) -> None:
        packages, scripts = (
            root / folder.relative_to(self.root) for folder in (self.site_packages, self.scripts)
        )
        install_wheel(
            wheel, root, packages, scripts, self.python, self.target.platform, "portwright"
        )

    def _lay_over(self, wheel: Wheel) -> None:
        """Give a build the headers and static libraries of the target's own wheel, as of NumPy."""
        if wheel.tags.isdisjoint(self.presents.tags) and any(map(_STATIC.search, wheel.members)):
            files = self._supply.index.obtainable(wheel.name)
            same = (f for f in files if f.version == wheel.version and f.tags)
            arch = self.presents.described.arch
            python = {(tag.interpreter, tag.abi) for tag in wheel.tags}
            for file in same:
                if any(
                    t.platform.endswith(arch)
                    and "musl" not in t.platform
                    and (t.interpreter, t.abi) in python
                    for t in file.tags
                ):
                    with open_zip(self._supply.index.fetch(file)) as zip_:
                        for name in filter(_FOR_COMPILERS.search, zip_.namelist()):
                            (self.site_packages / name).unlink(missing_ok=True)  # it may be shared
                            zip_.extract(name, self.site_packages)
                    return

    def add_script(self, script: Path) -> str:
        """Copy one of Portwright's scripts to the target, and return its path there."""
        return self.spelled(Path(shutil.copy(script, self.home / "portwright")))
