"""`portwright check`."""

from __future__ import annotations

import sys
from typing import Any

import click

from portwright.cli import options as shared
from portwright.cli.output import progress_display, show


def _flag(name: str, help: str) -> shared.Decorator:
    return click.option(name, is_flag=True, help=help)


@click.command(short_help="Find what in a source tree will break on Windows, and mend it.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@_flag("--fix", "Apply the fixes that keep behaviour on Linux.")
@_flag("--unsafe-fixes", "With --fix or --diff, also those that need your review.")
@_flag("--diff", "Print the fixes as a patch, and change nothing.")
@_flag("--summary", "Print only the plan: counts by kind and folder.")
@_flag("--online", "Also ask the index which requirements lack Windows wheels.")
@click.option("--compiler", metavar="NAME", help="msvc, mingw, or any, which is the default.")
@shared.repeated("--select", metavar="CODE", help="Only the findings of these codes.")
@shared.repeated("--ignore", metavar="CODE", help="Leave out the findings of these codes.")
@shared.repeated("--exclude", metavar="PATTERN", help="Files not to read, as in .gitignore.")
@click.option("--baseline", metavar="FILE", help="Leave out the findings that this file has.")
@_flag("--write-baseline", "Record today's findings in the baseline.")
@shared.config_option
@shared.index_options
@shared.format_option("sarif", "github")
@shared.noise_options
def check(paths: tuple[str, ...], **options: Any) -> None:
    """Say what in PATH will break on Windows. Nothing is compiled, and nothing in it is run.

    PATH is a folder (by default this one), files of a project, an sdist, git+URL@REF, or a
    requirement such as annoy==1.17.3. The exit code is 1 if a finding is an error.

    `portwright explain CODE` says more of a finding. A comment `portwright: ignore[CODE]` silences
    a line, and portwright-baseline.json is used if it exists.
    """
    from dataclasses import replace

    from portwright.render.plain import plain
    from portwright.workflows.check import check_source

    names = ("fix", "unsafe_fixes", "diff", "online", "write_baseline", "config")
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
        patch = plain(patch.replace("\r\n", "\n")) if sys.stdout.isatty() else patch
        click.echo(patch.encode(errors="surrogateescape"), nl=False)
    if options["format_"] == "text":
        view = (
            "plan" if as_patch or options["summary"] else "all" if options["verbose"] else "brief"
        )
        report = replace(report, details={**report.details, "view": view})
    show(report, options["format_"], to_stderr=as_patch)
