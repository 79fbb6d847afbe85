"""`portwright stub`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit


@click.command(short_help="Make an sdist that tells pip users why there is no wheel for them.")
@click.argument("places", nargs=-1, metavar="[WHEEL_OR_DIR]...")
@click.option("-m", "--message", default="", metavar="TEXT", help="Your own explanation.")
@shared.out_option
@shared.index_options
@shared.format_option()
def stub(places: tuple[str, ...], **options: Any) -> None:
    """Write a stub sdist for each release among the wheels, by default those in --out.

    Where no wheel matches, pip then fails with your message and the platforms that are supported. A
    release that has a real sdist, beside its wheels or on the index, gets none.
    """
    from portwright.workflows.stub import make_stubs

    access = shared.access_from(options)
    report = make_stubs(*places, message=options["message"], out=options["out"], access=access)
    print_and_exit(report, options["format_"])
