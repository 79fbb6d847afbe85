"""`portwright test`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display, standard_streams


@click.command(short_help="Import a wheel and run its tests on its target platform.")
@click.argument("wheel")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@shared.python_option
@shared.cwd_option
@shared.target_run_options
@shared.format_option()
def test(wheel: str, command: tuple[str, ...], **options: Any) -> None:
    """Install WHEEL in a clean environment on its target, import it, and then run COMMAND.

    The Python is one that the wheel's tags allow. The exit code is COMMAND's.
    """
    from portwright.workflows.test import verify_wheel

    if command and command[0].endswith(".whl"):
        raise click.UsageError("Give only one wheel. Pass its dependencies with --with.")
    with progress_display(options) as progress:
        report = verify_wheel(
            wheel,
            command,
            cwd=options["cwd"],
            settings=shared.settings_from(options),
            streams=standard_streams(options["format_"]),
            access=shared.access_from(options),
            progress=progress,
        )
    print_and_exit(report, options["format_"])
