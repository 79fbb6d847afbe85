"""The files that a loader can see: those of a package, or those of this machine."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from portwright.formats.binary import Binary, CorruptBinaryError, Data
from portwright.formats.native import map_file, read_binary
from portwright.host.winpaths import match_case

_MAX_LINKS = 40  # as many symbolic links as Linux follows


@dataclass(frozen=True, eq=False)
class BinaryFile:
    """A file as the loader sees it: a binary, a damaged binary, or neither."""

    path: str
    """Where the loader finds it, with forward slashes."""
    binary: Binary | None
    damage: str | None = None
    """Why it could not be read as a binary."""

    @classmethod
    def read(cls, path: str, data: Data, *, contents: bool = False) -> BinaryFile:
        """Parse a file's content, recording any damage instead of raising."""
        try:
            return cls(path, read_binary(data, contents=contents))
        except CorruptBinaryError as error:
            return cls(path, None, str(error))

    @classmethod
    def at(cls, path: Path, *, contents: bool = False) -> BinaryFile:
        """Read a file from disk."""
        with map_file(path) as data:
            return cls.read(str(path), data, contents=contents)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def is_pe(self) -> bool:
        return self.binary is not None and self.binary.format == "PE"

    @property
    def is_mach_o(self) -> bool:
        return self.binary is not None and self.binary.format == "Mach-O"

    @cached_property
    def _thin_files(self) -> list[tuple[BinaryFile, Binary]]:
        slices = self.binary.slices if self.binary else ()
        return [(BinaryFile(self.path, binary), binary) for binary in slices]

    @property
    def slices(self) -> list[tuple[BinaryFile, Binary]]:
        """The file as each processor's loader sees it. Only a fat Mach-O file has several."""
        if not self.binary:
            return []
        return self._thin_files if self.binary.slices else [(self, self.binary)]

    def for_mac(self, machine: str) -> BinaryFile | None:
        """Return the slice that a macOS process for a processor can load, if there is one."""
        wanted = ("Mach-O", "macOS", machine)
        return next(
            (f for f, b in self.slices if (b.format, b.apple_system, b.machine) == wanted), None
        )

    @property
    def is_program(self) -> bool:
        return self.binary is not None and self.binary.is_program


def join(folder: str, name: str) -> str:
    """Join and normalise a path with forward slashes."""
    return posixpath.normpath(posixpath.join(folder, name))


class FileSource(Protocol):
    """Where a loader looks files up."""

    def find(self, path: str, *, any_case: bool) -> BinaryFile | None:
        """Return the file at a path, following symbolic links."""


class ArchiveFiles:
    """The files of an archive. An absolute path finds nothing, as on a clean machine."""

    def __init__(self, files: Iterable[BinaryFile], links: Mapping[str, str]) -> None:
        self._files = {file.path: file for file in files}
        self._links = links
        self._spellings = {path.lower(): path for path in (*self._files, *links)}

    def find(self, path: str, *, any_case: bool) -> BinaryFile | None:
        if any_case and path not in self._files:
            path = self._spellings.get(path.lower(), path)
        for _ in range(_MAX_LINKS):
            # Find the path itself, or the nearest folder above it, that is a link.
            linked = path
            while self._links and linked.strip("/") and linked not in self._links:
                linked = posixpath.dirname(linked)
            if linked not in self._links:
                return self._files.get(path)
            path = posixpath.normpath(self._links[linked] + path[len(linked) :])
        return None


class DiskFiles:
    """Files that are read on first use. With a `root`, only paths relative to it are found."""

    def __init__(self, root: Path | None = None, *, contents: bool = False) -> None:
        self._root = root
        self._contents = contents
        self._read: dict[str, BinaryFile | None] = {}

    def find(self, path: str, *, any_case: bool) -> BinaryFile | None:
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
                    with map_file(real) as data:
                        self._read[key] = BinaryFile.read(path, data, contents=self._contents)
                except OSError as error:
                    self._read[key] = BinaryFile(
                        path, None, f"it could not be read: {error.strerror}"
                    )
        return self._read[key]
