"""The index files of a site's conda channel."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from portwright.model.platform_table import PLATFORM_TABLE
from portwright.publish.site_record import PublishedFile, SiteRecord

CHANNEL = "conda"
"""The channel's folder in the site."""


def _repodata(subdir: str, entries: Iterable[PublishedFile]) -> str:
    """Render a subdir's repodata.json. conda has no yanking, so yanked packages are left out."""
    packages = {
        entry.filename: {**entry.conda, "sha256": entry.sha256, "size": entry.size}
        for entry in entries
        if entry.conda and entry.conda["subdir"] == subdir and entry.yanked is None
    }
    document = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": packages}
    return json.dumps({**document, "repodata_version": 1}, sort_keys=True)


def channel_pages(record: SiteRecord) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each repodata.json, if the site has conda packages.

    Empty subdirs get one too: clients request their own and noarch, and fail if either is missing.
    """
    if entries := [entry for entry in record.entries if entry.kind == "conda"]:
        for subdir in ("noarch", *filter(None, (s.conda_subdir for s in PLATFORM_TABLE.values()))):
            yield f"{CHANNEL}/{subdir}/repodata.json", _repodata(subdir, entries)
