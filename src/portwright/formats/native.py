"""Recognising and reading a native binary of any format."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from portwright.formats import elf
from portwright.formats.binary import (
    Binary,
    Data,
    read_chunks,
    release_pages,
    without_overlaps,
)
from portwright.formats.fatbin import read_fatbins
from portwright.formats.macho import read_mach_o
from portwright.formats.macho_image import is_mach_o
from portwright.formats.openmp import read_registration
from portwright.formats.pe import is_pe, read_pe

_NAMES = {
    "PE": re.compile(rb"[\w+.-]+\.dll(?![\w.])"),
    "ELF": re.compile(rb"lib[\w+-]+\.so(?:\.\d+)*(?![\w.])"),
}
# How far before its suffix a library's name may start.
_NAME_BYTES = 80
_MAX_NAMES = 10_000


def may_be_binary(start: bytes | bytearray) -> bool:
    """Return whether a file's first 8 bytes are those of a PE, ELF or Mach-O file."""
    return start.startswith((b"MZ", elf.MAGIC)) or is_mach_o(start)


def _narrow(wide: bytes) -> bytes:
    """Convert UTF-16 to one byte for each character, with 0 for anything but Latin-1."""
    low_bytes, high_bytes = wide[::2], wide[1::2]
    # The last character of an ASCII string and its NUL look like UTF-16, but for the byte before.
    previous_bytes = b"\0" + high_bytes
    return bytes(
        0 if previous or high else low
        for previous, high, low in zip(previous_bytes, high_bytes, low_bytes, strict=False)
    )


def _names_in_strings(data: Data, binary: Binary) -> frozenset[str]:
    """Return the libraries that a binary's strings name, other than those that it links.

    Finding the suffix first and matching only around it is ten times faster than one regex.
    """
    suffix = ".dll" if binary.format == "PE" else ".so"
    encodings = ("ascii", "utf-16-le") if binary.format == "PE" else ("ascii",)
    found: set[bytes] = set()
    spans = without_overlaps(binary.constants)
    for chunk in (chunk for span in spans for chunk in read_chunks(data, span, 4 * _NAME_BYTES)):
        for width, encoding in enumerate(encodings, 1):
            anchor = suffix.encode(encoding).rstrip(b"\0")
            at = chunk.find(anchor)
            while at >= 0 and len(found) < _MAX_NAMES:
                start = at - min(_NAME_BYTES, at // width) * width
                raw = chunk[start : at + 16 * width]  # with room for a version after ".so"
                suffix_at = (at - start) // width
                matches = _NAMES[binary.format].finditer(raw if width == 1 else _narrow(raw))
                found.update(m[0] for m in matches if m.start() < suffix_at < m.end())
                at = chunk.find(anchor, at + 1)
    linked = {need.name.lower() for need in binary.needs}
    return frozenset(name for name in map(bytes.decode, found) if name.lower() not in linked)


def _with_registration(data: Data, binary: Binary) -> Binary:
    registration = read_registration(data, binary)
    return replace(binary, openmp_registration=registration) if registration else binary


def _read_slices(data: Data) -> Binary | None:
    """Read a Mach-O file as its only slice, or as a binary that holds them all."""
    slices = tuple(_with_registration(data, binary) for binary in read_mach_o(data))
    release_pages(data)
    if len(slices) < 2:
        return next(iter(slices), None)
    return Binary("Mach-O", "universal", is_program=slices[0].is_program, slices=slices)


def read_binary(data: Data, *, contents: bool = False) -> Binary | None:
    """Read a binary's tables. Return None if the file is not a binary.

    With `contents`, also read its GPU code and its strings. Raise Corrupt if it is damaged.
    """
    if is_pe(data):
        binary: Binary | None = read_pe(data)
    elif data[:4] == elf.MAGIC:
        binary = elf.read_elf(data)
    elif is_mach_o(data[:8]):
        return _read_slices(data)
    else:
        return None
    if binary:
        binary = _with_registration(data, binary)
    release_pages(data)
    if not binary or not contents:
        return binary
    gpu_code = frozenset(
        code for span in without_overlaps(binary.fatbins) for code in read_fatbins(data, span)
    )
    return replace(binary, gpu_code=gpu_code, names_in_strings=_names_in_strings(data, binary))


@contextmanager
def map_file(path: Path) -> Iterator[Data]:
    """Map a file into memory for reading."""
    with path.open("rb") as file:
        if not path.stat().st_size:
            yield b""  # an empty file can't be mapped
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data
