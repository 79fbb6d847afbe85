"""Being woken when something changes in some folders."""

from __future__ import annotations

import logging
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from watchfiles import watch

# An editor's save is several events. It is taken to be over after this many quiet milliseconds.
_QUIET_MS = 10
_LONGEST_BURST_MS = 500


class FolderWatcher:
    """Sets an event when a file in one of the folders changes.

    It says only when to look. Events can be lost, as on a network drive or past the system's limit
    on watches, so its user must also look from time to time.
    """

    def __init__(self, changed: threading.Event) -> None:
        self._changed = changed
        self._folders: frozenset[Path] = frozenset()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        logging.getLogger("watchfiles").addHandler(logging.NullHandler())

    def watch(self, folders: Collection[Path]) -> None:
        """Watch just these folders, and none of their subfolders."""
        if frozenset(folders) == self._folders:
            return
        self.close()
        self._folders = frozenset(folders)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        bursts = watch(
            *filter(Path.is_dir, self._folders),
            watch_filter=None,
            debounce=_LONGEST_BURST_MS,
            step=_QUIET_MS,
            stop_event=self._stop,
            recursive=False,
            raise_interrupt=False,
            ignore_permission_denied=True,
        )
        with suppress(OSError, RuntimeError, ValueError):
            for _ in bursts:
                self._changed.set()

    def close(self) -> None:
        """Stop watching."""
        self._stop.set()
        if self._thread:
            self._thread.join()
