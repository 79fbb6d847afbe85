"""The build ID that ties a binary to its symbols: an ELF note, or the GUID of a PE file's PDB.

Every link imports this, so it uses only the quickest parts of the standard library.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from mmap import mmap

Data = bytes | bytearray | mmap

ID_BYTES = 16
_PT_LOAD = 1
_PT_NOTE = 4
_BUILD_ID_NOTE = struct.pack("<III4s", 4, ID_BYTES, 3, b"GNU")  # NT_GNU_BUILD_ID
_DEBUG_DIRECTORY = 160  # its place in the optional header of a 64-bit file
_CODEVIEW = 2  # IMAGE_DEBUG_TYPE_CODEVIEW


def _elf_segments(data: Data, kind: int) -> Iterator[tuple[int, int, int]]:
    """Yield the offset, address and size of each segment of one kind."""
    start, size, count = struct.unpack_from("<32xQ14xHH", data)
    for index in range(count):
        found, offset, address, length = struct.unpack_from("<I4xQQ8xQ", data, start + index * size)
        if found == kind:
            yield offset, address, length


def _in_elf(data: Data) -> int | None:
    for offset, _, length in _elf_segments(data, _PT_NOTE):
        if (found := data.find(_BUILD_ID_NOTE, offset, offset + length)) >= 0:
            return found + len(_BUILD_ID_NOTE)
    return None


def _in_pe(data: Data) -> int | None:
    (header,) = struct.unpack_from("<I", data, 60)
    sections, optional_size = struct.unpack_from("<6xH12xH", data, header)
    directory, size = struct.unpack_from("<II", data, header + 24 + _DEBUG_DIRECTORY)
    for index in range(sections):
        row = header + 24 + optional_size + index * 40
        address, length, offset = struct.unpack_from("<12xIII", data, row)
        if 0 <= directory - address < length:
            start = offset + directory - address
            for entry in range(start, start + size, 28):
                kind, record = struct.unpack_from("<12xI8xI", data, entry)
                if kind == _CODEVIEW and data[record : record + 4] == b"RSDS":
                    return int(record) + 4
    return None


def _in_pdb(data: Data) -> int:
    """Find the GUID, in the first block of stream 1."""
    block_size, map_block = struct.unpack_from("<32xI16xI", data)

    def directory_word(index: int) -> int:
        block, rest = divmod(index * 4, block_size)
        (number,) = struct.unpack_from("<I", data, map_block * block_size + block * 4)
        return int(struct.unpack_from("<I", data, number * block_size + rest)[0])

    # The directory has the number of streams, their sizes, and then each one's blocks.
    blocks_of_first = -(-directory_word(1) // block_size)
    return directory_word(1 + directory_word(0) + blocks_of_first) * int(block_size) + 12


def build_id_offset(data: Data) -> int | None:
    """Return where a 64-bit binary or a PDB has an ID of `ID_BYTES`, if it has one."""
    try:
        if data[:6] == b"\x7fELF\x02\x01":
            return _in_elf(data)
        if data[:2] == b"MZ":
            return _in_pe(data)
        if data[:24] == b"Microsoft C/C++ MSF 7.00":
            return _in_pdb(data)
    except (struct.error, OverflowError, ZeroDivisionError):
        pass  # it is damaged
    return None


def read_build_id(data: Data) -> str | None:
    """Return a binary's ID as symbol servers write it. For PE, that is the GUID and the age."""
    offset = build_id_offset(data)
    if offset is None or offset + ID_BYTES + 4 > len(data):
        return None
    if data[:2] != b"MZ":
        return data[offset : offset + ID_BYTES].hex()
    first, second, third, rest, age = struct.unpack_from("<IHH8sI", data, offset)
    return f"{first:08X}{second:04X}{third:04X}{rest.hex().upper()}{age:X}"


def image_base(data: Data) -> int:
    """Return the address at which a 64-bit binary was linked to start, or 0 for any other file."""
    try:
        if data[:2] == b"MZ":
            (header,) = struct.unpack_from("<I", data, 60)
            return int(struct.unpack_from("<Q", data, header + 48)[0])
        if data[:4] == b"\x7fELF":
            return next((at - offset for offset, at, _ in _elf_segments(data, _PT_LOAD)), 0)
    except (struct.error, OverflowError):
        pass  # it is damaged
    return 0
