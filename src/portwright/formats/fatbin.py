"""Fatbins, the containers in which CUDA keeps GPU code. Only their headers are read."""

from __future__ import annotations

from collections.abc import Iterator

from portwright.formats.binary import (
    BinaryReader,
    CorruptBinaryError,
    Data,
    GpuCode,
    Span,
    release_pages,
)

_MAGIC = b"\x50\xed\x55\xba"
_PTX = 1
_COMPILED = 2
_HEADER_BYTES = 16
_MAX_PADDING = 2**16
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_ENTRY_BYTES = 48
_WHAT = "GPU code"


def _entries(reader: BinaryReader, offset: int, end: int) -> Iterator[GpuCode]:
    """Yield the entries of one fatbin."""
    while offset < end:
        kind, header, size, minor, major, capability, flags = reader.unpack(
            "H2xIQ8xHHI8xQ", offset, _WHAT
        )
        offset += header + size
        if header < _ENTRY_BYTES or offset > end:
            raise CorruptBinaryError("an entry of its GPU code has an impossible size")
        if kind in (_PTX, _COMPILED):
            suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
            yield GpuCode(capability, suffix, (major, minor) if kind == _PTX else None)


def read_fatbins(data: Data, span: Span) -> Iterator[GpuCode]:
    """Yield the GPU code in a section, which has a padded fatbin for each source file."""
    reader = BinaryReader(data)
    offset, size = span
    reader.require(offset, size, _WHAT)
    end = offset + size
    while (offset := data.find(_MAGIC, offset, min(offset + _MAX_PADDING, end))) >= 0:
        header, length = reader.unpack("6xHQ", offset, _WHAT)
        if header < _HEADER_BYTES or offset + header + length > end:
            raise CorruptBinaryError("a container of its GPU code has an impossible size")
        yield from _entries(reader, offset + header, offset + header + length)
        offset += header + length
        release_pages(data)
