"""Run a function on many files in child processes, so that a crash or a hang costs one file."""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from portwright.host.process import usable_cpus

TIMEOUT_SECONDS = 60
_MAX_WORKERS = 8
_BYTES_PER_WORKER = 200_000
_T = TypeVar("_T")
_Files = Mapping[str, bytes | None]
"""Each file's path, with its content if that differs from the file on disk."""


@dataclass(frozen=True)
class WorkerFailure:
    """Returned in place of the result for a file that caused an error, a crash or a timeout."""

    reason: str


def _attempt(function: Callable[..., _T], *arguments: object) -> _T | WorkerFailure:
    try:
        return function(*arguments)
    except Exception as error:
        if os.environ.get("PORTWRIGHT_TRACEBACK"):
            raise
        return WorkerFailure(f"Internal error: {type(error).__name__}: {error}")


class _Worker:
    """One child process, which is started on first use and restarted after a crash."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._task: object = None

    def call(
        self, task: tuple[Callable[..., Any], object], path: str, content: bytes | None
    ) -> Any:
        """Run a task on one file. The task is large, so it is sent only when it changes."""
        if not self._process:
            # -P keeps the current folder off sys.path, so that no checked code is imported.
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
            env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env)
        process = self._process
        assert process.stdin and process.stdout
        timer = threading.Timer(TIMEOUT_SECONDS, process.kill)
        timer.start()
        try:
            pickle.dump((None if task is self._task else task, path, content), process.stdin)
            process.stdin.flush()
            self._task = task
            return pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.stop()
            return WorkerFailure(
                f"The parser crashed, or took more than {TIMEOUT_SECONDS} seconds."
            )
        finally:
            timer.cancel()

    def stop(self) -> None:
        """Kill the process, if it is running."""
        if process := self._process:
            self._process = self._task = None
            process.kill()
            # Leaving the block closes the pipes and waits for the process.
            with suppress(OSError, ValueError), process:
                pass


class WorkerPool:
    """Child processes, as many as the size of the tree and the number of CPUs justify."""

    def __init__(self, total_bytes: int) -> None:
        cores = usable_cpus()
        count = min(cores, _MAX_WORKERS, total_bytes // _BYTES_PER_WORKER)
        self._workers = [_Worker() for _ in range(count)]

    def map(
        self, function: Callable[[Any, str, bytes | None], _T], shared: object, files: _Files
    ) -> dict[str, _T | WorkerFailure]:
        """Call `function(shared, path, content)` for each file, and return the results."""
        if not self._workers:  # a small tree is done before a process would have started
            return {path: _attempt(function, shared, path, files[path]) for path in files}
        pending = deque(files)
        task = (function, shared)
        results: dict[str, _T | WorkerFailure] = {}

        def drive(worker: _Worker) -> None:
            with suppress(IndexError):  # the queue is empty
                while path := pending.popleft():
                    results[path] = worker.call(task, path, files[path])

        with ThreadPoolExecutor(len(self._workers)) as threads:
            try:
                list(threads.map(drive, self._workers))
            except BaseException:
                pending.clear()
                self.close()
                raise
        return {path: results[path] for path in files}

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()


def serve() -> None:
    """Run in a child process: answer requests from stdin until it closes."""
    gc.set_threshold(200_000)  # syntax trees have many objects and no garbage
    task: Any = None
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            new, path, content = pickle.load(sys.stdin.buffer)
            task = new or task
            function, shared = task
            pickle.dump(_attempt(function, shared, path, content), sys.stdout.buffer)
            sys.stdout.buffer.flush()
