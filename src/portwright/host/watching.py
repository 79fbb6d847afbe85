"""Being woken when something changes in some folders."""

from __future__ import annotations

import logging
import stat
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from watchfiles import watch

# An editor's save is several events. It is taken to be over after this many quiet milliseconds.
_QUIET_MS = 10
_LONGEST_BURST_MS = 500


def output_files() -> set[tuple[int, int]]:
    """Find the device and inode of each file that this process prints to, as through `tee`."""

    def identify(*paths: Path) -> Iterator[tuple[int, int, int]]:
        for path in paths:
            with suppress(OSError):
                status = path.stat()
                yield status.st_dev, status.st_ino, stat.S_IFMT(status.st_mode)

    found = set(identify(Path("/proc/self/fd/1"), Path("/proc/self/fd/2")))
    if pipes := {each for each in found if each[2] == stat.S_IFIFO}:
        for process in Path("/proc").glob("[0-9]*"):
            if not pipes.isdisjoint(identify(process / "fd/0")):
                found.update(identify(*process.glob("fd/*")))
    return {(device, inode) for device, inode, kind in found if kind == stat.S_IFREG}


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
