"""Pass a call, with its streams, to verify/relay.py, and exit with the code that comes back."""

import json
import os
import socket
import sys

address, *args = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(address)
    socket.send_fds(connection, [b"\0"], [0, 1, 2])
    call = [args, os.getcwd(), dict(os.environ)]  # noqa: PTH109 - pathlib would slow each call
    connection.sendall(f"{json.dumps(call)}\n".encode())
    answer = connection.recv(1)
sys.exit(answer[0] if answer else 126)
