"""A virtual environment of Linux CPython, on the C library of the target's tag."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.host.process import relay, spawn
from portwright.model.findings import Failure
from portwright.model.target import Target
from portwright.model.wording import dotted
from portwright.runners.cpython import full_version
from portwright.runners.environment import Environment, Supply
from portwright.runners.launch import Launch, Outcome, inherited_variables, is_python_script
from portwright.toolchain.scripts import write_script


@dataclass(frozen=True)
class LinuxRunner:
    home: Path
    starter: Path | None = None
    """A script that starts a program of the target as well as one of this machine."""

    def run(self, launch: Launch) -> Outcome:
        search = [*map(str, launch.path), os.environ.get("PATH", os.defpath)]
        env = {
            **inherited_variables(),
            "HOME": os.environ.get("HOME", str(self.home)),
            "TMPDIR": str(self.home / "temp"),
            "LC_ALL": "C.UTF-8",
            "PYTHONUTF8": "1",  # an old glibc has no such locale
            "PYTHONUNBUFFERED": "1",
            **launch.env,
            "PATH": os.pathsep.join([*filter(None, [launch.env.get("PATH")]), *search]),
        }
        program, *args = launch.command
        beside = (
            launch.cwd / program if "/" in program or (launch.cwd / program).is_file() else None
        )
        found = shutil.which(program, path=env["PATH"]) if "/" not in program else None
        if not (file := found or beside) or not Path(file).is_file():
            raise launch.not_found()
        if not os.access(file, os.X_OK):
            message = f"{program!r} is not executable."
            raise Failure("cannot-start", message, "Give a program, or `python` and a script.")
        command = [*filter(None, [self.starter]), file, *args]
        with spawn(command, cwd=launch.cwd, env=env) as process:
            code = relay(
                process, launch.stdout, launch.stderr, stdin=launch.stdin, timeout=launch.timeout
            )
        if code is None:
            raise launch.timed_out()
        return Outcome(code)


class LinuxEnvironment(Environment):
    def __init__(self, runner: LinuxRunner, target: Target, cpython: Path, supply: Supply) -> None:
        self.runner, self.base = runner, cpython
        for name in ("portwright", "temp"):
            (runner.home / name).mkdir()
        root = runner.home / "env"
        site_packages = root / f"lib/python{target.python}/site-packages"
        # When it cross-compiles, maturin reads the version from the name.
        super().__init__(target, supply, root / f"bin/python{target.python}", site_packages)

    @property
    def description(self) -> str:
        platform = self.target.described
        glibc = dotted(platform.version or ())
        python = f"{self._kind}Linux CPython {full_version(self.target)} ({platform.arch})"
        return f"{python} with glibc {glibc}" + " under QEMU" * self.is_emulated

    def spelled(self, path: Path) -> str:
        return str(path.absolute())

    def on_host(self, path: str, cwd: Path) -> str:
        return path

    def _add_python(self) -> None:
        python = self.target.python
        for name in {"python", "python3", f"python{python.version}", f"python{python}"}:
            if self.runner.starter:  # a script, which this machine's own shell can start too
                values = {"start": self.runner.starter, "python": self.base / "bin/python"}
                write_script(
                    self.scripts / name, 'exec "$start" --as "$0" "$python" "$@"\n', values
                )
            else:
                (self.scripts / name).symlink_to(self.base / "bin/python")
        self._configure(self.base / "bin")

    def run(self, launch: Launch) -> Outcome:
        program, *args = launch.command
        command = [self.python] if program == "python" else [program]
        if launch.names_a_file and is_python_script(launch.cwd / program):
            command = [self.python, program]
        env = {"VIRTUAL_ENV": str(self.root), **launch.env}
        path = [*launch.path, self.scripts]
        return self.runner.run(replace(launch, command=[*command, *args], env=env, path=path))
