"""Taking functions out of a static library's reach, so that others of their names are linked."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Set
from pathlib import Path

_X86_64_OBJECT = b"\x64\x86"


def _members(archive: bytearray) -> Iterator[tuple[int, int]]:
    position = 8
    while position < len(archive):
        size = int(archive[position + 48 : position + 58])
        yield position + 60, size
        position += 60 + size + size % 2


def _index(archive: bytearray) -> Iterator[tuple[int, bytes]]:
    """The place and text of each name in an archive's first member."""
    start, size = next(_members(archive))
    position = start + 4 + 4 * int.from_bytes(archive[start : start + 4])
    for name in bytes(archive[position : start + size]).split(b"\0"):
        yield position, name
        position += len(name) + 1


def _symbols(archive: bytearray, start: int) -> Iterator[tuple[int, bytes]]:
    """The same for the external symbols of a COFF object."""
    table, count = struct.unpack_from("<II", archive, start + 8)
    position, strings = start + table, start + table + 18 * count
    while position < strings:
        short, long, kind, extra = struct.unpack_from("<II8xBB", archive, position)
        if kind == 2:
            place = position if short else strings + long
            end = archive.index(0, place)
            yield place, bytes(archive[place : min(end, place + 8) if short else end])
        position += 18 * (1 + extra)


def defined_symbols(library: Path) -> list[str]:
    return [name.decode("latin-1") for _, name in _index(bytearray(library.read_bytes()))]


def hide_symbols(library: Path, names: Set[str]) -> set[str]:
    """Rename symbols in a static library, and return the names that were found.

    Only the first letter changes, so that nothing moves. The library's own calls follow the
    symbols to their new names.
    """
    archive = bytearray(library.read_bytes())
    symbols = list(_index(archive))
    for start, _ in _members(archive):
        if archive[start : start + 2] == _X86_64_OBJECT:
            symbols += _symbols(archive, start)
    hidden = set()
    for position, name in symbols:
        if name.decode("latin-1") in names:
            archive[position] = ord("Q") if name[:1] == b"_" else name.upper()[0]
            hidden.add(name.decode("latin-1"))
    library.write_bytes(archive)
    return hidden
