"""Run work on background threads: cancellable tasks, and memoised calls with prefetching."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
_MAX_PREFETCHES = 12
_STOP_TIMEOUT_SECONDS = 10
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class TaskCancelled(BaseException):
    """Unwinds a task whose result is no longer needed."""


def raise_if_cancelled() -> None:
    """Raise TaskCancelled if the current thread is a task that was told to stop."""
    if (stop := _stop.get()) and stop.is_set():
        raise TaskCancelled


class Task(Generic[V]):
    """A function running on its own thread. It can be cancelled while it waits for a process."""

    def __init__(self, work: Callable[[], V]) -> None:
        self._result = Future[V]()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], V]) -> None:
        _stop.set(self._stop)
        try:
            self._result.set_result(work())
        except BaseException as error:
            self._result.set_exception(error)

    def wait(self, seconds: float) -> bool:
        """Wait for the work to end, and return whether it has."""
        self._thread.join(seconds)
        return self._result.done()

    def result(self) -> V:
        """Wait for the work to end, and return its result or raise its exception."""
        return self._result.result()

    @staticmethod
    def stop(tasks: Collection[Task[V]]) -> None:
        """Cancel tasks, and wait for them to unwind."""
        for task in tasks:
            task._stop.set()
        for task in tasks:
            task._thread.join(_STOP_TIMEOUT_SECONDS)


class Memo(Generic[K, V]):
    """A function that runs once for each key, and can be started before its result is needed.

    It uses daemon threads, because a thread pool would make Ctrl-C wait for a stalled server.
    """

    def __init__(self, work: Callable[[K], V]) -> None:
        self._work = work
        self._results: dict[K, Future[V]] = {}
        self._started: set[K] = set()
        self._slots = threading.Semaphore(_MAX_PREFETCHES)

    def __call__(self, key: K) -> V:
        future = Future[V]()
        if self._results.setdefault(key, future) is future:  # atomic, so only one thread works
            try:
                future.set_result(self._work(key))
            except BaseException as error:
                future.set_exception(error)
        return self._results[key].result()

    def start(self, key: K) -> None:
        """Start computing a result in the background."""
        if key not in self._results and key not in self._started:
            self._started.add(key)
            threading.Thread(target=self._prefetch, args=(key,), daemon=True).start()

    def _prefetch(self, key: K) -> None:
        with self._slots, suppress(Exception):  # the caller that needs it gets the error
            self(key)
