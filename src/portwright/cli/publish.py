"""`portwright publish`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.options import repeated
from portwright.cli.output import progress_display, show

_OWN = (
    "to",
    "url",
    "conda",
    "variant_wheels",
    "yank",
    "unyank",
    "reason",
    "upload",
    "repository_url",
)


@click.command(short_help="Turn builds into a site that pip, uv and conda can use.")
@click.argument("places", nargs=-1, metavar="[DIR]...")
@click.option("--to", metavar="SITE", help="The site's folder, which is made or added to.")
@click.option("--url", metavar="URL", help="Where the site will be served. It is remembered.")
@click.option("--conda", is_flag=True, help="Also make conda packages, and a channel.")
@click.option("--variant-wheels", is_flag=True, help="Also make PEP 825's variant wheels.")
@repeated("--yank", metavar="NAME==V", help="Keep installers from choosing a release.")
@repeated("--unyank", metavar="NAME==V", help="Undo that.")
@click.option("--reason", default="", metavar="TEXT", help="Why it is yanked.")
@click.option("--upload", is_flag=True, help="Hand what an index accepts to twine or uv.")
@click.option("--repository-url", metavar="URL", help="Where to upload. Default: the tool's own.")
@shared.audit_options
@shared.index_options
@shared.format_option()
@shared.noise_options
def publish(places: tuple[str, ...], **options: Any) -> None:
    """Audit the wheels, sdists and archives in DIR, and add them to a static site.

    The site has an index for each CUDA variant, and a front page that gives users their command.
    A published file is never replaced.
    """
    from portwright.workflows.publish import publish_site

    with progress_display(options) as progress:
        report = publish_site(
            *places,
            **{name: options[name] for name in _OWN},
            settings=shared.settings_from(options),
            config=options["config"],
            access=shared.access_from(options),
            progress=progress,
        )
    show(report, options["format_"])
