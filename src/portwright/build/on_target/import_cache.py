"""Ask about each file and folder once, while importing. Under Wine, each time is a round trip."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

import workarounds

NAME = "import-cache"


@contextmanager
def caching_file_status() -> Iterator[None]:
    """Cache importlib's calls of stat. No module may be written within the block."""
    machinery = vars(import_module("importlib._bootstrap_external"))

    def check() -> None:
        called = machinery["FileFinder"].find_spec.__code__.co_names
        workarounds.require("_path_stat" in called, "importlib no longer calls _path_stat")

    if not workarounds.apply(NAME, check):
        yield
        return
    stat = machinery["_path_stat"]
    machinery["_path_stat"] = cached = cache(stat)
    try:
        yield
    finally:
        machinery["_path_stat"] = stat
        workarounds.USED[NAME] += cached.cache_info().hits
