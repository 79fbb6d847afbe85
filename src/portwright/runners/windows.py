"""What a real Windows lacks, and how its programs end."""

from __future__ import annotations

import tomllib
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _facts() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("windows.toml").read_text(encoding="utf-8"))


def absent_group(dll: str) -> str | None:
    """The group in windows.toml of a DLL that only Wine has, or None."""
    groups: dict[str, list[str]] = _facts()["not-on-windows"]
    name = dll.lower()
    return next(
        (g for g, patterns in groups.items() if any(fnmatch(name, p) for p in patterns)), None
    )


def describe_exit(code: int) -> str:
    if code < 2**16:
        return f"exit code {code}"
    meaning = _facts()["status"].get(f"{code:08x}")
    return f"status {code:#010x}" + (f" ({meaning})" if meaning else "")
