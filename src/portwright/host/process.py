"""Run child processes so that they never outlive the code that started them."""

from __future__ import annotations

import os
import select
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from portwright.host.background import raise_if_cancelled
from portwright.model.findings import Failure

Sink = Callable[[bytes], object]
"""A function that receives a process's output, one chunk at a time."""
Argv = Sequence[str | Path]


@dataclass(frozen=True)
class Completed:
    """The exit code and output of a process that has ended."""

    code: int
    stdout: bytes = b""
    stderr: bytes = b""

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")


def usable_cpus() -> int:
    """Return the number of CPUs that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def last_lines(text: str, count: int = 8, width: int = 300) -> str:
    """Return the last non-blank lines of some output, each cut to `width`."""
    return "\n".join([line[:width] for line in text.splitlines() if line.strip()][-count:])


def wait_for(process: subprocess.Popen[bytes], seconds: float) -> int | None:
    """Wait for a process, and return its exit code, or None after `seconds`.

    Popen.wait polls only every 50 ms when it has a timeout, and can't be cancelled.
    """
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        raise_if_cancelled()
        time.sleep(0.003)
    return process.returncode


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """Kill a process and its descendants. On Windows, only the process is killed."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def spawn(
    command: Argv, *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process with three pipes, in a new process group that is killed on exit."""
    try:
        process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise Failure(
            "missing-program",
            f"{command[0]} is required but was not found.",
            "Install it. If it is in Portwright's cache, run `portwright cache clear`.",
        ) from error
    with process:
        try:
            yield process
        finally:
            kill_group(process)


def capture(
    command: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
) -> Completed:
    """Run a command to its end, and collect its output."""
    with spawn(command, cwd=cwd, env=env) as process:
        stdout, stderr = process.communicate(stdin)
        return Completed(process.returncode, stdout, stderr)


def _forward_input(source: int, pipe: IO[bytes], stop: threading.Event) -> None:
    """Copy a file descriptor to a pipe, until the input ends or `stop` is set. Close both."""
    with suppress(OSError, ValueError), pipe, ExitStack() as stack:
        stack.callback(os.close, source)
        while not stop.is_set():
            if select.select([source], [], [], 0.1)[0]:  # the timeout lets it notice `stop`
                data = os.read(source, 2**16)
                if not data:
                    return
                while data:
                    data = data[pipe.write(data) :]


def relay(
    process: subprocess.Popen[bytes],
    stdout: Sink,
    stderr: Sink,
    *,
    stdin: int | None = None,
    timeout: float | None = None,
) -> int | None:
    """Forward a process's streams until it ends. Return its exit code, or None after `timeout`.

    This waits for the process, not for the end of its output, because a background child may hold
    the pipes open forever.
    """
    assert process.stdin and process.stdout and process.stderr
    deadline = time.monotonic() + (timeout or float("inf"))
    stop = threading.Event()
    if stdin is None:
        process.stdin.close()
    else:
        # The thread may outlive this call, and by then `stdin` may be the number of another file.
        threading.Thread(
            target=_forward_input, args=(os.dup(stdin), process.stdin, stop), daemon=True
        ).start()
    try:
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ, stdout)
            selector.register(process.stderr, selectors.EVENT_READ, stderr)
            while time.monotonic() < deadline:
                raise_if_cancelled()
                ended = process.poll() is not None
                for key, _ in selector.select(0 if ended else 0.02):
                    if data := os.read(key.fd, 2**20):  # more than a pipe holds
                        key.data(data)
                    else:
                        selector.unregister(key.fileobj)
                if ended:
                    return process.returncode
        return None
    finally:
        stop.set()


class ProcessSet:
    """Processes that several threads start, and that one call to `end` kills."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._ended = False

    @contextmanager
    def spawn(
        self, command: Argv, cwd: Path, env: Mapping[str, str]
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Start a process as `spawn` does, and track it."""
        with spawn(command, cwd=cwd, env=env) as process:
            self._running.add(process)
            try:
                if self._ended:
                    kill_group(process)
                yield process
            finally:
                self._running.discard(process)

    def end(self) -> None:
        """Kill the running processes, and any that start later."""
        self._ended = True
        for process in self._running.copy():
            kill_group(process)
