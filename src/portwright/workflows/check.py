"""`check`: what in a source tree will break on Windows, and the mending of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.check.baseline import key_of, read_baseline
from portwright.check.baseline import write_baseline as save_baseline
from portwright.check.engine import Checker, CheckResult, Hazard
from portwright.check.files import Tree, Walk, patterns
from portwright.check.mending import Mending
from portwright.check.plan import make_plan
from portwright.check.rules.names import tree_findings
from portwright.check.workers import Workers
from portwright.host.context import file_errors
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.model.events import Progress, Step, unwatched
from portwright.model.findings import Failure, Finding, Report, Skipped
from portwright.model.settings import Settings
from portwright.workflows.steps.access import Access, StrPath
from portwright.workflows.steps.check_paths import CheckedPaths, open_checked_paths
from portwright.workflows.steps.codes import family, with_known_codes

DEFAULT_BASELINE = "portwright-baseline.json"


def _finding(path: str, hazard: Hazard) -> Finding:
    spot = hazard.spot
    return Finding(
        spot.code,
        spot.severity,
        spot.message,
        spot.hint,
        path,
        spot.line,
        spot.source,
        column=spot.column,
        effect=spot.effect,
        compilers="msvc" if spot.msvc_only else "all",
        fix=None if not spot.fix else "safe" if spot.fix.safe else "unsafe",
    )


@dataclass(frozen=True)
class _Selection:
    """Which of a tree's findings were asked for."""

    subject: CheckedPaths
    settings: Settings
    baseline: Counter[tuple[str, str, str]]

    def wants(self, path: str | None, code: str) -> bool:
        select, ignore = self.settings.select, self.settings.ignore
        selected = not select or any(code in family(name) for name in select)
        ignored = code not in select and any(code in family(name) for name in ignore)
        return selected and not ignored and self.subject.has(path)

    def fixable(self, outcome: CheckResult, *, unsafe: bool) -> list[Hazard]:
        return [
            Hazard(path, spot)
            for path, spot in outcome.hazards
            if spot.fix and (unsafe or spot.fix.safe) and self.wants(path, spot.code)
        ]

    def new(self, findings: Sequence[Finding]) -> Iterator[Finding]:
        left = self.baseline.copy()
        for finding in findings:
            left[key := key_of(finding.path, finding.code, finding.excerpt)] -= 1
            if left[key] < 0:
                yield finding


def _settings(
    subject: CheckedPaths, options: Mapping[str, object] | None, config: Path | None
) -> Settings:
    try:
        file = SettingsFile.read(config) if config else SettingsFile.find(subject.root)
    except Failure as failure:
        if config or failure.finding.path != "pyproject.toml":
            raise
        file = SettingsFile()  # the file is then listed as skipped, with the reason
    return with_known_codes(SettingsStack(options, file).resolve())


def _findings(tree: Tree, outcome: CheckResult, others: Sequence[Finding]) -> list[Finding]:
    """One finding of a code a line is enough to bring a reader there."""
    lines: dict[object, Finding] = {}
    for hazard in sorted(outcome.hazards, key=lambda hazard: hazard.spot.severity != "error"):
        spot = hazard.spot
        lines.setdefault(
            (hazard.path, spot.line, spot.code, spot.hint), _finding(hazard.path, hazard)
        )
    found = [*tree_findings(tree), *others, *lines.values()]
    marked = (replace(finding, vendored=finding.path in tree.vendored) for finding in found)
    return sorted(marked, key=lambda f: (f.path or "", f.line or 0, f.column or 0))


def _as_shown(finding: Finding, subject: CheckedPaths) -> Finding:
    path = (finding.path or "").removeprefix(subject.prefix)
    return replace(finding, path=path, subject=None if subject.is_copy else subject.name)


