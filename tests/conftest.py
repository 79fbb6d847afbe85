import functools
import hashlib
import os
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import settings

from portwright import Access
from portwright.model.target import Python, Target
from portwright.runners.cpython import fetch_cpython
from portwright.toolchain.mingw import fetch_toolchain
from portwright.workflows.options import open_host

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Every test starts in an empty folder. One that needs no tools sees no cache or mirror."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("PORTWRIGHT_") and name[11:] not in ("CACHE", "WINE", "CONDA_CHANNEL"):
            monkeypatch.delenv(name)
    if not any(map(request.node.get_closest_marker, ("wine", "compiled"))):
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "CONDA"))]:
            monkeypatch.delenv(name)
        monkeypatch.delenv("PORTWRIGHT_CONDA_CHANNEL", raising=False)
        monkeypatch.setenv("PORTWRIGHT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "cut":
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"only the start")
        elif fault:
            self.send_error(fault)
        else:
            super().do_GET()

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """A folder over HTTP. Each entry of `faults` spoils one answer."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        self.folder, self.requests, self.faults = folder, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def publish(self, path, attributes=""):
        """List a file on its project's page of a PEP 503 index."""
        project = self.folder / path.name.partition("-")[0].replace("_", "-")
        project.mkdir(exist_ok=True)
        (project / path.name).write_bytes(path.read_bytes())
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        with (project / "index.html").open("a") as page:
            page.write(f'<a href="{path.name}#sha256={digest}" {attributes}>file</a>\n')


@pytest.fixture
def server(tmp_path):
    (tmp_path / "site").mkdir()
    with Server(tmp_path / "site") as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def host(server):
    with open_host(Access(index_url=server.url)) as opened:
        yield opened


@pytest.fixture
def compile_dll(tmp_path):
    """Compile C to a DLL with the real toolchain. Further arguments go to clang."""
    with open_host(None) as opened:
        toolchain = fetch_toolchain(opened)
        python = fetch_cpython(opened, Target("win_amd64", Python(12)))

    def compile_(name, source, *args):
        output = tmp_path / "compiled" / name
        output.parent.mkdir(exist_ok=True)
        output.with_suffix(".c").write_text(source)
        command = [toolchain.program("clang"), *toolchain.driver_flags, "-fuse-ld=lld", "-w"]
        command += ["-fms-extensions", f"-I{python}/include", f"-L{python}/libs"]
        command += [] if name.endswith(".exe") else ["-shared"]
        subprocess.check_call([*command, output.with_suffix(".c"), *args, "-o", output])
        return output

    compile_.toolchain = toolchain
    return compile_
