"""Render a report as SARIF, or as GitHub Actions workflow commands."""

from __future__ import annotations

import json
import os
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from portwright.model.findings import Finding, Report
from portwright.render.porting import describe_traits
from portwright.render.sanitize import sanitize
from portwright.workflows.shared.codes import find_explanation


def _locate(finding: Finding) -> tuple[Path | None, str | None]:
    """Return the file on disk that a finding is about, and the member if that is an archive."""
    name = finding.subject or finding.path
    if not name:
        return None, None
    path = Path(name)
    member = None
    if finding.subject and finding.path:
        if path.is_dir():
            path /= finding.path
        elif finding.path != path.name:
            member = finding.path
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path, member


def _annotation_text(finding: Finding, member: str | None) -> str:
    """Put everything about a finding that an annotation has no field for into one string."""
    parts = [f"{member}:"] if member else []
    parts += [finding.message, finding.hint]
    if finding.effect:
        parts.append(f"({describe_traits(finding)})")
    if len(finding.chain) > 2:  # the message names both ends
        parts.append(f"Chain: {' -> '.join(finding.chain)}.")
    return " ".join(parts)


def _sarif_result(finding: Finding) -> dict[str, object]:
    path, member = _locate(finding)
    locations = []
    if path:
        uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
        region = {"startLine": finding.line or 1}
        if finding.column:
            region["startColumn"] = finding.column
        locations.append({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
    # In a SARIF message, square brackets start a link.
    text = sanitize(_annotation_text(finding, member)).replace("[", "\\[").replace("]", "\\]")
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": {"text": text},
        "locations": locations,
    }


def render_sarif(report: Report) -> str:
    """Render a SARIF 2.1.0 log with one run."""
    rules = [
        {
            "id": entry.code,
            "shortDescription": {"text": entry.summary},
            "fullDescription": {"text": entry.detail},
        }
        for entry in map(find_explanation, sorted({finding.code for finding in report.findings}))
    ]
    notices = [
        {"level": "note", "message": {"text": sanitize(f"Skipped: {item.what}. {item.reason}")}}
        for item in report.skipped
    ]
    run = {
        "tool": {
            "driver": {"name": "Portwright", "version": version("portwright"), "rules": rules}
        },
        "invocations": [
            {"executionSuccessful": report.exit_code < 2, "toolExecutionNotifications": notices}
        ],
        "columnKind": "unicodeCodePoints",
        "results": list(map(_sarif_result, report.findings)),
        "properties": dict(report.details),
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2, default=str)


def _escape(text: object, *, is_property: bool = False) -> str:
    """Percent-encode the characters that delimit a workflow command."""
    escaped = sanitize(text).replace("%", "%25").replace("\n", "%0A")
    return escaped.replace(":", "%3A").replace(",", "%2C") if is_property else escaped


def render_github(report: Report) -> str:
    """Render one `::error`, `::warning` or `::notice` line for each finding."""
    lines = []
    for finding in report.findings:
        path, member = _locate(finding)
        values = {
            "file": path.as_posix() if path else None,
            "line": finding.line,
            "title": finding.code,
            "col": finding.column,
        }
        properties = ",".join(
            f"{name}={_escape(value, is_property=True)}" for name, value in values.items() if value
        )
        level = "notice" if finding.severity == "note" else finding.severity
        lines.append(f"::{level} {properties}::{_escape(_annotation_text(finding, member))}")
    lines += [f"skipped: {_escape(item.what)}. {_escape(item.reason)}" for item in report.skipped]
    return "\n".join(lines)
