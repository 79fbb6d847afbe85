"""Listing and fetching a project's files from indexes and find-links locations."""

from __future__ import annotations

import json
import os
import re
import time
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit, urlunsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.formats.archive import reading
from portwright.formats.wheel import metadata_of
from portwright.host.background import Memo
from portwright.host.cache import digest
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.network import Refused, offline_failure
from portwright.index.pages import IndexFile, IndexLink, file_of, parse_page
from portwright.index.ranged import RangedFile
from portwright.model.findings import Failure, Finding

FRESH_SECONDS = 600
ACCEPT = "application/vnd.pypi.simple.v1+json, text/html; q=0.1"
_LOGIN_FIRST = re.compile(r"(//)?([^/\\:]*:(?![/\\]).*|[^/\\]+)@")
_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def as_url(location: str) -> str:
    if "://" not in location and not location.startswith("file:"):
        path = Path(os.path.expanduser(location))  # noqa: PTH111 - Path's raises for ~nobody
        if _LOGIN_FIRST.match(location) and not os.path.exists(path):  # noqa: PTH110
            message = f"****@{location.rpartition('@')[2]} is neither a folder nor a URL."
            raise Failure("bad-address", message, "Put https:// in front of it.")
        return path.absolute().as_uri()
    with suppress(ValueError):
        parts = urlsplit(location)
        _ = parts.port  # raises if a password has cut the host short
        if parts.hostname in (None, "localhost") if parts.scheme == "file" else parts.hostname:
            return location
    # White space or a quote in the password would end the URL for redact.
    shown = re.sub(r"(?s)://.*@", "://****@", location)
    message = redact(f"{shown} is not an address that can be used.")
    raise Failure(
        "bad-address", message, "Check its host. In a password, write / as %2F and # as %23."
    )


def local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


def _default_index(context: Context) -> str:
    """It is kept, since importing unearth would be a tenth of a small build."""
    with suppress(OSError, ValueError):
        if (saved := context.cache.path("index", "default").read_text("ascii")).startswith(
            "https:"
        ):
            return saved
    from unearth import PackageFinder

    url = PackageFinder().sources[0]["url"].rstrip("/")
    context.cache.write("index", "default", url.encode())
    return url


def _local_files(path: Path) -> list[IndexFile] | None:
    page = path / "index.html" if path.is_dir() else path
    links = [IndexLink(child.as_uri()) for child in sorted(path.glob("*")) or [path]]
    files = list(filter(None, map(file_of, links)))
    if page.suffix in (".html", ".htm") and page.is_file():
        files += parse_page(page.read_bytes(), "text/html", page.as_uri()) or ()
    return files if path.exists() else None


