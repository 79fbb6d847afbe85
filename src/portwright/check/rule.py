"""Rules, the diagnostics that they report, and their fixes.

Files are checked independently, so a check that depends on another file uses facts. One check adds
a string to `Document.facts`, and a diagnostic names it in `only_if` or `unless`. For example,
a header that defines `strcasecmp` adds "has:strcasecmp", and a call of it in any file is reported
`unless` that fact is known. These are the facts:

    has:NAME, file:NAME      a header defines this name, or the project has this header
    target:NAME              the project builds this library
    module:NAME, python:NAME the project has this top-level module, or this private one in Python
    conforming, openmp:llvm  the build passes /permissive- or the like, or /openmp:llvm
    minmax:HEADER            this header includes <windows.h> without NOMINMAX
    exports:FOLDER           code in this folder uses dllexport
    all-exported:FOLDER      CMake exports everything in this folder
    long:KEY:CONTENT         this typedef, parameter or result holds this content
    long:widened             a header defines `long` as a 64-bit type on Windows
    wide:FUNCTION:INDEX      this parameter points to 64 bits
    stored:STRUCT            this struct is written or read as raw bytes
    c:FUNCTION[:SLOT]        C declares this function, or gives this slot of it 64 bits
    argtypes:F, restype:F    Python declares the types of this ctypes function
    handle:FUNCTION          its restype is c_void_p
    requires:LINE:TEXT       a requirement, for --online

A function marked `@deduces` adds the facts that follow from those of several files. Its module
describes the ones that it uses.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

from portwright.model.codes import Explanation
from portwright.model.findings import Effect, Severity

TOPIC = "Porting"


class Edit(NamedTuple):
    """A replacement of a range of a document's bytes."""

    start: int
    end: int
    text: str

    @classmethod
    def insert(cls, offset: int, text: str) -> Edit:
        return cls(offset, offset, text)


@dataclass(frozen=True)
class Fix:
    """The edits that resolve a diagnostic. They are applied together or not at all."""

    edits: tuple[Edit, ...]
    safe: bool
    """Whether it keeps the behaviour on Linux, and cannot break what worked on Windows."""
    shim: str | None = None
    """A header in `shims/` to copy next to the file."""


def safe(*edits: Edit) -> Fix:
    """Make a fix that --fix applies."""
    return Fix(edits, safe=True)


def unsafe(*edits: Edit) -> Fix:
    """Make a fix that needs --unsafe-fixes."""
    return Fix(edits, safe=False)


def where_missing(msvc_only: bool) -> str:
    """Complete a message that says "is not available ..."."""
    return "with MSVC" if msvc_only else "on Windows"


@dataclass(frozen=True)
class Diagnostic:
    """A problem in one file, which facts from other files may still confirm or rule out."""

    code: str
    start: int
    """Its offset in the document."""
    message: str
    severity: Severity
    hint: str
    effect: Effect
    msvc_only: bool
    trusts_feature_tests: bool
    mingw_only: bool = False
    fix: Fix | None = None
    only_if: str | None = None
    """It is reported only if some file has this in its `facts`."""
    unless: tuple[str, ...] = ()
    """It is not reported if some file has one of these in its `facts`."""
    # The scanner fills these in.
    line: int = 0
    column: int = 0
    source: str = ""

    @property
    def compilers(self) -> Literal["all", "msvc", "mingw"]:
        """The compilers that it affects."""
        if self.msvc_only:
            return "msvc"
        return "mingw" if self.mingw_only else "all"

    @property
    def rank(self) -> int:
        """A key that sorts the most severe first."""
        return ("error", "warning", "note").index(self.severity)

    def with_condition(self, fact: str) -> Diagnostic:
        return replace(self, only_if=fact)

    def as_note(self, when: object = True) -> Diagnostic:
        """Make it a note, if `when` is true: it is then more often harmless than not."""
        return replace(self, severity="note") if when else self

    def with_fix(self, fix: Fix | None) -> Diagnostic:
        return replace(self, fix=fix)


@dataclass(frozen=True)
class Rule:
    """A finding code with its documentation and defaults. Creating one registers it."""

    code: str
    summary: str
    detail: str
    hint: str
    effect: Effect
    msvc_only: bool = False
    trusts_feature_tests: bool = False
    """Whether code under a feature test, such as HAVE_MMAP, is assumed to be guarded."""
    in_windows_code: bool = False
    """Whether it also applies to code that only Windows compiles or runs."""

    def __post_init__(self) -> None:
        RULES[self.code] = self

    def at(self, start: int, message: str, *, certain: bool = False, **changes: Any) -> Diagnostic:
        """Report this rule at an offset. `changes` override fields of the diagnostic.

        It is an error if `certain`, which means that the code fails whenever Windows reaches it.
        """
        diagnostic = Diagnostic(
            code=self.code,
            start=start,
            message=message,
            severity="error" if certain else "warning",
            hint=self.hint,
            effect=self.effect,
            msvc_only=self.msvc_only,
            trusts_feature_tests=self.trusts_feature_tests,
        )
        return replace(diagnostic, **changes) if changes else diagnostic

    @property
    def explanation(self) -> Explanation:
        """The text for `portwright explain` and the list of findings."""
        scope = "It affects MSVC only." if self.msvc_only else ""
        detail = " ".join(f"{self.detail} {scope} {self.hint}".split())
        return Explanation(self.code, TOPIC, self.summary, detail)


Check = Callable[[Any], Iterable[Diagnostic]]
_C = TypeVar("_C", bound=Check)
RULES: dict[str, Rule] = {}
CHECKS: defaultdict[str, list[Check]] = defaultdict(list)
Deduction = Callable[[Set[str]], Iterable[str]]
DEDUCTIONS: list[Deduction] = []


def checks(*languages: str) -> Callable[[_C], _C]:
    """Register a function to run on each document in these languages."""

    def register(check: _C) -> _C:
        for language in languages:
            CHECKS[language].append(check)
        return check

    return register


def deduces(deduction: Deduction) -> Deduction:
    """Register a function that is given the project's facts, and yields more."""
    DEDUCTIONS.append(deduction)
    return deduction


def facts_of(facts: Iterable[str], kind: str, fields: int) -> Iterator[list[str]]:
    """Yield the fields of each fact of a kind. Only the last may contain a colon."""
    prefix = f"{kind}:"
    return (fact.split(":", fields)[1:] for fact in facts if fact.startswith(prefix))
