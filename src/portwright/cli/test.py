"""`portwright test`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import own_streams, progress_display, show


@click.command(short_help="Import a wheel, and run its tests, on its own platform.")
@click.argument("wheel")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@shared.python_option
@shared.cwd_option
@shared.common_options
@shared.format_option()
def test(wheel: str, command: tuple[str, ...], **options: Any) -> None:
    """Install WHEEL in a bare Windows environment, import it, and then run COMMAND.

    The Python is one that the wheel's name allows. The exit code is COMMAND's.
    """
    from portwright.workflows.test import verify_wheel

    if command and command[0].endswith(".whl"):
        raise click.UsageError("Give one wheel. Others that it needs go in --with.")
    with progress_display(options) as progress:
        report = verify_wheel(
            wheel,
            command,
            cwd=options["cwd"],
            settings=shared.settings_from(options),
            streams=own_streams(options["format_"]),
            access=shared.access_from(options),
            progress=progress,
        )
    show(report, options["format_"])
