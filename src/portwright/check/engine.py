"""Check a whole tree: each file by itself, and then the facts that files state about each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from portwright.check.build_scope import BuildScope
from portwright.check.file_summary import FileSummary
from portwright.check.file_types import is_auxiliary, language_of
from portwright.check.files import SourceTree
from portwright.check.index_builder import build_project_index
from portwright.check.project_index import ProjectIndex
from portwright.check.reachability import file_visibilities
from portwright.check.rule import DEDUCTIONS, Diagnostic
from portwright.check.rules import all_rules
from portwright.check.scanner import FileResult, apply_visibility, scan_file, summarize_file
from portwright.check.visibility import Visibility
from portwright.check.workers import WorkerFailure, WorkerPool
from portwright.model.findings import Skipped
from portwright.model.settings import Compiler

_MAX_LINES_SHOWN = 5
_LEFT_OUT = "The build does not name this file, and may leave it out."
# A source file with no known language is a C++ header with no suffix.
_INDEXED = ("c", "python", None)


class FileDiagnostic(NamedTuple):
    """A confirmed diagnostic, with the file that it is in."""

    path: str
    diagnostic: Diagnostic


@dataclass(frozen=True)
class CheckResult:
    """The result of checking a tree once."""

    diagnostics: list[FileDiagnostic]
    files: Mapping[str, FileResult]
    """The results of the files that Windows builds or imports."""
    skipped: Mapping[str, Sequence[Skipped]]
    """What was not checked in each file."""


def _skipped_parts(path: str, result: FileResult, visibility: Visibility) -> Iterator[Skipped]:
    if visibility == Visibility.HIDDEN:
        reason = "Only other systems build or import it, judging by its name or where it is used."
        yield Skipped(path, reason)
    elif visibility == Visibility.WINDOWS_ONLY:
        yield Skipped(path, "It was written for Windows.")
    elif result.problem:
        yield Skipped(path, result.problem)
    for code in result.unknown_codes:
        yield Skipped(path, f"An ignore comment in it names the unknown code {code}.")
    if result.unparsed and visibility < Visibility.WINDOWS_ONLY:
        lines = ",".join(map(str, result.unparsed[:_MAX_LINES_SHOWN]))
        more = len(result.unparsed) - _MAX_LINES_SHOWN
        place = f"{path}:{lines} and {more} more lines" if more > 0 else f"{path}:{lines}"
        yield Skipped(place, "These lines could not be fully parsed. The rest was checked.")


def _confirmed(diagnostics: Iterable[Diagnostic], facts: set[str]) -> Iterator[Diagnostic]:
    """Yield the diagnostics of a file that the project's facts confirm, without duplicates."""
    reported = set()
    for diagnostic in sorted(diagnostics, key=lambda each: (each.start, each.rank)):
        if diagnostic.only_if and diagnostic.only_if not in facts:
            continue
        if not facts.isdisjoint(diagnostic.unless):
            continue
        family = diagnostic.code.partition("-")[0]
        if family in ("long", "format") and "long:widened" in facts:
            continue
        # One `long` may be shown to hold several things, but can be given only one new type.
        identity = (diagnostic.start, family, None if family == "long" else diagnostic.message)
        if identity not in reported:
            reported.add(identity)
            yield diagnostic


