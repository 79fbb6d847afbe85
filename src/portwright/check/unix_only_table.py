"""Look up Python and Rust names that exist only on Unix, in unix_only.toml."""

from __future__ import annotations

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("unix_only.toml").read_text(encoding="utf-8"))


@cache
def unix_only_names(section: str, key: str) -> frozenset[str]:
    """Return one of the table's lists, such as the `modules` of `python`."""
    return frozenset(_table()[section][key].split())


@cache
def unix_only_attributes() -> frozenset[str]:
    """Return the Unix-only attributes of Python modules, each as `module.name`."""
    modules = _table()["python"]["attributes"]
    return frozenset(f"{module}.{name}" for module in modules for name in modules[module].split())
