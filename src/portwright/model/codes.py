"""The catalogue of findings' codes."""

from __future__ import annotations

import difflib
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from portwright.model.findings import Failure


@dataclass(frozen=True)
class Explanation:
    code: str
    topic: str
    summary: str
    detail: str


@cache
def catalogue() -> dict[str, Explanation]:
    topics = tomllib.loads(Path(__file__).with_name("codes.toml").read_text(encoding="utf-8"))
    return {
        code: Explanation(code, topic, summary, " ".join(detail.split()))
        for topic, entries in topics.items()
        for code, (summary, detail) in entries.items()
    }


def look_up(code: str) -> Explanation:
    if found := catalogue().get(code.strip().lower()):
        return found
    close = difflib.get_close_matches(code.lower(), catalogue(), n=1)
    hint = f"Did you mean {close[0]}?" if close else "`portwright explain` lists them all."
    raise Failure("unknown-code", f"{code!r} is not the code of any finding.", hint)
