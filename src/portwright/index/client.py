"""Listing and fetching a project's files from indexes and find-links locations."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version
from unearth import Link, PackageFinder
from unearth.collector import IndexPage, parse_html_page, parse_json_response

from portwright.formats.archive import SUFFIXES
from portwright.host.cache import digest
from portwright.host.context import Host
from portwright.host.network import offline_failure, redact
from portwright.index.ranged import RangedFile
from portwright.model.findings import Failure

FRESH_SECONDS = 600
_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html; q=0.1"


def allows_python(requires_python: str | None, version: str) -> bool:
    try:
        return SpecifierSet(requires_python or "").contains(version, prereleases=True)
    except InvalidSpecifier:
        return True  # as pip does


@dataclass(frozen=True)
class File:
    """A wheel or an sdist. Only a wheel has tags."""

    filename: str
    url: str
    version: Version
    tags: frozenset[Tag]
    sha256: str | None = None
    requires_python: str | None = None
    yanked: bool = False


def _file(link: Link, project: str) -> File | None:
    filename = link.filename
    tags: frozenset[Tag] = frozenset()
    try:
        if link.is_wheel:
            name, version, _, tags = parse_wheel_filename(filename)
        else:
            stem = next((filename[: -len(s)] for s in SUFFIXES if filename.endswith(s)), "")
            text, _, number = stem.rpartition("-")
            name, version = canonicalize_name(text), Version(number)
    except ValueError:
        return None
    if name != project:
        return None
    sha256 = (link.hashes or {}).get("sha256") or (link.hash_name == "sha256" and link.hash) or None
    url, yanked = link.url_without_fragment, link.yank_reason is not None
    return File(filename, url, version, tags, sha256, link.requires_python, yanked)


def _link(url: str) -> Link:
    try:
        link = Link(url)
        if link.is_file:
            _ = link.file_path
    except ValueError as error:
        raise Failure(
            "bad-address", redact(f"{url} is not an address that can be used."), "Check its host."
        ) from error
    return link


def _as_url(location: str) -> str:
    if "://" in location:
        return _link(location).url
    return Path(location).expanduser().absolute().as_uri()


class Index:
    """All the configured places together, as pip sees them."""

    def __init__(self, host: Host, *folders: Path) -> None:
        self._host = host
        config = host.network.config
        self._flat = [_as_url(str(place)) for place in (*folders, *config.find_links)]
        self._indexes: list[str] = []
        if not config.no_index:
            main = config.index_url or PackageFinder().sources[0]["url"]
            self._indexes = [_as_url(url).rstrip("/") for url in (main, *config.extra_index_urls)]

    def __str__(self) -> str:
        return redact(", ".join(self._indexes or self._flat)) or "no index"

    def files(self, name: str) -> list[File]:
        project = canonicalize_name(name)
        pages = [*self._flat, *(f"{url}/{project}/" for url in self._indexes)]
        listed = [self._links(url) for url in pages]
        found = [file for links in listed for link in links or () if (file := _file(link, project))]
        if not found and None in listed:
            raise offline_failure(name)
        if self._host.network.offline:
            # Prefer to resolve among what can be had; else let `fetch` name the missing file.
            return [file for file in found if self._at_hand(file)] or found
        return found

    def fetch(self, file: File) -> Path:
        if file.url.startswith("file:"):
            return Link(file.url).file_path

        def fill(folder: Path) -> None:
            self._host.network.download(file.url, folder / file.filename, file.sha256)

        return self._host.cache.ensure("packages", self._entry(file), fill) / file.filename

    def open(self, file: File) -> BinaryIO:
        """A file to read small parts of. It is downloaded whole only if the server insists."""
        remote = None if self._at_hand(file) else RangedFile.open(self._host.network, file.url)
        return BufferedReader(remote) if remote else self.fetch(file).open("rb")

    def fetch_url(self, url: str) -> Path:
        """Fetch a file that was named by its address, not found on an index."""
        link = _link(url)
        sha256 = link.hash if link.hash_name == "sha256" else None
        name = link.filename or "download"
        file = File(name, link.url_without_fragment, Version("0"), frozenset(), sha256)
        if (
            not sha256
            and not self._host.network.offline
            and self._at_hand(file)
            and not link.is_file
        ):
            # With no hash, the address may stand for other bytes by now.
            with self._host.cache.scratch() as scratch:
                self._host.network.download(file.url, scratch / name, None)
                (scratch / name).replace(self.fetch(file))
        return self.fetch(file)

    @staticmethod
    def _entry(file: File) -> str:
        return f"{file.filename[:150]}-{digest(file.sha256 or file.url)}"

    def _at_hand(self, file: File) -> bool:
        cached = self._host.cache.path("packages", self._entry(file))
        return file.url.startswith("file:") or cached.exists()

    def _links(self, url: str) -> list[Link] | None:
        """The links at a location, or None if they can't be known offline."""
        if url.startswith("file:"):
            return self._local_links(Link(url).file_path)
        cache, network = self._host.cache, self._host.network
        saved = cache.path("index", digest(url))
        with suppress(OSError, ValueError, TypeError):
            if network.offline or time.time() - saved.stat().st_mtime < FRESH_SECONDS:
                return [Link(**fields) for fields in json.loads(saved.read_bytes())]
        if network.offline:
            return None
        links = self._remote_links(url)
        kept = ("url", "yank_reason", "requires_python", "hashes")
        if links:
            rows = [{key: getattr(link, key) for key in kept} for link in links]
            cache.write("index", saved.name, json.dumps(rows).encode())
        return links

    @staticmethod
    def _local_links(path: Path) -> list[Link]:
        page = path / "index.html" if path.is_dir() else path
        links = [Link.from_path(child) for child in sorted(path.glob("*"))]
        if page.suffix == ".html" and page.is_file():
            html = IndexPage(Link.from_path(page), page.read_bytes(), "latin-1", "text/html")
            return [*links, *parse_html_page(html)]
        return links or [Link.from_path(path)]

    def _remote_links(self, url: str) -> list[Link]:
        response = self._host.network.get(url, _ACCEPT)
        if response is None:
            return []
        kind = response.headers.get("Content-Type", "")
        # The client keeps an index's credentials, so the saved links need none.
        base = Link(str(response.url.copy_with(userinfo=b"")))
        page = IndexPage(base, response.content, response.encoding, kind)
        with suppress(ValueError, AttributeError, TypeError, LookupError):
            if "json" in kind:
                return list(parse_json_response(page))
            if "html" in kind:
                return list(parse_html_page(page))
        raise Failure(
            "bad-index",
            f"{redact(url)} answered with something that is not a package index.",
            "Check the address; that of an index usually ends in /simple.",
        )
