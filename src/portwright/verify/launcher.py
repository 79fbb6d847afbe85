"""Starting one step of a test command: a program of the target, or a shell that calls some."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from portwright.model.findings import Failure
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Command, CompletedRun, Runner
from portwright.runners.native import NativeRunner
from portwright.verify.shell_steps import (
    GIT_BASH_PROGRAMS,
    PYTHON_TOOLS,
    is_shell,
    run_linux_shell,
    run_shell_for_windows,
)

_CMD_BUILTINS = ("copy", "del", "dir", "erase", "md", "move", "rd", "ren", "rmdir", "type")


class Launcher:
    """Runs commands on a runner, in a wheel's environment if there is one."""

    def __init__(self, runner: Runner, venv: VirtualEnv | None = None) -> None:
        self.runner = runner
        self.venv = venv
        self.is_windows = not isinstance(runner, NativeRunner)
        self.path_separator = ";" if self.is_windows else ":"
        self.ran_own_program = False
        """Whether a program of the environment, or of the archive, has been started by name."""

    def spell(self, path: Path) -> str:
        """Return a path for the target, with forward slashes, which are safe in Python code."""
        return self.runner.target_path(path).replace("\\", "/")

    def _programs(self, command: Command) -> dict[str, Path]:
        """Find the target's own programs, by the names that a shell would call them."""
        folders = [*(self.venv.path if self.venv else ()), *reversed(command.path)]
        files = [file for folder in folders for file in folder.glob("*") if file.is_file()]
        if not self.is_windows:
            return {file.name: file for file in files if os.access(file, os.X_OK)}
        programs = {file.stem: file for file in files if file.suffix.lower() == ".exe"}
        if self.venv:
            programs["python3"] = programs["python"]
        return programs | {f"{name}.exe": file for name, file in programs.items()}

    def _run_directly(self, command: Command) -> CompletedRun:
        return (self.venv or self.runner).run(command)

    def _run_shell(self, command: Command, programs: dict[str, Path]) -> CompletedRun:
        with tempfile.TemporaryDirectory(dir=self.runner.home) as scratch:
            folder = Path(scratch)
            if isinstance(self.runner, NativeRunner):
                starter = self.runner.starter
                result, count = run_linux_shell(
                    self._run_directly, command, programs, folder, starter
                )
            else:
                result, count = run_shell_for_windows(
                    self._run_directly, command, programs, folder, self.runner
                )
        self.ran_own_program |= count > 0
        return result

    def run(self, command: Command) -> CompletedRun:
        """Run a command to its end. Raise Failure if it can't be started, or times out."""
        name = command.args[0]
        programs = self._programs(command)
        if name in programs:
            self.ran_own_program = True
            return self._run_directly(command)
        if self.venv and name in ("pip", "pip3"):
            message = "The test environment has no pip."
            hint = "Name the packages in test-requires, or move `pip install` to before-test."
            raise Failure("command-not-found", message, hint)
        if self.venv and not self.is_windows and PYTHON_TOOLS.fullmatch(name):
            raise command.not_found()  # this machine's own would test another installation
        if self.is_windows and name.lower() in _CMD_BUILTINS:
            message = f"{name!r} is a part of cmd, and no program."
            raise Failure("command-not-found", message, f"Write `cmd /c {name} ...`.")
        needs_shell = name in GIT_BASH_PROGRAMS if self.is_windows else is_shell(command)
        if needs_shell:
            return self._run_shell(command, programs)
        return self._run_directly(command)
