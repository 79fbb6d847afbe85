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
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from filelock import FileLock

from portwright.host.folders import remove_tree
from portwright.host.hashes import sha256_of
from portwright.model.findings import Failure, Skipped
from portwright.publish.conda_channel import channel_pages
from portwright.publish.file_store import FileStore
from portwright.publish.front_page import render_front_page
from portwright.publish.hosts import host_at
from portwright.publish.index_pages import index_pages
from portwright.publish.site_record import RECORD_NAME, PublishedFile, SiteRecord

_STAGING = ".portwright-staging"
_LOCK = ".portwright-lock"


@dataclass
class SiteUpdate:
    """Pending changes to a site. Nothing is visible until `commit`."""

    folder: Path
    record: SiteRecord
    store: FileStore | None = None
    """Where new files go in place of the site's files/."""
    store_url: str | None = None
    """Where that folder is served."""
    added: list[PublishedFile] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    _staged: dict[str, Path] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._entries = {entry.path.lower(): entry for entry in self.record.entries}
        self._numbers = count()

    def find(self, path: str) -> PublishedFile | None:
        """Look up a file, ignoring case, as web hosts and users' file systems may."""
        return self._entries.get(path.lower())

    def _stage(self, path: str, content: Path | bytes) -> Path:
        """Write a file to the staging folder. Files are committed in the order they are staged."""
        staged = self.folder / _STAGING / str(next(self._numbers))
        self._staged[path] = staged
        if isinstance(content, Path):
            shutil.copyfile(content, staged)
        else:
            staged.write_bytes(content)
        return staged

    def location(self, entry: PublishedFile) -> Path:
        """Return where a file that was just added is on this machine."""
        if self.store and entry.base_url:
            return self.store.folder / entry.filename
        return self.folder / entry.path

    def _belongs_in_store(self, entry: PublishedFile) -> bool:
        # conda looks for a package beside the channel's index.
        if not self.store_url or entry.kind == "conda":
            return False
        host = host_at(self.store_url)
        if host and host.renames(entry.filename):
            reason = f"{host.title} would rename it, and installers read its name."
            self.skipped.append(Skipped(f"Keeping {entry.filename} off the site", reason))
            return False
        return True

    def add(self, entry: PublishedFile, file: Path, metadata: bytes | None = None) -> None:
        """Stage a new file, or restore one that is in the record but missing from its place.

        With a store, a file that is already published is put there too, and linked to there.
        """
        known = self.find(entry.path)
        entry = known or replace(entry, base_url=None)
        is_on_site = bool(known) and (self.folder / entry.path).is_file()
        if self._belongs_in_store(entry):
            if is_on_site:
                reason = "Lock files may have its URL. The pages no longer link to that copy."
                self.skipped.append(Skipped(f"Removing {self.folder / entry.path}", reason))
            entry.base_url = self.store_url
        elif entry.base_url:
            reason = f"It is already published, under {entry.base_url}."
            self.skipped.append(Skipped(f"Copying {entry.filename} to the site", reason))
            return
        elif is_on_site:
            return
        if sha256_of(self._stage(entry.path, file)) != entry.sha256:
            raise Failure(
                "file-error", f"{file} changed while it was being read.", "Publish again."
            )
        if metadata is not None:
            self._stage(f"{entry.path}.metadata", metadata)
        if entry.base_url and self.store:
            for suffix in ("",) if metadata is None else ("", ".metadata"):
                self.store.add(entry.filename + suffix, self._staged.pop(entry.path + suffix))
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
        if self.store:
            self.store.write()
        for path, staged in self._staged.items():
            staged.replace(self.folder / path)


@contextmanager
def open_site(
    folder: Path, store: FileStore | None = None, store_url: str | None = None
) -> Iterator[SiteUpdate]:
    """Lock a site, creating its folder if needed, and start an update. Other runs wait for it."""
    if folder.exists() and not folder.is_dir():
        raise Failure("file-error", f"{folder} is not a folder.", "Give --to a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        existing = [name for name in ("index.html", "simple") if (folder / name).exists()]
        if existing and not (folder / RECORD_NAME).exists():
            message = f"{folder} has {existing[0]}, but is not a Portwright site."
            raise Failure("bad-site", message, "Give --to a new folder, which may be inside it.")
        site = SiteUpdate(folder, SiteRecord.read(folder), store, store_url)
        remove_tree(folder / _STAGING)
        (folder / _STAGING).mkdir()
        try:
            yield site
        finally:
            remove_tree(folder / _STAGING)
