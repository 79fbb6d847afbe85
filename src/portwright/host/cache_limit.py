"""Keep the cache within a size limit, by removing the least recently used entries."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from portwright.host.cache import KINDS, Cache
from portwright.host.folders import disk_usage
from portwright.model.findings import Failure

DEFAULT_LIMIT = "20GB"
_DAY = 24 * 3600
# A number, and then k, kb, kib and so on, or b.
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?)b?|b)")
_PREFIX_POWERS = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}
# The other kinds are downloads and logs, which depend on nothing.
_KINDS_WITH_REFERENCES = ("tools", "python", "wine", "conda", "cuda", "environments")
# Launcher scripts are small and near the top of an entry, so no other files are read.
_SCRIPT_BYTES = 2**16
_SCRIPT_DEPTH = 2


def size_limit(given: str | int | None = None) -> float:
    """Parse a size such as 10GB, and return it in bytes. The default is PORTWRIGHT_CACHE_SIZE."""
    if given is None:
        origin = "PORTWRIGHT_CACHE_SIZE"
        text = os.environ.get(origin) or DEFAULT_LIMIT
    else:
        origin = "--max-size"
        text = f"{given}B" if isinstance(given, int) else given
    word = text.strip().lower()
    if word == "none":
        return float("inf")
    if word == "0":
        return 0
    match = _SIZE.fullmatch(word)
    if not match:
        hint = "Include a unit, as in 10GB or 500MB, or use none for no limit."
        raise Failure("bad-setting", f"{origin} is {text!r}, which is not a size.", hint)
    number, prefix, is_binary = match.groups()
    unit: int = (1024 if is_binary else 1000) ** _PREFIX_POWERS[prefix]
    return float(number) * unit


def _references(entry: Path) -> Iterator[bytes]:
    """Yield the targets of an entry's symbolic links, and the text of the scripts at its top."""
    for folder, children, names in os.walk(entry):
        is_near_top = len(Path(folder).relative_to(entry).parts) < _SCRIPT_DEPTH
        for path in (Path(folder, name) for name in (*children, *names)):
            with suppress(OSError):
                if path.is_symlink():
                    yield os.fsencode(os.path.normpath(path.parent / path.readlink()))
                elif is_near_top and path.is_file() and path.stat().st_size < _SCRIPT_BYTES:
                    yield path.read_bytes()


def _dependents(cache: Cache) -> dict[Path, set[Path]]:
    """Map each entry to the entries that link to it or have its path in a script.

    Paths inside binaries are not found. That is safe: code that uses such an entry first requests
    the one it depends on, which marks that as used, or downloads it again to the same path.
    """
    pattern = re.compile(re.escape(os.fsencode(cache.root)) + rb"/(\w+/[\w.+-]+)")
    dependents: dict[Path, set[Path]] = {}
    for entry in (entry for kind in _KINDS_WITH_REFERENCES for entry in cache.entries(kind)):
        for name in {name for text in _references(entry) for name in pattern.findall(text)}:
            dependents.setdefault(cache.root / os.fsdecode(name), set()).add(entry)
    return dependents


def _with_dependents(entry: Path, dependents: Mapping[Path, set[Path]]) -> list[Path]:
    """Return an entry, followed by everything that depends on it directly or indirectly."""
    group = [entry]
    for member in group:  # the list grows while it is traversed
        group += sorted(dependents.get(member, set()).difference(group))
    return group


def prune(cache: Cache, limit: float, *, keep_seconds: float = 0) -> dict[Path, int]:
    """Remove entries until the rest fit in `limit` bytes, and return the sizes of those removed.

    An entry counts as used whenever a dependent is, and its dependents are removed with it.
    Entries used within `keep_seconds` are kept. Raises Failure if another call is running.
    """
    sizes: dict[Path, int] = {}
    for entry in (entry for kind in KINDS for entry in cache.entries(kind)):
        with suppress(FileNotFoundError):  # a running call may be replacing it
            sizes[entry] = disk_usage(entry)
    excess = sum(sizes.values()) - limit
    if excess <= 0:
        return {}
    dependents = _dependents(cache)
    removed: dict[Path, int] = {}
    with cache.exclusive() as trash:
        groups = {entry: _with_dependents(entry, dependents) for entry in sizes}
        used = {entry: max(map(cache.last_use, group)) for entry, group in groups.items()}
        # Of two with the same time, the one that depends on the other has the smaller group.
        for entry in sorted(sizes, key=lambda entry: (used[entry], len(groups[entry]))):
            if excess <= 0 or (keep_seconds and time.time() - used[entry] < keep_seconds):
                break
            for member in reversed(groups[entry]):
                if member not in removed:
                    cache.discard(member, trash)
                    removed[member] = sizes.get(member, 0)
                    excess -= removed[member]
    return removed


def prune_if_due(cache: Cache, limit: float) -> None:
    """Apply the limit at the end of a call that added to the cache, once a day at most.

    The last day's entries stay, since a report or the output of `env` may point at them.
    """
    stamp = cache.root / "pruned"
    if not cache.has_grown or limit == float("inf"):
        return
    with suppress(OSError, Failure):  # the call's own work is done, and a later one tries again
        is_due = not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > _DAY
        if is_due and not cache.sweep():
            prune(cache, limit, keep_seconds=_DAY)
            stamp.touch()
