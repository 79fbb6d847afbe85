"""The `portwright install` command."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display


@click.command(short_help="Install the build that fits this machine.")
@click.argument("requirements", nargs=-1, metavar="REQ...")
@shared.requirement_options
@shared.interpreter_option
@shared.gpu_options
@click.option("--installer", type=click.Choice(["pip", "uv"]), help="Default: pip if installed.")
@click.option("--dry-run", is_flag=True, help="Only say what would be installed, and why.")
@shared.index_options
@shared.format_option()
@shared.verbosity_options
def install(requirements: tuple[str, ...], **options: Any) -> None:
    """Install the best builds that this machine's driver and GPU can run, using pip or uv.

    It warns whenever it chooses a CPU build, or a release that is not the newest.
    """
    from portwright.workflows.install import install_packages

    keys = (
        "files",
        "constraints",
        "python",
        "cuda",
        "driver",
        "gpus",
        "pre",
        "installer",
        "dry_run",
    )
    with progress_display(options) as progress:
        report = install_packages(
            *requirements,
            access=shared.access_from(options),
            progress=progress,
            **{key: options[key] for key in keys},
        )
    print_and_exit(report, options["format_"])
