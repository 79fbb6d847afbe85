"""Reading the reports that tested processes write when they crash.

The reporters, on_target/crash_reporter.c for Linux and wine/on_target/crash_reporter.h for Windows,
append to one file. A report has these lines, with all numbers in hexadecimal:

    crash CODE               a signal or an NTSTATUS, or 3 for abort() on Windows
    caught                   if the process went on, as when ctypes catches an access violation
    process ID               on Linux
    address ADDRESS          the memory that could not be used
    test NAME                as pytest gives it
    at ADDRESS [FUNCTION]    a frame that was interrupted at this instruction
    from ADDRESS [FUNCTION]  a frame that would return to it
    module START END PATH    on Windows. Linux has the lines of /proc/self/maps instead
    python                   what follows was written by Python's faulthandler
    end
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

REPORT_FILE = "portwright/crashes"
"""Where the reports go, within a runner's home."""
MAX_FRAMES = 256
"""The reporters stop there."""
_REPORT = re.compile(
    r"(?ms)^crash ((?:0x)?[\da-f]+)$(.*?)^python$(.*?)(?:^end$|(?=^crash \w+$)|\Z)"
)
_NUMBER = r"((?:0x)?[\da-f]+)"
_FRAME = re.compile(rf"(?m)^(at|from) {_NUMBER}(?: {_NUMBER})?$")
_MODULE = re.compile(rf"(?m)^module {_NUMBER} {_NUMBER} (.+)$")
_MAPPING = re.compile(rf"(?m)^{_NUMBER}-{_NUMBER} \S{{4}} \S+ \S+ \d+ +(/.+)$")
_REPORTER = "testing.dll"


@dataclass(frozen=True)
class NativeFrame:
    """One frame of a native stack."""

    module: Path | None
    """The binary on this machine, or None if the address is in none."""
    offset: int
    """From the start of the binary's image, or else the bare address."""
    is_call: bool
    """Whether the offset is that of a return, and so just after the call."""
    function: int | None = None
    """The offset at which its function starts, where Windows' unwind data says."""


@dataclass(frozen=True)
class Crash:
    """What a process reported as it crashed."""

    code: int
    """The exit code that it led to, as in `CompletedRun`."""
    frames: tuple[NativeFrame, ...]
    """The innermost comes first."""
    python_stack: str = ""
    """As faulthandler wrote it."""
    test: str | None = None
    address: int | None = None
    process: int | None = None
    is_fatal: bool = True


def _field(name: str, report: str) -> str | None:
    match = re.search(rf"(?m)^{name} (.+)$", report)
    return match[1] if match else None


def _number(name: str, report: str) -> int | None:
    match = re.search(rf"(?m)^{name} {_NUMBER}$", report)
    return int(match[1], 16) if match else None


def _images(report: str) -> list[tuple[int, int, str]]:
    """List the start, end and path of each loaded binary. On Linux, each has several mappings."""
    images: list[tuple[int, int, str]] = []
    for start, end, path in _MODULE.findall(report) or _MAPPING.findall(report):
        if images and images[-1][2] == path:
            images[-1] = (images[-1][0], int(end, 16), path)
        else:
            images.append((int(start, 16), int(end, 16), path))
    return images


def _frames(report: str, host_path: Callable[[str], str]) -> Iterator[NativeFrame]:
    images = _images(report)
    for kind, text, start in _FRAME.findall(report):
        address = int(text, 16)
        base, _, path = next((i for i in images if i[0] <= address < i[1]), (0, 0, ""))
        if not path.endswith(f"\\{_REPORTER}"):
            function = int(start, 16) - base if start and int(start, 16) else None
            module = Path(host_path(path)) if path else None
            yield NativeFrame(module, address - base, kind == "from", function)


def read_crashes(home: Path, host_path: Callable[[str], str], *, windows: bool) -> list[Crash]:
    """Read the reports of a runner's processes."""
    file = home / REPORT_FILE
    if not file.is_file():
        return []
    text = os.fsdecode(file.read_bytes()).replace("\r\n", "\n")
    return [
        Crash(
            int(code, 16) if windows else -int(code, 16),
            tuple(_frames(report, host_path)),
            python_stack.strip(),
            _field("test", report),
            _number("address", report),
            _number("process", report),
            "\ncaught\n" not in report,
        )
        for code, report, python_stack in _REPORT.findall(text)
    ]
