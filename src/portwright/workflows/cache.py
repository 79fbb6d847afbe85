"""`cache`: list, clear and prune the cache."""

from __future__ import annotations

from portwright.host.cache import KINDS, Cache
from portwright.host.cache_limit import prune, size_limit
from portwright.host.folders import disk_usage
from portwright.host.os_errors import file_errors
from portwright.model.findings import Failure, Report


def _describe(cache: Cache, kinds: tuple[str, ...]) -> dict[str, object]:
    entries = [
        {"kind": kind, "name": entry.name, "bytes": disk_usage(entry)}
        for kind in kinds
        for entry in cache.entries(kind)
    ]
    return {"folder": str(cache.home), "entries": entries}


def list_cache() -> Report:
    """List the cache's folder and entries, under the key `cache` of the report's details."""
    cache = Cache()
    with file_errors(cache.home):
        return Report(details={"cache": _describe(cache, KINDS)})


def clear_cache(*kinds: str) -> Report:
    """Remove all entries, or those of some kinds. They are listed under the key `cleared`."""
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise Failure(
            "unknown-kind", f"The cache has no kind {unknown[0]!r}.", f"Use {', '.join(KINDS)}."
        )
    cache = Cache()
    chosen = tuple(dict.fromkeys(kinds)) or KINDS
    with file_errors(cache.home):
        cleared = _describe(cache, chosen)
        cache.clear(chosen)
    return Report(details={"cleared": cleared})


def prune_cache(max_size: str | int | None = None) -> Report:
    """Remove the least recently used entries, until the rest fit in `max_size`.

    That is a number of bytes or a size such as "10GB". The default is PORTWRIGHT_CACHE_SIZE, or
    20 GB. The removed entries are listed under the key `pruned`.
    """
    cache = Cache()
    limit = size_limit(max_size)
    with file_errors(cache.home):
        removed = prune(cache, limit)
    entries = [
        {"kind": entry.parent.name, "name": entry.name, "bytes": size}
        for entry, size in sorted(removed.items())
    ]
    return Report(details={"pruned": {"folder": str(cache.home), "entries": entries}})
