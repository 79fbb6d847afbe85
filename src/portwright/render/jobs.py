"""The table of a run's jobs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from click import style

from portwright.render.plain import one_line

_HEAD = ("Package", "Target", "Python", "CUDA", "Result", "Seconds")
_BUILT = ("tested", "unverified", "audited", "failed")
_Rows = Sequence[Mapping[str, Any]]


def _cells(row: Mapping[str, Any]) -> list[str]:
    package = f"{row['name']} {row['version'] or ''}".rstrip()
    seconds = f"{row['seconds']:.0f}" if row["seconds"] else ""
    return [
        one_line(package),
        row["target"],
        row["python"] or "",
        row["cuda"],
        row["result"],
        seconds,
    ]


def _totals(rows: _Rows) -> str:
    counts = Counter(row["result"] for row in rows)
    return ", ".join(f"{count} {result}" for result, count in counts.items()) + "."


def terminal_table(rows: _Rows) -> Iterator[str]:
    """One job that was built has said it all."""
    if not rows or (len(rows) == 1 and rows[0]["result"] in _BUILT):
        return
    table = [_HEAD, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield ""
    for cells in table:
        line = "  ".join(map(str.ljust, cells, widths)).rstrip()
        yield style(line, bold=cells is _HEAD, fg="red" if cells[4] == "failed" else None)
    yield _totals(rows)


def markdown_table(rows: _Rows, escaped: Callable[[str], str]) -> list[str]:
    lines = (f"| {' | '.join(map(escaped, cells))} |" for cells in map(_cells, rows))
    return [f"| {' | '.join(_HEAD)} |", "|---" * 5 + "|--:|", *lines, "", _totals(rows), ""]
