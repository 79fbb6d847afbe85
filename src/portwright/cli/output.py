"""Printing reports, progress and a command's own output."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

import click

if TYPE_CHECKING:
    from portwright.model.events import Progress
    from portwright.model.findings import Report
    from portwright.workflows.steps.target_session import Streams


def show(report: Report, format_: str, *, to_stderr: bool = False) -> NoReturn:
    """Print a report and exit with its code. All but text always goes to standard output."""
    from portwright.host.credentials import redact_report
    from portwright.render.as_json import render_json
    from portwright.render.terminal import render_text

    report = redact_report(report)
    if format_ == "json":
        click.echo(render_json(report))
    elif format_ == "markdown":
        from portwright.render.markdown import render_markdown

        click.echo(render_markdown(report))
    elif format_ == "html":
        from portwright.render.grid import render_html

        click.echo(render_html(report))
    elif format_ != "text":
        from portwright.render.annotations import render_github, render_sarif

        click.echo((render_sarif if format_ == "sarif" else render_github)(report))
    elif text := render_text(report):
        click.echo(text, err=to_stderr)
    sys.exit(report.exit_code)


@contextmanager
def progress_display(options: dict[str, Any]) -> Iterator[Progress]:
    from portwright.render.progress import ProgressDisplay

    with closing(ProgressDisplay(verbose=options["verbose"], quiet=options["quiet"])) as display:
        yield display


def own_streams(format_: str) -> Streams:
    """Give a command this process's streams, but keep standard output free for JSON."""
    from portwright.workflows.steps.target_session import Streams

    def write(stream: BinaryIO, data: bytes) -> None:
        stream.write(data)
        stream.flush()

    stdout = sys.stderr if format_ == "json" else sys.stdout
    return Streams(
        stdout=lambda data: write(stdout.buffer, data),
        stderr=lambda data: write(sys.stderr.buffer, data),
        stdin=sys.stdin.fileno() if sys.stdin else None,
    )
