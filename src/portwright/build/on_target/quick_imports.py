"""Ask Wine about each file and folder once, while importing. Each question is a round trip."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module


@contextmanager
def remembering_files() -> Iterator[None]:
    """No module may be written within the block."""
    machinery = vars(import_module("importlib._bootstrap_external"))
    stat = machinery["_path_stat"]
    machinery["_path_stat"] = cache(stat)
    try:
        yield
    finally:
        machinery["_path_stat"] = stat
