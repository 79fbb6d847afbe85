"""Changing a site so that it is whole at every moment.

All is first written beside it. Then the files move in, then the record, and the pages last: no page
ever names a file that is not there, and the next run writes any page that a killed one did not.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from portwright.host.cache import remove_tree, sha256_of
from portwright.model.findings import Failure
from portwright.publish.conda import channel_pages
from portwright.publish.guide import front_page
from portwright.publish.indexes import index_pages
from portwright.publish.record import RECORD, Entry, SiteRecord

_STAGING, _LOCK = ".portwright-staging", ".portwright-lock"


@dataclass
class Site:
    folder: Path
    record: SiteRecord
    added: list[Entry] = field(default_factory=list)
    _staged: dict[str, Path] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._entries = {entry.path.lower(): entry for entry in self.record.entries}

    def find(self, path: str) -> Entry | None:
        """Hosts and users' disks may ignore case."""
        return self._entries.get(path.lower())

    def _stage(self, path: str, content: Path | bytes) -> Path:
        staged = self._staged[path] = self.folder / _STAGING / str(len(self._staged))
        if isinstance(content, Path):
            shutil.copyfile(content, staged)
        else:
            staged.write_bytes(content)
        return staged

    def add(self, entry: Entry, file: Path, metadata: bytes | None = None) -> None:
        """A file that the record has is put back if it has gone."""
        if (known := self.find(entry.path)) and (self.folder / known.path).is_file():
            return
        if sha256_of(self._stage(entry.path, file)) != entry.sha256:
            raise Failure("file-error", f"{file} changed while it was read.", "Publish again.")
        if metadata is not None:
            self._stage(f"{entry.path}.metadata", metadata)
        if not known:
            self._entries[entry.path.lower()] = entry
            self.record.entries.append(entry)
            self.added.append(entry)

    def _pages(self) -> Iterator[tuple[str, str]]:
        yield RECORD, self.record.text()
        yield from index_pages(self.record)
        yield from channel_pages(self.record)
        yield "index.html", front_page(self.record)

    def commit(self) -> None:
        for path, text in self._pages():
            content = text.encode(errors="replace")
            with suppress(FileNotFoundError):
                if (self.folder / path).read_bytes() == content:
                    continue
            self._stage(path, content)
        for path, staged in self._staged.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            if path == RECORD or path.startswith(("files/", "conda/")):  # pages can be rewritten
                with staged.open("rb+") as file:
                    os.fsync(file.fileno())
        for path, staged in self._staged.items():
            staged.replace(self.folder / path)


@contextmanager
def open_site(folder: Path) -> Iterator[Site]:
    """Nothing changes until `commit`. Other runs wait for the block to end."""
    if folder.exists() and not folder.is_dir():
        raise Failure("file-error", f"{folder} is not a folder.", "Give --to a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        taken = [name for name in ("index.html", "simple") if (folder / name).exists()]
        if taken and not (folder / RECORD).exists():
            message = f"{folder} has {taken[0]}, and is not a site of Portwright's."
            raise Failure("bad-site", message, "Give --to a new folder, which may be inside it.")
        site = Site(folder, SiteRecord.read(folder))
        remove_tree(folder / _STAGING)
        (folder / _STAGING).mkdir()
        try:
            yield site
        finally:
            remove_tree(folder / _STAGING)
