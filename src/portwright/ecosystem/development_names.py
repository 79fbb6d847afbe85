"""What a system's package, such as zlib-devel, is called in Portwright's tables."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path


@cache
def development_names() -> Mapping[str, str]:
    """Map each package in system_packages.toml to the name of the first row that has it."""
    text = Path(__file__).with_name("system_packages.toml").read_text(encoding="utf-8")
    rows = reversed(tomllib.loads(text)["development"].items())
    return {word: name for name, row in rows for words in row.values() for word in words.split()}
