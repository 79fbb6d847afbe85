"""Progress on standard error: bars on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import TYPE_CHECKING

from portwright.model.events import Event, Output, Step, Transfer
from portwright.render.plain import plain, size

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, TaskID

_WORTH_SHOWING = 10**6


class ProgressDisplay:
    def __init__(self, *, verbose: bool, quiet: bool) -> None:
        self._verbose, self._quiet = verbose, quiet
        self._bars: Progress | None = None
        self._task: TaskID
        self._lock = threading.RLock()

    @cached_property
    def _console(self) -> Console:
        """rich is imported only if there is something to show."""
        from rich.console import Console

        return Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=self._quiet)

    def __call__(self, event: Event) -> None:
        match event:
            case Step():
                self._console.out(plain(event.text), style=None if event.detail else "bold")
            case Output() if self._verbose:
                self._console.out(plain(event.text), end="")
            case Transfer() if (event.total or event.done) >= _WORTH_SHOWING:
                with self._lock:
                    self._transfer(event)

    def _transfer(self, event: Transfer) -> None:
        if event.finished:
            self.close()
            self._console.out(f"  {plain(event.name)} ({size(event.done)})", style="dim")
        elif self._bars:
            self._bars.update(self._task, completed=event.done)
        elif self._console.is_terminal:
            from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

            columns = (
                TextColumn("  {task.description}", markup=False),
                BarColumn(),
                DownloadColumn(),
            )
            self._bars = Progress(
                *columns, console=self._console, transient=True, redirect_stdout=False
            )
            self._task = self._bars.add_task(plain(event.name), total=event.total)
            self._bars.start()

    def close(self) -> None:
        if self._bars:
            self._bars.stop()
            self._bars = None
