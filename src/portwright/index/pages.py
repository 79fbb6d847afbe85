"""An index's or a find-links page's links, and the files that they stand for."""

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

# PEP 427, with the variant label of PEP 825 at the end.
_WHEEL = re.compile(r"([^-]+)-([^-]+)(?:-(\d[^-]*))?-([^-\d][^-]*-[^-]+-[^-]+)(?:-([^-]+))?\.whl")
_SDIST = re.compile(rf"(.+?)-(\d.*)(?:{'|'.join(map(re.escape, SUFFIXES))})")
_EMPTY_PAGE = re.compile(r"(?i)links for|repository-version|index of|directory listing")
_MAX_NAME = 255
"""No longer name can be saved, and its dotted tags could stand for millions."""
_version = lru_cache(4096)(Version)
_name = lru_cache(4096)(canonicalize_name)
_tags = lru_cache(4096)(parse_tag)
# Parsing holds the interpreter's lock anyway, and one page at a time keeps the peak of memory low.
_PARSING = threading.Lock()


class IndexLink(NamedTuple):
    url: str
    sha256: str | None = None
    requires_python: str | None = None
    yanked: str | None = None
    """The reason, which may be empty."""
    has_metadata: bool = False
    uploaded: str | None = None
    size: int | None = None

    @classmethod
    def of(cls, address: str) -> IndexLink:
        url, _, fragment = address.partition("#")
        sha256 = re.search(r"(?:^|&)sha256=(\w+)", fragment)
        return cls(url, sha256[1] if sha256 else None)

    @property
    def filename(self) -> str:
        name = self.url.partition("?")[0].rpartition("/")[2]
        return re.split(r"[/\\]", unquote(name))[-1] if "%" in name else name


class IndexFile(NamedTuple):
    """A wheel or an sdist. Only a wheel has tags."""

    name: str
    version: Version
    tags: frozenset[Tag]
    link: IndexLink
    build: int = -1
    label: str | None = None
    """That of a PEP 825 variant, which today's installers pass over."""

    @property
    def filename(self) -> str:
        return self.link.filename

    @property
    def sha256(self) -> str | None:
        return self.link.sha256


@lru_cache(4096)
def allows_python(requires_python: str | None, version: str) -> bool:
    try:
        return SpecifierSet(requires_python or "").contains(version, prereleases=True)
    except InvalidSpecifier:
        return True  # as pip does


def is_pinned(specifier: SpecifierSet) -> bool:
    return any(s.operator in ("==", "===") and "*" not in s.version for s in specifier)


def file_of(link: IndexLink) -> IndexFile | None:
    """None for a link to anything else, or with a version that installers refuse."""
    if len(filename := link.filename) > _MAX_NAME:
        return None
    try:
        if wheel := _WHEEL.fullmatch(filename):
            name, version, build, tags, label = wheel.groups()
            number = int(re.split(r"\D", build)[0]) if build else -1
            return IndexFile(_name(name), _version(version), _tags(tags), link, number, label)
        if sdist := _SDIST.fullmatch(filename):
            stem = filename[: sdist.end(2)]
            # A name may have a part that begins with a digit, and an old version a hyphen.
            for hyphen in (m.start() for m in reversed(list(re.finditer(r"-(?=\d)", stem)))):
                if re.search(r"\.|^\d{4}", stem[hyphen + 1 :]) or hyphen == sdist.end(1):
                    return IndexFile(
                        _name(stem[:hyphen]), _version(stem[hyphen + 1 :]), frozenset(), link
                    )
    except ValueError:
        pass
    return None


def _absolute(base: str, href: str) -> str:
    url = href if href.startswith(("https://", "http://")) else urljoin(base, href)
    # A server must not be able to point at this machine's files.
    return url if base.startswith("file:") or url.startswith("http") else ""


class _Anchors(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base, self.links, self.has_text = base, list[IndexLink](), False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "base" and given.get("href"):
            self.base = _absolute(self.base, given["href"]) or self.base
        elif tag == "a" and given.get("href"):
            metadata = given.get("data-core-metadata", given.get("data-dist-info-metadata"))
            link = IndexLink.of(_absolute(self.base, given["href"]))
            python, yanked = given.get("data-requires-python"), given.get("data-yanked")
            self.links.append(IndexLink(*link[:2], python, yanked, metadata not in (None, "false")))

    def handle_data(self, data: str) -> None:
        self.has_text |= bool(data.strip())


def _json_links(content: bytes, base: str) -> Iterator[IndexLink]:
    for entry in json.loads(content)["files"]:
        yanked, python, size = entry.get("yanked"), entry.get("requires-python"), entry.get("size")
        sha256 = (entry.get("hashes") or {}).get("sha256")
        yield IndexLink(
            _absolute(base, entry["url"]).partition("#")[0],
            str(sha256) if sha256 else None,
            intern(str(python)) if python else None,
            (yanked if isinstance(yanked, str) else "") if yanked else None,
            bool(entry.get("core-metadata", entry.get("dist-info-metadata"))),
            intern(str(entry.get("upload-time") or "")[:10]) or None,
            size if isinstance(size, int) else None,
        )


def parse_page(content: bytes, content_type: str, base: str) -> list[IndexFile] | None:
    """None if it is not a list of files at all, as a proxy's login page isn't."""
    try:
        if "json" in content_type:
            with _PARSING:
                return list(filter(None, map(file_of, _json_links(content, base))))
        if "html" not in content_type:
            return None
        anchors = _Anchors(base)
        anchors.feed(text := content.decode(errors="replace"))
    except (ValueError, AttributeError, TypeError, LookupError, AssertionError, RecursionError):
        return None
    files = list(filter(None, map(file_of, anchors.links)))
    has_others = any(link.filename.endswith((".egg", ".whl", *SUFFIXES)) for link in anchors.links)
    is_blank = not anchors.has_text and "<body" in text and not re.search(r"<(script|div)", text)
    is_list = files or has_others or is_blank or _EMPTY_PAGE.search(text)
    return files if is_list else None
