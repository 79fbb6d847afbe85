"""Run the commands in cibuildwheel's `environment`, as in VERSION="$(cat version.txt)"."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from portwright.build.cibuildwheel.environment import PROJECT, UnknownValueError
from portwright.host.process import capture, last_lines


def run_nothing(command: str, _: Mapping[str, str]) -> str:
    """The `Run` of the commands that execute none of a project's code."""
    raise UnknownValueError(f"Only a build runs `{command}`.")


@dataclass
class MachineShell:
    """The `Run` of a build: this machine's sh, in the project's folder."""

    folder: Path
    commands: list[str] = field(default_factory=list)
    """Those that have given a value."""

    def __call__(self, command: str, variables: Mapping[str, str]) -> str:
        folder = str(self.folder.resolve())
        env = {name: text.replace(PROJECT, folder) for name, text in variables.items()}
        env = {"PATH": os.environ.get("PATH", os.defpath), **env}
        result = capture(["sh", "-ec", command], cwd=self.folder, env=env)
        if result.code:
            said = last_lines(result.stderr.decode(errors="replace"), 1)
            ended = f"`{command}` ended with exit code {result.code} on this machine."
            raise UnknownValueError(f"{ended} {said}".rstrip())
        self.commands.append(command)
        # Each build has its own copy of the project.
        return os.fsdecode(result.stdout).replace("\0", "").rstrip().replace(folder, PROJECT)
