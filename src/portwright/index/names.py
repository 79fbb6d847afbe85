"""The projects of an index whose names are one slip away from a given one."""

from __future__ import annotations

import re
import string
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from portwright.host.cache import digest
from portwright.index.client import ACCEPT, Index, local_path
from portwright.model.findings import Failure

_FRESH_SECONDS = 86400
_MAX_BYTES = 2**28
_NAME = re.compile(rb'(?:"name": ?"|>)([\w.-]+)(?:"|/?</a>)')
_NORMAL = bytes.maketrans(b"_.", b"--")


def _slips(name: str) -> Iterator[str]:
    for head, tail in ((name[:at], name[at:]) for at in range(len(name) + 1)):
        yield from (head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:])
        for letter in string.ascii_lowercase + string.digits + "-":
            yield from (head + letter + tail, head + letter + tail[1:])
    yield from (f"py{name}", f"python-{name}", f"{name}-python")
    yield from (name.removeprefix("py"), name.removeprefix("python-"), name.removesuffix("-python"))


def _listing(index: Index, url: str) -> bytes | None:
    """Every name, one on a line. The largest indexes send 40 MB, so it is kept for a day."""
    if folder := local_path(url):
        return "\n".join(path.name for path in folder.glob("*")).encode(errors="replace")
    cache, network = index.host.cache, index.host.network
    saved: Path = cache.path("index", f"names-{digest(url)}")
    with suppress(OSError):
        if network.offline or time.time() - saved.stat().st_mtime < _FRESH_SECONDS:
            return saved.read_bytes()
    parts, rest, size = [], b"", 0
    try:
        for chunk in network.stream(f"{url}/", {"Accept": ACCEPT}):
            if (size := size + len(chunk)) > _MAX_BYTES:
                break
            # A name may lie across two chunks, so their ends are read twice.
            parts.append(b"\n".join(_NAME.findall(rest + chunk)).lower().translate(_NORMAL))
            rest = (rest + chunk)[-256:]
    except Failure:
        return None
    cache.write("index", saved.name, names := b"\n".join(parts))
    return names


def similar_names(index: Index, name: str) -> list[str] | None:
    """None if no index has a list of its projects."""
    listings = [names for url in index.urls if (names := _listing(index, url)) is not None]
    slips = {slip.encode() for slip in _slips(name[:100])} - {name.encode(), b""}
    found = {known for names in listings for known in slips.intersection(names.split(b"\n"))}
    return sorted(map(bytes.decode, found)) if listings else None
