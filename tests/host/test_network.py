import base64
import hashlib
import time
from pathlib import Path

import pytest
from sample_projects import make_wheel, write_files

from portwright import Access, Failure, Transfer
from portwright.host.installer_config import read_installer_config
from portwright.host.os_errors import file_errors
from portwright.index.client import Index
from portwright.index.conda import channel_url
from portwright.workflows.shared.context import open_context


def test_a_download_survives_errors_and_reports_progress(server, tmp_path):
    (server.folder / "f").write_bytes(b"content")
    server.faults += [503, "cut"]
    events = []
    with open_context(None, events.append) as context:
        digest = hashlib.sha256(b"content").hexdigest()
        context.network.download(f"{server.url}/f", tmp_path / "f", digest)
    assert (tmp_path / "f").read_bytes() == b"content"
    assert events[-1] == Transfer("f", 7, 7, finished=True)


HEAD = b"HTTP/1.0 206 OK\r\nContent-Range: bytes 0-99999/100000\r\nContent-Length: 100000\r\n"


def trickle(start, piece):
    """An answer that is never silent for as long as the time-out."""

    def write(stream):
        stream.write(start)
        for _ in range(100_000 // len(piece)):
            stream.write(piece)
            time.sleep(0.02)

    return write


@pytest.mark.parametrize(
    ("start", "fetch"),
    [
        (HEAD + b"X-Slow: ", lambda network, url: network.get(url, {})),
        (HEAD + b"\r\n", lambda network, url: network.get(url, {})),
        (HEAD + b"\r\n", lambda network, url: network.get_range(url, 0, 100_000)),
        (
            HEAD + b"\r\n" + b"x" * 50_000,
            lambda network, url: network.download(url, Path("f"), None),
        ),
    ],
    ids=["headers", "page", "range", "download"],
)
def test_a_server_that_trickles_is_given_up(server, monkeypatch, start, fetch):
    monkeypatch.setenv("PIP_TIMEOUT", "0.3")
    server.faults += [trickle(start, b"x")] * 3
    with open_context(None) as context, pytest.raises(Failure, match="sent only") as caught:
        fetch(context.network, f"{server.url}/f")
    assert caught.value.finding.code == "unreachable"


def test_a_slow_but_steady_download_finishes(server, monkeypatch):
    monkeypatch.setenv("PIP_TIMEOUT", "0.4")
    server.faults += [trickle(HEAD + b"\r\n", b"x" * 1000)] * 3
    with open_context(None) as context:
        context.network.download(f"{server.url}/f", Path("f"), None)
    assert Path("f").read_bytes() == b"x" * 100_000


def test_a_file_with_other_bytes_never_enters_the_cache(context, server, tmp_path):
    wheel = make_wheel(tmp_path)
    server.publish(wheel)
    (server.folder / "demo" / wheel.name).write_bytes(b"tampered")
    index = Index(context)
    with pytest.raises(Failure, match="SHA-256"):
        index.fetch(index.files("demo")[0])
    assert context.cache.entries("packages") == []


def test_a_full_disk_is_named(context, server):
    (server.folder / "f").write_bytes(b"content")
    with pytest.raises(Failure) as caught, file_errors(context.cache.home):
        context.network.download(f"{server.url}/f", Path("/dev/full"), None)
    assert caught.value.finding.code == "disk-full"


def test_credentials_are_sent_but_never_shown_or_stored(server, tmp_path):
    server.publish(make_wheel(tmp_path))
    with open_context(Access(index_url=server.url.replace("//", "//me:hunter2@"))) as context:
        index = Index(context)
        index.fetch(index.files("demo")[0])
        assert {sent for _, sent in server.requests} == {
            "Basic " + base64.b64encode(b"me:hunter2").decode()
        }
        server.faults += [403]
        with pytest.raises(Failure, match="403") as caught:
            index.files("other")
    assert "hunter2" not in f"{caught.value.finding} {index}"
    assert not any(b"hunter2" in path.read_bytes() for path in context.cache.entries("index"))


def test_pips_and_uvs_settings_are_read(tmp_path, monkeypatch):
    uv = '[[index]]\nurl = "http://uv.invalid"\ndefault = true\n[[index]]\nurl = "http://more.invalid"'
    write_files(tmp_path, {"uv.toml": uv, "pip.conf": "[global]\nindex_url = http://pip.invalid"})
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    assert read_installer_config().index_url == "http://uv.invalid"
    assert read_installer_config().extra_index_urls == ("http://more.invalid",)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert read_installer_config().index_url == "http://pip.invalid"
    monkeypatch.setenv("UV_DEFAULT_INDEX", "name=http://variable.invalid")
    assert read_installer_config().index_url == "http://variable.invalid"


def test_condas_mirror_is_used(context, tmp_path, monkeypatch):
    (tmp_path / "condarc").write_text("channel_alias: http://mirror.invalid/conda/\n")
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    assert channel_url(context) == "http://mirror.invalid/conda/conda-forge"
