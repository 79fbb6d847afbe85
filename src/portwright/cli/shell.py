"""`portwright shell`."""

from __future__ import annotations

from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.options import repeated
from portwright.cli.output import print_and_exit, progress_display


@click.command(short_help="Open a shell with a target's Python and compilers.")
@shared.target_option
@shared.python_option
@shared.abi_options
@shared.musl_python_option
@repeated("--library", "libraries", metavar="SPEC", help="A C library from conda-forge.")
@repeated(
    "--with", "test_requires", metavar="REQ_OR_WHEEL", help="Also install this on the target."
)
@shared.index_options
@shared.verbosity_options
def shell(**options: Any) -> None:
    """Open a shell in this folder, in which `python` is the target's CPython and `cc`, `c++` and
    `cmake` build for the target. `on-target PROGRAM` runs what they make.

    Commands may also come from standard input. The exit code is the shell's.
    """
    from portwright.workflows.shell import open_shell

    with progress_display(options) as progress:
        report = open_shell(
            settings=shared.settings_from(options),
            access=shared.access_from(options),
            progress=progress,
        )
    print_and_exit(report, "text", to_stderr=True)
