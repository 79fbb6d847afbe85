"""A report as text for a person."""

from __future__ import annotations

from collections.abc import Iterator

from click import style

from portwright.model.findings import Artifact, Finding, Report, Trial
from portwright.render.plain import one_line, plain
from portwright.render.porting import porting_lines, traits
from portwright.render.sections import SECTIONS

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_NAMES_SHOWN = 4


def _finding(finding: Finding, *, several: bool) -> Iterator[str]:
    label = style(f"{finding.severity}[{finding.code}]", fg=_COLOURS[finding.severity], bold=True)
    yield f"{label} {one_line(finding.message)}"
    if finding.job:
        yield f"  job:  {one_line(finding.job)}"
    if finding.subject and several:
        yield f"  in:   {one_line(finding.subject)}"
    if finding.path:
        yield f"  at:   {one_line(finding.path)}" + (f":{finding.line}" if finding.line else "")
    if finding.chain[2:]:
        yield f"  via:  {one_line(' -> '.join(finding.chain))}"
    for line in plain(finding.excerpt or "").splitlines():
        yield f"  {style('|', dim=True)} {line}"
    if finding.effect:
        yield f"  what: {traits(finding)}"
    yield f"  hint: {one_line(finding.hint)}"
    if finding.log:
        yield f"  log:  {one_line(finding.log)}"
    yield ""


def _trial(trial: Trial) -> Iterator[str]:
    verdict = "passed" if trial.passed else "failed" if trial.failed else "not verified"
    yield f"  {verdict} on {trial.ran_on}"
    if trial.unverified:
        yield f"    {one_line(trial.unverified)}"
    if trial.loaded:
        more = len(trial.loaded) - _NAMES_SHOWN
        names = one_line(", ".join(trial.loaded[:_NAMES_SHOWN]))
        yield f"    {'loaded' if trial.python else 'started'} {names}" + (
            f" and {more} more" if more > 0 else ""
        )
    if trial.command and trial.passed:
        yield f"    ran {one_line(trial.command)}"


def _artifact(artifact: Artifact) -> Iterator[str]:
    colour = None
    if any(trial.failed for trial in artifact.trials):
        colour = "red"
    elif artifact.trials:
        colour = "green" if artifact.tested else "yellow"
    yield style(one_line(artifact.path), fg=colour, bold=True)
    for trial in artifact.trials:
        yield from _trial(trial)


def render_text(report: Report) -> str:
    """The text has colour codes, which click.echo drops where they would not show."""
    several = (
        len({f.subject for f in report.findings} | {str(a.path) for a in report.artifacts}) > 1
    )
    lines = [line for finding in report.findings for line in _finding(finding, several=several)]
    if "check" in report.details:
        view = report.details.get("view")
        lines = [*(lines if view != "plan" else ()), *porting_lines(report, verbose=view == "all")]
    else:
        beside_trials = {t.unverified for artifact in report.artifacts for t in artifact.trials}
        skipped = (s for s in report.skipped if s.reason not in beside_trials)
        lines += [f"skipped: {one_line(s.what)}. {one_line(s.reason)}" for s in skipped]
    if "needs" not in report.details:
        lines += [line for artifact in report.artifacts for line in _artifact(artifact)]
    for key, section in SECTIONS.items():
        if key in report.details:
            lines += section(report.details[key])
    return "\n".join(lines).strip("\n").replace("\n\n\n", "\n\n")
