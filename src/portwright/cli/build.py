"""`portwright build`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.options import repeated
from portwright.cli.output import print_and_exit, progress_display, render_report


@click.command(short_help="Cross-compile wheels or programs, and test them on the target.")
@shared.job_options
@repeated(
    "--cuda-arch",
    "cuda_architectures",
    metavar="CC",
    help="A compute capability to compile for, such as 8.6.",
)
@repeated(
    "--cuda-env", "cuda_environment", metavar="NAME=VALUE", help="Like --env, for CUDA builds only."
)
@click.option(
    "--bundle-cuda",
    is_flag=True,
    default=None,
    help="Bundle CUDA libraries such as cuBLAS instead of requiring them.",
)
@click.option(
    "--guard", is_flag=True, default=None, help="Make wheels explain their own import failures."
)
@click.option("--profile", metavar="NAME", help="For programs: release or debug. Default: release.")
@shared.debugging_options
@shared.audit_settings_options
@repeated(
    "-C",
    "--config-setting",
    "config_settings",
    metavar="KEY=VALUE",
    help="A setting for the build backend.",
)
@repeated("--library", "libraries", metavar="SPEC", help="A C library from conda-forge.")
@click.option(
    "--auto-libraries/--no-auto-libraries",
    default=None,
    help="Fetch the libraries and tools that a build turns out to lack. Default: yes.",
)
@repeated(
    "--library-prefix",
    "library_prefixes",
    metavar="DIR",
    help="A folder with include/ and lib/ of libraries built for the target.",
)
@repeated(
    "--bundle-library",
    "bundle_libraries",
    metavar="NAME",
    help="Also bundle a library that the package loads by name, as with ctypes.",
)
@click.option("--rust-toolchain", metavar="VERSION", help="The version of Rust, such as 1.87.")
@click.option(
    "--keep-going", is_flag=True, default=None, help="List every compile error, not just the first."
)
@repeated("--build-tool", "build_tools", metavar="SPEC", help="A program from conda-forge.")
@repeated("--patch", "patches", metavar="FILE", help="A patch to apply to the copy of the source.")
@click.option(
    "--sdist", is_flag=True, default=None, help="Make the sdist too, and build the wheels from it."
)
@click.option("--test-command", metavar="COMMAND", help="Run this after the import check.")
@click.option("--no-test", is_flag=True, help="Skip testing the wheels.")
@click.option("--allow-pure", is_flag=True, default=None, help="Accept a fallback to pure Python.")
@click.option("--rebuild", is_flag=True, help="Also build jobs whose inputs are unchanged.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on a Dask cluster.")
@click.option(
    "--summary", type=click.File("a", "utf-8"), help="Append the report to this file, as Markdown."
)
@shared.target_run_options
@shared.format_option("markdown")
def build(sources: tuple[str, ...], **options: Any) -> None:
    """Build, repair and audit wheels, and test each on its target before delivering it.

    SOURCE is a folder (by default this one), an sdist, git+URL@REF, or a requirement such as
    hnswlib==0.8.0. It is never modified. A Cargo or CMake project with no Python packaging produces
    an archive of its programs. Repeat an option to give several values.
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
        click.echo(render_report(report, "markdown"), file=options["summary"])
    print_and_exit(report, options["format_"])
