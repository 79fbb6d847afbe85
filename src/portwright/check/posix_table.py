"""Look up POSIX headers and functions that are missing on Windows, in posix.toml."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PosixHeader:
    """A header that at least one Windows compiler does not have."""

    in_mingw: bool = False
    """Whether MinGW has it, so that only MSVC does not."""
    names: tuple[str, ...] = ()
    """Glob patterns for everything that it declares. Empty if that is not known."""

    def is_missing(self, *, msvc: bool) -> bool:
        return msvc or not self.in_mingw


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("posix.toml").read_text(encoding="utf-8"))


@cache
def posix_header(name: str) -> PosixHeader | None:
    """Look up a header. Return None if every Windows compiler has it, or it is not POSIX's."""
    table = _table()
    if entry := table["header"].get(name):
        if entry.get("has") == "all":
            return None
        names = " ".join(entry.get(key, "") for key in ("functions", "mingw", "other")).split()
        return PosixHeader(in_mingw=entry.get("has") == "mingw", names=tuple(names))
    if name in table["mingw"]:
        return PosixHeader(in_mingw=True)
    if name in table["everywhere"]:
        return None
    return PosixHeader() if any(fnmatchcase(name, glob) for glob in table["others"]) else None


@cache
def posix_functions() -> dict[str, bool]:
    """Map each function that is missing on Windows to whether only MSVC is missing it."""
    return {
        name: key == "mingw"
        for entry in _table()["header"].values()
        for key in ("functions", "mingw")
        for name in entry.get(key, "").split()
    }