class Index:
    """All the configured places together, as pip sees them."""

    def __init__(
        self,
        context: Context,
        *folders: Path,
        reserved: Mapping[str, Sequence[str]] | None = None,
        also: str | None = None,
        locked: Mapping[str, str] | None = None,
    ) -> None:
        """`reserved` has further places, each only for the projects that its pattern matches.

        `locked` has the only index for some projects. The default one stands for its mirror.
        """
        self.context, config = context, context.network.config
        self._flat = [as_url(str(place)) for place in (*folders, *config.find_links)]
        self.urls: list[str] = []
        default = _default_index(context)
        own = ((name, url.rstrip("/")) for name, url in (locked or {}).items())
        self._locked = {name: as_url(url) for name, url in own if url != default}
        if not config.no_index:
            main = config.index_url or default
            self.urls = [as_url(url).rstrip("/") for url in (main, *config.extra_index_urls)]
        self.urls += [as_url(also).rstrip("/")] if also else []
        self._reserved = {
            canonicalize_name(pattern.strip()): list(map(as_url, places))
            for patterns, places in (reserved or {}).items()
            for pattern in patterns.split(",")
        }
        context.network.other_urls += (url for urls in self._reserved.values() for url in urls)
        context.network.other_urls += self.urls
        self._pages = Memo(self._remote_files)
        self.refusals: dict[str, Finding] = {}
        """Of the places that refused to list a project which another one had."""

    def __str__(self) -> str:
        return redact(", ".join(self.urls or self._flat)) or "no index"

    def reserved_for(self, project: str) -> list[str]:
        matching = (v for pattern, v in self._reserved.items() if fnmatchcase(project, pattern))
        if project in self._locked:
            return [self._locked[project]]
        return [place for places in matching for place in places]

    def files(self, name: str) -> list[IndexFile]:
        project = canonicalize_name(name)
        listed: list[list[IndexFile] | None] = []
        refused: dict[str, Refused] = {}
        for place in [] if project in self._locked else [*self._flat, *self.urls]:
            try:
                listed.append(self._listed(place if place in self._flat else f"{place}/{project}/"))
            except Refused as refusal:
                refused[place] = refusal
        listed += [self._reserved_files(place, project) for place in self.reserved_for(project)]
        found = [file for files in listed for file in files or () if file.name == project]
        # Indexes on object stores refuse, in place of saying that they lack a project.
        for place, failure in refused.items():
            if not found:
                raise failure
            self.refusals.setdefault(place, failure.finding)
        if not found and None in listed and self.context.network.offline:
            raise offline_failure(name)
        return found

    def absent_places(self) -> list[str]:
        """The find-links locations, and the indexes in folders, that aren't there."""
        folders = [url for url in self.urls if local_path(url)]
        return [redact(url) for url in (*self._flat, *folders) if self._listed(url) is None]

    def obtainable(self, name: str) -> list[IndexFile]:
        """Offline, prefer what can be had. With none of that, `fetch` names the missing file."""
        files = self.files(name)
        return [f for f in files if not self.context.network.offline or self._at_hand(f)] or files

    def _reserved_files(self, place: str, project: str) -> list[IndexFile] | None:
        """Such a place may be an index or a flat page."""
        with suppress(Failure):
            if files := self._listed(f"{place.rstrip('/')}/{project}/"):
                return files
        files = self._listed(place)
        if files is None and not self.context.network.offline:
            message = f"There is nothing at {redact(place)}."
            raise Failure("bad-index", message, f"Check the address given for {project}.")
        return files

    def fetch(self, file: IndexFile) -> Path:
        def fill(folder: Path) -> None:
            self.context.network.download(file.link.url, folder / file.filename, file.sha256)

        return local_path(file.link.url) or (
            self.context.cache.ensure("packages", self._entry(file), fill) / file.filename
        )

    def open(self, file: IndexFile) -> BinaryIO:
        """A file to read small parts of. It is downloaded whole only if the server insists."""
        remote = (
            None if self._at_hand(file) else RangedFile.open(self.context.network, file.link.url)
        )
        return BufferedReader(remote) if remote else self.fetch(file).open("rb")

    def size(self, file: IndexFile) -> int | None:
        if file.link.size is not None or self._at_hand(file):
            return file.link.size
        answer = self.context.network.get_range(file.link.url, 0, 1)
        return answer[1] if answer else None

    def metadata(self, wheel: IndexFile) -> bytes:
        saved = self.context.cache.path("index", f"metadata-{digest(self._entry(wheel))}")
        keep = not local_path(wheel.link.url)
        with suppress(OSError):
            is_current = keep and (wheel.sha256 or self._is_fresh(saved))
            if is_current and b"name:" in (kept := saved.read_bytes()).lower():
                return kept
        content = self._metadata_file(wheel.link) if keep else None
        if content is None:
            path = Path(wheel.filename)
            with reading(path), self.open(wheel) as stream, zipfile.ZipFile(stream) as zip_:
                content = metadata_of(path, zip_)
        if keep:
            self.context.cache.write("index", saved.name, content)
        return content

    def _metadata_file(self, link: IndexLink) -> bytes | None:
        """The one of PEP 658. If it fails, the wheel itself is read."""
        if self.context.network.offline or not link.has_metadata:
            return None
        parts = urlsplit(link.url)
        with suppress(Failure):
            url = urlunsplit(parts._replace(path=f"{parts.path}.metadata"))
            if (response := self.context.network.get(url, {})) and b"Name:" in response.content:
                return response.content
        return None

    def fetch_url(self, url: str) -> Path:
        """Fetch a file that was named by its address, not found on an index."""
        file = IndexFile("", Version("0"), frozenset(), IndexLink.of(as_url(url)))
        if file.filename in ("", ".", ".."):
            raise Failure("bad-address", f"{redact(url)} names no file.", "Check the address.")
        remote = not local_path(url) and not self.context.network.offline
        if remote and not file.sha256 and self._at_hand(file):
            # With no hash, the address may stand for other bytes by now.
            with self.context.cache.scratch() as scratch:
                self.context.network.download(file.link.url, scratch / file.filename, None)
                (scratch / file.filename).replace(self.fetch(file))
            self.context.cache.accept("packages", self._entry(file))
        return self.fetch(file)

    @staticmethod
    def _entry(file: IndexFile) -> str:
        return f"{file.filename[:150]}-{digest(file.sha256 or file.link.url)}"

    def _at_hand(self, file: IndexFile) -> bool:
        cached = self.context.cache.path("packages", self._entry(file))
        return bool(local_path(file.link.url)) or cached.exists()

    def _is_fresh(self, saved: Path) -> bool:
        return self.context.network.offline or time.time() - saved.stat().st_mtime < FRESH_SECONDS

    def _listed(self, url: str) -> list[IndexFile] | None:
        """None if there is no such page, or it can't be known offline."""
        return _local_files(path) if (path := local_path(url)) else self._pages(url)

    def _remote_files(self, url: str) -> list[IndexFile] | None:
        saved, head, content = self.context.cache.path("index", f"page-{digest(url)}"), {}, b""
        with suppress(OSError, ValueError, KeyError):
            first, _, content = saved.read_bytes().partition(b"\n")
            head = json.loads(first)
            if head.get("checksum", checksum := digest(content)) != checksum:
                head = {}
            elif self._is_fresh(saved):
                return parse_page(content, head["type"], head["url"])
        if self.context.network.offline:
            return None
        asking = {ask: head[name] for name, ask in _VALIDATORS.items() if name in head}
        if not (response := self.context.network.get(url, {"Accept": ACCEPT, **asking})):
            return None
        if response.status_code != 304 or not asking:
            head = {
                name: response.headers[name] for name in _VALIDATORS if name in response.headers
            }
            # The client keeps an index's credentials, so the saved links need none.
            head["url"] = str(response.url.copy_with(userinfo=b""))
            head["type"], content = response.headers.get("Content-Type", ""), response.content
            head["checksum"] = digest(content)
        if (files := parse_page(content, head["type"], head["url"])) is None:
            raise Failure(
                "bad-index",
                f"{redact(url)} answered with something that is not a list of packages.",
                "Check the address, and that no proxy or login page stands in for it. That of an "
                "index usually ends in /simple.",
            )
        self.context.cache.write("index", saved.name, json.dumps(head).encode() + b"\n" + content)
        return files
