"""Running a command under gdb: directly, through QEMU's stub, or through Wine's proxy."""

from __future__ import annotations

import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.host.background import Task
from portwright.host.process import capture
from portwright.model.findings import Failure
from portwright.model.platform_table import BUILD_MACHINE, PlatformSpec
from portwright.runners.base import Command, Runner
from portwright.runners.native import NativeRunner
from portwright.runners.wine.runner import WineRunner

# What winedbg prints about each DLL and thread.
_WINE_EVENT = re.compile(rb"(?m)^(?:[\da-f]{4,8}:[\da-f]{4,8}: |target remote localhost:).*\n?")


def _knows(gdb: str, spec: PlatformSpec) -> bool:
    """Return whether a gdb was built with support for a platform."""
    setting = "osabi Windows" if spec.binary_format == "PE" else "architecture auto"
    if spec.emulator:
        setting = f"architecture {spec.emulator.arch}"
    return not capture([gdb, "-nx", "-batch", "-ex", f"set {setting}"]).code


def find_gdb(spec: PlatformSpec) -> str:
    """Find a gdb on PATH that can debug a platform's programs."""
    if spec.emulator and spec.binary_format != BUILD_MACHINE.binary_format:
        message = f"--gdb can't debug {spec.title}, which runs under both Wine and QEMU."
        raise Failure("bad-setting", message, "Debug it for win_amd64 or linux_aarch64.")
    if spec.glibc_row or spec.binary_format == "Mach-O":
        message = f"--gdb can't debug {spec.title}."
        raise Failure("bad-setting", message, "Debug it for linux_x86_64 or linux_aarch64.")
    for gdb in filter(None, map(shutil.which, (f"{spec.triple}-gdb", "gdb-multiarch", "gdb"))):
        if _knows(gdb, spec):
            return gdb
    package = "gdb-mingw-w64" if spec.binary_format == "PE" else "gdb-multiarch"
    raise Failure(
        "missing-program",
        f"--gdb needs a gdb that supports {spec.title}, and there is none on PATH.",
        f"Install one. Debian's package is {package}.",
    )


def _is_listening(port: int) -> bool:
    """Look without connecting, since Wine's proxy accepts only one connection."""
    sockets = Path("/proc/net/tcp").read_text("ascii")
    return f":{port:04X} 00000000:0000 0A " in sockets


@contextmanager
def _leaving_ctrl_c_to_gdb() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@dataclass(frozen=True)
class Gdb:
    """gdb on this process's terminal. Its program is stopped before its first instruction."""

    program: str
    setup: Sequence[str]
    """Commands to run before it starts."""

    def _session(
        self,
        commands: Sequence[str],
        args: Sequence[str | Path] = (),
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
    ) -> int:
        # An extension module is not loaded yet when its breakpoints are set.
        first = ["set breakpoint pending on", "set debuginfod enabled off", *self.setup]
        options = [word for each in (*first, *commands) for word in ("-ex", each)]
        with _leaving_ctrl_c_to_gdb():
            return subprocess.call([self.program, "-q", *options, *args], cwd=cwd, env=env)

    def _remote(
        self,
        runner: Runner,
        command: Command,
        is_ready: Callable[[], bool],
        commands: Sequence[str],
    ) -> int:
        """Start a command that waits for gdb, and connect to it."""
        task = Task(lambda: runner.run(replace(command, stdin=None, timeout=None)))
        try:
            while not is_ready():
                if task.wait(0.02):
                    raise Failure(
                        "cannot-start",
                        f"The command ended with {task.result().code} before gdb could connect.",
                        "Give `python` or a program of the target.",
                    )
            code = self._session(commands, cwd=command.cwd)
            task.wait(1)  # for the last of its output
            return code
        finally:
            Task.stop([task])

    def natively(self, runner: NativeRunner, command: Command) -> int:
        args, env = runner.command_line(command)
        # env lets it be a script.
        start = ["--args", shutil.which("env") or "env", *args]
        return self._session(["starti"], start, cwd=command.cwd, env=env)

    def under_qemu(self, runner: NativeRunner, command: Command) -> int:
        with tempfile.TemporaryDirectory(prefix="portwright-") as folder:
            address = Path(folder, "gdb")
            # The program's children must not wait for a debugger too.
            env = {**command.env, "QEMU_GDB": str(address), "QEMU_UNSET_ENV": "QEMU_GDB"}
            connect = [f"target remote {address}"]
            return self._remote(runner, replace(command, env=env), address.exists, connect)

    def under_wine(self, runner: WineRunner, command: Command) -> int:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        runner.allow_debugger()
        proxy = ["winedbg.exe", "--gdb", "--no-start", "--port", str(port), *command.args]
        waiting = replace(
            command, args=proxy, stderr=lambda data: command.stderr(_WINE_EVENT.sub(b"", data))
        )
        # The proxy would otherwise say that it is Linux.
        connect = ["set osabi Windows", f"target remote 127.0.0.1:{port}"]
        return self._remote(runner, waiting, lambda: _is_listening(port), connect)
