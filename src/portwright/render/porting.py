"""Render `check`'s report as text: what was skipped, the porting plan and the totals."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from click import style

from portwright.model.findings import Finding, Report, Skipped
from portwright.render.sanitize import one_line

_STAGES = {"build": "Make it build", "run": "Make it run", "silent": "Stop silent corruption"}
_EFFECTS = {
    "build": "breaks the build",
    "run": "fails at run time",
    "silent": "silently corrupts data",
}
_FIXES = {"safe": "fixable with --fix", "unsafe": "fixable with --fix --unsafe-fixes"}
_MAX_LISTED = 3


def describe_traits(finding: Finding) -> str:
    """Describe a finding of `check`: its effect, the compilers it affects, and its fix."""
    if not finding.effect:
        return ""
    parts = [_EFFECTS[finding.effect]]
    only = {"msvc": "MSVC only", "mingw": "MinGW only"}
    parts.append(only.get(finding.compilers or "", "every compiler"))
    if finding.vendored:
        parts.append("vendored code")
    if finding.fix:
        parts.append(_FIXES[finding.fix] + (" --fix-vendored" if finding.vendored else ""))
    return "; ".join(parts)


def _count(number: int, noun: str, plural: str | None = None) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def _skipped_lines(skipped: Sequence[Skipped], *, verbose: bool) -> Iterator[str]:
    """List what was skipped, collapsing many items with the same reason into one line."""
    by_reason = defaultdict(list)
    for item in skipped:
        by_reason[item.reason].append(item.what)
    for reason, places in by_reason.items():
        if verbose or len(places) <= _MAX_LISTED:
            yield from (one_line(f"skipped: {place}. {reason}") for place in places)
        else:
            others = f"{len(places) - 1:,} others (use -v to list them)"
            yield one_line(f"skipped: {places[0]} and {others}. {reason}")


def _plan_entry_lines(entry: Mapping[str, Any]) -> Iterator[str]:
    total = entry["count"]
    yield f"  {total:>6,}  {style(entry['code'], bold=True)}: {entry['summary']}"
    shares = {
        "MSVC only": entry["msvc_only"],
        "vendored": entry["vendored"],
        "with a fix": entry["safe_fixes"] + entry["unsafe_fixes"],
    }
    notes = [_count(entry["files"], "file")]
    for label, number in shares.items():
        if number:
            notes.append(f"all {label}" if number == total else f"{number:,} {label}")
    folders = [f"{name} {number:,}" for name, number in entry["folders"].items()]
    places = ", ".join(folders[:_MAX_LISTED])
    if len(folders) > _MAX_LISTED:
        places += f" and {_count(len(folders) - _MAX_LISTED, 'more folder')}"
    yield one_line(f"{'':10}{'; '.join(notes)}: {places}")


def _checked_line(report: Report, summary: Mapping[str, Any]) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    found = [
        _count(severities[name], name) for name in ("error", "warning", "note") if severities[name]
    ]
    size = f"{_count(summary['files'], 'file')}, {_count(summary['lines'], 'line')}"
    line = style(f"Checked {size}: {', '.join(found) or 'nothing found'}.", bold=True)
    if summary["suppressed"]:
        line += f" {summary['suppressed']:,} suppressed by comments."
    return line


def _compiled_line(builds: Mapping[str, Mapping[str, Any]]) -> str:
    parts = []
    for system, build in builds.items():
        outcome = "" if build["built"] else ", whose build failed"
        parts.append(f"{_count(build['sources'], 'file')} for {system.title()}{outcome}")
    return f"Compiled {'; '.join(parts)}."


def _total_lines(report: Report, summary: Mapping[str, Any]) -> Iterator[str]:
    is_diff = "diff" in report.details
    fixed = sum(sum(codes.values()) for codes in summary["fixed"].values())
    if fixed:
        verb = "The patch has" if is_diff else "Applied"
        yield f"{verb} {_count(fixed, 'fix', 'fixes')} in {_count(len(summary['fixed']), 'file')}."
    if baseline := summary["baseline"]:
        verb = "Recorded" if baseline["written"] else "Ignored"
        yield one_line(f"{verb} {_count(baseline['known'], 'finding')} in {baseline['path']}.")
    if summary["compile"]:
        yield _compiled_line(summary["compile"])
    yield _checked_line(report, summary)
    may_stop_build = any(finding.effect == "build" for finding in report.findings)
    if may_stop_build and not report.exit_code and not summary["compile"]:
        yield "Some of these stop the build if it uses their code. --compile finds out, for MinGW."
    fixable = Counter(finding.fix for finding in report.findings if not finding.vendored)
    offers = []
    if fixable["safe"] and not is_diff:
        offers.append(f"{fixable['safe']:,} fixable with --fix")
    if fixable["unsafe"]:
        offers.append(f"{fixable['unsafe']:,} fixable with --unsafe-fixes, which need review")
    vendored = sum(bool(finding.fix) and finding.vendored for finding in report.findings)
    if vendored and not (is_diff and fixed):
        offers.append(f"{vendored:,} in vendored code fixable with --fix-vendored")
    if offers:
        yield "; ".join(offers) + "."


def porting_lines(report: Report, *, verbose: bool) -> Iterator[str]:
    """Yield the lines that follow the findings in `check`'s report."""
    summary: Any = report.details["check"]
    yield from _skipped_lines(report.skipped, verbose=verbose)
    stages = groupby(summary["plan"], lambda entry: entry["effect"])
    for number, (effect, entries) in enumerate(stages, 1):
        yield ""
        yield style(f"{number}. {_STAGES[effect]}", bold=True)
        for entry in entries:
            yield from _plan_entry_lines(entry)
    yield ""
    yield from _total_lines(report, summary)
