"""Running Linux commands on this machine."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from portwright.host.process import relay, spawn
from portwright.model.findings import Failure
from portwright.runners.base import Command, CompletedRun, inherited_variables
from portwright.runners.crash_reports import REPORT_FILE, read_crashes


@dataclass(frozen=True)
class NativeRunner:
    """The `Runner` for Linux programs of this machine's processor."""

    home: Path
    starter: Path | None = None
    """A script through which each program is started, as on another C library."""
    crash_reporter: Path | None = None
    """The library from `open_crash_reporter`, if crashes are to be recorded."""

    def describe(self, what: str) -> str:
        return what

    def target_path(self, path: Path) -> str:
        return str(path.absolute())

    def host_path(self, path: str, cwd: Path) -> str:
        return path

    def _variables(self, command: Command) -> dict[str, str]:
        search = [command.env.get("PATH"), *command.path, os.environ.get("PATH", os.defpath)]
        return {
            **inherited_variables(),
            "HOME": os.environ.get("HOME", str(self.home)),
            "TMPDIR": str(self.home / "temp"),
            "LC_ALL": "C.UTF-8",
            "PYTHONUTF8": "1",  # an old glibc has no such locale
            "PYTHONUNBUFFERED": "1",
            **command.env,
            "PATH": os.pathsep.join(str(folder) for folder in search if folder),
        }

    def _preloading(self, library: Path, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that load a library into each of the target's processes."""
        return {"LD_PRELOAD": ":".join(filter(None, [env.get("LD_PRELOAD"), str(library)]))}

    def command_line(self, command: Command) -> tuple[list[str | Path], dict[str, str]]:
        """Return the arguments and the environment with which a command is started."""
        env = self._variables(command)
        program, *args = command.args
        on_path = None if "/" in program else shutil.which(program, path=env["PATH"])
        file = Path(on_path) if on_path else command.cwd / program
        if not file.is_file():
            raise command.not_found()
        if not os.access(file, os.X_OK):
            message = f"{program!r} is not executable."
            raise Failure("cannot-start", message, "Give a program, or `python` and a script.")
        start = [self.starter, file] if self.starter else [file]
        return [*start, *args], env

    def run(self, command: Command) -> CompletedRun:
        args, env = self.command_line(command)
        if self.crash_reporter:
            (self.home / REPORT_FILE).write_bytes(b"")
            env["PORTWRIGHT_CRASHES"] = str(self.home / REPORT_FILE)
            env |= self._preloading(self.crash_reporter, env)
        with spawn(args, cwd=command.cwd, env=env) as process:
            code = relay(
                process,
                command.stdout,
                command.stderr,
                stdin=command.stdin,
                timeout=command.timeout,
            )
        if code is None:
            raise command.timed_out()
        crashes = read_crashes(self.home, str, windows=False) if self.crash_reporter else []
        own = next((c for c in crashes if (c.process, c.code) == (process.pid, code)), None)
        children = tuple(crash for crash in crashes if crash is not own)
        return CompletedRun(code, crash=own, crashed_children=children)
