"""A site's record of what it has published, from which every page is generated."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from packaging.version import Version

from portwright.ecosystem.torch_labels import torch_in
from portwright.model.findings import Failure

FORMAT = 3
"""Format 2 adds `stable_abi` and `needs_url`, and 3 `base_url`. A site has the oldest that fits."""
RECORD_NAME = "portwright-site.json"
CPU = "cpu"
"""The variant of a build without CUDA."""
parse_version = lru_cache(None)(Version)  # a site has many files for each version


@dataclass
class PublishedFile:
    """One file on a site. The field names are the keys of the stored record."""

    path: str
    """Relative to the site's root."""
    kind: Literal["wheel", "sdist", "programs", "conda", "variant-wheel"]
    project: str
    version: str
    sha256: str
    size: int
    variant: str = CPU
    """cpu, or a label such as cu129."""
    platform: str = "any"
    pythons: list[str] = field(default_factory=list)
    """Such as 3.12, 3.14t, or 3.10+ for that version and later."""
    requires_python: str | None = None
    metadata_sha256: str | None = None
    summary: str = ""
    oldest_driver: str | None = None
    oldest_pip: str | None = None
    pins: list[str] = field(default_factory=list)
    """Its requirements that pin an exact version."""
    yanked: str | None = None
    """The reason for yanking it, which may be empty. None if it is not yanked."""
    conda: dict[str, Any] | None = None
    """Its entry in the channel's repodata.json."""
    stable_abi: bool = False
    """Whether the torch in its label is only the oldest that it works with."""
    needs_url: bool = False
    """Whether only its file name has that label, so that pip rejects it unless given its URL."""
    base_url: str | None = None
    """The URL of the folder that serves it, if that is not the site. `path` then only names it."""

    @property
    def filename(self) -> str:
        return self.path.rpartition("/")[2]

    def url(self, root: str = "") -> str:
        """Return the file's address. `root` is that of the site, up to its last slash."""
        if self.base_url:
            return f"{self.base_url}/{quote(self.filename)}"
        return root + quote(self.path)

    @property
    def release(self) -> str:
        """The version without its local part, which all variants share."""
        return self.version.partition("+")[0]


_NULLABLE = {each.name for each in fields(PublishedFile) if each.default is None}
_NON_STRING_FIELDS = {
    "size": int,
    "pythons": list,
    "pins": list,
    "conda": dict,
    "stable_abi": bool,
    "needs_url": bool,
}


def _parse_file(row: dict[str, Any]) -> PublishedFile:
    """Parse one row of the record. Raises TypeError or ValueError if it is malformed."""
    for name, value in row.items():
        if value is None and name in _NULLABLE:
            continue
        if type(value) is not _NON_STRING_FIELDS.get(name, str):
            raise TypeError(name)
    entry = PublishedFile(**row)
    if not all(isinstance(item, str) for item in (*entry.pythons, *entry.pins)):
        raise TypeError("pythons or pins")
    parse_version(entry.version)  # raises ValueError if it is invalid
    return entry


@dataclass
class SiteRecord:
    """The contents of portwright-site.json."""

    entries: list[PublishedFile] = field(default_factory=list)
    url: str | None = None
    """Where the site is served."""

    @classmethod
    def read(cls, site: Path) -> SiteRecord:
        """Read the record in a folder. A new site has an empty one."""
        if not (site / RECORD_NAME).exists():
            return cls()
        try:
            document = json.loads((site / RECORD_NAME).read_bytes())
            found = document["format"]
            if found in range(1, FORMAT + 1):
                url = document["url"]
                if not isinstance(url, str | None):
                    raise TypeError("url")
                return cls(list(map(_parse_file, document["files"])), url)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            message = f"{site / RECORD_NAME} is corrupt, so nothing was changed."
            hint = "Restore it from a copy of the site, or publish its files/ to a new folder."
            raise Failure("bad-site", message, hint) from error
        message = (
            f"{site / RECORD_NAME} has format {found!r}, and this Portwright reads 1 to {FORMAT}."
        )
        raise Failure("bad-site", message, "Upgrade Portwright.")

    def to_json(self) -> str:
        """Serialise the record with one line for each file, so that it has readable diffs."""
        files = [dict(vars(entry)) for entry in sorted(self.entries, key=lambda e: e.path)]
        has_torch = any(torch_in(parse_version(entry.version).local) for entry in self.entries)
        number = 2 if has_torch else 1
        if any(entry.base_url for entry in self.entries):
            number = 3
        for row in files:
            if number < 3:
                del row["base_url"]
            if number < 2:
                del row["stable_abi"], row["needs_url"]
        rows = ",\n".join(map(json.dumps, files))
        return f'{{"format": {number}, "url": {json.dumps(self.url)}, "files": [\n{rows}\n]}}\n'

    def sizes_under(self, base_url: str) -> dict[str, int]:
        """Return the size of each file that is served from a URL. Metadata counts as empty."""
        entries = [entry for entry in self.entries if entry.base_url == base_url]
        metadata = {f"{e.filename}.metadata": 0 for e in entries if e.metadata_sha256}
        return {entry.filename: entry.size for entry in entries} | metadata

    def by_project(self, *kinds: str) -> dict[str, list[PublishedFile]]:
        """Group the files of some kinds by project, newest version first."""
        chosen = sorted((e for e in self.entries if e.kind in kinds), key=lambda e: e.path)
        grouped: dict[str, list[PublishedFile]] = {}
        for entry in sorted(chosen, key=lambda e: parse_version(e.version), reverse=True):
            grouped.setdefault(entry.project, []).append(entry)
        return dict(sorted(grouped.items()))
