"""Have faulthandler write the Python stack into the report of a crash, when the reporter asks.

A .pth file calls `start` in each Python of a test.
"""

from __future__ import annotations

import faulthandler
import os
import sys

_DUMP_PYTHON_STACK = 59  # SIGRTMAX - 5. Importing `signal` would slow down every start.
_report: int | None = None


def start(path: str) -> None:
    """Open the file of reports, and wait for the reporter's signal or exception."""
    global _report  # noqa: PLW0603 - pytest calls the hook below with no state of ours
    try:
        _report = os.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError:
        return
    if sys.platform != "win32":
        faulthandler.register(_DUMP_PYTHON_STACK, _report)
    elif not faulthandler.is_enabled():  # with -X faulthandler, the stack is wanted on stderr
        faulthandler.enable(_report)
        # Only its handler of exceptions is wanted. Those of signals change a crash's exit code.
        signals = __import__("_signal")
        for number in (signals.SIGABRT, signals.SIGFPE, signals.SIGILL, signals.SIGSEGV):
            signals.signal(number, signals.SIG_DFL)


def pytest_sessionstart() -> None:
    """Undo pytest's `faulthandler.enable`, which would get to see a crash before the reporter."""
    if _report is None:
        return
    if sys.platform == "win32":
        faulthandler.enable(_report)
    else:
        faulthandler.disable()
