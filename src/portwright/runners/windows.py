"""A virtual environment of Windows CPython, under Wine."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from portwright.model.target import Target
from portwright.runners.cpython import full_version
from portwright.runners.environment import Environment, Supply
from portwright.runners.launch import Launch, Outcome, is_python_script
from portwright.runners.wine import WineRunner


class WindowsEnvironment(Environment):
    def __init__(self, runner: WineRunner, target: Target, cpython: Path, supply: Supply) -> None:
        self.runner, self.base = runner, runner.mount(cpython)
        root = runner.drives.c / "env"
        super().__init__(target, supply, root / "Scripts/python.exe", root / "Lib/site-packages")

    @property
    def description(self) -> str:
        machine = self.target.described.markers["platform_machine"]
        python = f"{self._kind}Windows CPython {full_version(self.target)} ({machine})"
        return f"{python} under Wine {self.runner.wine.version}" + " and QEMU" * self.is_emulated

    def spelled(self, path: Path) -> str:
        return self.runner.drives.to_windows(path)

    def on_host(self, path: str, cwd: Path) -> str:
        return self.runner.drives.to_host(path, cwd)

    def _add_python(self) -> None:
        launchers, suffix = self.base / "Lib/venv/scripts/nt", self.target.python.suffix
        for w in ("", "w"):
            named = (launchers / f"venv{w}launcher{suffix}.exe", launchers / f"python{w}.exe")
            shutil.copy(next(filter(Path.exists, named)), self.scripts / f"python{w}.exe")
        self._configure(self.base)

    def run(self, launch: Launch) -> Outcome:
        program, *args = launch.command
        file = launch.cwd / program.replace("\\", "/")
        if program in ("python", "python3", "python.exe"):
            start = [self.python]
        elif launch.names_a_file and is_python_script(file):
            start = [self.python, self.spelled(file)]
        elif file.suffix.lower() in (".exe", ".bat", ".cmd") and file.is_file():
            start = [self.spelled(file)]
        else:
            start = [program]
        env = {"VIRTUAL_ENV": self.spelled(self.root), **launch.env}
        path = [*launch.path, self.scripts]
        return self.runner.run(replace(launch, command=[*start, *args], env=env, path=path))
