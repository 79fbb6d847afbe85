"""A report as Markdown."""

from __future__ import annotations

import re
from collections.abc import Mapping

from portwright.model.findings import Report
from portwright.render.grid import markdown_grid
from portwright.render.jobs import markdown_table
from portwright.render.plain import one_line


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#~!@$])", r"\\\1", one_line(text))


def render_markdown(report: Report) -> str:
    jobs = report.details.get("jobs")
    lines = markdown_table(jobs, _escaped) if jobs and isinstance(jobs, list) else []
    if support := report.details.get("support"):
        assert isinstance(support, Mapping)
        lines += markdown_grid(support, _escaped)
    lines += (f"- **{f.severity}:** {_escaped(f'{f.message} {f.hint}')}" for f in report.findings)
    lines += (f"- **skipped:** {_escaped(f'{s.what}. {s.reason}')}" for s in report.skipped)
    return "\n".join(lines).rstrip()
