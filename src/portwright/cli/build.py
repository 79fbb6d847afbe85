"""`portwright build`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.options import repeated
from portwright.cli.output import progress_display, show


@click.command(short_help="Build wheels or programs for other platforms, and test them there.")
@shared.job_options
@repeated(
    "--cuda-arch", "cuda_architectures", metavar="CC", help="A GPU to compile for, such as 8.6."
)
@repeated(
    "--cuda-env", "cuda_environment", metavar="NAME=VALUE", help="As --env, for CUDA builds alone."
)
@click.option(
    "--bundle-cuda",
    is_flag=True,
    default=None,
    help="Ship cuBLAS and the like, in place of requiring them.",
)
@click.option(
    "--guard", is_flag=True, default=None, help="Have wheels say why, when they can't be loaded."
)
@click.option("--profile", metavar="NAME", help="For programs: release, the default, or debug.")
@shared.verdict_options
@repeated(
    "-C", "--config-setting", "config_settings", metavar="KEY=VALUE", help="For the build backend."
)
@repeated("--library", "libraries", metavar="SPEC", help="A C library from conda-forge.")
@repeated("--build-tool", "build_tools", metavar="SPEC", help="A program from conda-forge.")
@repeated("--patch", "patches", metavar="FILE", help="A patch for the copy of the source.")
@click.option("--test-command", metavar="COMMAND", help="Run this after the import check.")
@click.option("--no-test", is_flag=True, help="Deliver the wheels untested.")
@click.option("--allow-pure", is_flag=True, default=None, help="Accept a fall-back to pure Python.")
@click.option("--rebuild", is_flag=True, help="Build even the jobs whose inputs are unchanged.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on a Dask cluster.")
@click.option(
    "--summary", type=click.File("a", "utf-8"), help="Add the report to this file, as Markdown."
)
@shared.common_options
@shared.format_option("markdown")
def build(sources: tuple[str, ...], **options: Any) -> None:
    """Build, repair and audit wheels, and test each on its target before delivering it.

    SOURCE is a folder (by default this one), an sdist, git+URL@REF, or a requirement such as
    hnswlib==0.8.0. It is never changed. A Cargo or CMake project with no Python packaging gives an
    archive of its programs. Repeat an option to give several values.
    """
    from portwright.workflows.build import build_wheels

    with progress_display(options) as progress:
        report = build_wheels(
            *sources,
            **shared.job_arguments(options),
            test=not options["no_test"],
            rebuild=options["rebuild"],
            scheduler=options["scheduler"],
            progress=progress,
        )
    if options["summary"]:
        from portwright.host.credentials import redact_report
        from portwright.render.markdown import render_markdown

        click.echo(render_markdown(redact_report(report)), file=options["summary"])
    show(report, options["format_"])
