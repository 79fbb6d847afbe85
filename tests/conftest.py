import functools
import hashlib
import os
import subprocess
import threading
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings
from indexes import Releases
from sample_projects import unpack_release
from tiny_binaries import LinuxForge, WindowsForge

from portwright import Access
from portwright.index.conda import conda_environment
from portwright.model.target import Python, Target
from portwright.pythons.windows import fetch_windows_cpython
from portwright.toolchain.mingw.install import fetch_mingw_toolchain
from portwright.workflows.shared.context import open_context

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    for name in ("gpu", "unstable"):
        if name not in config.option.markexpr:
            items[:] = [item for item in items if not item.get_closest_marker(name)]
    # These take minutes each. At the end, they would leave the other workers with nothing to do.
    items.sort(key=lambda item: item.path.name != "test_windows_host.py")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Every test starts in an empty folder. One that needs no tools sees no cache or mirror."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith("PORTWRIGHT_") and name[11:] not in ("CACHE", "WINE", "CONDA_CHANNEL"):
            monkeypatch.delenv(name)
    if not any(map(request.node.get_closest_marker, ("wine", "compiled", "gpu", "unstable"))):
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
        elif fault == "stall":
            self.rfile.read()  # until the client gives up
        elif callable(fault):
            with suppress(OSError):  # the client may give up
                fault(self.wfile)
        elif fault:
            self.send_error(fault)
        elif self.path in self.server.pages:
            kind, body = self.server.pages[self.path]
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())
        elif self.server.ranges and (wanted := self.headers.get("Range")):
            self.send_part(Path(self.translate_path(self.path)).read_bytes(), wanted)
        else:
            super().do_GET()

    def send_part(self, data, wanted):
        first, last = wanted.removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(data) - int(last), 0)
        part = data[start : int(last) + 1] if first else data[start:]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)

    def send_head(self):
        if "If-Modified-Since" in self.headers and not self.server.revalidates:
            del self.headers["If-Modified-Since"]  # tests change a page within its second
        return super().send_head()

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """A folder over HTTP. Each entry of `faults` spoils one answer, or writes it."""

    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        self.folder, self.requests, self.faults = folder, [], []
        self.ranges, self.revalidates, self.pages = True, False, {}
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
def releases(server, tmp_path, monkeypatch):
    """What is added here is on the only index that Portwright, pip and uv see."""
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    monkeypatch.setenv("UV_DEFAULT_INDEX", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("portwright.index.client.FRESH_SECONDS", 0)
    monkeypatch.setattr("portwright.workflows.shared.install_request.detect_nvidia", lambda: None)
    return Releases(server, tmp_path / "made")


@pytest.fixture
def context(server):
    with open_context(Access(index_url=server.url)) as opened:
        yield opened


@pytest.fixture(scope="session")
def toolchain():
    with open_context(None) as opened:
        return fetch_mingw_toolchain(opened)


@pytest.fixture(scope="session")
def old_python(tmp_path_factory):
    """A real Python 3.6 with pip 9.0.1. Its last pip, 21.3.1, lies in new-pip."""
    folder = tmp_path_factory.mktemp("old-python")
    with open_context(None) as opened:
        base = conda_environment(opened, ["python=3.6"], None, None)
    subprocess.check_call([base / "bin/python", "-m", "venv", "--without-pip", folder])
    sha256 = "690b762c0a8460c303c089d5d0be034fb15a5ea2b75bdf565f40421f542fefb0"
    unpack_release("pip", sha256, folder / "lib/python3.6/site-packages")
    sha256 = "deaf32dcd9ab821e359cd8330786bcd077604b5c5730c0b096eda46f95c24a2d"
    unpack_release("pip", sha256, folder / "new-pip")
    return folder / "bin/python"


@pytest.fixture
def windows(toolchain, tmp_path):
    return WindowsForge(toolchain, tmp_path / "forge-windows")


@pytest.fixture
def linux(toolchain, tmp_path):
    return LinuxForge(toolchain, tmp_path / "forge-linux")


@pytest.fixture
def compile_dll(toolchain, tmp_path):
    """Compile C to a DLL with the real toolchain. Further arguments go to clang."""
    with open_context(None) as opened:
        python = fetch_windows_cpython(opened, Target("win_amd64", Python(12)))

    def compile_(name, source, *args):
        output = tmp_path / "compiled" / name
        output.parent.mkdir(exist_ok=True)
        output.with_suffix(".c").write_text(source)
        command = [toolchain.program("clang"), *toolchain.flags.target, "-fuse-ld=lld", "-w"]
        command += ["-fms-extensions", f"-I{python}/include", f"-L{python}/libs"]
        command += [] if name.endswith(".exe") else ["-shared"]
        subprocess.check_call([*command, output.with_suffix(".c"), *args, "-o", output])
        return output

    compile_.toolchain = toolchain
    return compile_
