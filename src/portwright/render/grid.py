"""The grid of `support`, for a terminal, Markdown or a browser."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from click import style

from portwright.model.findings import Report
from portwright.render.plain import one_line

_Entry = Mapping[str, Any]
_COLOURS = {"wheel": "green", "old": "cyan", "source": "yellow", "blocked": "red"}
_THE_SAME_EVERYWHERE = (
    "version-conflict",
    "unknown-package",
    "no-such-release",
    "bad-metadata",
    "yanked",
)
LEGEND = {
    "wheel": "everything has a wheel",
    "old": "only an older release installs",
    "source": "something must be compiled",
    "blocked": "it can't be installed",
}


@dataclass
class _Layout:
    title: str
    pythons: list[str]
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _note(obstacle: _Entry) -> str:
    """In words that don't name the cell, so that cells with the same cause share them."""
    chain = [name.split()[0] for name in obstacle["chain"][:-1]]
    package = obstacle["package"] + (f" (needed by {' -> '.join(chain)})" if chain else "")
    last = obstacle["last_wheel"]
    if obstacle["code"] in _THE_SAME_EVERYWHERE:
        return str(obstacle["message"])
    if last:
        return f"{package} has a wheel here only up to {last}"
    if obstacle["code"] == "requires-python":
        return f"{package} doesn't allow this Python"
    return f"{package} has never had a wheel here"


def _layout(support: _Entry) -> _Layout:
    layout = _Layout(one_line(", ".join(support["requirements"])), support["pythons"])
    for cell in support["cells"]:
        notes = [one_line(_note(obstacle)) for obstacle in cell["obstacles"]]
        layout.notes += (note for note in dict.fromkeys(notes) if note not in layout.notes)
        kind = "old" if cell["old"] else cell["status"]
        since = list((cell["since"] or {}).values()) if len(cell["versions"] or ()) == 1 else []
        versions = list((cell["versions"] or {}).values())
        detail = (
            versions[0]
            if kind == "old" and len(versions) == 1
            else f"since {since[0]}"
            if since
            else ""
        )
        layout.rows.setdefault(cell["platform"], []).append(
            {
                "kind": kind,
                "detail": detail,
                "notes": sorted({layout.notes.index(note) + 1 for note in notes}),
                "title": " ".join(one_line(obstacle["message"]) for obstacle in cell["obstacles"]),
            }
        )
    return layout


def _text(cell: _Entry) -> str:
    marks = ",".join(map(str, cell["notes"][:3])) + "+" * (len(cell["notes"]) > 3)
    since = cell["detail"].removeprefix("since ")
    detail = f" {since}+" if since != cell["detail"] else f" {since}".rstrip()
    return f"{cell['kind']}{detail}" + (f" [{marks}]" if marks else "")


def _legend(layout: _Layout) -> str:
    used = {cell["kind"] for row in layout.rows.values() for cell in row}
    words = [f"{kind}: {meaning}" for kind, meaning in LEGEND.items() if kind in used]
    since = any("since" in cell["detail"] for row in layout.rows.values() for cell in row)
    return "; ".join([*words, *["1.2+: since that version"] * since])


def terminal_grid(support: _Entry) -> Iterator[str]:
    layout = _layout(support)
    columns = zip(
        layout.pythons, *([*map(_text, row)] for row in layout.rows.values()), strict=True
    )
    widths = [max(map(len, column)) + 2 for column in columns]
    first = max(map(len, layout.rows)) + 2
    yield ""
    yield style(layout.title, bold=True)
    yield (" " * first + "".join(map(str.ljust, layout.pythons, widths))).rstrip()
    for platform, row in layout.rows.items():
        cells = (
            style(_text(c), fg=_COLOURS[c["kind"]]) + " " * (w - len(_text(c)))
            for c, w in zip(row, widths, strict=True)
        )
        yield (platform.ljust(first) + "".join(cells)).rstrip()
    yield ""
    yield from (f"[{number}] {note}" for number, note in enumerate(layout.notes, 1))
    yield style(_legend(layout), dim=True)


def markdown_grid(support: _Entry, escaped: Callable[[str], str]) -> list[str]:
    layout = _layout(support)
    lines = [f"### Where {escaped(layout.title)} installs", ""]
    lines += [f"| | {' | '.join(layout.pythons)} |", "|---" * (len(layout.pythons) + 1) + "|"]
    for platform, row in layout.rows.items():
        lines.append(f"| `{platform}` | {' | '.join(escaped(_text(cell)) for cell in row)} |")
    lines += ["", *(f"{n}. {escaped(note)}" for n, note in enumerate(layout.notes, 1))]
    return [*lines, *[""] * bool(layout.notes), escaped(_legend(layout)), ""]


def render_html(report: Report) -> str:
    from jinja2 import Environment, StrictUndefined

    support = report.details.get("support")
    templates = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["line"] = one_line
    template = templates.from_string(
        Path(__file__).with_name("grid.html").read_text(encoding="utf-8")
    )
    page = template.render(
        layout=_layout(support) if isinstance(support, Mapping) else None,
        report=report,
        legend=LEGEND,
    )
    # A pipe on Windows would get the page in the wrong encoding.
    return page.encode("ascii", "xmlcharrefreplace").decode()
