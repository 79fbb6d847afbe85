"""`check`: find what in a source tree will break on Windows, and fix it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from portwright.check.baseline import new_findings, read_baseline, save_baseline
from portwright.check.engine import Checker, CheckResult, FileDiagnostic
from portwright.check.files import SourceTree, TreeWalker
from portwright.check.fixer import Fixer
from portwright.check.gitignore import compile_patterns
from portwright.check.plan import make_plan
from portwright.check.rule import Diagnostic
from portwright.check.rules.file_names import file_name_findings
from portwright.check.workers import WorkerPool
from portwright.host.os_errors import file_errors
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.model.events import Progress, Step, ignore_progress
from portwright.model.findings import Failure, Finding, Report, Skipped
from portwright.model.settings import Settings
from portwright.workflows.check.paths import CheckedPaths, open_checked_paths
from portwright.workflows.shared.codes import expand_code, validate_codes
from portwright.workflows.shared.context import Access, StrPath

DEFAULT_BASELINE = "portwright-baseline.json"


def _to_finding(path: str, diagnostic: Diagnostic) -> Finding:
    fix: Literal["safe", "unsafe"] | None = None
    if diagnostic.fix:
        fix = "safe" if diagnostic.fix.safe else "unsafe"
    return Finding(
        code=diagnostic.code,
        severity=diagnostic.severity,
        message=diagnostic.message,
        hint=diagnostic.hint,
        path=path,
        line=diagnostic.line,
        excerpt=diagnostic.source,
        column=diagnostic.column,
        effect=diagnostic.effect,
        compilers=diagnostic.compilers,
        fix=fix,
    )


@dataclass(frozen=True)
class _FindingFilter:
    """The paths and codes that the user asked for."""

    checked: CheckedPaths
    settings: Settings
    unsafe_fixes: bool
    not_to_fix: Collection[str]

    def includes(self, path: str | None, code: str) -> bool:
        """Return whether to report a code in a file. A code in `select` overrides `ignore`."""
        select, ignore = self.settings.select, self.settings.ignore
        if self.settings.abi == "msvc" or self.settings.compiler == "msvc":
            ignore += ("needs-msvc-abi",)
        selected = not select or any(code in expand_code(name) for name in select)
        ignored = code not in select and any(code in expand_code(name) for name in ignore)
        return selected and not ignored and self.checked.includes(path)

    def fixable(self, result: CheckResult) -> list[FileDiagnostic]:
        """Return the diagnostics whose fixes should be applied."""
        return [
            FileDiagnostic(path, diagnostic)
            for path, diagnostic in result.diagnostics
            if diagnostic.fix
            and (self.unsafe_fixes or diagnostic.fix.safe)
            and path not in self.not_to_fix
            and self.includes(path, diagnostic.code)
        ]


def _read_settings(
    checked: CheckedPaths, options: Mapping[str, object] | None, config: Path | None
) -> SettingsStack:
    try:
        file = SettingsFile.read(config) if config else SettingsFile.find(checked.root)
    except Failure as failure:
        if config or failure.finding.path != "pyproject.toml":
            raise
        file = SettingsFile()  # the file is then listed as skipped, with the reason
    return SettingsStack(options, file)


def _collect_findings(
    tree: SourceTree, result: CheckResult, extra: Sequence[Finding]
) -> list[Finding]:
    """List all findings by position. Those with the same line, code and hint count as one."""
    by_line: dict[object, Finding] = {}
    errors_first = sorted(result.diagnostics, key=lambda each: each.diagnostic.rank)
    for path, diagnostic in errors_first:
        identity = (path, diagnostic.line, diagnostic.code, diagnostic.hint)
        by_line.setdefault(identity, _to_finding(path, diagnostic))
    findings = [*file_name_findings(tree), *extra, *by_line.values()]
    marked = (replace(finding, vendored=finding.path in tree.vendored) for finding in findings)
    return sorted(marked, key=lambda f: (f.path or "", f.line or 0, f.column or 0))


def _relative_to_request(finding: Finding, checked: CheckedPaths) -> Finding:
    path = finding.path and finding.path.removeprefix(checked.prefix)
    return replace(finding, path=path, subject=None if checked.is_copy else checked.name)


def _validate_options(
    checked: CheckedPaths, *, fix: bool, diff: bool, write_baseline: bool
) -> None:
    if fix and not diff and checked.is_copy:
        message = f"{checked.name} is not a folder, so there is nothing to change in place."
        raise Failure("usage", message, "Use --diff, and pass the patch to `build --patch`.")
    if write_baseline and (diff or checked.parts):
        message = "A baseline can only be written for a whole tree, as it is on disk."
        raise Failure("usage", message, "Use --write-baseline with one folder and without --diff.")


def _baseline_path(checked: CheckedPaths, settings: Settings, *, writing: bool) -> Path | None:
    """Return the baseline to read or write, if there is one."""
    if writing and settings.select:
        message = "A baseline of selected codes would lose the entries for all other codes."
        raise Failure("usage", message, "Write it without --select.")
    if settings.baseline:
        return settings.baseline
    if checked.is_copy:
        return Path(DEFAULT_BASELINE) if writing else None
    default = checked.root / DEFAULT_BASELINE
    return default if writing or default.exists() else None


def _walk(checked: CheckedPaths, settings: Settings) -> SourceTree:
    exclude = compile_patterns(settings.exclude, "exclude")
    vendored = compile_patterns(settings.vendored, "vendored")
    return TreeWalker(checked.root, exclude, vendored, checked.tracked).walk()


def _collect_skipped(checked: CheckedPaths, tree: SourceTree, result: CheckResult) -> list[Skipped]:
    skipped = [item for item in tree.skipped if checked.includes(item.what)]
    for path, items in result.skipped.items():
        if items and checked.includes(path):
            skipped += items
    listed = {item.what for item in skipped}
    for path in sorted(checked.parts.intersection(tree.names) - tree.sources.keys() - listed):
        skipped.append(Skipped(path, "Its language is not supported."))
    if not tree.sources:
        skipped.append(Skipped(checked.name, "It has no files in a supported language."))
    return skipped


def _is_about(checked: CheckedPaths, tree: SourceTree, item: Skipped) -> bool:
    """Return whether to list a compiled file as skipped. A generated one has no place."""
    return checked.includes(item.what) or not (tree.root / item.what).exists()


def _with_failures(
    findings: Sequence[Finding], failures: Sequence[Finding], checked: CheckedPaths
) -> list[Finding]:
    """Add the errors of the builds, which no filter or baseline hides, with one for each line."""
    failures = [_relative_to_request(each, checked) for each in failures]
    failed = {(each.path, each.line) for each in failures if each.line}
    kept = (f for f in findings if f.effect != "build" or (f.path, f.line) not in failed)
    return [*kept, *failures]


def check_source(
    *paths: StrPath,
    fix: bool = False,
    unsafe_fixes: bool = False,
    diff: bool = False,
    fix_vendored: bool = False,
    online: bool = False,
    compile: bool = False,
    write_baseline: bool = False,
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Check a folder, some of its files, an sdist or a requirement.

    Nothing in it is run, except with `compile`, which builds it for Windows and for Linux.
    The summary is in the report's `details["check"]`. With `fix`, the files are changed and the
    findings are those that remain. With `diff`, nothing is changed and `details["diff"]` has the
    patch, in which bytes that are not UTF-8 are surrogate escapes.
    """
    notify = progress or ignore_progress
    details: dict[str, object] = {}
    with ExitStack() as stack:
        checked = stack.enter_context(open_checked_paths([str(p) for p in paths], access, progress))
        stack.enter_context(file_errors(checked.root))
        _validate_options(checked, fix=fix, diff=diff, write_baseline=write_baseline)
        layers = _read_settings(checked, settings, Path(config) if config else None)
        resolved = validate_codes(layers.resolve())
        baseline = _baseline_path(checked, resolved, writing=write_baseline)
        known = read_baseline(baseline) if baseline and not write_baseline else Counter()

        tree = _walk(checked, resolved)
        not_to_fix = () if fix_vendored else tree.vendored
        wanted = _FindingFilter(checked, resolved, unsafe_fixes, not_to_fix)
        notify(Step(f"Checking {checked.name}"))
        workers = stack.enter_context(closing(WorkerPool(sum(tree.sources.values()))))
        checker = Checker(tree, resolved.compiler, workers)
        result = checker.check({})

        fixer = Fixer(checked.root)
        all_written = True
        if fix or diff:
            notify(Step("Computing fixes"))
            fixed_result = fixer.run(checker, result, wanted.fixable)
            if diff:
                details["diff"] = fixer.patch().decode(errors="surrogateescape")
            else:
                all_written = fixer.write()
                result = fixed_result if all_written else checker.check(fixer.contents)

        skipped = _collect_skipped(checked, tree, result)
        from_index: list[Finding] = []
        if online:
            from portwright.workflows.check.online import check_requirements  # slow to import

            from_index, not_queried = check_requirements(result, resolved, access, progress)
            skipped += not_queried
        compiled = None
        if compile:
            from portwright.workflows.check.compile import compare_compiles  # slow to import

            compiled = compare_compiles(tree, layers, access, progress)
            comparison = compiled.comparison
            result = replace(result, diagnostics=comparison.merged_with(result.diagnostics))
            skipped += compiled.skipped
            skipped += (item for item in comparison.skipped if _is_about(checked, tree, item))
        findings = _collect_findings(tree, result, from_index)
        findings = [each for each in findings if wanted.includes(each.path, each.code)]
        if baseline and write_baseline:
            save_baseline(baseline, findings)
            new = []
        else:
            new = [_relative_to_request(each, checked) for each in new_findings(findings, known)]

    files = [f for path, f in result.files.items() if not f.problem and checked.includes(path)]
    baseline_details = None
    if baseline:
        count = len(findings) - len(new)
        baseline_details = {"path": str(baseline), "known": count, "written": write_baseline}
    suppressed = sum(file.suppressed for file in files)
    if compiled:
        by_file = compiled.comparison.suppressed
        suppressed += sum(by_file[path] for path in by_file if checked.includes(path))
        new = _with_failures(new, compiled.failures, checked)
    details["check"] = {
        "files": len(files),
        "lines": sum(file.lines for file in files),
        "compiler": resolved.compiler,
        "suppressed": suppressed,
        "baseline": baseline_details,
        "fixed": {path: dict(counts) for path, counts in fixer.counts.items() if counts},
        "compile": compiled.details if compiled else None,
        "plan": make_plan(new),
    }
    return Report(
        findings=tuple(new),
        skipped=(*skipped, *fixer.skipped),
        details=details,
        status=0 if all_written else 1,
    )
