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
_ADDRESS = re.compile(r"(?:==\d+==\s*ERROR: |(?=AddressSanitizer: CHECK))AddressSanitizer:? (.*)")
_ADDRESS_KIND = re.compile(r"SUMMARY: AddressSanitizer: (\S+)")
_LEAKS = re.compile(r"(?s)ERROR: LeakSanitizer: (.*)SUMMARY: AddressSanitizer: ([^\n]*)")
_OTHER_FAILURE = re.compile(r"==\d+==\s*((?:ERROR|FATAL): .*|.*(?:ABORTING|fatal error).*)")
_ACCESS = re.compile(r"^(READ|WRITE) of size (\d+)", re.MULTILINE)
_FRAME = re.compile(r"\s*#\d+ 0x\w+ .*?\((.+)\+(0x\w+)\)(?: \(BuildId: (\w+)\))?\s*")
_FRAMES_SHOWN = 6
_LEAKS_SHOWN = 5
_NOT_THE_PACKAGE = "This need not be a fault of the package. Try it on linux_x86_64."
_HINTS = {
    "signed-integer-overflow": "Use a wider type, or an unsigned one if it is meant to wrap. On "
    "Windows, `long` has only 32 bits.",
    "misaligned-pointer-use": "Copy the bytes with memcpy, which costs nothing where it is safe.",
}
_OTHERWISE = "Another compiler or processor may do something else here."
# The checks whose option has another name than their report.
_OPTIONS = {
    "misaligned-pointer-use|alignment-assumption": "alignment",
    "invalid-shift-base": "shift-base",
    "invalid-shift-exponent": "shift-exponent",
    "out-of-bounds-index": "array-bounds",
    "null-pointer-use": "null",
    "insufficient-object-size": "object-size",
    "nullptr-.*": "pointer-overflow",
    "invalid-(bool-load|enum-load|value)": "bool,enum",
    "non-positive-vla-index": "vla-bound",
    "invalid-builtin-use": "builtin",
    "function-type-mismatch": "function",
    "invalid-null-argument": "nonnull-attribute",
    "invalid-null-return": "returns-nonnull-attribute",
    "unreachable-call": "unreachable",
    "missing-return": "return",
    "undefined-behavior": "CHECK",
}


@dataclass(frozen=True)
class SourceLine:
    """A place in a stack."""

    function: str
    file: str
    line: int


Symbolize = Callable[[str, str, str | None], Sequence[SourceLine]]
"""Gives the lines, innermost first, for a binary's path, an address in it and its build ID.

There are none for code that is not instrumented."""


def _during(test: str | None) -> str:
    return f" The test was {re.sub(r' [(]call[)]$', '', test)}." if test else ""


def undefined_behaviour(log: str, sources: SourceFiles) -> Iterator[Finding]:
    """Yield a finding for each of UBSan's reports."""
    for report in _UNDEFINED.finditer(log):
        check = report["check"] or "undefined-behavior"
        option = next((to for name, to in _OPTIONS.items() if re.fullmatch(name, check)), check)
        what = report["what"].removeprefix(f"{check.replace('-', ' ')}: ")
        yield Finding(
            "undefined-behaviour",
            "error",
            f"{check}: {what}.{_during(report['test'])}",
            f"{_HINTS.get(check, _OTHERWISE)} To accept this kind, put -fno-sanitize={option} in "
            "CFLAGS and CXXFLAGS.",
            sources.shorten(report["file"]),
            int(report["line"]),
            column=int(report["column"] or 0) or None,
        )


def _stacks(report: str, symbolize: Symbolize) -> list[tuple[str, list[SourceLine]]]:
    """Split ASan's report into its lines of prose, each with the stack that follows it."""
    stacks: list[tuple[str, list[SourceLine]]] = []
    for text in filter(str.strip, report.splitlines()):
        if not text.lstrip().startswith("#"):
            stacks.append((text.strip(), []))
        elif stacks and (frame := _FRAME.fullmatch(text)):
            stacks[-1][1].extend(symbolize(*frame.groups()))
    return stacks


def _most_telling(stack: Sequence[SourceLine], sources: SourceFiles) -> list[SourceLine]:
    """Keep the project's own lines of a stack, or else the innermost."""
    own = [place for place in stack if sources.find(place.file)]
    return (own or list(stack))[:_FRAMES_SHOWN]


def _rows(stacks: Sequence[tuple[str, list[SourceLine]]], sources: SourceFiles) -> Iterator[str]:
    for prose, stack in stacks:
        yield prose
        for place in _most_telling(stack, sources):
            yield f"  {place.function[:80]} at {sources.shorten(place.file)}:{place.line}"


def _other_report(log: str, sources: SourceFiles, symbolize: Symbolize) -> Finding | None:
    """Read a log with no bad access. Nobody else will, as it did not go to the output."""
    if leaks := _LEAKS.search(log):
        own = [each for each in _stacks(leaks[1], symbolize) if each[1]][:_LEAKS_SHOWN]
        hint = "ASAN_OPTIONS asked for leaks. CPython has some of its own at every exit."
        excerpt = "\n".join(_rows(own, sources)) or None
        return Finding("memory-error", "error", f"leak: {leaks[2]}", hint, excerpt=excerpt)
    if failure := _OTHER_FAILURE.search(log):
        message = f"AddressSanitizer stopped: {failure[1]}"
        return Finding("sanitizer-failed", "error", message, _NOT_THE_PACKAGE, excerpt=log[:1000])
    return None


def memory_error(
    log: str, test: str | None, sources: SourceFiles, symbolize: Symbolize
) -> Finding | None:
    """Return the finding for the report in one process's log of ASan, if it has one."""
    start = _ADDRESS.search(log)
    if not start:
        return _other_report(log, sources, symbolize)
    report = log[start.end() :].partition("SUMMARY: ")[0]
    summary = _ADDRESS_KIND.search(log)
    if not summary:  # ASan itself gave up, as when it can't reserve its memory
        message = f"AddressSanitizer stopped: {start[1]}"
        excerpt = report[:1000] or None
        return Finding("sanitizer-failed", "error", message, _NOT_THE_PACKAGE, excerpt=excerpt)
    access = _ACCESS.search(report)
    stacks = _stacks(report if access else start[1] + report, symbolize)
    # The first stack is that of the fault. Later ones tell where the memory came from.
    at = next(iter(_most_telling(stacks[0][1], sources)), None)
    what = f": a {access[1].lower()} of size {access[2]}" if access else ""
    return Finding(
        "memory-error",
        "error",
        f"{summary[1]}{what}.{_during(test)}",
        "ASan ends a process at its first report, so there may be more.",
        sources.shorten(at.file) if at else None,
        at.line if at else None,
        excerpt="\n".join(_rows(stacks, sources)),
    )