class Checker:
    """Checks a tree, and after a change checks again only what the change may affect."""

    def __init__(self, tree: SourceTree, compiler: Compiler, workers: WorkerPool) -> None:
        self._tree = tree
        self._compiler = compiler
        self._workers = workers
        self._summaries: dict[str, FileSummary] = {}
        self._results: dict[str, FileResult] = {}
        self._project: ProjectIndex | None = None
        self._contents: dict[str, bytes] = {}

    def _build_index(self, changed: Mapping[str, bytes | None]) -> ProjectIndex:
        indexed = {path: changed[path] for path in changed if language_of(path) in _INDEXED}
        for path, summary in self._workers.map(summarize_file, self._tree.root, indexed).items():
            self._summaries[path] = FileSummary() if isinstance(summary, WorkerFailure) else summary
        return build_project_index(self._tree.root, self._summaries, msvc=self._compiler != "mingw")

    def _scan(self, contents: Mapping[str, bytes]) -> None:
        sizes = {**self._tree.sources, **{path: len(data) for path, data in contents.items()}}
        # The largest go first, so that no worker is left alone with one at the end.
        largest_first = sorted(sizes, key=lambda path: -sizes[path])
        everything = {path: contents.get(path) for path in largest_first}
        changed = {
            path: content
            for path, content in everything.items()
            if path not in self._results or content is not self._contents.get(path)
        }
        project = self._build_index(changed)
        # Fixes often add includes, and that alone is not worth scanning every file again.
        is_unchanged = (
            self._project and replace(self._project, includes=project.includes) == project
        )
        stale = changed if is_unchanged else everything
        for path, result in self._workers.map(scan_file, project, stale).items():
            if isinstance(result, WorkerFailure):
                result = FileResult(problem=result.reason)
            self._results[path] = result
        self._project = project
        self._contents = dict(contents)

    def _adjust(
        self, path: str, diagnostic: Diagnostic, visibility: Visibility, scope: BuildScope
    ) -> Diagnostic | None:
        """Drop or downgrade a diagnostic, according to its file and the chosen compiler."""
        if diagnostic.msvc_only and self._compiler == "mingw":
            return None
        adjusted = apply_visibility(diagnostic, visibility)
        if not adjusted:
            return None
        if visibility in (Visibility.OPTIONAL, Visibility.FEATURE_TESTED):
            return adjusted.as_note()
        if scope.is_left_out(path):
            return replace(adjusted, message=f"{adjusted.message} {_LEFT_OUT}").as_note()
        if adjusted.severity == "error" and adjusted.msvc_only and self._compiler == "any":
            adjusted = replace(adjusted, severity="warning")
        result = self._results[path]
        if is_auxiliary(path):
            # A test or a tool in C is built only on request, and a ported build chooses which.
            is_chosen = result.knows_windows or (result.language == "c" and scope.is_ported(path))
            is_likely = adjusted.severity == "error" and not is_chosen
            adjusted = replace(adjusted, severity="warning" if is_likely else "note")
        # Such a build would have failed already, so it probably avoids this code.
        stops_build = adjusted.effect == "build" or (
            adjusted.effect == "run" and result.is_build_file
        )
        is_used = adjusted.only_if is not None  # other files show that
        is_avoided = stops_build and not is_used and scope.is_ported(path)
        is_doubtful = is_avoided or scope.may_be_unused(path)
        return adjusted.as_note(adjusted.severity == "warning" and is_doubtful)

    def check(self, contents: Mapping[str, bytes]) -> CheckResult:
        """Check the tree. `contents` has the files that differ from those on disk."""
        self._scan(contents)
        results = dict(sorted(self._results.items()))
        scope = BuildScope(self._tree, results)
        visibilities = file_visibilities({path: each.references for path, each in results.items()})
        visible = {
            path: results[path] for path in results if visibilities[path] < Visibility.HIDDEN
        }
        facts = {fact for result in visible.values() for fact in result.facts}
        all_rules()  # this registers the deductions, if only workers have run the checks
        facts |= {fact for deduce in DEDUCTIONS for fact in deduce(facts)}
        diagnostics = []
        for path, result in visible.items():
            for diagnostic in _confirmed(result.diagnostics, facts):
                if adjusted := self._adjust(path, diagnostic, visibilities[path], scope):
                    diagnostics.append(FileDiagnostic(path, adjusted))
        skipped = {
            path: list(_skipped_parts(path, result, visibilities[path]))
            for path, result in results.items()
        }
        return CheckResult(diagnostics, visible, skipped)
