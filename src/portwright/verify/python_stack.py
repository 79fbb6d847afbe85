"""The Python stack of a crash: having it written, and reading it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import Path

from portwright.pythons.venv import VirtualEnv
from portwright.runners.crash_reports import REPORT_FILE

_SCRIPT = Path(__file__).parent / "on_target/python_stack.py"
_MODULE = "_portwright_python_stack"
_THREAD = re.compile(r"(?m)^(Current thread|Thread|Stack)\b.*\n((?:  .*\n?)*)")
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.+)')
_ESCAPE = re.compile(r"\\(?:x([89a-f][\da-f])|u([\da-f]{4})|U([\da-f]{8}))")
_LIBRARY = re.compile(r"^.*/site-packages/|^.*/(?:Python3\d+t?/[Ll]ib|lib/python3\.\d+t?)/")
# From these outwards, a stack has only the test runner or Portwright's own script.
_RUNNER = re.compile(
    r"pluggy/|_pytest/(python|pathlib)\.py|unittest/suite\.py|.*/portwright/probe\.py"
)
_IMPORTER = re.compile(r"<frozen |importlib/|_pytest/assertion/rewrite\.py")


@dataclass(frozen=True)
class PythonStack:
    """The frames of one thread, as lines of text."""

    title: str
    lines: Sequence[str]
    unittest: str | None
    """The test that unittest was running."""


def record_python_stacks(venv: VirtualEnv) -> None:
    """Make every Python of a venv add its stack to the report of a crash."""
    report = venv.home / REPORT_FILE
    report.touch()
    call = f"{_MODULE}.start({venv.runner.target_path(report)!a})"
    info = "portwright_python_stack-0.dist-info"
    metadata = "Metadata-Version: 2.1\nName: portwright-python-stack\nVersion: 0\n"
    venv.add_files(
        {
            f"{_MODULE}.py": _SCRIPT.read_text(encoding="utf-8"),
            f"{_MODULE}.pth": f"import {_MODULE}; {call}\n",
            # It is also a plugin of pytest, which would otherwise keep faulthandler for itself.
            f"{info}/METADATA": metadata,
            f"{info}/entry_points.txt": f"[pytest11]\nportwright_python_stack = {_MODULE}\n",
        }
    )


def _short_path(path: str, cwd: str) -> str:
    # faulthandler writes only ASCII.
    plain = _ESCAPE.sub(lambda match: chr(int(match[match.lastindex or 0], 16)), path)
    short = _LIBRARY.sub("", plain.replace("\\", "/"))
    return short.removeprefix(cwd.replace("\\", "/").rstrip("/") + "/")


def read_python_stack(dump: str, cwd: str) -> PythonStack:
    """Take the crashed thread from faulthandler's output, or else the main thread.

    `cwd` is the command's folder on the target.
    """
    threads = [(kind, _FRAME.findall(text)) for kind, text in _THREAD.findall(dump)]
    crashed = next((found for kind, found in threads if kind != "Thread"), None)
    title = "Python stack, innermost first:"
    if not crashed and threads and threads[-1][0] == "Thread":
        title = "The thread that crashed ran no Python. The main thread was at:"
        crashed = threads[-1][1]
    frames = [(_short_path(path, cwd), line, name) for path, line, name in crashed or ()]
    callers = ((frame, caller) for frame, (_, _, caller) in pairwise(frames))
    test = next((f"{f[2]} of {f[0]}" for f, caller in callers if caller == "_callTestMethod"), None)
    own = takewhile(lambda f: not _RUNNER.match(f[0]) and f[2] != "_callTestMethod", frames)
    lines = [f"{name} at {path}:{line}" for path, line, name in own if not _IMPORTER.match(path)]
    return PythonStack(title, lines, test)
