"""The catalogue of finding codes, read from codes.toml."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Explanation:
    """What `portwright explain` prints for one code."""

    code: str
    topic: str
    summary: str
    detail: str


@cache
def catalogue() -> dict[str, Explanation]:
    """Return the explanation of every code, except those that `check`'s rules define."""
    topics = tomllib.loads(Path(__file__).with_name("codes.toml").read_text(encoding="utf-8"))
    return {
        code: Explanation(code, topic, summary, " ".join(detail.split()))
        for topic, entries in topics.items()
        for code, (summary, detail) in entries.items()
    }
