"""Progress on standard error: bars on a terminal, and plain lines elsewhere."""

from __future__ import annotations

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn

from portwright.model.events import Event, Output, Step, Transfer
from portwright.render.plain import plain, size

_WORTH_SHOWING = 10**6


class ProgressDisplay:
    def __init__(self, *, verbose: bool, quiet: bool) -> None:
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, quiet=quiet
        )
        self._verbose = verbose
        self._bars: Progress | None = None
        self._task = TaskID(0)

    def __call__(self, event: Event) -> None:
        match event:
            case Step():
                self._console.out(plain(event.text), style="bold")
            case Output() if self._verbose:
                self._console.out(plain(event.text), end="")
            case Transfer() if (event.total or event.done) >= _WORTH_SHOWING:
                self._transfer(event)

    def _transfer(self, event: Transfer) -> None:
        if event.finished:
            self.close()
            self._console.out(f"  {plain(event.name)} ({size(event.done)})", style="dim")
        elif self._bars:
            self._bars.update(self._task, completed=event.done)
        elif self._console.is_terminal:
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
