"""Versions and lists, as messages write them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def listing(names: Sequence[str], shown: int = 3) -> str:
    more = len(names) - shown
    return ", ".join(name[:200] for name in names[:shown]) + f" and {more} more" * (more > 0)


def series(words: Iterable[str], last: str = "and") -> str:
    *others, final = list(dict.fromkeys(words)) or ["nothing"]
    return f"{', '.join(others)} {last} {final}" if others else final