def _refuse_mixtures(fix: bool, diff: bool, write_baseline: bool, subject: CheckedPaths) -> None:
    if fix and not diff and subject.is_copy:
        message = f"{subject.name} is not a folder, so there is nothing to change in place."
        raise Failure("usage", message, "Use --diff, and give the patch to `build --patch`.")
    if write_baseline and (diff or subject.parts):
        message = "A baseline is written for a whole tree, as it is on the disk."
        raise Failure("usage", message, "Give --write-baseline one folder, and no --diff.")


def check_source(
    *paths: StrPath,
    fix: bool = False,
    unsafe_fixes: bool = False,
    diff: bool = False,
    online: bool = False,
    write_baseline: bool = False,
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Check a folder, some of its files, an sdist or a requirement. Nothing in it is run.

    The report's `details` have `check`. With `fix` the files are changed, and the findings are
    those that are left. With `diff` nothing is changed, and `details` also have the `diff`, in
    which bytes that are not UTF-8 are surrogates.
    """
    tell = progress or unwatched
    with ExitStack() as stack:
        subject = stack.enter_context(open_checked_paths([str(p) for p in paths], access, progress))
        stack.enter_context(file_errors(subject.root))
        _refuse_mixtures(fix, diff, write_baseline, subject)
        chosen = _settings(subject, settings, Path(config) if config else None)
        if write_baseline and chosen.select:
            message = "A baseline of some codes would lose the entries of the others."
            raise Failure("usage", message, "Write it without --select.")
        default = (Path() if subject.is_copy else subject.root) / DEFAULT_BASELINE
        baseline = chosen.baseline or default
        use = not write_baseline and (chosen.baseline or (not subject.is_copy and default.exists()))
        selection = _Selection(subject, chosen, read_baseline(baseline) if use else Counter())
        exclude, vendored = (patterns(getattr(chosen, k), k) for k in ("exclude", "vendored"))
        tree = Walk(subject.root, exclude, vendored, subject.tracked).tree()
        tell(Step(f"Checking {subject.name}"))
        workers = stack.enter_context(closing(Workers(sum(tree.sources.values()))))
        checker, mending = Checker(tree, chosen.compiler, workers), Mending(subject.root)
        outcome, details, is_written = checker.check({}), dict[str, object](), True
        if fix or diff:
            tell(Step("Working out the fixes"))
            mended = mending.run(
                checker, outcome, lambda o: selection.fixable(o, unsafe=unsafe_fixes)
            )
            if diff:
                details["diff"] = mending.patch().decode(errors="surrogateescape")
            else:
                is_written = mending.write()
                outcome = mended if is_written else checker.check(mending.contents)
        asked: list[Finding] = []
        skipped = [s for s in (*tree.skipped, *outcome.skipped) if subject.has(s.what)]
        if online:
            from portwright.workflows.steps.check_online import lacking_wheels

            asked = lacking_wheels(outcome, chosen, skipped, access, progress)
        found = [f for f in _findings(tree, outcome, asked) if selection.wants(f.path, f.code)]
        if write_baseline:
            save_baseline(baseline, found)
        new = [] if write_baseline else [_as_shown(f, subject) for f in selection.new(found)]
    read = [s for path, s in outcome.scans.items() if not s.problem and subject.has(path)]
    for path in sorted(subject.parts.intersection(tree.names) - tree.sources.keys()):
        skipped += [Skipped(path, "It is in no language that is read.")] * all(
            s.what != path for s in skipped
        )
    if not tree.sources:
        skipped.append(Skipped(subject.name, "It has no file in a language that is read."))
    details["check"] = {
        "files": len(read),
        "lines": sum(scan.lines for scan in read),
        "compiler": chosen.compiler,
        "suppressed": sum(scan.suppressed for scan in read),
        "baseline": {
            "path": str(baseline),
            "known": len(found) - len(new),
            "written": write_baseline,
        }
        if use or write_baseline
        else None,
        "fixed": {path: dict(counts) for path, counts in mending.counts.items() if counts},
        "plan": make_plan(new),
    }
    return Report(tuple(new), (), (*skipped, *mending.skipped), details, int(not is_written))
