"""`portwright cache`."""

from __future__ import annotations

import click

from portwright.cli.options import format_option
from portwright.cli.output import print_and_exit


@click.command(short_help="List, clear or prune the cache.")
@click.argument("action", type=click.Choice(["list", "clear", "prune"]), default="list")
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
@click.option(
    "--max-size",
    metavar="SIZE",
    help="The size to prune to. Default: PORTWRIGHT_CACHE_SIZE, or 20GB.",
)
@format_option()
def cache(action: str, kinds: tuple[str, ...], max_size: str | None, format_: str) -> None:
    """List the cache, or clear all of it or some KINDs, as named in the list's first column.

    prune removes the least recently used entries. PORTWRIGHT_CACHE sets the cache's folder.
    """
    from portwright.workflows.cache import clear_cache, list_cache, prune_cache

    if kinds and action != "clear":
        raise click.UsageError("Only `cache clear` takes kinds.")
    if max_size is not None and action != "prune":
        raise click.UsageError("Only `cache prune` takes --max-size.")
    if action == "prune":
        report = prune_cache(max_size)
    elif action == "clear":
        report = clear_cache(*kinds)
    else:
        report = list_cache()
    print_and_exit(report, format_)
