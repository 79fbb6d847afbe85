"""`portwright explain`."""

from __future__ import annotations

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit


@click.command(
    short_help="Explain a finding's code or a Windows error number.",
    context_settings={"ignore_unknown_options": True},  # a status may be negative
)
@click.argument("code", required=False)
@shared.format_option()
def explain(code: str | None, format_: str) -> None:
    """Explain CODE, such as missing-dll or 0xc0000135. Without CODE, list all codes."""
    from portwright.workflows.explain import explain_code

    print_and_exit(explain_code(code), format_)
