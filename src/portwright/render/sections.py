"""The parts of a report that belong to one command, as text."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from click import style

from portwright.render.grid import terminal_grid
from portwright.render.jobs import terminal_table
from portwright.render.plain import one_line, size

_Entry = Mapping[str, Any]
_WIDTH, _VERSIONS_SHOWN = 96, 5


def _cache(listing: _Entry, verb: str) -> Iterator[str]:
    entries = listing["entries"]
    for kind, group in groupby(entries, lambda entry: entry["kind"]):
        rows = [(entry["name"], entry["bytes"]) for entry in group]
        if kind in ("packages", "index", "logs"):
            rows = [(f"{len(rows)} entries", sum(count for _, count in rows))]
        for name, count in rows:
            yield f"{kind:<9}{size(count):>9}  {one_line(name)}"
    yield f"{size(sum(entry['bytes'] for entry in entries))} {verb} {one_line(listing['folder'])}"


def _needs(subjects: Sequence[_Entry]) -> Iterator[str]:
    for entry in subjects:
        nothing = "" if entry["summary"] else " nothing native"
        yield ""
        yield f"{style(one_line(entry['subject']), bold=True)} needs{nothing}"
        yield from (f"  - {one_line(line)}" for line in entry["summary"])


def _branches(nodes: Sequence[_Entry], indent: str) -> Iterator[str]:
    """What one supplier has goes on one line, as the system's dozens would drown the rest."""
    rows: list[tuple[str, Sequence[_Entry]]] = []
    supplied: dict[str, list[str]] = {}
    for node in nodes:
        if node["from"]:
            supplied.setdefault(node["from"], []).append(node["name"])
            continue
        fault = "MISSING" if node["missing"] else node["lacks"] and f"LACKS {node['lacks'][0]}"
        text = one_line(node["path"] or node["name"]) + " (delay-loaded)" * node["delayed"]
        rows.append(
            (text + (style(f" {one_line(fault)}", fg="red") if fault else ""), node["needs"])
        )
    for supplier, names in supplied.items():
        sets = [name for name in names if name.lower().startswith("api-ms-")]
        shown = [name for name in names if name not in sets] + [f"{len(sets)} API sets"] * bool(
            sets
        )
        rows.append((style(one_line(f"from {supplier}: {', '.join(shown)}"), dim=True), ()))
    for number, (text, children) in enumerate(rows, 1):
        last = number == len(rows)
        yield f"{indent}{'`--' if last else '|--'} {text}"
        yield from _branches(children, indent + ("    " if last else "|   "))


def _trees(subjects: Sequence[_Entry]) -> Iterator[str]:
    for root in (root for entry in subjects for root in entry["roots"]):
        yield ""
        yield f"* {style(one_line(root['path']), bold=True)}"
        yield from _branches(root["needs"], "  ")


def _variants(rows: Sequence[_Entry]) -> Iterator[str]:
    if rows:
        yield from ("", style("Builds", bold=True))
    for row in rows:
        verdict = {None: "", True: " runs here", False: f" {row['reason']}"}[row["runs"]]
        colour = "green" if row["runs"] else "red"
        yield one_line(f"  {row['package']} for {row['built_for']}") + style(verdict, fg=colour)
        versions = row["versions"] if len(rows) == 1 else row["versions"][:_VERSIONS_SHOWN]
        more = len(row["versions"]) - len(versions)
        listed = ", ".join(versions) + f" and {more} more, back to {row['versions'][-1]}" * bool(
            more
        )
        yield textwrap.fill(listed, _WIDTH, initial_indent="    ", subsequent_indent="    ")


def _remedies(remedies: Sequence[_Entry]) -> Iterator[str]:
    if remedies:
        yield from ("", style("What would work", bold=True))
    for remedy in remedies:
        gets = ", ".join(
            f"{name} {version}" for name, version in list(remedy["installs"].items())[:4]
        )
        note = f" (gets {gets})" if remedy["verified"] else " (untried)"
        yield one_line(f"  {remedy['change']}{note}:")
        yield from (f"    {style(one_line(command), fg='green')}" for command in remedy["commands"])


def _machine(facts: _Entry) -> Iterator[str]:
    width = max(map(len, facts)) + 2
    for name, value in facts.items():
        rows = value if isinstance(value, list) else [value]
        for number, row in enumerate(rows or [None]):
            label = "" if number else name.replace("_", " ")
            yield f"{label:<{width}}{one_line(row or 'none')}"


def _explanations(entries: Sequence[_Entry]) -> Iterator[str]:
    if len(entries) == 1:
        yield f"{style(entries[0]['code'], bold=True)}: {entries[0]['summary']}"
        yield ""
        yield textwrap.fill(entries[0]["detail"], _WIDTH)
        return
    for topic, group in groupby(entries, lambda entry: entry["topic"]):
        yield ""
        yield style(topic, bold=True)
        yield from (f"  {entry['code']:<26}{entry['summary']}" for entry in group)


def _published(facts: _Entry) -> Iterator[str]:
    if site := facts["site"]:
        added = f"{facts['added']} new file{'s' * (facts['added'] != 1)}"
        yield one_line(f"{site} is up to date, with {added}. Its front page is index.html.")
    yield from (f"uploaded {one_line(name)}" for name in facts["uploaded"])


SECTIONS: dict[str, Callable[[Any], Iterator[str]]] = {
    "cache": lambda listing: _cache(listing, "in"),
    "cleared": lambda listing: _cache(listing, "removed from"),
    "pruned": lambda listing: _cache(listing, "removed from"),
    "trees": _trees,
    "needs": _needs,
    "bundled": lambda names: (f"  bundled {one_line(name)}" for name in names),
    "variants": _variants,
    "outcome": lambda text: iter(["", one_line(text)]),
    "remedies": _remedies,
    "support": terminal_grid,
    "machine": _machine,
    "toolchain": lambda toolchain: map(one_line, toolchain["shell"]),
    "jobs": terminal_table,
    "published": _published,
    "explanations": _explanations,
}
