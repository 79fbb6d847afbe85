"""`portwright publish`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.options import repeated
from portwright.cli.output import print_and_exit, progress_display


@click.command(short_help="Publish builds to a static site for pip, uv and conda.")
@click.argument("places", nargs=-1, metavar="[DIR]...")
@click.option("--to", metavar="SITE", help="The site's folder. It is created or updated.")
@click.option("--url", metavar="URL", help="Where the site will be served. It is remembered.")
@click.option("--host", metavar="NAME", help="Whose limits to warn of. Default: that of --url.")
@click.option("--files-to", metavar="DIR", help="Put new files here, and only links on the site.")
@click.option("--files-url", metavar="URL", help="Where the files in --files-to will be served.")
@click.option("--conda", is_flag=True, help="Also create conda packages and a channel.")
@click.option("--variant-wheels", is_flag=True, help="Also create PEP 825 variant wheels.")
@repeated("--yank", metavar="NAME==V", help="Yank a release, so that installers skip it.")
@repeated("--unyank", metavar="NAME==V", help="Undo --yank.")
@click.option("--reason", default="", metavar="TEXT", help="The reason for --yank.")
@click.option(
    "--upload", is_flag=True, help="Upload the files that an index accepts, with twine or uv."
)
@click.option("--repository-url", metavar="URL", help="Where to upload. Default: the tool's own.")
@click.option(
    "--upload-dir",
    metavar="DIR",
    help="Copy the files that an index accepts, for another uploader.",
)
@shared.audit_options
@shared.index_options
@shared.format_option()
@shared.verbosity_options
def publish(places: tuple[str, ...], **options: Any) -> None:
    """Audit the wheels, sdists and archives in DIR, and add them to a static site.

    The site has an index for each CUDA variant, and a front page that shows the install command.
    A published file is never replaced.
    """
    from portwright.workflows.publish import publish_site

    with progress_display(options) as progress:
        report = publish_site(
            *places,
            to=options["to"],
            url=options["url"],
            conda=options["conda"],
            variant_wheels=options["variant_wheels"],
            yank=options["yank"],
            unyank=options["unyank"],
            reason=options["reason"],
            upload=options["upload"],
            repository_url=options["repository_url"],
            upload_dir=options["upload_dir"],
            files_to=options["files_to"],
            files_url=options["files_url"],
            host=options["host"],
            settings=shared.settings_from(options),
            config=options["config"],
            access=shared.access_from(options),
            progress=progress,
        )
    print_and_exit(report, options["format_"])
