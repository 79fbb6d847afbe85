"""Show progress on standard error: bars on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING

import click

from portwright.host.credentials import redact
from portwright.model.events import Event, Output, Step, Transfer
from portwright.render.sanitize import one_line, sanitize
from portwright.render.sizes import format_size

if TYPE_CHECKING:
    from rich.progress import Progress

_MIN_BYTES_SHOWN = 10**6


def _start_bar(event: Transfer) -> Progress:
    # Most commands download nothing, and importing rich would be a tenth of their time.
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

    columns = TextColumn("  {task.description}", markup=False), BarColumn(), DownloadColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(one_line(event.name), total=event.total)
    bar.start()
    return bar


class ProgressDisplay:
    """The progress callback of the command line."""

    def __init__(self, *, verbose: bool, quiet: bool) -> None:
        self._verbose = verbose
        self._quiet = quiet
        self._bar: Progress | None = None
        self._lock = threading.RLock()

    def __call__(self, event: Event) -> None:
        if self._quiet:
            return
        match event:
            case Step(text, detail):
                click.secho(one_line(redact(text)), bold=not detail, err=True)
            case Output(text) if self._verbose:
                click.echo(sanitize(text), nl=False, err=True)
            case Transfer() as transfer if (transfer.total or transfer.done) >= _MIN_BYTES_SHOWN:
                with self._lock:
                    self._show_transfer(transfer)

    def _show_transfer(self, event: Transfer) -> None:
        if event.finished:
            self.close()
            click.secho(f"  {one_line(event.name)} ({format_size(event.done)})", dim=True, err=True)
        elif self._bar:
            self._bar.update(self._bar.task_ids[0], completed=event.done)
        elif sys.stderr.isatty():
            self._bar = _start_bar(event)

    def close(self) -> None:
        """Remove the download bar, if one is shown."""
        if self._bar:
            self._bar.stop()
            self._bar = None
