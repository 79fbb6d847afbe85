"""Work that is begun early, done once, and waited for when it is needed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
_AT_ONCE = 12
_STOPPING_SECONDS = 10
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class Stopped(BaseException):
    """Unwinds a task whose result is no longer wanted."""


def end_if_stopped() -> None:
    if (stop := _stop.get()) and stop.is_set():
        raise Stopped


class Task(Generic[V]):
    """Work on a thread of its own, which can be stopped while it waits for a process."""

    def __init__(self, work: Callable[[], V]) -> None:
        self._result, self._stop = Future[V](), threading.Event()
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
        return self._result.result()

    @staticmethod
    def stop(tasks: Collection[Task[V]]) -> None:
        for task in tasks:
            task._stop.set()
        for task in tasks:
            task._thread.join(_STOPPING_SECONDS)


class Memo(Generic[K, V]):
    """On daemon threads: a pool would make Ctrl-C wait for a stalled server."""

    def __init__(self, work: Callable[[K], V]) -> None:
        self._work, self._results = work, dict[K, Future[V]]()
        self._started, self._slots = set[K](), threading.Semaphore(_AT_ONCE)

    def __call__(self, key: K) -> V:
        own = Future[V]()
        if self._results.setdefault(key, own) is own:
            try:
                own.set_result(self._work(key))
            except BaseException as error:
                own.set_exception(error)
        return self._results[key].result()

    def start(self, key: K) -> None:
        if key not in self._results and key not in self._started:
            self._started.add(key)
            threading.Thread(target=self._early, args=(key,), daemon=True).start()

    def _early(self, key: K) -> None:
        with self._slots, suppress(Exception):  # it is raised again for whoever asks
            self(key)
