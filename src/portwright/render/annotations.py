"""A report as SARIF, and as GitHub's workflow commands."""

from __future__ import annotations

import json
import os
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from portwright.model.findings import Finding, Report
from portwright.render.plain import plain
from portwright.render.porting import traits
from portwright.workflows.steps.codes import look_up


def _place(finding: Finding) -> tuple[Path | None, str]:
    """The file on disk that a finding is about, and its text with what that leaves unsaid."""
    text = f"{finding.message} {finding.hint}"
    if finding.effect:
        text += f" ({traits(finding)})"
    if finding.chain[2:]:
        text += f" Chain: {' -> '.join(finding.chain)}."
    path = Path(name) if (name := finding.subject or finding.path) else None
    if path and finding.subject and finding.path:
        if path.is_dir():
            path /= finding.path
        elif finding.path != path.name:
            text = f"{finding.path}: {text}"
    if path and path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path, text


def _result(finding: Finding) -> dict[str, object]:
    path, text = _place(finding)
    locations = []
    if path:
        uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
        region = {"startLine": finding.line or 1}
        region |= {"startColumn": finding.column} if finding.column else {}
        locations.append({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
    # Square brackets would make a link of what follows.
    text = plain(text).replace("[", "\\[").replace("]", "\\]")
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": {"text": text},
        "locations": locations,
    }


def render_sarif(report: Report) -> str:
    rules = [
        {
            "id": entry.code,
            "shortDescription": {"text": entry.summary},
            "fullDescription": {"text": entry.detail},
        }
        for entry in map(look_up, sorted({finding.code for finding in report.findings}))
    ]
    notices = [
        {"level": "note", "message": {"text": plain(f"Skipped: {item.what}. {item.reason}")}}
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
        "results": list(map(_result, report.findings)),
        "properties": dict(report.details),
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2, default=str)


def _escaped(text: object, *, is_property: bool = False) -> str:
    escaped = plain(text).replace("%", "%25").replace("\n", "%0A")
    return escaped.replace(":", "%3A").replace(",", "%2C") if is_property else escaped


def render_github(report: Report) -> str:
    lines = []
    for finding in report.findings:
        path, text = _place(finding)
        given = {"file": path and path.as_posix(), "line": finding.line, "title": finding.code}
        given["col"] = finding.column
        properties = ",".join(f"{k}={_escaped(v, is_property=True)}" for k, v in given.items() if v)
        level = "notice" if finding.severity == "note" else finding.severity
        lines.append(f"::{level} {properties}::{_escaped(text)}")
    lines += [f"skipped: {_escaped(item.what)}. {_escaped(item.reason)}" for item in report.skipped]
    return "\n".join(lines)
