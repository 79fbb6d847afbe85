"""A real package index on this machine, which accepts any upload."""

import socket
import subprocess
import sys
from contextlib import contextmanager

from run_cli import wait_until


@contextmanager
def index_server(folder):
    """Serve a new folder with pypiserver, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder.mkdir()
    serve = [sys.executable, "-m", "pypiserver", "run", "-i", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen([*serve, "-a.", "-P.", "--disable-fallback", folder]) as server:
        try:
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
