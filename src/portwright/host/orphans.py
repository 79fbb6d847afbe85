"""Ending the processes of a private folder when Portwright ends, even by kill -9.

This module is also the program that does it, and so imports only the standard library.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def _end_processes(home: str) -> None:
    """Kill each process whose temporary folder is in `home`, and any that it starts."""
    mark = os.fsencode(f"\0TMPDIR={home}/")
    killed = {os.getpid()}
    while True:
        before = len(killed)
        for pid in {int(path.name) for path in Path("/proc").glob("[0-9]*")} - killed:
            with suppress(OSError):
                variables = b"\0" + Path(f"/proc/{pid}/environ").read_bytes()
                if mark in variables:
                    os.kill(pid, signal.SIGKILL)
                    killed.add(pid)
        if len(killed) == before:
            return


@contextmanager
def ending_processes(home: Path) -> Iterator[None]:
    """End whatever still runs for a runner's private folder, on leaving or on being killed."""
    command: list[str | Path] = [sys.executable, "-I", "-S", __file__, home]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=pipe, stdout=nowhere, stderr=nowhere, start_new_session=True
    ):
        yield


if __name__ == "__main__":
    sys.stdin.buffer.read()  # it is closed however Portwright ends
    _end_processes(sys.argv[1])
