"""Print reports, progress, and the output of a user's command."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

import click

if TYPE_CHECKING:
    from portwright.model.events import Progress
    from portwright.model.findings import Report
    from portwright.workflows.shared.target_session import Streams


def render_report(report: Report, format_: str) -> str:
    """Render a report with its passwords hidden. Only the chosen renderer is imported."""
    from portwright.host.credentials import redact_report

    report = redact_report(report)
    if format_ == "json":
        from portwright.render.as_json import render_json

        return render_json(report)
    if format_ == "markdown":
        from portwright.render.markdown import render_markdown

        return render_markdown(report)
    if format_ == "html":
        from portwright.render.grid import render_html

        return render_html(report)
    if format_ == "sarif":
        from portwright.render.annotations import render_sarif

        return render_sarif(report)
    if format_ == "github":
        from portwright.render.annotations import render_github

        return render_github(report)
    from portwright.render.terminal import render_text

    return render_text(report)


def print_and_exit(report: Report, format_: str, *, to_stderr: bool = False) -> NoReturn:
    """Print a report, and exit with its code. `to_stderr` applies to the text format only."""
    output = render_report(report, format_)
    if format_ != "text":
        click.echo(output)
    elif output:
        click.echo(output, err=to_stderr)
    sys.exit(report.exit_code)


@contextmanager
def progress_display(options: dict[str, Any]) -> Iterator[Progress]:
    """Yield a progress callback that honours --verbose and --quiet."""
    from portwright.cli.progress import ProgressDisplay

    with closing(ProgressDisplay(verbose=options["verbose"], quiet=options["quiet"])) as display:
        yield display


def standard_streams(format_: str) -> Streams:
    """Connect a user's command to this process's streams. JSON keeps standard output to itself."""
    from portwright.workflows.shared.target_session import Streams

    def write(stream: BinaryIO, data: bytes) -> None:
        stream.write(data)
        stream.flush()

    stdout = sys.stderr if format_ == "json" else sys.stdout
    return Streams(
        stdout=lambda data: write(stdout.buffer, data),
        stderr=lambda data: write(sys.stderr.buffer, data),
        stdin=sys.stdin.fileno() if sys.stdin else None,
    )
