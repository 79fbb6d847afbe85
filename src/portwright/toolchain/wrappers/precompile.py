"""Compiling, on idle CPUs, the files that a build is expected to ask for.

Only the compile cache keeps the results. The build's own calls still run, in its own order, and
see their own failures, so a wrong guess costs time and nothing else.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress

from portwright.host.process import usable_cpus
from portwright.model.findings import Failure

COMPILE_SLOTS = threading.Semaphore(usable_cpus())
"""Held by each compile that runs beside others, whichever job it is for."""


class Precompiler:
    """A queue of compiles that background threads work through."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, Callable[[], object]] = {}
        self._started: dict[Hashable, threading.Event] = {}
        self._lock = threading.Lock()

    def expect(self, work: Mapping[Hashable, Callable[[], object]]) -> None:
        """Replace the queued work that has not started, and start threads for it."""
        with self._lock:
            self._waiting = {key: each for key, each in work.items() if key not in self._started}
        for _ in range(min(len(work), usable_cpus())):
            threading.Thread(target=self._work, daemon=True).start()

    def wait_for(self, key: Hashable) -> None:
        """Wait for a piece of work if it has started. Otherwise remove it from the queue."""
        with self._lock:
            self._waiting.pop(key, None)
            done = self._started.get(key)
        if done:
            done.wait()

    def _work(self) -> None:
        while self._waiting:
            with COMPILE_SLOTS:
                with self._lock:
                    key = next(iter(self._waiting), None)
                    if key is None:
                        return
                    work = self._waiting.pop(key)
                    done = threading.Event()
                    self._started[key] = done
                try:
                    with suppress(Failure, OSError):  # the build's own call will meet it again
                        work()
                finally:
                    done.set()
