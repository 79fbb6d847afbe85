"""Render a report as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from click import style

from portwright.model.findings import Artifact, Finding, Report, Trial
from portwright.model.wording import truncated_list
from portwright.render.porting import describe_traits, porting_lines
from portwright.render.sanitize import one_line, sanitize
from portwright.render.sections import SECTIONS

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_NAMES_SHOWN = 4


def _finding_lines(finding: Finding, *, show_subject: bool) -> Iterator[str]:
    label = style(f"{finding.severity}[{finding.code}]", fg=_COLOURS[finding.severity], bold=True)
    yield f"{label} {one_line(finding.message)}"
    if finding.job:
        yield f"  job:  {one_line(finding.job)}"
    if finding.subject and show_subject:
        yield f"  in:   {one_line(finding.subject)}"
    if finding.path:
        location = f"{finding.path}:{finding.line}" if finding.line else finding.path
        yield f"  at:   {one_line(location)}"
    if len(finding.chain) > 2:  # the message names both ends
        yield f"  via:  {one_line(' -> '.join(finding.chain))}"
    for line in sanitize(finding.excerpt or "").splitlines():
        yield f"  {style('|', dim=True)} {line}"
    if finding.effect:
        yield f"  what: {describe_traits(finding)}"
    yield f"  hint: {one_line(finding.hint)}"
    if finding.log:
        yield f"  log:  {one_line(finding.log)}"
    yield ""


def _trial_lines(trial: Trial) -> Iterator[str]:
    if trial.passed:
        yield f"  passed on {trial.ran_on}"
    elif trial.failed:
        yield f"  failed on {trial.ran_on}"
    else:
        yield f"  not verified on {trial.ran_on}"
    if trial.unverified:
        yield f"    {one_line(trial.unverified)}"
    if trial.loaded:
        verb = "loaded" if trial.python else "started"  # a trial of programs has no Python
        yield f"    {verb} {one_line(truncated_list(trial.loaded, _NAMES_SHOWN))}"
    if trial.command and trial.passed:
        yield f"    ran {one_line(trial.command)}"


def _artifact_lines(artifact: Artifact) -> Iterator[str]:
    colour = None
    if any(trial.failed for trial in artifact.trials):
        colour = "red"
    elif artifact.trials:
        colour = "green" if artifact.tested else "yellow"
    yield style(one_line(artifact.path), fg=colour, bold=True)
    for trial in artifact.trials:
        yield from _trial_lines(trial)


def _skipped_lines(report: Report) -> Iterator[str]:
    """List what was skipped, except for reasons that are shown under a trial anyway."""
    shown = {trial.unverified for artifact in report.artifacts for trial in artifact.trials}
    for skipped in report.skipped:
        if skipped.reason not in shown:
            yield f"skipped: {one_line(skipped.what)}. {one_line(skipped.reason)}"


def render_text(report: Report) -> str:
    """Render a report with colour codes, which click.echo strips if the output is no terminal."""
    subjects = {finding.subject for finding in report.findings}
    subjects |= {str(artifact.path) for artifact in report.artifacts}
    view = report.details.get("view")  # only `check` has views
    lines: list[str] = []
    if view != "plan":
        for finding in report.findings:
            lines += _finding_lines(finding, show_subject=len(subjects) > 1)
    if "check" in report.details:
        lines += porting_lines(report, verbose=view == "all")
    else:
        lines += _skipped_lines(report)
    if "needs" not in report.details:  # that section names each artifact itself
        for artifact in report.artifacts:
            lines += _artifact_lines(artifact)
    for key, render_section in SECTIONS.items():
        if key in report.details:
            lines += render_section(report.details[key])
    return "\n".join(lines).strip("\n").replace("\n\n\n", "\n\n")
