"""Update a site so that it is consistent at every moment.

Everything is first written to a staging folder. Then the files move into place, then the record,
and the pages last. So no page ever links to a missing file, and the next run writes any page that
a killed run did not.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from portwright.host.folders import remove_tree
from portwright.host.hashes import sha256_of
from portwright.model.findings import Failure
from portwright.publish.conda_channel import channel_pages
from portwright.publish.front_page import render_front_page
from portwright.publish.index_pages import index_pages
from portwright.publish.site_record import RECORD_NAME, PublishedFile, SiteRecord

_STAGING = ".portwright-staging"
_LOCK = ".portwright-lock"


@dataclass
class SiteUpdate:
    """Pending changes to a site. Nothing is visible until `commit`."""

    folder: Path
    record: SiteRecord
    added: list[PublishedFile] = field(default_factory=list)
    _staged: dict[str, Path] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._entries = {entry.path.lower(): entry for entry in self.record.entries}

    def find(self, path: str) -> PublishedFile | None:
        """Look up a file, ignoring case, as web hosts and users' file systems may."""
        return self._entries.get(path.lower())

    def _stage(self, path: str, content: Path | bytes) -> Path:
        """Write a file to the staging folder. Files are committed in the order they are staged."""
        staged = self.folder / _STAGING / str(len(self._staged))
        self._staged[path] = staged
        if isinstance(content, Path):
            shutil.copyfile(content, staged)
        else:
            staged.write_bytes(content)
        return staged

    def add(self, entry: PublishedFile, file: Path, metadata: bytes | None = None) -> None:
        """Stage a new file, or restore one that is in the record but missing from the site."""
        known = self.find(entry.path)
        if known and (self.folder / known.path).is_file():
            return
        if sha256_of(self._stage(entry.path, file)) != entry.sha256:
            raise Failure(
                "file-error", f"{file} changed while it was being read.", "Publish again."
            )
        if metadata is not None:
            self._stage(f"{entry.path}.metadata", metadata)
        if not known:
            self._entries[entry.path.lower()] = entry
            self.record.entries.append(entry)
            self.added.append(entry)

    def _pages(self) -> Iterator[tuple[str, str]]:
        yield RECORD_NAME, self.record.to_json()
        yield from index_pages(self.record)
        yield from channel_pages(self.record)
        yield "index.html", render_front_page(self.record)

    def commit(self) -> None:
        """Stage the pages that have changed, and then move everything into place."""
        for path, text in self._pages():
            content = text.encode(errors="replace")
            with suppress(FileNotFoundError):
                if (self.folder / path).read_bytes() == content:
                    continue
            self._stage(path, content)
        for path, staged in self._staged.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            # Pages are not synced to disk, since the next run can regenerate them.
            if path == RECORD_NAME or path.startswith(("files/", "conda/")):
                with staged.open("rb+") as file:
                    os.fsync(file.fileno())
        for path, staged in self._staged.items():
            staged.replace(self.folder / path)


@contextmanager
def open_site(folder: Path) -> Iterator[SiteUpdate]:
    """Lock a site, creating its folder if needed, and start an update. Other runs wait for it."""
    if folder.exists() and not folder.is_dir():
        raise Failure("file-error", f"{folder} is not a folder.", "Give --to a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        existing = [name for name in ("index.html", "simple") if (folder / name).exists()]
        if existing and not (folder / RECORD_NAME).exists():
            message = f"{folder} has {existing[0]}, but is not a Portwright site."
            raise Failure("bad-site", message, "Give --to a new folder, which may be inside it.")
        site = SiteUpdate(folder, SiteRecord.read(folder))
        remove_tree(folder / _STAGING)
        (folder / _STAGING).mkdir()
        try:
            yield site
        finally:
            remove_tree(folder / _STAGING)
