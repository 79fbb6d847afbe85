"""`portwright plan`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display


@click.command(short_help="List the jobs that build would run.")
@shared.job_options
@shared.config_option
@shared.index_options
@shared.format_option("markdown", "matrix")
@shared.verbosity_options
def plan(sources: tuple[str, ...], **options: Any) -> None:
    """List the jobs that `build` would run for the same sources and settings.

    --format matrix prints the lines for $GITHUB_OUTPUT that the workflow from `init` reads.
    """
    import json

    from portwright.workflows.plan import plan_builds

    with progress_display(options) as progress:
        report = plan_builds(*sources, **shared.job_arguments(options), progress=progress)
    matrix = report.details["matrix"]
    if options["format_"] != "matrix":
        print_and_exit(report, options["format_"])
    if report.exit_code or not isinstance(matrix, dict):
        print_and_exit(report, "text", to_stderr=True)
    for name, rows in matrix.items():
        click.echo(f"{name}={json.dumps(rows)}")
