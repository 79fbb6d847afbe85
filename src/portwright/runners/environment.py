"""A virtual environment of Windows CPython, filled from the host."""

from __future__ import annotations

import configparser
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.sources import WheelFile

from portwright.formats.archive import reading
from portwright.formats.wheel import Wheel
from portwright.host.context import Host
from portwright.index.client import Index
from portwright.index.resolve import BuildWheel, resolve
from portwright.model.findings import Failure
from portwright.model.target import Target
from portwright.runners.cpython import fetch_cpython, full_version
from portwright.runners.wine import Launch, Outcome, WineRunner, open_wine


@dataclass(frozen=True)
class Supply:
    """Where an environment's packages come from."""

    index: Index
    build_wheel: BuildWheel


class Environment:
    def __init__(self, runner: WineRunner, target: Target, cpython: Path, supply: Supply) -> None:
        self.runner, self.target, self._supply = runner, target, supply
        self.base = runner.mount(cpython)
        self.root = runner.drives.c / "env"
        self.scripts = self.root / "Scripts"
        self.site_packages = self.root / "Lib/site-packages"
        self.python = runner.drives.to_windows(self.scripts / "python.exe")
        self._installed: set[Path] = set()
        self._create()

    @property
    def description(self) -> str:
        kind = "free-threaded " if self.target.python.free_threaded else ""
        version, wine = full_version(self.target), self.runner.wine.version
        return f"{kind}Windows CPython {version} (AMD64) under Wine {wine}"

    def _create(self) -> None:
        self.scripts.mkdir(parents=True)
        self.site_packages.mkdir(parents=True)
        launchers, suffix = self.base / "Lib/venv/scripts/nt", self.target.python.suffix
        for w in ("", "w"):
            named = (launchers / f"venv{w}launcher{suffix}.exe", launchers / f"python{w}.exe")
            shutil.copy(next(filter(Path.exists, named)), self.scripts / f"python{w}.exe")
        (self.root / "pyvenv.cfg").write_text(
            f"home = {self.runner.drives.to_windows(self.base)}\n"
            f"include-system-site-packages = false\nversion = {full_version(self.target)}\n"
        )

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
                self._install(wheel)
                self._installed.add(wheel.path)

    def _install(self, wheel: Wheel) -> None:
        scheme = {
            "purelib": self.site_packages,
            "platlib": self.site_packages,
            "scripts": self.scripts,
            "headers": self.root / "Include" / wheel.name,
            "data": self.root,
        }
        destination = SchemeDictionaryDestination(
            {name: str(folder) for name, folder in scheme.items()},
            interpreter=self.python,
            script_kind="win-amd64",
            overwrite_existing=True,
        )
        try:
            with (
                reading(wheel.path),
                WheelFile.open(wheel.path) as source,
                warnings.catch_warnings(),
            ):
                warnings.simplefilter("ignore")
                installer.install(source, destination, {"INSTALLER": b"portwright\n"})
        except (InstallerError, ValueError, KeyError, AssertionError, configparser.Error) as error:
            cause = error.args[-1] if error.args else type(error).__name__
            raise Failure(
                "bad-wheel",
                f"{wheel.path.name} can't be installed: {cause}.",
                "Download or build it again.",
            ) from error

    def add_script(self, script: Path) -> str:
        """Copy one of Portwright's scripts to the target, and return its path there."""
        drives = self.runner.drives
        return drives.to_windows(Path(shutil.copy(script, drives.c / "portwright")))

    def run(self, launch: Launch) -> Outcome:
        """Run a command with the environment active. Its own `path` is searched first."""
        program, *args = launch.command
        to_windows, file = self.runner.drives.to_windows, launch.cwd / program
        if program in ("python", "python3", "python.exe"):
            start = [self.python]
        elif file.suffix.lower() in (".py", ".exe", ".bat", ".cmd") and file.is_file():
            start = [self.python] if file.suffix.lower() == ".py" else []
            start.append(to_windows(file))
        else:
            start = [program]
        env = {"VIRTUAL_ENV": to_windows(self.root), **launch.env}
        path = [*launch.path, self.scripts]
        return self.runner.run(replace(launch, command=[*start, *args], env=env, path=path))


@contextmanager
def open_environment(
    host: Host, target: Target, supply: Supply, *, vc_redist: bool, services: bool = True
) -> Iterator[Environment]:
    cpython = fetch_cpython(host, target)
    with open_wine(host, vc_redist=vc_redist, services=services) as runner:
        yield Environment(runner, target, cpython, supply)
