"""Render a report as one JSON object."""

from __future__ import annotations

import json
from dataclasses import asdict

from portwright.model.findings import Report

SCHEMA = 1


def render_json(report: Report) -> str:
    """Render the keys that every report has, and then the command's own."""
    document = {
        "schema": SCHEMA,
        "findings": [asdict(finding) for finding in report.findings],
        "artifacts": [{**asdict(each), "tested": each.tested} for each in report.artifacts],
        "skipped": [asdict(skipped) for skipped in report.skipped],
        **report.details,
    }
    return json.dumps(document, indent=2, default=str)
