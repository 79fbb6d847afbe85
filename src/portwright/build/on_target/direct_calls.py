"""Send setuptools' calls of cl and link to the server from this process.

Starting a wrapper under Wine takes three times as long as a compile that ccache answers.
toolchain/wrappers/server.py has the protocol.
"""

import os
import socket
import struct
import subprocess
from pathlib import Path
from typing import Any

import workarounds

NAME = "direct-calls"
_WRAPPERS = [rf"c:\tools\{name}.exe" for name in ("cl", "link", "portwright-precompile")]


def _call(command: list[str], env: Any) -> int:
    """Send one command to the compile server, relay its output, and return its exit code."""
    port, _, secret = env["PORTWRIGHT_COMPILE_SERVER"].partition(":")
    block = "".join(f"{name}={value}\0" for name, value in env.items())
    strings = (command[0], str(Path.cwd()), subprocess.list2cmdline(command), block)
    fields = (string.encode("utf-16-le", "surrogatepass") for string in strings)
    with socket.socket() as server, server.makefile("rb") as replies:
        server.connect(("127.0.0.1", int(port)))
        server.sendall(secret.encode() + b"".join(struct.pack("<I", len(f)) + f for f in fields))
        while True:
            kind, size = struct.unpack("<cI", replies.read(5))
            payload = replies.read(size)
            if kind == b"x":
                return int.from_bytes(payload, "little")
            if kind == b"i":
                server.shutdown(socket.SHUT_WR)
            else:
                os.write(int(kind), payload)


def install() -> None:
    """Patch `subprocess.call`, through which setuptools starts the compiler."""
    called = subprocess.check_call.__code__.co_names
    workarounds.require("call" in called, "subprocess.check_call no longer uses subprocess.call")
    start = subprocess.call

    def call(*args: Any, **options: Any) -> int:
        command = args[0] if len(args) == 1 else None
        env = options.get("env") or os.environ
        is_plain = isinstance(command, list) and command and set(options) <= {"env"}
        if is_plain and str(args[0][0]).lower() in _WRAPPERS and "PORTWRIGHT_COMPILE_SERVER" in env:
            workarounds.USED[NAME] += 1
            return _call(list(map(os.fsdecode, args[0])), env)
        return start(*args, **options)

    subprocess.call = call
