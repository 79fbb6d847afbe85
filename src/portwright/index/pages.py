"""Parse the pages of an index or a find-links location into wheels and sdists."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterator
from functools import lru_cache
from html.parser import HTMLParser
from sys import intern
from typing import NamedTuple
from urllib.parse import unquote, urljoin

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from portwright.formats.archive import SUFFIXES

# PEP 427's name, version, optional build tag and three tags, then PEP 825's optional variant label.
_WHEEL = re.compile(r"([^-]+)-([^-]+)(?:-(\d[^-]*))?-([^-\d][^-]*-[^-]+-[^-]+)(?:-([^-]+))?\.whl")
_SDIST = re.compile(rf"(.+?)-(\d.*)(?:{'|'.join(map(re.escape, SUFFIXES))})")
# What indexes and web servers put on a listing, even one with no files.
_EMPTY_LISTING = re.compile(r"(?i)links for|repository-version|index of|directory listing")
# No file system stores a longer name, and its compressed tag sets could expand to millions of tags.
_MAX_FILENAME = 255
# Parsing holds the GIL anyway, and one page at a time keeps peak memory low.
_PARSE_LOCK = threading.Lock()

# A large project repeats the same few names, versions and tags over thousands of files.
_cached_version = lru_cache(4096)(Version)
_cached_name = lru_cache(4096)(canonicalize_name)
_cached_tags = lru_cache(4096)(parse_tag)


class IndexLink(NamedTuple):
    """A link on a page, with what the page says about the file."""

    url: str
    sha256: str | None = None
    requires_python: str | None = None
    yanked: str | None = None
    """The reason, which may be empty. None if the file is not yanked."""
    has_metadata: bool = False
    """Whether the index serves the wheel's METADATA separately, as in PEP 658."""
    uploaded: str | None = None
    size: int | None = None

    @classmethod
    def from_url(cls, url: str) -> IndexLink:
        """Make a link from a URL that may end in #sha256=..."""
        url, _, fragment = url.partition("#")
        sha256 = re.search(r"(?:^|&)sha256=(\w+)", fragment)
        return cls(url, sha256[1] if sha256 else None)

    @property
    def filename(self) -> str:
        name = self.url.partition("?")[0].rpartition("/")[2]
        if "%" not in name:
            return name
        # An escaped slash must not let a download leave its folder.
        return re.split(r"[/\\]", unquote(name))[-1]


class IndexFile(NamedTuple):
    """A wheel or an sdist. Only a wheel has tags."""

    name: str
    version: Version
    tags: frozenset[Tag]
    link: IndexLink
    build: int = -1
    """The number in a wheel's build tag."""
    label: str | None = None
    """The label of a PEP 825 variant wheel, which current installers ignore."""

    @property
    def filename(self) -> str:
        return self.link.filename

    @property
    def sha256(self) -> str | None:
        return self.link.sha256

    @property
    def is_wheel(self) -> bool:
        return bool(self.tags)

    @property
    def is_yanked(self) -> bool:
        return self.link.yanked is not None


@lru_cache(4096)
def allows_python(requires_python: str | None, version: str) -> bool:
    """Return whether a Requires-Python allows a version. An invalid one does, as in pip."""
    try:
        return SpecifierSet(requires_python or "").contains(version, prereleases=True)
    except InvalidSpecifier:
        return True


def is_pinned(specifier: SpecifierSet) -> bool:
    """Return whether a specifier names one exact version."""
    return any(s.operator in ("==", "===") and "*" not in s.version for s in specifier)


def _parse_wheel(filename: str, link: IndexLink) -> IndexFile | None:
    match = _WHEEL.fullmatch(filename)
    if not match:
        return None
    name, version, build_tag, tags, label = match.groups()
    build = int(re.split(r"\D", build_tag)[0]) if build_tag else -1
    return IndexFile(
        _cached_name(name), _cached_version(version), _cached_tags(tags), link, build, label
    )


