"""Letting this machine's shell have Portwright start a program for it.

Wine could start a Windows program by itself, but without the strict checks and the crash reports.
"""

from __future__ import annotations

import json
import os
import select
import socket
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from portwright.host.background import Task, raise_if_cancelled
from portwright.model.findings import Failure
from portwright.runners.base import Command, CompletedRun
from portwright.toolchain.wrappers.script_file import write_script

_CLIENT = Path(__file__).parent / "on_target/relay_client.py"
_START_CLIENT = 'exec "$python" -I -S "$client" "$address" "$name" "$@"\n'
_NOT_RUN = 126
_BUSY = b"portwright: a script can run only one Windows program at a time.\n"


def _write(descriptor: int, data: bytes) -> None:
    with suppress(BrokenPipeError):
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode):  # Git Bash drops the \r in $(...)
            data = data.replace(b"\r\n", b"\n")
        while data:
            data = data[os.write(descriptor, data) :]


class _Relay:
    def __init__(self, run: Callable[[Command], CompletedRun]) -> None:
        self._run = run
        self._running = threading.Lock()  # a Wine prefix takes one command at a time
        self.calls: list[tuple[int, list[str]]] = []

    def _exit_code(self, command: Command) -> int:
        if not self._running.acquire(blocking=False):
            command.stderr(_BUSY)
            return _NOT_RUN
        try:
            return self._run(command).exit_code
        except Failure as failure:
            command.stderr(f"portwright: {failure}\n".encode(errors="replace"))
            return _NOT_RUN
        finally:
            self._running.release()

    def _answer(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream:
            _, (stdin, stdout, stderr), _, _ = socket.recv_fds(connection, 1, 3)
            args, cwd, env = json.loads(stream.readline())
            sinks = partial(_write, stdout), partial(_write, stderr)
            code = _NOT_RUN  # as it stays if the shell ends first
            try:
                code = self._exit_code(Command(args, Path(cwd), *sinks, stdin, env))
            finally:
                self.calls.append((code, args))
                os.close(stdout)
                os.close(stderr)
                # The thread that forwards the input may still read it, so it can't be reused yet.
                threading.Timer(0.3, os.close, [stdin]).start()
            connection.sendall(bytes([code]))

    def serve(self, server: socket.socket) -> None:
        answers: list[Task[None]] = []
        try:
            while True:
                raise_if_cancelled()
                if select.select([server], [], [], 0.05)[0]:
                    answers.append(Task(partial(self._answer, server.accept()[0])))
        finally:
            Task.stop(answers)


@contextmanager
def open_relay(
    folder: Path, names: Iterable[str], run: Callable[[Command], CompletedRun]
) -> Iterator[list[tuple[int, list[str]]]]:
    """Write a script for each name into a private folder, which passes its call to `run`.

    Yield a list that gets each call's exit code and arguments.
    """
    relay = _Relay(run)
    with ExitStack() as stack:
        # A socket's path is limited to 107 bytes, which the folder's own may exceed.
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        address = f"/proc/{os.getpid()}/fd/{descriptor}/.socket"
        server = stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        values = {"python": sys.executable, "client": _CLIENT, "address": address}
        for name in names:
            write_script(folder / name, _START_CLIENT, {**values, "name": name})
        stack.callback(Task.stop, [Task(partial(relay.serve, server))])
        yield relay.calls
