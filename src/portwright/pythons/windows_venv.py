"""A virtual environment of Windows CPython, under Wine."""

from __future__ import annotations

import shutil
from pathlib import Path

from portwright.model.target import Target
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.runners.base import Command, is_python_script
from portwright.runners.wine.runner import WineRunner


class WindowsVirtualEnv(VirtualEnv):
    """A virtual environment on drive C: of a Wine prefix."""

    def __init__(
        self, runner: WineRunner, target: Target, cpython: Path, packages: PackageSource
    ) -> None:
        root = runner.home / "env"
        python = root / "Scripts/python.exe"
        site_packages = root / "Lib/site-packages"
        super().__init__(runner, target, runner.mount(cpython), packages, python, site_packages)

    def _add_python(self) -> None:
        launchers = self.base / "Lib/venv/scripts/nt"
        suffix = self.target.python.suffix
        for w in ("", "w"):  # python.exe, and pythonw.exe
            # CPython 3.13 renamed its launchers.
            names = (launchers / f"venv{w}launcher{suffix}.exe", launchers / f"python{w}.exe")
            shutil.copy(next(filter(Path.exists, names)), self.scripts / f"python{w}.exe")
        self._write_config(self.base)

    def _resolve_program(self, command: Command) -> list[str]:
        program = command.args[0]
        file = command.cwd / program.replace("\\", "/")
        if program in ("python", "python3", "python.exe"):
            return [self.python]
        if command.names_a_file and is_python_script(file):
            return [self.python, self.runner.target_path(file)]
        return [program]
