"""Keeping the cache within a size, by removing the entries that were used longest ago."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from portwright.host.cache import KINDS, Cache, disk_usage
from portwright.model.findings import Failure

DEFAULT_LIMIT = "20GB"
_DAY = 24 * 3600
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?)b?|b)")
# The other kinds are downloads and logs, which depend on nothing.
_MAY_LINK = ("tools", "python", "wine", "conda", "cuda", "environments")
_SCRIPT_BYTES, _SCRIPT_DEPTH = 2**16, 2


def size_limit(given: str | int | None = None) -> float:
    """Read a size such as 10GB as bytes. The default is PORTWRIGHT_CACHE_SIZE."""
    if isinstance(given, int):
        given = f"{given}B"
    origin = "PORTWRIGHT_CACHE_SIZE" if given is None else "--max-size"
    text = os.environ.get(origin) or DEFAULT_LIMIT if given is None else given
    word = text.strip().lower()
    if word in ("none", "0"):
        return float("inf") if word == "none" else 0
    if not (match := _SIZE.fullmatch(word)):
        hint = "Give it with a unit, such as 10GB or 500MB, or write none for no limit."
        raise Failure("bad-setting", f"{origin} is {text!r}, which is not a size.", hint)
    number, prefix, binary = match.groups()
    unit: int = (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    return float(number) * unit


def _mentions(entry: Path) -> Iterator[bytes]:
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
    """Map each entry to those that link to it or have its path in a script.

    A path inside a binary is not seen. Whoever uses such an entry asks for the other one first, so
    that one is no older, and is fetched to the same place if it has gone.
    """
    pattern = re.compile(re.escape(os.fsencode(cache.root)) + rb"/(\w+/[\w.+-]+)")
    dependents: dict[Path, set[Path]] = {}
    for entry in (entry for kind in _MAY_LINK for entry in cache.entries(kind)):
        for name in {name for text in _mentions(entry) for name in pattern.findall(text)}:
            dependents.setdefault(cache.root / os.fsdecode(name), set()).add(entry)
    return dependents


def _with_dependents(entry: Path, dependents: Mapping[Path, set[Path]]) -> list[Path]:
    group = [entry]
    for member in group:  # which grows
        group += sorted(dependents.get(member, set()).difference(group))
    return group


def prune(cache: Cache, limit: float, *, spare_seconds: float = 0) -> dict[Path, int]:
    """Remove entries until the rest fit in `limit` bytes. Return the sizes of those removed.

    An entry counts as used when one that depends on it is, and takes those with it when it goes.
    What was used within `spare_seconds` stays. Failure is raised if another call is running.
    """
    sizes: dict[Path, int] = {}
    for entry in (entry for kind in KINDS for entry in cache.entries(kind)):
        with suppress(FileNotFoundError):  # a running call may be replacing it
            sizes[entry] = disk_usage(entry)
    if (excess := sum(sizes.values()) - limit) <= 0:
        return {}
    dependents, removed = _dependents(cache), dict[Path, int]()
    with cache.alone() as bin_:
        groups = {entry: _with_dependents(entry, dependents) for entry in sizes}
        used = {entry: max(map(cache.last_use, group)) for entry, group in groups.items()}
        # Of two with the same time, the one that depends on the other has the smaller group.
        for entry in sorted(sizes, key=lambda entry: (used[entry], len(groups[entry]))):
            if excess <= 0 or (spare_seconds and time.time() - used[entry] < spare_seconds):
                break
            for member in reversed(groups[entry]):
                if member not in removed:
                    cache.discard(member, bin_)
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
            prune(cache, limit, spare_seconds=_DAY)
            stamp.touch()
