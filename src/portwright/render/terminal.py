"""A report as text for a person."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, cast

from click import style

from portwright.model.findings import Artifact, Finding, Report, Trial
from portwright.render.plain import plain, size

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_NAMES_SHOWN = 4


def _finding(finding: Finding) -> Iterator[str]:
    label = style(f"{finding.severity}[{finding.code}]", fg=_COLOURS[finding.severity], bold=True)
    yield f"{label} {plain(finding.message)}".replace("\n", "\n  ")
    if finding.job:
        yield f"  job:  {plain(finding.job)}"
    if finding.path:
        yield f"  at:   {plain(finding.path)}" + (f":{finding.line}" if finding.line else "")
    for line in plain(finding.excerpt or "").splitlines():
        yield f"  {style('|', dim=True)} {line}"
    yield f"  hint: {plain(finding.hint)}"
    if finding.log:
        yield f"  log:  {plain(finding.log)}"
    yield ""


def _trial(trial: Trial) -> Iterator[str]:
    yield f"  {'passed' if trial.passed else 'failed'} on {trial.ran_on}"
    if trial.loaded:
        more = len(trial.loaded) - _NAMES_SHOWN
        names = plain(", ".join(trial.loaded[:_NAMES_SHOWN]))
        yield f"    loaded {names}" + (f" and {more} more" if more > 0 else "")
    if trial.command and trial.passed:
        yield f"    ran {plain(trial.command)}"


def _artifact(artifact: Artifact) -> Iterator[str]:
    colour = "green" if artifact.tested else "red" if artifact.trials else None
    yield style(plain(artifact.path), fg=colour, bold=True)
    for trial in artifact.trials:
        yield from _trial(trial)


def _cache(listing: Mapping[str, Any], verb: str) -> Iterator[str]:
    entries = listing["entries"]
    for kind, group in groupby(entries, lambda entry: entry["kind"]):
        rows = [(entry["name"], entry["bytes"]) for entry in group]
        if kind in ("packages", "index", "logs"):
            rows = [(f"{len(rows)} entries", sum(count for _, count in rows))]
        for name, count in rows:
            yield f"{kind:<9}{size(count):>9}  {plain(name)}"
    yield f"{size(sum(entry['bytes'] for entry in entries))} {verb} {plain(listing['folder'])}"


def render_text(report: Report) -> str:
    """The text has colour codes, which click.echo drops where they would not show."""
    lines = [line for finding in report.findings for line in _finding(finding)]
    lines += [f"skipped: {plain(item.what)}. {plain(item.reason)}" for item in report.skipped]
    lines += [line for artifact in report.artifacts for line in _artifact(artifact)]
    for key, verb in (("cache", "in"), ("cleared", "removed from")):
        if key in report.details:
            lines += _cache(cast("Mapping[str, Any]", report.details[key]), verb)
    return "\n".join(lines).rstrip("\n")
