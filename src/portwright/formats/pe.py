"""Windows programs and DLLs.

The tests compare this with pefile, which is not used here because it takes ten times as long over
the tables of a large wheel, and only warns of damage.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from portwright.formats.binary import (
    MAX_ENTRIES,
    Binary,
    BinaryReader,
    CorruptBinaryError,
    Data,
    NeededLibrary,
    Span,
)

_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "arm64", 0x1C4: "arm"}
# Indexes into the data directories.
_EXPORTS = 0
_IMPORTS = 1
_RESOURCES = 2
_DELAY_IMPORTS = 13
_DOTNET = 14
_DIRECTORIES = 16

_PE32 = 0x10B
_PE32_PLUS = 0x20B
_IS_DLL = 0x2000  # IMAGE_FILE_DLL
_EXECUTES = 0x20000000  # IMAGE_SCN_MEM_EXECUTE
_VERSION_RESOURCE = 16  # RT_VERSION
_VERSION_SIGNATURE = b"\xbd\x04\xef\xfe"  # starts VS_FIXEDFILEINFO
_MAX_SECTIONS = 96  # the limit that the PE specification gives for Windows' loader
_MAX_DLLS = 4096
_BATCH = 128


class _PeSection(NamedTuple):
    """A section header."""

    name: bytes
    virtual_size: int
    address: int
    size: int
    offset: int
    flags: int

    @property
    def span(self) -> Span:
        return self.offset, min(self.size, self.virtual_size or self.size)


def is_pe(data: Data) -> bool:
    """Return whether a file has a DOS header that points to a PE signature."""
    start = int.from_bytes(data[60:64], "little")
    return data[:2] == b"MZ" and data[start : start + 4] == b"PE\0\0"


class _PeImage(BinaryReader):
    """A PE file, 32-bit or 64-bit."""

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        (self.start,) = self.unpack("I", 60, "header")
        self.machine, sections, size, self.flags = self.unpack("4xHH12xHH", self.start, "header")
        optional = self.start + 24
        magic, *self.linker, self.entry = self.unpack("HBB12xI", optional, "header")
        if magic not in (_PE32, _PE32_PLUS):
            raise CorruptBinaryError("its header is of an unknown kind")
        self.word = "Q" if magic == _PE32_PLUS else "I"
        self.subsystem_version = self.unpack("HH", optional + 48, "header")
        listed = optional + (108 if magic == _PE32_PLUS else 92)
        directories = min(self.unpack("I", listed, "header")[0], _DIRECTORIES)
        self.directories = list(self.table("II", listed + 4, directories, "header"))
        self.directories += [(0, 0) for _ in range(directories, _DIRECTORIES)]
        rows = self.table("8sIIII12xI", optional + size, sections, "section table")
        self.sections = [_PeSection(row[0].rstrip(b"\0"), *row[1:]) for row in rows]
        if not self.sections or sections > _MAX_SECTIONS:
            raise CorruptBinaryError(f"it has {sections} sections")
        for section in self.sections:
            if section.offset:
                self.require(*section.span, f"section {section.name.decode('latin-1')}")
        self._low = self._high = self._shift = 0  # of the section that was last used

    def offset(self, address: int) -> int:
        """Convert a relative virtual address to a file offset."""
        if not self._low <= address < self._high:
            holding = (s for s in self.sections if 0 <= address - s.address < s.size)
            if not (section := next(holding, None)):
                raise CorruptBinaryError("one of its tables points outside its sections")
            self._low, self._high = section.address, section.address + section.size
            self._shift = section.offset - section.address
        return address + self._shift

    def _offsets(self, addresses: Sequence[int], skip: int = 0) -> list[int]:
        """Convert many addresses. They nearly always share a section, which saves lookups."""
        if addresses and self.offset(min(addresses)) >= 0 and max(addresses) < self._high:
            shift = self._shift + skip
            return [address + shift for address in addresses]
        return [self.offset(address) + skip for address in addresses]

    def _symbols(self, address: int) -> list[str]:
        """Read the names and ordinals in an import lookup table."""
        width = 8 if self.word == "Q" else 4
        start = self.offset(address)
        entries: list[int] = []
        while not entries or entries[-1]:
            at = start + len(entries) * width
            fitting = max(min(_BATCH, (len(self.data) - at) // width), 1)
            batch = self.unpack(f"{fitting}{self.word}", at, "import table")
            entries += batch[: batch.index(0) + 1] if 0 in batch else batch
            if len(entries) > MAX_ENTRIES:
                raise CorruptBinaryError("its import table has no end")
        by_ordinal = 1 << (width * 8 - 1)
        # A hint of two bytes comes before each name.
        named = self.names(self._offsets([e for e in entries if 0 < e < by_ordinal], 2))
        return named + [f"#{entry & 0xFFFF}" for entry in entries if entry >= by_ordinal]

    def descriptors(self, *, delayed: bool) -> Iterator[tuple[int, int]]:
        """Yield, for each imported DLL, the offset of its name and the address of its symbols."""
        if not (address := self.directories[_DELAY_IMPORTS if delayed else _IMPORTS][0]):
            return
        for number in range(_MAX_DLLS):
            offset = self.offset(address) + number * (32 if delayed else 20)
            if delayed:
                relative, name, symbols = self.unpack("II8xI", offset, "import table")
                if not relative & 1:  # Visual C++ 6 wrote absolute addresses
                    return
            else:
                symbols, name, slots = self.unpack("I8xII", offset, "import table")
                symbols = symbols or slots
            if not name or not symbols:
                return
            yield self.offset(name), symbols
        raise CorruptBinaryError("its import table has no end")

    def needs(self) -> Iterator[NeededLibrary]:
        """Yield the imported DLLs, the delay-loaded ones last."""
        for delayed in (False, True):
            found: dict[str, tuple[str, set[str]]] = {}
            for offset, address in set(self.descriptors(delayed=delayed)):
                name = self.name(offset)
                found.setdefault(name.lower(), (name, set()))[1].update(self._symbols(address))
            for _, (name, symbols) in sorted(found.items()):
                yield NeededLibrary(name, frozenset(symbols), delayed=delayed)

    def export_addresses(self) -> dict[str, int]:
        """Return the address of each exported ordinal, and then of each name."""
        if not (start := self.directories[_EXPORTS][0]):
            return {}
        what = "export table"
        base, total, named, *tables = self.unpack("16x6I", self.offset(start), what)

        def column(layout: str, address: int, length: int) -> list[int]:
            rows = self.table(layout, self.offset(address), length, what) if length else ()
            return [value for (value,) in rows]

        addresses = column("I", tables[0], total)
        exports = {f"#{base + index}": at for index, at in enumerate(addresses) if at}
        names, indexes = column("I", tables[1], named), column("H", tables[2], named)
        for name, index in zip(self.names(self._offsets(names)), indexes, strict=True):
            if index >= total:
                raise CorruptBinaryError("its export table names a function that it doesn't have")
            exports[name] = addresses[index]
        return exports

    def exports(self) -> tuple[frozenset[str], dict[str, str]]:
        """Return the exported names and ordinals, and the targets of those that are forwarded."""
        start, size = self.directories[_EXPORTS]
        exports = self.export_addresses()
        # An address inside the export table points to a forwarder's string.
        forwarded = ((name, at) for name, at in exports.items() if 0 <= at - start < size)
        return frozenset(exports), {name: self.name(self.offset(at)) for name, at in forwarded}

    def file_version(self) -> tuple[int, ...]:
        """Return the version in the resources, or () if there is none."""
        if not (address := self.directories[_RESOURCES][0]):
            return ()
        root = self.offset(address)
        inner = 0
        for wanted in (_VERSION_RESOURCE, None, None):  # the type, any name, any language
            listed = sum(self.unpack("12xHH", root + inner, "resource table"))
            entries = self.table("II", root + inner + 16, listed, "resource table")
            if not (inner := next((to for key, to in entries if wanted in (key, None)), 0)):
                return ()
            inner &= 0x7FFFFFFF  # the top bit marks a subdirectory
        start = self.offset(self.unpack("I", root + inner, "resource table")[0])
        if (fixed := self.data.find(_VERSION_SIGNATURE, start, start + 64)) < 0:
            return ()
        minor, major, revision, build = self.unpack("4H", fixed + 8, "version")
        return major, minor, build, revision

    def is_bytecode(self) -> bool:
        """Return whether it is a .NET assembly with no machine code."""
        address = self.directories[_DOTNET][0]
        return bool(address and self.unpack("16xI", self.offset(address), "header")[0] & 1)


def read_pe(data: Data) -> Binary:
    """Read a PE file. Raise Corrupt if it is damaged."""
    image = _PeImage(data)
    needs = tuple(image.needs())
    exports, forwards = image.exports()
    try:
        file_version = image.file_version()
    except CorruptBinaryError:
        file_version = ()  # the loader doesn't read resources, and packers move them
    sections = image.sections
    return Binary(
        "PE",
        _MACHINES.get(image.machine, f"machine {image.machine:#x}"),
        is_program=not image.flags & _IS_DLL,
        needs=needs,
        exports=exports,
        code=tuple(s.span for s in sections if s.flags & _EXECUTES),
        constants=tuple(s.span for s in sections if s.name in (b".rdata", b".data")),
        fatbins=tuple(s.span for s in sections if s.name in (b".nv_fatb", b"__nv_rel")),
        forwards=forwards,
        portable=not (needs or exports or image.entry) or image.is_bytecode(),
        file_version=file_version,
        # Only Microsoft's linker writes the Rich header.
        msvc=tuple(image.linker) if b"Rich" in data[: min(image.start, 1024)] else None,
        subsystem_version=image.subsystem_version,
    )


def exports_by_address(data: Data) -> dict[int, str]:
    """Return the name that a PE file exports at each relative address."""
    exports = _PeImage(data).export_addresses()
    return {at: name for name, at in exports.items() if not name.startswith("#")}


def rename_imports(data: bytes, names: dict[str, str]) -> bytes:
    """Make a PE file import other DLLs. Keys are lower case, and as long as their values."""
    image = _PeImage(data)
    changed = bytearray(data)
    for offset, _ in (*image.descriptors(delayed=False), *image.descriptors(delayed=True)):
        old = image.name(offset)
        if new := names.get(old.lower()):
            assert len(new) == len(old)
            changed[offset : offset + len(new)] = new.encode()
    return bytes(changed)
