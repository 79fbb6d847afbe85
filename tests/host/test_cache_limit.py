import os
import time

import pytest
from run_cli import portwright, report

from portwright import Failure, prune_cache
from portwright.host.cache import Cache
from portwright.host.cache_limit import size_limit
from portwright.workflows.shared.context import open_context


def fill(folder):
    (folder / "data").write_bytes(b"x" * 1000)


def add(name, days, kind="tools", more=lambda folder: None):
    """Add an entry of 1 kB that was made some days ago and not used since."""
    entry = Cache().ensure(kind, name, lambda folder: (fill(folder), more(folder)))
    os.utime(entry, (then := time.time() - days * 86400, then))
    return entry


def left():
    return sorted(entry.name for kind in ("tools", "wine") for entry in Cache().entries(kind))


def test_what_was_used_longest_ago_goes_first():
    for name, days in [("used", 9), ("old", 8), ("middle", 7), ("new", 6)]:
        add(name, days)
    Cache().ensure("tools", "used", fill)
    answer = report("cache", "prune", "--max-size", "3kB")
    assert answer["pruned"]["entries"] == [{"kind": "tools", "name": "old", "bytes": 1000}]
    assert "1 kB removed from" in portwright("cache", "prune", "--max-size", "2.5k").stdout
    assert left() == ["new", "used"]
    prune_cache(0)
    assert not list(Cache().root.rglob("tools-*"))


@pytest.mark.parametrize(
    "refer",
    [
        lambda folder, base: (folder / "link").symlink_to(base / "data"),
        lambda folder, base: (folder / "link").symlink_to("../../tools/base"),
        lambda folder, base: (folder / "start").write_text(f"exec '{base}/data'"),
    ],
    ids=["link", "relative link", "script"],
)
def test_an_entry_stays_as_long_as_one_that_needs_it(refer):
    base = add("base", 9)
    add("other", 5)
    add("user", 2, "wine", lambda folder: refer(folder, base))
    prune_cache("2.5kB")
    assert left() == ["base", "user"]
    prune_cache("1.5kB")
    assert left() == ["base"]


def test_nothing_is_pruned_while_a_call_runs(context):
    add("old", 9)
    with pytest.raises(Failure, match="Another Portwright process"):
        prune_cache(0)
    assert left() == ["old"]


def call(name):
    with open_context(None) as context:
        context.cache.ensure("tools", name, fill)


def test_the_limit_is_applied_once_a_day_by_a_call_that_adds(monkeypatch):
    monkeypatch.setenv("PORTWRIGHT_CACHE_SIZE", "1kB")
    for name, days in [("old", 9), ("recent", 0.5)]:
        add(name, days)
    call("recent")
    assert left() == ["old", "recent"]
    call("new")
    assert left() == ["new", "recent"]
    add("old", 9)
    call("newer")
    assert "old" in left()
    os.utime(Cache().root / "pruned", (0, 0))
    call("newest")
    assert "old" not in left()


def test_the_limit_waits_for_other_calls(monkeypatch):
    monkeypatch.setenv("PORTWRIGHT_CACHE_SIZE", "0")
    add("old", 9)
    with open_context(None):
        call("new")
    assert left() == ["new", "old"]
    call("newer")
    assert left() == ["new", "newer"]


def test_sizes():
    texts = [None, "500MB", " 1.5 g", "2GiB", "none", "0", 12]
    assert list(map(size_limit, texts)) == [2e10, 5e8, 1.5e9, 2**31, float("inf"), 0, 12]
