"""`portwright repair`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display


@click.command(short_help="Bundle a wheel's missing libraries.")
@click.argument("wheel")
@shared.out_option
@shared.repeated("--add-path", "add_paths", metavar="DIR", help="Look for libraries here first.")
@shared.audit_options
@shared.index_options
@shared.format_option()
@shared.verbosity_options
def repair(wheel: str, **options: Any) -> None:
    """Write a copy of WHEEL with the libraries that it needs, under unique names.

    The copy is audited, and written only if it has no errors. The GPU driver, the system's
    libraries and debug runtimes are never bundled.
    """
    from portwright.workflows.repair import repair_wheel

    with progress_display(options) as progress:
        report = repair_wheel(
            wheel,
            out=options["out"],
            add_paths=options["add_paths"],
            settings=shared.settings_from(options),
            config=options["config"],
            access=shared.access_from(options),
            progress=progress,
        )
    print_and_exit(report, options["format_"])
