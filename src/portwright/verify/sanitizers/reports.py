"""Turn the reports of UndefinedBehaviorSanitizer and AddressSanitizer into findings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from portwright.model.findings import Finding
from portwright.verify.sanitizers.sources import SourceFiles

_UNDEFINED = re.compile(
    r"^(?P<file>.+?):(?P<line>\d+)(?::(?P<column>\d+))?: runtime error: (?P<what>.*)\n"
    r"(?:Test: (?P<test>.*)\n)?(?:(?!.*: runtime error: |SUMMARY).*\n)*"
    r"(?:SUMMARY: UndefinedBehaviorSanitizer: (?P<check>\S+))?",
    re.MULTILINE,
)
_ADDRESS = re.compile(r"==\d+==\s*(?:ERROR: )?AddressSanitizer: (?!failed to intercept)(.*)")
_ADDRESS_KIND = re.compile(r"SUMMARY: AddressSanitizer: (\S+)")
_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+)", re.MULTILINE)
_FRAME = re.compile(r"\s*#\d+ 0x\w+ .*?\((.+)\+(0x\w+)\)(?: \(BuildId: \w+\))?\s*")
_FRAMES_SHOWN = 6
_HINTS = {
    "signed-integer-overflow": "Use a wider type, or an unsigned one if it is meant to wrap. On "
    "Windows, `long` has only 32 bits.",
    "misaligned-pointer-use": "Copy the bytes with memcpy, which costs nothing where it is safe.",
}
_TO_ACCEPT = "To accept a kind, pass -fno-sanitize=CHECK in CFLAGS and CXXFLAGS."


@dataclass(frozen=True)
class SourceLine:
    """A place in a stack."""

    function: str
    file: str
    line: int


Symbolize = Callable[[str, str], Sequence[SourceLine]]
"""Gives the lines at a binary's address, innermost first. There are none for foreign code."""


def _during(test: str | None) -> str:
    return f" The test was {re.sub(r' [(]call[)]$', '', test)}." if test else ""


def undefined_behaviour(log: str, sources: SourceFiles) -> Iterator[Finding]:
    """Yield a finding for each of UBSan's reports."""
    for report in _UNDEFINED.finditer(log):
        check = report["check"] or "undefined-behavior"
        yield Finding(
            "undefined-behaviour",
            "error",
            f"{check}: {report['what']}.{_during(report['test'])}",
            f"{_HINTS.get(check, 'Another compiler or processor may do otherwise here.')} "
            f"{_TO_ACCEPT}",
            sources.shorten(report["file"]),
            int(report["line"]),
            column=int(report["column"] or 0) or None,
        )


def memory_error(
    log: str, test: str | None, sources: SourceFiles, symbolize: Symbolize
) -> Finding | None:
    """Return the finding for the report in one process's log of ASan, if it has one."""
    start = _ADDRESS.search(log)
    if not start:
        return None
    report = log[start.end() :].partition("SUMMARY: ")[0]
    summary = _ADDRESS_KIND.search(log)
    if not summary:  # ASan itself gave up, as when it can't reserve its memory
        message = f"AddressSanitizer stopped: {start[1]}"
        hint = "This need not be a fault of the package. Try it on linux_x86_64."
        return Finding("sanitizer-failed", "error", message, hint, excerpt=report[:1000] or None)
    rows: list[str] = []
    own: list[tuple[str, int]] = []
    shown = 0
    for text in filter(str.strip, report.splitlines()):
        frame = _FRAME.fullmatch(text)
        if not frame and not text.lstrip().startswith("#"):
            rows.append(text)
            shown = 0
        for place in symbolize(frame[1], frame[2]) if frame and shown < _FRAMES_SHOWN else ():
            rows.append(f"  {place.function} at {sources.shorten(place.file)}:{place.line}")
            shown += 1
            # The first stack is that of the access. Later ones are of the allocation.
            if sum(not row.startswith("  ") for row in rows) <= 1:
                own.append((place.file, place.line))
    file, line = next((each for each in own if sources.find(each[0])), own[0] if own else ("", 0))
    access = _ACCESS.search(report)
    what = f": a {access[1].lower()} of size {access[2]}" if access else ""
    return Finding(
        "memory-error",
        "error",
        f"{summary[1]}{what}.{_during(test)}",
        "ASan ends a process at its first report, so there may be more.",
        sources.shorten(file) if file else None,
        line or None,
        excerpt="\n".join(rows) or None,
    )
