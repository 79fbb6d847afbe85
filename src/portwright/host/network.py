"""HTTP with retries, verified downloads, and errors that never show a password."""

from __future__ import annotations

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from portwright.host.credentials import redact
from portwright.host.installer_config import InstallerConfig
from portwright.host.stall import ServerStalled, read_unless_stalled
from portwright.model.events import Progress, Transfer
from portwright.model.findings import Failure

if TYPE_CHECKING:  # these are slow to import, and a call that the cache serves needs none
    import httpx2
    from unearth.fetchers import PyPIClient

ATTEMPTS = 3
T = TypeVar("T")
# Without a handler, logging prints unearth's warnings, which repeat Portwright's own errors.
logging.getLogger("unearth").addHandler(logging.NullHandler())


class Forbidden(Failure):
    """The server returned 403 Forbidden."""


def offline_failure(what: str) -> Failure:
    """Return the error for something that --offline prevents downloading."""
    return Failure(
        "offline",
        f"{what} is not in the cache, and --offline prevents downloading it.",
        "Run the same command once without --offline.",
    )


def bad_connection_setting(error: Exception) -> Failure:
    """Return the error for a certificate or proxy that the HTTP client rejects."""
    return Failure(
        "bad-setting",
        redact(f"The certificate or proxy settings are invalid: {error}."),
        "Check cert and proxy in `pip config list`, and the *_PROXY variables.",
    )


class Network:
    """An HTTP client that follows pip's and uv's settings."""

    def __init__(self, config: InstallerConfig, progress: Progress, *, offline: bool) -> None:
        self.config = config
        self.offline = offline
        self.other_urls: list[str] = []
        """More indexes whose credentials also apply to their files. Add them before any request."""
        self._progress = progress
        self._client: PyPIClient | None = None
        self._lock = threading.Lock()

    @property
    def client(self) -> PyPIClient:
        """The underlying client, created on first use."""
        with self._lock:
            self._client = self._client or self._create_client()
            return self._client

    def _create_client(self) -> PyPIClient:
        import ssl

        from unearth.auth import MultiDomainBasicAuth
        from unearth.fetchers import PyPIClient

        config = self.config
        try:
            verify: ssl.SSLContext | bool = True
            if config.cert and Path(config.cert).is_dir():
                verify = ssl.create_default_context(capath=config.cert)
            elif config.cert:
                verify = ssl.create_default_context(cafile=config.cert)
            client = PyPIClient(
                trusted_hosts=config.trusted_hosts,
                verify=verify,
                cert=config.client_cert,
                proxy=config.proxy,
                timeout=config.timeout,
                follow_redirects=True,
            )
        except (OSError, ValueError, ImportError) as error:
            raise bad_connection_setting(error) from error
        urls = [
            config.index_url or "",
            *config.extra_index_urls,
            *config.find_links,
            *self.other_urls,
        ]
        client.auth = MultiDomainBasicAuth(prompting=False, index_urls=filter(None, urls))
        return client

    def close(self) -> None:
        if self._client:
            self._client.close()

    def get(self, url: str, headers: Mapping[str, str]) -> httpx2.Response | None:
        """Download a page, or return None if it doesn't exist."""

        def read(response: httpx2.Response) -> httpx2.Response | None:
            response.read()
            if response.status_code in (404, 410):
                return None
            return response if response.status_code == 304 else response.raise_for_status()

        return self._fetch(url, headers, read)

    def get_range(self, url: str, start: int, size: int) -> tuple[bytes, int] | None:
        """Download part of a file, and return it with the size of the whole file.

        A negative `start` counts from the end. Returns None if the server doesn't support ranges.
        """
        wanted = f"bytes={start}" if start < 0 else f"bytes={start}-{start + size - 1}"
        headers = {"Range": wanted, "Accept-Encoding": "identity"}

        def read(response: httpx2.Response) -> tuple[bytes, int] | None:
            # Servers that do not support ranges reject them with one of these.
            if response.status_code not in (405, 416, 501):
                response.raise_for_status()
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            partial = response.status_code == 206 and total.isdecimal()
            return (response.read(), int(total)) if partial else None

        if self.offline:
            raise offline_failure(url.rpartition("/")[2])
        return self._fetch(url, headers, read)

    def download(self, url: str, path: Path, sha256: str | None) -> None:
        """Download a file and check its hash. A failure may leave a partial file at `path`."""
        if self.offline and not url.startswith("file:"):
            raise offline_failure(path.name)
        headers = {"Accept-Encoding": "identity"}
        found = self._fetch(url, headers, lambda response: self._save(response, path))
        if sha256 and found != sha256.lower():
            raise Failure(
                "hash-mismatch",
                f"{redact(url)} has SHA-256 {found}, but {sha256} was expected. It was discarded.",
                "Try again. If it persists, the mirror or a proxy is serving a different file.",
            )

    def _save(self, response: httpx2.Response, path: Path) -> str:
        """Write a response's body to a file, and return its SHA-256."""
        response.raise_for_status()
        digest = hashlib.sha256()
        done = 0
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else None
        try:
            with path.open("wb") as file:
                for chunk in response.iter_raw(2**18):
                    file.write(chunk)
                    digest.update(chunk)
                    done += len(chunk)
                    self._progress(Transfer(path.name, done, total))
        finally:
            self._progress(Transfer(path.name, done, total, finished=True))
        return digest.hexdigest()

    def _fetch(
        self, url: str, headers: Mapping[str, str], read: Callable[[httpx2.Response], T]
    ) -> T:
        """Request a URL and `read` the response, retrying after temporary errors."""
        import httpx2

        hint = "Check the network, the proxy and the address. --offline uses only the cache."
        status = 0
        for number in range(ATTEMPTS):
            time.sleep(number * 0.5)
            try:
                request = self.client.stream("GET", url, headers=dict(headers))
                # Twice the timeout, so that a silent server times out first and is retried.
                return read_unless_stalled(request, read, 2 * self.config.timeout)
            except ServerStalled as error:
                cause = str(error)
                status = 0
                hint = "Try again, or use another mirror. pip's timeout setting allows more time."
                break
            except httpx2.HTTPStatusError as error:
                status = error.response.status_code
                cause = f"the server returned {status} {error.response.reason_phrase}"
                if status in (401, 403):
                    hint = "Check the credentials in the address or in ~/.netrc."
                elif status == 404:
                    hint = "If this is a mirror, it does not have the file: use another."
                if status < 500 and status != 429:  # only overload and server errors may pass
                    break
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                cause = str(error).rstrip(".") or type(error).__name__
        error_class = Forbidden if status == 403 else Failure
        raise error_class("unreachable", redact(f"Could not download {url}: {cause}."), hint)