def _parse_sdist(filename: str, link: IndexLink) -> IndexFile | None:
    match = _SDIST.fullmatch(filename)
    if not match:
        return None
    stem = filename[: match.end(2)]
    # Part of a name may begin with a digit, and an old version may contain a hyphen. So the
    # version starts at the last hyphen that is followed by a dotted number or a year.
    hyphens = [hyphen.start() for hyphen in re.finditer(r"-(?=\d)", stem)]
    for hyphen in reversed(hyphens):
        name, version = stem[:hyphen], stem[hyphen + 1 :]
        if re.search(r"\.|^\d{4}", version) or hyphen == match.end(1):
            return IndexFile(_cached_name(name), _cached_version(version), frozenset(), link)
    return None


def parse_link(link: IndexLink) -> IndexFile | None:
    """Parse a link's file name. Return None unless it is a wheel or sdist with a valid version."""
    filename = link.filename
    if len(filename) > _MAX_FILENAME:
        return None
    try:
        return _parse_wheel(filename, link) or _parse_sdist(filename, link)
    except ValueError:
        return None


def _absolute_url(base: str, href: str) -> str:
    url = href if href.startswith(("https://", "http://")) else urljoin(base, href)
    # A server must not be able to point at this machine's files.
    return url if base.startswith("file:") or url.startswith("http") else ""


class _LinkParser(HTMLParser):
    """Collects the links of a PEP 503 page."""

    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.links: list[IndexLink] = []
        self.has_text = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        href = attributes.get("href")
        if tag == "base" and href:
            self.base = _absolute_url(self.base, href) or self.base
        elif tag == "a" and href:
            # PEP 714 renamed the attribute of PEP 658.
            old_metadata = attributes.get("data-dist-info-metadata")
            metadata = attributes.get("data-core-metadata", old_metadata)
            bare = IndexLink.from_url(_absolute_url(self.base, href))
            link = IndexLink(
                bare.url,
                bare.sha256,
                requires_python=attributes.get("data-requires-python"),
                yanked=attributes.get("data-yanked"),
                has_metadata=metadata not in (None, "false"),
            )
            self.links.append(link)

    def handle_data(self, data: str) -> None:
        self.has_text |= bool(data.strip())


def _json_links(content: bytes, base: str) -> Iterator[IndexLink]:
    """Yield the links of a PEP 691 page."""
    for entry in json.loads(content)["files"]:
        sha256 = (entry.get("hashes") or {}).get("sha256")
        requires_python = entry.get("requires-python")
        size = entry.get("size")
        upload_date = str(entry.get("upload-time") or "")[: len("YYYY-MM-DD")]
        yanked = entry.get("yanked") or None
        if yanked and not isinstance(yanked, str):
            yanked = ""  # `true` means yanked with no reason
        yield IndexLink(
            url=_absolute_url(base, entry["url"]).partition("#")[0],
            sha256=str(sha256) if sha256 else None,
            requires_python=intern(str(requires_python)) if requires_python else None,
            yanked=yanked,
            has_metadata=bool(entry.get("core-metadata", entry.get("dist-info-metadata"))),
            uploaded=intern(upload_date) or None,
            size=size if isinstance(size, int) else None,
        )


def _parse_html(text: str, base: str) -> list[IndexFile] | None:
    parser = _LinkParser(base)
    parser.feed(text)
    files = list(filter(None, map(parse_link, parser.links)))
    if files:
        return files
    has_archives = any(link.filename.endswith((".egg", ".whl", *SUFFIXES)) for link in parser.links)
    # A login page that a script draws has no text either.
    is_blank = not parser.has_text and "<body" in text and not re.search(r"<(script|div)", text)
    return [] if has_archives or is_blank or _EMPTY_LISTING.search(text) else None


def parse_page(content: bytes, content_type: str, base: str) -> list[IndexFile] | None:
    """Return the files that a page lists, or None if it is no listing, such as a login page."""
    try:
        if "json" in content_type:
            with _PARSE_LOCK:
                return list(filter(None, map(parse_link, _json_links(content, base))))
        if "html" in content_type:
            return _parse_html(content.decode(errors="replace"), base)
    # JSON of the wrong shape raises most of these, and HTMLParser asserts on bad declarations.
    except (ValueError, AttributeError, TypeError, LookupError, AssertionError, RecursionError):
        pass
    return None
