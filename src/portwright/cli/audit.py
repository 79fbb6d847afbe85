"""`portwright audit`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display


@click.command(short_help="Check whether a package or binary will load, and what it needs.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--cpu", is_flag=True, help="Also decode the x86 instructions that it uses.")
@click.option("--tree", is_flag=True, help="Show the dependency tree.")
@shared.audit_options
@shared.index_options
@shared.format_option("sarif", "github")
@shared.verbosity_options
def audit(paths: tuple[str, ...], **options: Any) -> None:
    """Check whether each PATH will load on a clean machine. Nothing in it is run.

    PATH is a wheel, an sdist, a conda package, a zip or tar archive, a folder or a binary. The
    index is queried only when a missing library may come from a required wheel.
    """
    from portwright.workflows.audit import audit_files

    with progress_display(options) as progress:
        report = audit_files(
            *paths,
            cpu=options["cpu"],
            tree=options["tree"],
            settings=shared.settings_from(options),
            config=options["config"],
            access=shared.access_from(options),
            progress=progress,
        )
    print_and_exit(report, options["format_"])
