"""A site's own record of what it has published. Every page is written from it."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from packaging.version import Version

from portwright.model.findings import Failure

FORMAT = 1
RECORD = "portwright-site.json"
CPU = "cpu"
version_of = lru_cache(None)(Version)


@dataclass
class Entry:
    path: str
    """From the site's top."""
    kind: Literal["wheel", "sdist", "programs", "conda", "variant-wheel"]
    project: str
    version: str
    sha256: str
    size: int
    variant: str = CPU
    """Such as cu129."""
    platform: str = "any"
    pythons: list[str] = field(default_factory=list)
    """Such as 3.12, 3.14t, or 3.10+ for that and later ones."""
    requires_python: str | None = None
    metadata_sha256: str | None = None
    summary: str = ""
    oldest_driver: str | None = None
    oldest_pip: str | None = None
    pins: list[str] = field(default_factory=list)
    """Its requirements that name one version."""
    yanked: str | None = None
    """The reason, which may be empty."""
    conda: dict[str, Any] | None = None
    """What a channel's index says of it."""

    @property
    def filename(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def url(self) -> str:
        return quote(self.path)

    @property
    def release(self) -> str:
        return self.version.partition("+")[0]


_NULLABLE = {each.name for each in fields(Entry) if each.default is None}
_NOT_TEXT = {"size": int, "pythons": list, "pins": list, "conda": dict}


def _entry(row: dict[str, Any]) -> Entry:
    for name, value in row.items():
        if not (name in _NULLABLE if value is None else type(value) is _NOT_TEXT.get(name, str)):
            raise TypeError(name)
    entry = Entry(**row)
    if not all(isinstance(item, str) for item in (*entry.pythons, *entry.pins)):
        raise TypeError("pythons or pins")
    version_of(entry.version)
    return entry


@dataclass
class SiteRecord:
    entries: list[Entry] = field(default_factory=list)
    url: str | None = None
    """Where the site is served."""

    @classmethod
    def read(cls, site: Path) -> SiteRecord:
        if not (site / RECORD).exists():
            return cls()
        try:
            document = json.loads((site / RECORD).read_bytes())
            if (found := document["format"]) == FORMAT:
                if not isinstance(url := document["url"], str | None):
                    raise TypeError("url")
                return cls(list(map(_entry, document["files"])), url)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            message = f"{site / RECORD} is damaged, so nothing was changed."
            hint = "Restore it from a copy of the site, or publish its files/ to a new folder."
            raise Failure("bad-site", message, hint) from error
        message = f"{site / RECORD} has format {found!r}, and this Portwright reads {FORMAT}."
        raise Failure("bad-site", message, "Upgrade Portwright.")

    def text(self) -> str:
        """A line for each file, so that it is fit for version control."""
        rows = ",\n".join(json.dumps(vars(e)) for e in sorted(self.entries, key=lambda e: e.path))
        return f'{{"format": {FORMAT}, "url": {json.dumps(self.url)}, "files": [\n{rows}\n]}}\n'

    def by_project(self, *kinds: str) -> dict[str, list[Entry]]:
        """Newest first."""
        chosen = sorted((e for e in self.entries if e.kind in kinds), key=lambda e: e.path)
        grouped: dict[str, list[Entry]] = {}
        for entry in sorted(chosen, key=lambda e: version_of(e.version), reverse=True):
            grouped.setdefault(entry.project, []).append(entry)
        return dict(sorted(grouped.items()))
