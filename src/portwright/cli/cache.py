"""`portwright cache`."""

from __future__ import annotations

import click

from portwright.cli.options import format_option
from portwright.cli.output import show


@click.command(short_help="Show or clear what was downloaded.")
@click.argument("action", type=click.Choice(["list", "clear"]), default="list")
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
@format_option()
def cache(action: str, kinds: tuple[str, ...], format_: str) -> None:
    """List the cache, or clear all of it or some KINDs, as named in the list's first column.

    PORTWRIGHT_CACHE moves it.
    """
    from portwright.workflows.caching import clear_cache, list_cache

    if kinds and action == "list":
        raise click.UsageError("Only `cache clear` takes kinds.")
    show(clear_cache(*kinds) if action == "clear" else list_cache(), format_)
