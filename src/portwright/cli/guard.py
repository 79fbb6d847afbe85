"""`portwright guard`."""

from __future__ import annotations

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit


@click.command(short_help="Make a wheel explain its own load failures.")
@click.argument("wheel")
@shared.out_option
@shared.format_option()
def guard(wheel: str, out: str, format_: str) -> None:
    """Copy WHEEL with a small module that names the missing library or the driver that is too old.

    The module needs only the standard library, and does nothing more unless an import fails.
    """
    from portwright.workflows.guard import guard_wheel

    print_and_exit(guard_wheel(wheel, out=out), format_)
