"""`portwright init`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit


@click.command(short_help="Create a project's settings file and release workflow.")
@click.argument("folder", default=".")
@shared.target_option
@shared.python_option
@shared.cuda_option
@shared.abi_option
@click.option(
    "--install-from",
    metavar="SOURCE",
    help="Where the workflow installs Portwright from, as given to pip.",
)
@click.option("--force", is_flag=True, help="Overwrite existing files.")
@shared.format_option()
def init(folder: str, **options: Any) -> None:
    """Write portwright.toml and a GitHub Actions workflow that releases on each tag.

    If the project has [tool.cibuildwheel], builds will read that too.
    """
    from portwright.workflows.init import start_project

    settings = shared.settings_from(options)
    report = start_project(
        folder, settings=settings, install_from=options["install_from"], force=options["force"]
    )
    print_and_exit(report, options["format_"])
