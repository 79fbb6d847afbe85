"""Render a report as Markdown."""

from __future__ import annotations

import re
from collections.abc import Mapping

from portwright.model.findings import Report
from portwright.render.grid import markdown_grid
from portwright.render.jobs import markdown_table
from portwright.render.sanitize import one_line


def _escape(text: str) -> str:
    """Escape Markdown's syntax, and GitHub's mentions, references and maths."""
    return re.sub(r"([\\`*_\[\]<>|&#~!@$])", r"\\\1", one_line(text))


def render_markdown(report: Report) -> str:
    """Render the report's tables, and then its findings as a list."""
    jobs = report.details.get("jobs")
    lines = markdown_table(jobs, _escape) if jobs and isinstance(jobs, list) else []
    if support := report.details.get("support"):
        assert isinstance(support, Mapping)
        lines += markdown_grid(support, _escape)
    for finding in report.findings:
        lines.append(f"- **{finding.severity}:** {_escape(f'{finding.message} {finding.hint}')}")
    for skipped in report.skipped:
        lines.append(f"- **skipped:** {_escape(f'{skipped.what}. {skipped.reason}')}")
    return "\n".join(lines).rstrip()
