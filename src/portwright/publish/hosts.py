"""The limits of the hosts that serve a site or its files, and warnings as they come near."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2.filters import do_filesizeformat

from portwright.model.findings import Failure, Finding
from portwright.model.wording import join_words, truncated_list

_NEAR = 0.8
"""The share of a limit from which it is reported."""
_USUAL_HOST = "github-pages"


@dataclass(frozen=True)
class _Size:
    bytes: int
    text: str
    """As the host states it."""


@dataclass(frozen=True)
class WebHost:
    """One row of hosts.toml."""

    title: str
    address: str
    """A regex for the start of its URLs."""
    source: str
    total_size: _Size | None = None
    file_size: _Size | None = None
    file_count: int | None = None
    renamed: str | None = None
    """A regex for the characters that it replaces in the name of an uploaded file."""
    mistaken: str | None = None
    """A regex for the start of its URLs that look right, but will not go on serving the files."""
    example: str = ""
    """The form to use in their place."""

    def renames(self, filename: str) -> bool:
        return bool(self.renamed and re.search(self.renamed, filename))


@cache
def _hosts() -> dict[str, WebHost]:
    rows = tomllib.loads(Path(__file__).with_name("hosts.toml").read_text(encoding="utf-8"))
    for row in rows.values():
        for key in row.keys() & {"total_size", "file_size"}:
            row[key] = _Size(**row[key])
    return {name: WebHost(**row) for name, row in rows.items()}


def host_named(name: str) -> WebHost:
    if name not in _hosts():
        hint = f"Give --host {join_words(_hosts(), 'or')}, or leave it out."
        raise Failure("usage", f"The limits of the host {name!r} are not known.", hint)
    return _hosts()[name]


def host_at(url: str) -> WebHost | None:
    """Return the host that serves a URL, if its limits are known."""
    hosts = _hosts().values()
    return next((host for host in hosts if re.match(host.address, url, re.IGNORECASE)), None)


def check_serves_files(url: str) -> None:
    """Raise Failure if a URL is known not to be a lasting folder of files."""
    for host in _hosts().values():
        if host.mistaken and re.match(host.mistaken, url, re.IGNORECASE):
            message = f"{host.title} has no lasting links to files under {url}."
            raise Failure("bad-address", message, f"Write it as {host.example}.")


def _problems(host: WebHost, what: str, sizes: Mapping[str, int]) -> Iterator[str]:
    total = sum(sizes.values())
    if (limit := host.total_size) and total > _NEAR * limit.bytes:
        relation = "over" if total > limit.bytes else "close to"
        size = do_filesizeformat(total)
        yield f"{what} holds {size}, which is {relation} the {limit.text} that {host.title} allows."
    if (count := host.file_count) and len(sizes) > _NEAR * count:
        relation = "over" if len(sizes) > count else "close to"
        yield (
            f"{what} has {len(sizes):,} files, which is {relation} the {count:,} that "
            f"{host.title} allows."
        )
    if limit := host.file_size:
        over = sorted(name for name, size in sizes.items() if size > limit.bytes)
        near = sorted(n for n, size in sizes.items() if _NEAR * limit.bytes < size <= limit.bytes)
        for relation, paths in (("Over", over), ("Close to", near)):
            if paths:
                names = truncated_list([path.rpartition("/")[2] for path in paths])
                yield f"{relation} the {limit.text} that {host.title} allows for a file: {names}."


def _file_sizes(folder: Path) -> dict[str, int]:
    sizes = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names):
            sizes[path.as_posix()] = path.lstat().st_size
    return sizes


def check_site_limits(folder: Path, url: str | None, host: WebHost | None) -> Iterator[Finding]:
    """Warn if a site nears its host's limits. With no host or URL, the usual host is assumed."""
    hint = "Keep new files elsewhere, such as in a GitHub release, with --files-to and --files-url."
    if not host and url:
        host = host_at(url)
    elif not host:
        host = host_named(_USUAL_HOST)
        hint += " If the site has another host, say so with --url or --host."
    if host:
        for message in _problems(host, "The site", _file_sizes(folder)):
            yield Finding("host-limit", "warning", message, hint)


def check_file_limits(url: str, sizes: Mapping[str, int]) -> Iterator[Finding]:
    """Warn if the files that are served under a URL, outside the site, near their host's limits."""
    if host := host_at(url):
        hint = "Give --files-url another place, such as a new release or an object store."
        for message in _problems(host, url, sizes):
            yield Finding("host-limit", "warning", message, hint)
