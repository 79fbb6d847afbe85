"""The layout of a Mach-O file: its slices, and each one's header, load commands and segments.

Constants have the names that LLVM's BinaryFormat/MachO.h gives them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from portwright.formats.binary import BinaryReader, CorruptBinaryError, Data, Span

LC_ID_DYLIB = 0xD
LC_LOAD_WEAK_DYLIB = 0x80000018
LC_CODE_SIGNATURE = 0x1D
LC_RPATH = 0x8000001C
LC_REEXPORT_DYLIB = 0x8000001F
LC_DYLD_CHAINED_FIXUPS = 0x80000034
LIBRARY_COMMANDS = (0xC, LC_LOAD_WEAK_DYLIB, LC_REEXPORT_DYLIB, 0x20, 0x80000023)
"""The commands that load a library: plain, weak, re-exported, lazy and upward."""
_LC_SEGMENT = 0x1
_LC_SEGMENT_64 = 0x19
# By magic number: the byte order, and whether it is 64-bit.
_THIN = {
    b"\xcf\xfa\xed\xfe": ("<", True),
    b"\xce\xfa\xed\xfe": ("<", False),
    b"\xfe\xed\xfa\xcf": (">", True),
    b"\xfe\xed\xfa\xce": (">", False),
}
# By magic number, the layout of a row in a fat file's table: the processor, offset and size.
_FAT = {b"\xca\xfe\xba\xbe": "I4xII4x", b"\xca\xfe\xba\xbf": "I4xQQ8x"}
_STATIC_LIBRARY = b"!<arch>\n"
# By cputype. The names are those of Platform.machine.
_MACHINES = {
    7: "x86",
    12: "arm",
    18: "ppc",
    0x1000007: "x86_64",
    0x100000C: "arm64",
    0x1000012: "ppc64",
}
# These subtypes don't load into every process of their processor.
_SUBTYPES = {("arm64", 2): "arm64e", ("x86_64", 8): "x86_64h"}
_MAX_COMMANDS = 2**12
_ZERO_FILLED = (0x1, 0xC, 0x12)


class LoadCommand(NamedTuple):
    """A load command, by its place in the whole file."""

    kind: int
    at: int
    size: int


class MachOSection(NamedTuple):
    """A section that has bytes in the file."""

    flags: int
    span: Span


def is_mach_o(start: bytes | bytearray) -> bool:
    """Return whether a file's first 8 bytes are those of a thin or fat Mach-O file."""
    # A Java class has the magic number of a fat file. Its version, which is above 44, is where
    # the latter has its number of architectures.
    is_fat = bytes(start[:4]) in _FAT and start[4:7] == b"\0\0\0" and b"\0" < start[7:8] < b"\x10"
    return is_fat or bytes(start[:4]) in _THIN


class MachOImage(BinaryReader):
    """The code for one processor: a thin file, or a slice of a fat one."""

    def __init__(self, data: Data, span: Span) -> None:
        self.start, self.size = span
        magic = bytes(data[self.start : self.start + 4])
        if magic not in _THIN:
            raise CorruptBinaryError("one of its architectures has no header")
        self.order, self.is_64_bit = _THIN[magic]
        super().__init__(data, self.order)
        header_size = 32 if self.is_64_bit else 28
        self.first_command = self.locate(header_size, 0, "header")
        self.cpu, subtype, self.file_type, count, self.commands_size, self.flags = self.unpack(
            "6I", self.start + 4, "header"
        )
        machine = _MACHINES.get(self.cpu, f"machine {self.cpu}")
        self.machine = _SUBTYPES.get((machine, subtype & 0xFFFFFF), machine)
        self.locate(header_size, self.commands_size, "list of load commands")
        self.commands = list(self._read_commands(count))

    def locate(self, offset: int, size: int, what: str) -> int:
        """Return where a range of this image is in the file. Raise if it is not all there."""
        if offset + size > self.size:
            raise CorruptBinaryError(f"it ends before its {what} does")
        return self.start + offset

    def _read_commands(self, count: int) -> Iterator[LoadCommand]:
        if count > _MAX_COMMANDS:
            raise CorruptBinaryError(f"it has {count:,} load commands")
        at = self.first_command
        for _ in range(count):
            kind, size = self.unpack("II", at, "list of load commands")
            if size < 8 or size % 4 or at + size > self.first_command + self.commands_size:
                raise CorruptBinaryError("one of its load commands has an impossible size")
            yield LoadCommand(kind, at, size)
            at += size

    def of_kind(self, *kinds: int) -> list[LoadCommand]:
        return [command for command in self.commands if command.kind in kinds]

    def fields(self, command: LoadCommand, count: int) -> tuple[int, ...]:
        """Read the 32-bit fields that follow a command's kind and size."""
        if 8 + 4 * count > command.size:
            raise CorruptBinaryError("one of its load commands is too short")
        return self.unpack(f"{count}I", command.at + 8, "load command")

    def path_in(self, command: LoadCommand) -> str:
        """Read the path in a command that names a library or a search path."""
        (offset,) = self.fields(command, 1)
        text, end, _ = self.data[command.at + offset : command.at + command.size].partition(b"\0")
        if offset < 12 or not end:
            raise CorruptBinaryError("a path in its load commands is not terminated")
        return text.decode("utf-8", "replace")

    def read_sections(self) -> list[MachOSection]:
        """Return the sections, and check that every segment is in the file."""
        if self.is_64_bit:
            kind, layout, size, row, row_size = _LC_SEGMENT_64, "40xQQ8xI4x", 72, "40xQI12xI12x", 80
        else:
            kind, layout, size, row, row_size = _LC_SEGMENT, "32xII8xI4x", 56, "36xII12xI8x", 68
        segments = self.of_kind(kind)
        if not segments:
            raise CorruptBinaryError("it has no segments")
        sections = []
        for command in segments:
            offset, length, count = self.unpack(layout, command.at, "list of segments")
            self.locate(offset, length, "last segment")
            if size + count * row_size > command.size:
                raise CorruptBinaryError("a segment has more sections than fit in it")
            for length, offset, flags in self.table(row, command.at + size, count, "section table"):
                if length and offset and flags & 0xFF not in _ZERO_FILLED:
                    span = self.locate(offset, length, "last section"), length
                    sections.append(MachOSection(flags, span))
        return sections


def read_images(data: Data) -> list[MachOImage]:
    """Return the images in a Mach-O file. A fat static library has none."""
    layout = _FAT.get(bytes(data[:4]))
    if not layout:
        return [MachOImage(data, (0, len(data)))]
    reader = BinaryReader(data, ">")
    images = []
    end = 0
    rows = reader.table(layout, 8, data[7], "header")
    for cpu, offset, size in sorted(rows, key=lambda row: row[1]):
        reader.require(offset, size, "last architecture")
        if offset < end:
            raise CorruptBinaryError("its architectures overlap")
        end = offset + size
        if data[offset : offset + len(_STATIC_LIBRARY)] == _STATIC_LIBRARY:
            continue
        images.append(MachOImage(data, (offset, size)))
        if images[-1].cpu != cpu:
            raise CorruptBinaryError("an architecture is not the one that its header lists")
    return images
