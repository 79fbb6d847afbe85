"""`portwright check`."""

from __future__ import annotations

import sys
from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import print_and_exit, progress_display


def _flag(name: str, help: str) -> shared.Decorator:
    return click.option(name, is_flag=True, help=help)


@click.command(short_help="Find what in a source tree will break on Windows, and fix it.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@_flag("--fix", "Apply the safe fixes, which keep the behaviour on Linux.")
@_flag("--unsafe-fixes", "With --fix or --diff, include fixes that need your review.")
@_flag("--fix-vendored", "With --fix or --diff, also change third-party code.")
@_flag("--diff", "Print the fixes as a patch, and change nothing.")
@_flag("--summary", "Print only the porting plan: counts by code and folder.")
@_flag("--online", "Also query the index for requirements without Windows wheels.")
@_flag("--compile", "Also build for Windows and Linux, and compare the compiler's warnings.")
@click.option("--compiler", metavar="NAME", help="msvc, mingw, or any, which is the default.")
@shared.repeated("--select", metavar="CODE", help="Report only these codes.")
@shared.repeated("--ignore", metavar="CODE", help="Do not report these codes.")
@shared.repeated("--exclude", metavar="PATTERN", help="Skip these files, as in .gitignore.")
@click.option("--baseline", metavar="FILE", help="Do not report the findings in this file.")
@_flag("--write-baseline", "Record the current findings in the baseline.")
@shared.config_option
@shared.index_options
@shared.format_option("sarif", "github")
@shared.verbosity_options
def check(paths: tuple[str, ...], **options: Any) -> None:
    """Report what in PATH will break on Windows.

    PATH is a folder (default: the current one), files of a project, an sdist, git+URL@REF, or a
    requirement such as annoy==1.17.3. The exit code is 1 if there are errors. Only --compile runs
    any of its code.

    `portwright explain CODE` describes a finding. A `portwright: ignore[CODE]` comment suppresses
    it on one line, and portwright-baseline.json is used if it exists.
    """
    from dataclasses import replace

    from portwright.render.sanitize import sanitize
    from portwright.workflows.check import check_source

    names = (
        "fix",
        "unsafe_fixes",
        "fix_vendored",
        "diff",
        "online",
        "compile",
        "write_baseline",
        "config",
    )
    with progress_display(options) as progress:
        report = check_source(
            *paths,
            **{name: options[name] for name in names},
            settings=shared.settings_from(options),
            access=shared.access_from(options),
            progress=progress,
        )
    as_patch = options["diff"] and options["format_"] == "text"
    if as_patch:
        patch = str(report.details["diff"])
        if sys.stdout.isatty():  # keep control characters in the source away from a terminal
            patch = sanitize(patch.replace("\r\n", "\n"))
        click.echo(patch.encode(errors="surrogateescape"), nl=False)
    if options["format_"] == "text":
        if as_patch or options["summary"]:
            view = "plan"
        else:
            view = "all" if options["verbose"] else "brief"
        report = replace(report, details={**report.details, "view": view})
    print_and_exit(report, options["format_"], to_stderr=as_patch)
