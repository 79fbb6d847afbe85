"""What real twine and uv make of an index's refusals, and what `publish` then says."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from sample_projects import make_wheel

from portwright import Access, publish_site

CLOSED = "Uploading new files to releases older than 14 days is not allowed."
TOO_LARGE = "File too large. Limit for project 'demo' is 100 MB."


class Refusing(BaseHTTPRequestHandler):
    """As with PyPI, the reason is only in the body."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status, reason = self.server.answer
        body = f"<html>\n <head>\n  <title>{status} {reason}</title>\n </head>\n <body>\n"
        body += f"  <h1>{status} {reason}</h1>\n{reason}\n\n\n </body>\n</html>"
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


@pytest.mark.installer
@pytest.mark.parametrize("prefix", ["TWINE", "UV_PUBLISH"])
@pytest.mark.parametrize(
    ("answer", "code", "cause", "hint"),
    [
        ((400, CLOSED), "release-closed", "older than 14 days", "--to SITE"),
        ((400, TOO_LARGE), "upload-too-large", "limit of 100 MB", "--to SITE"),
        ((403, "Invalid or non-existent authentication."), "upload-failed", "permit", "TWINE_"),
        ((400, "Something new."), "upload-failed", "uploaded.", "output"),
    ],
)
def test_a_refusal_is_named(prefix, answer, code, cause, hint, monkeypatch):
    monkeypatch.setenv(f"{prefix}_USERNAME", "anyone")
    monkeypatch.setenv(f"{prefix}_PASSWORD", "hunter2")
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("FORCE_COLOR", "1")
    with HTTPServer(("127.0.0.1", 0), Refusing) as index:
        index.answer = answer
        threading.Thread(target=index.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{index.server_port}"
        wheel = make_wheel(Path("in"))
        report = publish_site(wheel, upload=True, repository_url=url, access=Access(no_index=True))
        index.shutdown()
    error = report.findings[-1]
    assert (report.exit_code, error.code) == (1, code), error.excerpt
    assert cause in error.message and hint in error.hint
    assert ("redentials" in error.hint) == (answer[0] == 403)
    assert "hunter2" not in error.excerpt and "\x1b" not in error.excerpt
