"""Render each command's own part of a report, its `details`, as text."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from click import style

from portwright.render.grid import terminal_grid
from portwright.render.jobs import terminal_table
from portwright.render.sanitize import one_line
from portwright.render.sizes import format_size

_Json = Mapping[str, Any]
_WIDTH = 96
_VERSIONS_SHOWN = 5
_PACKAGES_SHOWN = 4
_SUMMARISED_CACHE_KINDS = ("packages", "index", "logs")  # these have hundreds of entries


def _cache_entries(listing: _Json, relation: str) -> Iterator[str]:
    """List cache entries, and their total size `relation` the folder, as in "5 MB in FOLDER"."""
    entries = listing["entries"]
    for kind, group in groupby(entries, lambda entry: entry["kind"]):
        rows = [(entry["name"], entry["bytes"]) for entry in group]
        if kind in _SUMMARISED_CACHE_KINDS:
            rows = [(f"{len(rows)} entries", sum(size for _, size in rows))]
        for name, size in rows:
            yield f"{kind:<9}{format_size(size):>9}  {one_line(name)}"
    total = sum(entry["bytes"] for entry in entries)
    yield f"{format_size(total)} {relation} {one_line(listing['folder'])}"


def _needs(subjects: Sequence[_Json]) -> Iterator[str]:
    """List what each audited file needs from the machine."""
    for entry in subjects:
        name = style(one_line(entry["subject"]), bold=True)
        yield ""
        yield f"{name} needs" if entry["summary"] else f"{name} needs nothing native"
        yield from (f"  - {one_line(line)}" for line in entry["summary"])


def _library_label(node: _Json) -> str:
    label = one_line(node["path"] or node["name"])
    if node["delayed"]:
        label += " (delay-loaded)"
    if node.get("weak"):
        label += " (weak)"
    if node["missing"]:
        label += style(" MISSING", fg="red")
    elif node["lacks"]:
        label += style(f" MISSING SYMBOL {one_line(node['lacks'][0])}", fg="red")
    return label


def _provider_label(provider: str, names: Sequence[str]) -> str:
    # The system's libraries on macOS have long paths, which say little.
    names = [name.rpartition("/")[2] for name in names] if provider == "macOS" else names
    shown = [name for name in names if not name.lower().startswith("api-ms-")]
    if api_set_count := len(names) - len(shown):
        shown.append(f"{api_set_count} API sets")
    return style(one_line(f"from {provider}: {', '.join(shown)}"), dim=True)


def _branches(nodes: Sequence[_Json], indent: str) -> Iterator[str]:
    """Draw a level of a dependency tree. Each provider gets one line: the system has dozens."""
    rows: list[tuple[str, Sequence[_Json]]] = []
    provided: dict[str, list[str]] = {}
    for node in nodes:
        if node["from"]:
            provided.setdefault(node["from"], []).append(node["name"])
        else:
            rows.append((_library_label(node), node["needs"]))
    rows += ((_provider_label(provider, names), ()) for provider, names in provided.items())
    for number, (label, children) in enumerate(rows, 1):
        is_last = number == len(rows)
        yield f"{indent}{'`--' if is_last else '|--'} {label}"
        yield from _branches(children, indent + ("    " if is_last else "|   "))


def _dependency_trees(subjects: Sequence[_Json]) -> Iterator[str]:
    for entry in subjects:
        for root in entry["roots"]:
            yield ""
            yield f"* {style(one_line(root['path']), bold=True)}"
            yield from _branches(root["needs"], "  ")


def _variants(rows: Sequence[_Json]) -> Iterator[str]:
    """List a package's CPU and CUDA builds, and whether each runs on this machine."""
    if rows:
        yield from ("", style("Builds", bold=True))
    for row in rows:
        heading = one_line(f"  {row['package']} for {row['built_for']}")
        if row["runs"]:
            heading += style(" runs here", fg="green")
        elif row["runs"] is not None:
            heading += style(f" {row['reason']}", fg="red")
        yield heading
        versions = row["versions"]
        shown = versions if len(rows) == 1 else versions[:_VERSIONS_SHOWN]
        text = ", ".join(shown)
        if len(shown) < len(versions):
            text += f" and {len(versions) - len(shown)} more, back to {versions[-1]}"
        yield textwrap.fill(text, _WIDTH, initial_indent="    ", subsequent_indent="    ")


