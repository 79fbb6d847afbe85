"""Running a child process that may crash or hang, on any system."""

from __future__ import annotations

import ctypes
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from portwright.host.process import kill_group
from portwright.loader.clean_windows import describe_exit

_KEPT = 2**16
"""How many bytes are kept from the end of the output."""
_NO_DIALOGS = 0x8003  # SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX
_ILLEGAL_INSTRUCTION = 0xC000001D


@dataclass(frozen=True)
class ChildResult:
    """How a child process ended, and the end of its output."""

    code: int | None
    """None if it timed out. A signal is negative."""
    output: str

    @property
    def crashed(self) -> bool:
        """Whether it ended with a signal, or an NTSTATUS that is a warning or an error."""
        return self.code is not None and not 0 <= self.code < 2**31

    @property
    def illegal_instruction(self) -> bool:
        return self.code in (-signal.SIGILL, _ILLEGAL_INSTRUCTION)

    def __str__(self) -> str:
        return describe_exit(self.code or 0)


def run_child(command: Sequence[str], seconds: float) -> ChildResult:
    """Run a command for at most `seconds`. Raise OSError if it can't be started."""
    if sys.platform == "win32":
        # Children inherit this. Otherwise a missing DLL opens a window and waits for a click.
        earlier = ctypes.WinDLL("kernel32").SetErrorMode(_NO_DIALOGS)
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
            )
        finally:
            if sys.platform == "win32":
                ctypes.WinDLL("kernel32").SetErrorMode(earlier)
        with process:
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=seconds)
                code = process.returncode
            finally:
                kill_group(process)
        output.seek(max(output.seek(0, 2) - _KEPT, 0))
        return ChildResult(code, output.read().decode(errors="replace").replace("\r", ""))
