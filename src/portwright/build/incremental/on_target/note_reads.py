"""Record which of a project's files the Pythons of its build read, other than to copy them.

A .pth file calls `start`. A setup.py or a code generator may turn any file into part of the wheel.
"""

from __future__ import annotations

import os
import sys
from types import FrameType

# The modules through which backends put a file into a wheel as it is.
_COPIERS = ("shutil", "zipfile", "file_util", "_wheelfile", "wheelfile", "wheel")
_GO_BETWEENS = ("pathlib", "_local", "_abc")


def _is_copying(frame: FrameType | None) -> bool:
    while frame:
        module = str(frame.f_globals.get("__name__")).rpartition(".")[2]
        if module not in _GO_BETWEENS:
            return module in _COPIERS
        frame = frame.f_back
    return False


def start(tree: str, report: str) -> None:
    """Append to the file `report` the path of each file under `tree` that is opened."""
    inside = os.path.normcase(tree) + os.sep
    seen = set()

    def note(event: str, args: tuple[object, ...]) -> None:
        if event != "open" or not isinstance(args[0], (str, bytes, os.PathLike)):
            return
        path = os.path.abspath(os.fsdecode(args[0]))
        is_new = path not in seen and os.path.normcase(path).startswith(inside)
        if is_new and not _is_copying(sys._getframe().f_back):
            seen.add(path)
            with open(report, "ab") as stream:
                stream.write(path.encode("utf-8", "replace") + b"\n")

    sys.addaudithook(note)
