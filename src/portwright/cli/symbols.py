"""`portwright symbols`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display


@click.command(short_help="Find the source line of a user's crash, or export a build's symbols.")
@click.argument("artifact")
@click.argument("addresses", nargs=-1, metavar="[MODULE+OFFSET]...")
@click.option("-o", "--out", metavar="DIR", help="Copy the file of symbols into this folder.")
@shared.verbosity_options
@shared.format_option()
def symbols(artifact: str, addresses: tuple[str, ...], **options: Any) -> None:
    """Show the file with the symbols of ARTIFACT, a wheel or an archive that `build` made.

    It has a PDB for each Windows binary. For each address, such as demo.pyd+0x13d7, the function,
    file and line are shown too.
    """
    from portwright.workflows.symbols import read_symbols

    with progress_display(options) as progress:
        report = read_symbols(
            artifact,
            addresses,
            out=options["out"],
            progress=progress,
        )
    print_and_exit(report, options["format_"])
