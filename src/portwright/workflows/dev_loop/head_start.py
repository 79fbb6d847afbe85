"""Starting the command's Python while the user is still editing.

Under Wine or QEMU, to start Python and import pytest takes longer than to compile a small file.
Each run still has a new process, which has loaded nothing of the project's.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from portwright.host.folders import remove_tree
from portwright.pythons.venv import VirtualEnv

_SCRIPT = Path(__file__).parent / "on_target/wait_to_run.py"
_MODULE = "_portwright_wait_to_run"
_VARIABLE = "PORTWRIGHT_WAIT_TO_RUN"
WORKAROUND = "head-start"


def starts_with_python(words: Sequence[str]) -> bool:
    """Return whether a command does nothing before it starts the environment's Python."""
    return bool(re.fullmatch(r"(python3?|pytest)(\.exe)?", words[0]))


def runs_pytest(words: Sequence[str]) -> bool:
    """Return whether a command is `pytest` or `python -m pytest`."""
    is_pytest = words[0].startswith("pytest") or list(words[1:3]) == ["-m", "pytest"]
    return is_pytest and starts_with_python(words)


def prepare_venv(venv: VirtualEnv) -> None:
    """Have the venv's Python stop at a `Gate`, if it is given one."""
    # Python reads .pth files in the order of their names, and this one must come last.
    line = f"import {_MODULE}; {_MODULE}.wait()\n"
    venv.add_files({f"{_MODULE}.py": _SCRIPT.read_text("utf-8"), f"zz{_MODULE}.pth": line})


class Gate:
    """Where one run's Python waits."""

    def __init__(self, venv: VirtualEnv, words: Sequence[str]) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=venv.home / "portwright"))
        self.variables: Mapping[str, str] = {_VARIABLE: venv.runner.target_path(self._folder)}
        if runs_pytest(words):
            (self._folder / "uses-pytest").touch()
        os.mkfifo(self._folder / "pipe")
        self._pipe = os.open(self._folder / "pipe", os.O_RDWR)

    def open(self) -> None:
        os.write(self._pipe, b"1")

    def held_back(self, packages: Collection[str]) -> bool:
        """Return whether a Python came here, and did so before it imported any of `packages`."""
        report = self._folder / "modules"
        return report.exists() and set(report.read_text("utf-8").split()).isdisjoint(packages)

    def close(self) -> None:
        os.close(self._pipe)
        remove_tree(self._folder)
