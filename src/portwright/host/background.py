"""Work that is begun early, done once, and waited for when it is needed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
_AT_ONCE = 12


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
