"""`portwright dev`."""

from __future__ import annotations

import sys
from contextlib import closing
from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.errors import INTERRUPTED
from portwright.cli.options import repeated
from portwright.cli.output import progress_display, render_report, standard_streams


class _WithCommand(click.Command):
    """Takes all that follows `--` as the command, since SOURCE before it is optional."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        if end == len(args) and not ctx.resilient_parsing and {"-h", "--help"}.isdisjoint(args):
            raise click.UsageError("Give the command after --, as in `dev -- pytest`.", ctx)
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


@click.command(cls=_WithCommand, short_help="Rebuild and run a command at each saved change.")
@click.argument("source", default=".", metavar="[SOURCE]")
@shared.target_option
@shared.python_option
@shared.abi_options
@shared.cibuildwheel_option
@shared.debugging_options
@click.option("--profile", metavar="NAME", help="For programs: release or debug. Default: release.")
@shared.config_option
@repeated(
    "-C",
    "--config-setting",
    "config_settings",
    metavar="KEY=VALUE",
    help="A setting for the build backend.",
)
@repeated("--library", "libraries", metavar="SPEC", help="A C library from conda-forge.")
@shared.target_run_options
@click.pass_context
def dev(ctx: click.Context, /, source: str, **options: Any) -> None:
    """Build the project in the folder SOURCE, run COMMAND on the target, and do both again at each
    saved change, until interrupted.

    Only what has changed is built again. COMMAND runs in a copy of the project, so the folder is
    never written to. Its output goes to standard output, and all else to standard error.
    """
    from portwright.workflows.dev import watch_project

    with progress_display(options) as progress:
        rounds = watch_project(
            ctx.meta["command"],
            source,
            settings=shared.settings_from(options),
            config=options["config"],
            streams=standard_streams("text"),
            access=shared.access_from(options),
            progress=progress,
        )
        try:
            with closing(rounds):
                for report in rounds:
                    click.echo(render_report(report, "text"), err=True)
        except KeyboardInterrupt:  # which is the usual way to end it, and no error
            sys.exit(INTERRUPTED)
