"""The files that a loader can see: those of a package, or those of this machine."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from portwright.formats.binary import Binary, Corrupt, Data
from portwright.formats.native import mapped, read_binary
from portwright.host.winpaths import match_case

_MAX_LINKS = 40


@dataclass(frozen=True, eq=False)
class File:
    path: str
    """Where the loader finds it, with forward slashes."""
    binary: Binary | None
    damage: str | None = None

    @classmethod
    def read(cls, path: str, data: Data, *, contents: bool = False) -> File:
        try:
            return cls(path, read_binary(data, contents=contents))
        except Corrupt as error:
            return cls(path, None, str(error))

    @classmethod
    def at(cls, path: Path, *, contents: bool = False) -> File:
        with mapped(path) as data:
            return cls.read(str(path), data, contents=contents)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)


def join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


class Files(Protocol):
    def find(self, path: str, *, any_case: bool) -> File | None: ...


class Listed:
    """The files of an archive. An absolute path leads nowhere, as on a clean machine."""

    def __init__(self, files: Iterable[File], links: Mapping[str, str]) -> None:
        self._files, self._links = {file.path: file for file in files}, links
        self._spellings = {path.lower(): path for path in (*self._files, *links)}

    def find(self, path: str, *, any_case: bool) -> File | None:
        if any_case and path not in self._files:
            path = self._spellings.get(path.lower(), path)
        for _ in range(_MAX_LINKS):
            linked = path
            while self._links and linked.strip("/") and linked not in self._links:
                linked = posixpath.dirname(linked)
            if linked not in self._links:
                return self._files.get(path)
            path = posixpath.normpath(self._links[linked] + path[len(linked) :])
        return None


class OnDisk:
    """Files that are read when first asked for. With a `root`, only paths from there count."""

    def __init__(self, root: Path | None = None, *, contents: bool = False) -> None:
        self._root, self._contents = root, contents
        self._read: dict[str, File | None] = {}

    def find(self, path: str, *, any_case: bool) -> File | None:
        if self._root and posixpath.isabs(path):
            return None
        real = (self._root or Path()) / path
        if any_case and self._root:
            real = match_case(self._root, path)
            path = real.relative_to(self._root).as_posix()
        key = os.path.normcase(os.path.realpath(real))
        if key not in self._read:
            self._read[key] = None
            if os.path.isfile(real):  # noqa: PTH113 - Path.is_file raises if the name is too long
                try:
                    with mapped(real) as data:
                        self._read[key] = File.read(path, data, contents=self._contents)
                except OSError as error:
                    self._read[key] = File(path, None, f"it can't be read: {error.strerror}")
        return self._read[key]
