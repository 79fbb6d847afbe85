"""Compare a build for Windows with one for Linux, and keep what only Windows' compile warns of."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from portwright.check.compiles import CompilerWarning, Compiles, WarningPlace
from portwright.check.document import Document, SourceText, UnreadableFileError
from portwright.check.engine import FileDiagnostic
from portwright.check.files import SourceTree
from portwright.check.project_index import ProjectIndex
from portwright.check.rule import Diagnostic
from portwright.check.rules.compiler_warnings import diagnostic_for, names_long
from portwright.check.scanner import locate
from portwright.check.suppression import Suppressions
from portwright.model.findings import Skipped

# The codes that may describe the same fault as a warning on their line.
WIDTH_CODES = frozenset(
    {"narrowing", "format-width", "file-offset"}
    | {
        f"long-{name}"
        for name in ["conversion", "element", "overflow", "pointer", "serialized", "size"]
    }
)
_ONLY_WINDOWS = (
    "No compile of it for Linux was seen to succeed, so there is nothing to compare with, and only "
    "its warnings about `long` are reported."
)
_ONLY_LINUX = "The build for Windows did not compile it, though that for Linux did."


def _by_place(compiles: Compiles) -> dict[WarningPlace, list[CompilerWarning]]:
    warnings = defaultdict(list)
    for warning in sorted(compiles.warnings):
        warnings[warning.place].append(warning)
    return warnings


def _windows_only(windows: Compiles, linux: Compiles) -> Iterator[tuple[WarningPlace, Diagnostic]]:
    """Yield the warnings that the compile for Linux does not give, in the order of their places."""
    on_linux = _by_place(linux)
    for place, warnings in _by_place(windows).items():
        # The texts name other types on Linux. A template or a macro may give several at one place.
        shared = {each.message for each in on_linux.get(place, ())}
        if len({each.message for each in warnings}) <= len(shared):
            continue
        for warning in sorted(warnings, key=lambda each: each.source not in linux.sources):
            diagnostic = diagnostic_for(place.option, warning.message)
            is_compared = warning.source in linux.sources
            if diagnostic and (names_long(warning.message) or (is_compared and not shared)):
                start = "Only the compile for Windows warns" if is_compared else "clang warns"
                end = (
                    ""
                    if is_compared
                    else f" No compile for Linux of {warning.source} was compared."
                )
                yield place, replace(diagnostic, message=f"{start}: {warning.message}.{end}")
                break


def _in_file(
    tree: SourceTree, path: str, found: Sequence[tuple[WarningPlace, Diagnostic]]
) -> Iterator[Diagnostic | None]:
    """Give each diagnostic its line and excerpt. Yield None for one that a comment suppresses."""
    text = SourceText.decode((tree.root / path).read_bytes())
    doc = Document(path, "c", text.parsable, ProjectIndex(tree.root, msvc=False))
    suppressions = Suppressions(doc)
    for place, diagnostic in found:
        line_start = doc.line_starts[min(place.line, len(doc.line_starts)) - 1]
        column = place.column - 1 if place.column else len(doc.indent_at(line_start))
        start = max(line_start, min(line_start + column, doc.line_end(line_start) - 1))
        if any(suppressions.covers(code, place.line) for code in WIDTH_CODES):
            yield None
        else:
            yield locate(doc, text, replace(diagnostic, start=start))


class CompileComparison:
    """The warnings that only Windows gives, and what could not be compared."""

    def __init__(self, tree: SourceTree, windows: Compiles, linux: Compiles) -> None:
        self.diagnostics: list[FileDiagnostic] = []
        self.suppressed: Counter[str] = Counter()
        """The number of warnings that comments suppress in each file."""
        self.skipped = [
            *(Skipped(name, _ONLY_WINDOWS) for name in sorted(windows.sources - linux.sources)),
            *(Skipped(name, _ONLY_LINUX) for name in sorted(linux.sources - windows.sources)),
        ]
        listed = set(tree.names)  # without what is excluded
        for path, found in groupby(_windows_only(windows, linux), lambda each: each[0].path):
            if path in listed:
                self._add_file(tree, path, list(found))
        for name, warnings in sorted(windows.unplaced.items()):
            count = sum(
                bool(diagnostic_for(option, message)) and names_long(message)
                for option, _, message in warnings
            )
            if count:
                reason = (
                    "The build generated or changed it, so its warnings about `long` have no line "
                    f"in the project. The log of the build for Windows has them: {count}."
                )
                self.skipped.append(Skipped(name, reason))

    def _add_file(
        self, tree: SourceTree, path: str, found: Sequence[tuple[WarningPlace, Diagnostic]]
    ) -> None:
        try:
            for diagnostic in _in_file(tree, path, found):
                if diagnostic:
                    self.diagnostics.append(FileDiagnostic(path, diagnostic))
                else:
                    self.suppressed[path] += 1
        except UnreadableFileError as error:
            self.skipped.append(Skipped(f"The compiler's warnings in {path}", str(error)))

    def merged_with(self, static: Sequence[FileDiagnostic]) -> list[FileDiagnostic]:
        """Add the warnings to the rules' diagnostics, with one for each fault.

        A rule's diagnostic is kept, since it has the better message and perhaps a fix. If that is
        only a note, the compiler has now confirmed it, and it becomes a warning.
        """
        warned = {(path, each.line): each for path, each in reversed(self.diagnostics)}
        merged = []
        explained = set()
        for path, diagnostic in static:
            key = path, diagnostic.line
            if key in warned and diagnostic.code in WIDTH_CODES:
                explained.add(key)
                if diagnostic.severity == "note":
                    diagnostic = replace(diagnostic, severity="warning")
            merged.append(FileDiagnostic(path, diagnostic))
        new = (
            each for each in self.diagnostics if (each.path, each.diagnostic.line) not in explained
        )
        return [*merged, *new]
