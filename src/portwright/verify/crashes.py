"""Showing a crash: the native stack, the Python stack, and the test that was running."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from portwright.host.credentials import redact
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Failure, Finding
from portwright.model.wording import truncated_list
from portwright.runners.base import CompletedRun, Runner
from portwright.runners.crash_reports import MAX_FRAMES, Crash, NativeFrame
from portwright.verify.python_stack import PythonStack, read_python_stack
from portwright.verify.symbols import SourcePlace, Symbols

CRASH_HINT = (
    "Start at the innermost frame of your own code. `build --debug` and `run --gdb` show the "
    "variables there, and `--sanitize` may find an earlier cause."
)
_MAX_LINES = 24
_MAX_CHILDREN = 3
_MAX_NAME_LENGTH = 120
_ABORT_CODE = 3
_FIRST_STATUS = 0x80000000  # the lowest NTSTATUS of a warning or an error
_CTYPES_ERROR = re.compile(r"exception: access violation \w+ (?:0x)?([\dA-Fa-f]+)")
# Code that only carries a call or a signal along: CPython, ctypes, the C library and Windows.
_RUNTIME = re.compile(
    r"(?i)(lib)?python[\d.]*[wt]?(\.dll|\.exe|\.so.*)?|(ucrtbase|ntdll|kernel32|kernelbase)\.dll"
    r"|_ctypes\..*|(libf|f|~)fi[-.].*"
    r"|vcruntime140\w*\.dll|(libc|libpthread|libdl|ld|ld-linux[\w-]*)(-[\d.]+)?\.so[\d.]*"
)


def is_crash_code(code: int) -> bool:
    """Tell a signal or an NTSTATUS from an exit code, which may be as high as that of exit(-1)."""
    return code < 0 or _FIRST_STATUS <= code < 2**32 - 256


def describe_crash(code: int) -> str:
    """Describe the exit code of a process that is known to have crashed."""
    return "abort()" if code == _ABORT_CODE else describe_exit(code)


def _module_name(place: SourcePlace) -> str:
    return place.frame.module.name if place.frame.module else ""


def _is_runtime(place: SourcePlace) -> bool:
    return not place.has_symbols and bool(_RUNTIME.fullmatch(_module_name(place)))


def describe_place(place: SourcePlace) -> str:
    """Describe a frame as closely as its symbols allow."""
    function = place.function or "?"
    if len(function) > _MAX_NAME_LENGTH:
        function = f"{function[:_MAX_NAME_LENGTH]}..."
    if place.file and not _is_runtime(place):
        return f"{function} at {place.file}" + (f":{place.line}" if place.line else "")
    if not place.frame.module:
        return f"{place.frame.offset:#x}, which is in no binary"
    address = f"{_module_name(place)}+{place.frame.offset:#x}"
    return f"{function} in {address}" if place.function else address


def _native_lines(places: Sequence[SourcePlace]) -> Iterator[str]:
    """List the frames, with runs of the runtime's and of a recursive function's made short."""
    for index, (is_runtime, grouped) in enumerate(groupby(places, _is_runtime)):
        run = list(grouped)
        if not is_runtime:
            for text, same in groupby(map(describe_place, run)):
                count = len(list(same))
                yield text if count == 1 else f"{text} ({count} times)"
            continue
        # At the top, show where it crashed, and the function through which the runtime was entered.
        innermost, entry = (run[:1], run[1:][-1:]) if index == 0 else ([], [])
        yield from map(describe_place, innermost)
        if hidden := run[len(innermost) : len(run) - len(entry)]:
            modules = ", ".join(dict.fromkeys(map(_module_name, hidden)))
            yield f"... {len(hidden)} {'frames' if hidden[1:] else 'frame'} in {modules}"
        yield from map(describe_place, entry)


def _section(title: str, lines: Sequence[str]) -> list[str]:
    more = [f"... and {len(lines) - _MAX_LINES} more"] if lines[_MAX_LINES:] else []
    return [title, *(f"  {line}" for line in [*lines[:_MAX_LINES], *more])] if lines else []


@dataclass(frozen=True)
class CrashReader:
    """Adds what is known of a crash to the finding about it."""

    symbols: Symbols
    runner: Runner

    def _locate(self, crash: Crash) -> tuple[list[SourcePlace], list[str]]:
        """Return the places of a crash's frames, and notes on why some have no line."""
        try:
            places = self.symbols.locate(crash.frames)
        except Failure as failure:  # as when the symbolizer can't be fetched
            return list(map(SourcePlace, crash.frames)), [
                f"The symbols could not be read: {failure}"
            ]
        bare = (p for p in places if not (p.has_symbols or p.file or _is_runtime(p)))
        if names := list(dict.fromkeys(filter(None, map(_module_name, bare)))):
            return places, [f"No symbols were found for this build of {truncated_list(names)}."]
        return places, []

    def _python_stack(self, crash: Crash, cwd: Path) -> PythonStack:
        return read_python_stack(crash.python_stack, self.runner.target_path(cwd))

    def explain(self, finding: Finding, crash: Crash, cwd: Path) -> Finding:
        """Add the test, the place and the stacks. `cwd` is the folder that the command ran in."""
        places, notes = self._locate(crash)
        python = self._python_stack(crash, cwd)
        message = finding.message
        if crash.address is not None:
            message += f" It used the address {crash.address:#x}."
        if test := crash.test or python.unittest:
            message += f" The test was {test.removesuffix(' (call)')}."
        native = list(_native_lines(places))
        if len(crash.frames) >= MAX_FRAMES:
            native.append("... and more, which were not recorded")
        lines = _section("Native stack, innermost first:", native)
        lines += _section(python.title, python.lines)
        excerpt = "\n".join(filter(None, [finding.excerpt, *lines, *notes]))
        finding = replace(finding, message=redact(message), excerpt=redact(excerpt) or None)
        # The place is the project's last line before the crash, unless another's code lies between.
        for place in places:
            if place.in_project:
                return replace(finding, path=place.file, line=place.line)
            if not place.has_symbols and not _is_runtime(place) and place.frame.module:
                break
        return finding

    def caught_by_ctypes(self, result: CompletedRun, output: str, cwd: Path) -> list[Finding]:
        """Show where the access violations happened that `output` has as OSErrors of ctypes."""
        shown = {int(address, 16) for address in _CTYPES_ERROR.findall(output)}
        by_place: dict[NativeFrame, Crash] = {}
        for crash in result.caught:
            modules = (frame.module.name for frame in crash.frames if frame.module)
            if crash.address in shown and any(name.startswith("_ctypes.") for name in modules):
                by_place.setdefault(crash.frames[0], crash)
        finding = Finding(
            "crash-in-ctypes",
            "warning",
            "ctypes turned an access violation into an OSError.",
            "Check the call's argtypes and restype too: on Windows, c_long has only 32 bits.",
        )
        return [self.explain(finding, c, cwd) for c in list(by_place.values())[:_MAX_CHILDREN]]

    def of_children(self, result: CompletedRun, cwd: Path) -> list[Finding]:
        """Warn of the processes that a command started, and that crashed."""
        hint = "That fails nothing by itself. If it is on purpose, `build` can ignore this code."
        return [
            self.explain(
                Finding(
                    "child-crashed",
                    "warning",
                    f"A process that the command started ended with {describe_crash(crash.code)}.",
                    hint,
                ),
                crash,
                cwd,
            )
            for crash in result.crashed_children[:_MAX_CHILDREN]
        ]
