"""The pages that installers read: PEP 503 and 691 indexes, a find-links page, and checksums."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from portwright.publish.site_record import CPU, PublishedFile, SiteRecord
from portwright.publish.torch_choices import goes_with, torch_choices
from portwright.publish.variant_wheels import variants_files

FULL_INDEX = "simple"
FIND_LINKS_PAGE = "links.html"
CHECKSUMS = "SHA256SUMS"
_META = {"api-version": "1.0"}
Page = tuple[str, str]
"""A path in the site, and its text."""


def _html(title: str, anchors: Sequence[str]) -> str:
    head = '<meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">'
    body = "".join(f"{anchor}<br>\n" for anchor in anchors)
    head += f"<title>{title}</title>"
    return f"<!DOCTYPE html>\n<html><head>{head}</head><body>\n{body}</body></html>\n"


def _anchor(entry: PublishedFile, root: str) -> str:
    """Render a file's link. `root` leads from the page to the site's root."""
    metadata = f"sha256={entry.metadata_sha256}" if entry.metadata_sha256 else None
    attributes = {
        "href": f"{entry.url(root)}#sha256={entry.sha256}",
        "data-requires-python": entry.requires_python,
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,  # its name before PEP 714
        "data-yanked": entry.yanked,
    }
    given = "".join(
        f' {name}="{escape(value)}"' for name, value in attributes.items() if value is not None
    )
    return f"<a{given}>{escape(entry.filename)}</a>"


def _as_json(entry: PublishedFile) -> dict[str, object]:
    return {
        "filename": entry.filename,
        "url": entry.url("../../"),
        "hashes": {"sha256": entry.sha256},
        "requires-python": entry.requires_python,
        "core-metadata": {"sha256": entry.metadata_sha256} if entry.metadata_sha256 else False,
        "yanked": entry.yanked or entry.yanked is not None,  # the reason, or else a boolean
    }


def _index(name: str, projects: Mapping[str, Sequence[PublishedFile]]) -> Iterator[Page]:
    """Yield the pages of one index in the folder `name`, in both HTML and JSON."""
    for project, entries in projects.items():
        anchors = [_anchor(entry, "../../") for entry in entries]
        rows = list(map(_as_json, entries))
        for filename, text in variants_files(entries):
            yield f"{name}/{project}/{filename}", text
            anchors.append(f'<a href="{escape(filename)}">{escape(filename)}</a>')
            rows.append({"filename": filename, "url": filename, "hashes": {}})
        document = {"meta": _META, "name": project, "files": rows}
        yield f"{name}/{project}/index.html", _html(f"Links for {escape(project)}", anchors)
        yield f"{name}/{project}/index.json", json.dumps(document)
    listed = [f'<a href="{escape(project)}/">{escape(project)}</a>' for project in projects]
    yield f"{name}/index.html", _html("Projects", listed)
    names = [{"name": project} for project in projects]
    yield f"{name}/index.json", json.dumps({"meta": _META, "projects": names})


def _files_for_variant(entries: Sequence[PublishedFile], variant: str) -> list[PublishedFile]:
    """Choose a project's files for a variant's index. A project with no variants is in them all."""
    files = [entry for entry in entries if entry.kind != "variant-wheel"]
    if all(entry.variant == CPU for entry in entries):
        return files
    return [entry for entry in files if entry.variant == variant or entry.kind == "sdist"]


def index_pages(record: SiteRecord) -> Iterator[Page]:
    """Yield the full index, one for each variant and torch, the find-links page and checksums."""
    projects = record.by_project("wheel", "sdist", "variant-wheel")
    files = [entry for entries in projects.values() for entry in entries]
    yield from _index(FULL_INDEX, projects)
    torches = torch_choices(files)
    for variant in sorted({CPU, *(entry.variant for entry in files)}):
        chosen = {name: _files_for_variant(entries, variant) for name, entries in projects.items()}
        yield from _index(variant, chosen)
        for torch in torches:
            paired = {
                name: [entry for entry in entries if goes_with(entry, torch)]
                for name, entries in chosen.items()
            }
            yield from _index(variant + torch.name, paired)
    anchors = [_anchor(entry, "") for entry in files if entry.kind != "variant-wheel"]
    yield FIND_LINKS_PAGE, _html("Files", anchors)
    for project, entries in record.by_project("programs").items():
        checksums = "".join(f"{entry.sha256}  {entry.filename}\n" for entry in entries)
        yield f"files/{project}/{CHECKSUMS}", checksums
