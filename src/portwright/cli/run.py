"""`portwright run`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display, standard_streams


@click.command(
    short_help="Run a command on a target, with the target's CPython.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@shared.target_option
@shared.python_option
@shared.cwd_option
@click.option("--gdb", is_flag=True, help="Run it under gdb, stopped at its start.")
@shared.target_run_options
@shared.format_option()
def run(command: tuple[str, ...], **options: Any) -> None:
    """Run COMMAND in a clean environment on the target, and pass on its streams and exit code.

    `python` is the target's CPython, the scripts of --with packages are on PATH, and a program for
    the target runs directly.
    """
    from portwright.workflows.run import run_command

    with progress_display(options) as progress:
        report = run_command(
            command,
            cwd=options["cwd"],
            settings=shared.settings_from(options),
            streams=standard_streams(options["format_"]),
            gdb=options["gdb"],
            access=shared.access_from(options),
            progress=progress,
        )
    print_and_exit(report, options["format_"], to_stderr=True)
