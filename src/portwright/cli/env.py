"""`portwright env`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display


@click.command(short_help="Export the toolchain for Bazel, Make or another build system.")
@shared.target_option
@shared.python_option
@click.option("-o", "--out", metavar="DIR", help="Where to write the files. Default: the cache.")
@shared.repeated("--cuda", metavar="VERSION", help="Add nvcc and this CUDA toolkit.")
@shared.abi_options
@shared.macos_sdk_option
@click.option("--rust", is_flag=True, help="Add Rust, even with no Cargo.toml in this folder.")
@shared.repeated("--library", "libraries", metavar="SPEC", help="A conda-forge package to link to.")
@shared.index_options
@shared.format_option()
@shared.verbosity_options
def env(**options: Any) -> None:
    """Print the variables that make a build on this machine cross-compile for the target.

    Use it as `eval "$(portwright env --target win_amd64)"`. The comments name the files for CMake,
    Meson, Cargo and Bazel.
    """
    from portwright.workflows.env import export_toolchain

    with progress_display(options) as progress:
        report = export_toolchain(
            out=options["out"],
            rust=options["rust"],
            settings=shared.settings_from(options),
            access=shared.access_from(options),
            progress=progress,
        )
    print_and_exit(report, options["format_"])
