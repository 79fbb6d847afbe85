"""A list of a cache entry's files, used to detect damage to them."""

from __future__ import annotations

import json
import os
import stat
import zlib
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path


class Integrity(Enum):
    """How a folder compares with its manifest."""

    UNCHANGED = auto()
    TOUCHED = auto()
    """The contents are the same, but some times differ, so those files had to be read."""
    DAMAGED = auto()


def _checksum(path: str, status: os.stat_result) -> int:
    total = 0
    if stat.S_ISREG(status.st_mode):
        with Path(path).open("rb") as file:
            while chunk := file.read(2**20):
                total = zlib.crc32(chunk, total)
    return total


def _files(folder: Path) -> Iterator[str]:
    """Yield paths as strings: pathlib is slow for the thousands of files in a toolchain."""
    for parent, children, names in os.walk(folder):
        if "__pycache__" in children:  # Python checks and rewrites these itself
            children.remove("__pycache__")
        yield from (f"{parent}{os.sep}{name}" for name in names)


def make_manifest(folder: Path) -> bytes:
    """List each file's relative path, size, modification time and CRC-32, as JSON."""
    rows = []
    prefix_length = len(str(folder))
    for path in _files(folder):
        status = os.lstat(path)
        name = path[prefix_length:]
        rows.append((name, status.st_size, status.st_mtime_ns, _checksum(path, status)))
    return json.dumps(rows).encode()


def check_manifest(folder: Path, manifest: bytes) -> Integrity:
    """Compare a folder with its manifest. Only files whose time has changed are read."""
    result = Integrity.UNCHANGED
    prefix = str(folder)
    try:
        for name, size, modified, checksum in json.loads(manifest):
            status = os.lstat(prefix + name)
            if status.st_size != size:
                return Integrity.DAMAGED
            if status.st_mtime_ns != modified:
                if _checksum(prefix + name, status) != checksum:
                    return Integrity.DAMAGED
                result = Integrity.TOUCHED
    except (OSError, ValueError, TypeError):
        return Integrity.DAMAGED
    return result
