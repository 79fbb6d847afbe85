"""The pages that installers read: PEP 503 and 691 indexes, a flat page, and checksums."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from portwright.publish.record import CPU, Entry, SiteRecord
from portwright.publish.variant_wheels import variants_file

ALL = "simple"
FLAT = "links.html"
CHECKSUMS = "SHA256SUMS"
_META = {"api-version": "1.0"}
Page = tuple[str, str]
"""A path in the site, and its text."""


def _html(title: str, anchors: Sequence[str]) -> str:
    head = '<meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">'
    body = "".join(f"{anchor}<br>\n" for anchor in anchors)
    head += f"<title>{title}</title>"
    return f"<!DOCTYPE html>\n<html><head>{head}</head><body>\n{body}</body></html>\n"


def _anchor(entry: Entry, top: str) -> str:
    metadata = entry.metadata_sha256 and f"sha256={entry.metadata_sha256}"
    attributes = {
        "href": f"{top}{entry.url}#sha256={entry.sha256}",
        "data-requires-python": entry.requires_python,
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,
        "data-yanked": entry.yanked,
    }
    given = "".join(f' {k}="{escape(v)}"' for k, v in attributes.items() if v is not None)
    return f"<a{given}>{escape(entry.filename)}</a>"


def _as_json(entry: Entry) -> dict[str, object]:
    return {
        "filename": entry.filename,
        "url": f"../../{entry.url}",
        "hashes": {"sha256": entry.sha256},
        "requires-python": entry.requires_python,
        "core-metadata": {"sha256": entry.metadata_sha256} if entry.metadata_sha256 else False,
        "yanked": entry.yanked or entry.yanked is not None,
    }


def _index(name: str, projects: Mapping[str, Sequence[Entry]]) -> Iterator[Page]:
    for project, entries in projects.items():
        anchors, rows = [_anchor(e, "../../") for e in entries], list(map(_as_json, entries))
        for filename, text in variants_file(entries):
            yield f"{name}/{project}/{filename}", text
            anchors.append(f'<a href="{escape(filename)}">{escape(filename)}</a>')
            rows.append({"filename": filename, "url": filename, "hashes": {}})
        document = {"meta": _META, "name": project, "files": rows}
        yield f"{name}/{project}/index.html", _html(f"Links for {escape(project)}", anchors)
        yield f"{name}/{project}/index.json", json.dumps(document)
    listed = [f'<a href="{escape(project)}/">{escape(project)}</a>' for project in projects]
    yield f"{name}/index.html", _html("Projects", listed)
    yield (
        f"{name}/index.json",
        json.dumps({"meta": _META, "projects": [{"name": p} for p in projects]}),
    )


def _of_variant(entries: Sequence[Entry], variant: str) -> list[Entry]:
    """A project with no variants, such as a dependency, is in every index."""
    plain = all(entry.variant == CPU for entry in entries)
    own = (e for e in entries if e.kind != "variant-wheel")
    return [e for e in own if plain or e.variant == variant or e.kind == "sdist"]


def index_pages(record: SiteRecord) -> Iterator[Page]:
    projects = record.by_project("wheel", "sdist", "variant-wheel")
    yield from _index(ALL, projects)
    for variant in sorted({CPU, *(e.variant for entries in projects.values() for e in entries)}):
        yield from _index(variant, {p: _of_variant(own, variant) for p, own in projects.items()})
    flat = (e for entries in projects.values() for e in entries if e.kind != "variant-wheel")
    yield FLAT, _html("Files", [_anchor(entry, "") for entry in flat])
    for project, entries in record.by_project("programs").items():
        yield (
            f"files/{project}/{CHECKSUMS}",
            "".join(f"{e.sha256}  {e.filename}\n" for e in entries),
        )