def _remedies(remedies: Sequence[_Json]) -> Iterator[str]:
    """List the changes that would make an install succeed, each with its commands."""
    heading = None
    for remedy in sorted(remedies, key=lambda each: not each["verified"]):
        title = "What would work" if remedy["verified"] else "What may work"
        if title != heading:
            heading = title
            yield from ("", style(title, bold=True))
        packages = [f"{name} {version}" for name, version in remedy["installs"].items()]
        note = "not verified"
        if remedy["verified"]:
            note = f"gets {', '.join(packages[:_PACKAGES_SHOWN])}"
        yield one_line(f"  {remedy['change']} ({note}):")
        yield from (f"    {style(one_line(command), fg='green')}" for command in remedy["commands"])


def _machine(facts: _Json) -> Iterator[str]:
    """List this machine's facts in two columns. A list takes one line for each item."""
    width = max(map(len, facts)) + 2
    for name, value in facts.items():
        items = value if isinstance(value, list) else [value]
        label = name.replace("_", " ")
        for item in items or [None]:
            yield f"{label:<{width}}{one_line(item or 'none')}"
            label = ""


def _explanations(entries: Sequence[_Json]) -> Iterator[str]:
    """Show one code in full, or several as a list by topic."""
    if len(entries) == 1:
        yield f"{style(entries[0]['code'], bold=True)}: {entries[0]['summary']}"
        yield ""
        yield textwrap.fill(entries[0]["detail"], _WIDTH)
        return
    for topic, group in groupby(entries, lambda entry: entry["topic"]):
        yield ""
        yield style(topic, bold=True)
        yield from (f"  {entry['code']:<26}{entry['summary']}" for entry in group)


def _published(result: _Json) -> Iterator[str]:
    if site := result["site"]:
        added = "1 new file" if result["added"] == 1 else f"{result['added']} new files"
        yield one_line(f"{site} is up to date, with {added}. Its front page is index.html.")
    uses = {"files": "Upload them before the site.", "for_index": "They are ready to upload."}
    for key, use in uses.items():
        if copied := result.get(key):
            count = "1 file" if len(copied["names"]) == 1 else f"{len(copied['names'])} files"
            line = f"{copied['folder']} has {count} from this run."
            yield one_line(f"{line} {use}" if copied["names"] else line)
    yield from (f"uploaded {one_line(name)}" for name in result["uploaded"])


def _round(round_: _Json) -> Iterator[str]:
    colour = {"passed": "green", "not verified": "yellow"}.get(round_["result"], "red")
    result = style(round_["result"].capitalize(), fg=colour, bold=True)
    place = f" on {round_['ran_on']}" if "ran_on" in round_ else ", so the command was not run"
    yield f"{result}{place} ({round_['seconds']:.1f} s). Waiting for a change."


def _places(places: Sequence[_Json]) -> Iterator[str]:
    for address, group in groupby(places, lambda place: place["address"]):
        yield one_line(address)
        for index, place in enumerate(group):
            where = ":".join(str(part) for part in (place["file"], place["line"]) if part)
            text = " at ".join(filter(None, [place["function"], where]))
            inlined = "inlined into " if index else ""
            yield f"  {inlined}{one_line(text) or 'The symbols have no line for this offset.'}"


SECTIONS: dict[str, Callable[[Any], Iterator[str]]] = {
    "cache": lambda listing: _cache_entries(listing, "in"),
    "cleared": lambda listing: _cache_entries(listing, "removed from"),
    "pruned": lambda listing: _cache_entries(listing, "removed from"),
    "places": _places,
    "trees": _dependency_trees,
    "needs": _needs,
    "bundled": lambda names: (f"  bundled {one_line(name)}" for name in names),
    "variants": _variants,
    "outcome": lambda text: iter(["", one_line(text)]),
    "remedies": _remedies,
    "support": terminal_grid,
    "machine": _machine,
    "toolchain": lambda toolchain: map(one_line, toolchain["shell"]),
    "round": _round,
    "jobs": terminal_table,
    "published": _published,
    "explanations": _explanations,
}
"""The renderer for each key of `Report.details`, in the order of the output."""
