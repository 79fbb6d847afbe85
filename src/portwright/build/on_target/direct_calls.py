"""Send setuptools' calls of cl and link to the bridge from this process.

Starting a stand-in under Wine takes three times as long as a compile that ccache answers.
toolchain/bridge.py has the protocol.
"""

import os
import socket
import struct
import subprocess
from pathlib import Path
from typing import Any

_STAND_INS = [rf"c:\tools\{name}.exe" for name in ("cl", "link", "portwright-ahead")]


def _call(command: list[str], env: Any) -> int:
    port, _, secret = env["PORTWRIGHT_BRIDGE"].partition(":")
    block = "".join(f"{name}={value}\0" for name, value in env.items())
    texts = (command[0], str(Path.cwd()), subprocess.list2cmdline(command), block)
    fields = (text.encode("utf-16-le", "surrogatepass") for text in texts)
    with socket.socket() as bridge, bridge.makefile("rb") as replies:
        bridge.connect(("127.0.0.1", int(port)))
        bridge.sendall(secret.encode() + b"".join(struct.pack("<I", len(f)) + f for f in fields))
        while True:
            kind, size = struct.unpack("<cI", replies.read(5))
            payload = replies.read(size)
            if kind == b"x":
                return int.from_bytes(payload, "little")
            if kind == b"i":
                bridge.shutdown(socket.SHUT_WR)
            else:
                os.write(int(kind), payload)


def install() -> None:
    start = subprocess.call

    def call(*args: Any, **options: Any) -> int:
        command, env = args[0] if len(args) == 1 else None, options.get("env") or os.environ
        is_plain = isinstance(command, list) and command and set(options) <= {"env"}
        if is_plain and str(args[0][0]).lower() in _STAND_INS and "PORTWRIGHT_BRIDGE" in env:
            return _call(list(map(os.fsdecode, args[0])), env)
        return start(*args, **options)

    subprocess.call = call
