"""Windows executables and DLLs.

pefile is the oracle in the tests. It is not used here because it takes ten times as long over
the tables of a large wheel, and passes over damage with a warning.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from portwright.formats.binary import MAX_ENTRIES, Binary, Corrupt, Data, Need, Reader, Span

_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "arm64", 0x1C4: "arm"}
_EXPORTS, _IMPORTS, _RESOURCES, _DELAY_IMPORTS, _DOTNET = 0, 1, 2, 13, 14
_IS_DLL, _EXECUTES = 0x2000, 0x20000000
_VERSION_RESOURCE, _VERSION_SIGNATURE = 16, b"\xbd\x04\xef\xfe"
_MAX_DLLS, _BATCH = 4096, 128


class _Section(NamedTuple):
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
    start = int.from_bytes(data[60:64], "little")
    return data[:2] == b"MZ" and data[start : start + 4] == b"PE\0\0"


class _Image(Reader):
    def __init__(self, data: Data) -> None:
        super().__init__(data)
        (self.start,) = self.unpack("I", 60, "header")
        self.machine, sections, size, self.flags = self.unpack("4xHH12xHH", self.start, "header")
        optional = self.start + 24
        magic, *self.linker, self.entry = self.unpack("HBB12xI", optional, "header")
        if magic not in (0x10B, 0x20B):
            raise Corrupt("its header is of no known kind")
        self.word = "Q" if magic == 0x20B else "I"
        self.subsystem_version = self.unpack("HH", optional + 48, "header")
        listed = optional + (108 if magic == 0x20B else 92)
        directories = min(self.unpack("I", listed, "header")[0], 16)
        self.directories = [*self.table("II", listed + 4, directories, "header"), *[(0, 0)] * 16]
        rows = self.table("8sIIII12xI", optional + size, sections, "section table")
        self.sections = [_Section(row[0].rstrip(b"\0"), *row[1:]) for row in rows]
        if not self.sections or sections > 96:
            raise Corrupt(f"it has {sections} sections")
        for section in self.sections:
            if section.offset:
                self.require(*section.span, f"section {section.name.decode('latin-1')}")
        self._low = self._high = self._shift = 0  # of the section that was last used

    def offset(self, address: int) -> int:
        if not self._low <= address < self._high:
            holding = (s for s in self.sections if 0 <= address - s.address < s.size)
            if not (section := next(holding, None)):
                raise Corrupt("one of its tables points outside its sections")
            self._low, self._high = section.address, section.address + section.size
            self._shift = section.offset - section.address
        return address + self._shift

    def _offsets(self, addresses: Sequence[int], skip: int = 0) -> list[int]:
        """Names nearly always share a section, which spares looking each one up."""
        if addresses and self.offset(min(addresses)) >= 0 and max(addresses) < self._high:
            shift = self._shift + skip
            return [address + shift for address in addresses]
        return [self.offset(address) + skip for address in addresses]

    def _symbols(self, address: int) -> list[str]:
        width, start, entries = 8 if self.word == "Q" else 4, self.offset(address), list[int]()
        while not entries or entries[-1]:
            at = start + len(entries) * width
            fitting = max(min(_BATCH, (len(self.data) - at) // width), 1)
            batch = self.unpack(f"{fitting}{self.word}", at, "import table")
            entries += batch[: batch.index(0) + 1] if 0 in batch else batch
            if len(entries) > MAX_ENTRIES:
                raise Corrupt("its import table has no end")
        by_ordinal = 1 << (width * 8 - 1)
        named = self.names(self._offsets([e for e in entries if 0 < e < by_ordinal], 2))
        return named + [f"#{entry & 0xFFFF}" for entry in entries if entry >= by_ordinal]

    def descriptors(self, *, delayed: bool) -> Iterator[tuple[int, int]]:
        """For each imported DLL, the offset of its name and the address of its symbols."""
        if not (address := self.directories[_DELAY_IMPORTS if delayed else _IMPORTS][0]):
            return
        for number in range(_MAX_DLLS):
            offset = self.offset(address) + number * (32 if delayed else 20)
            if delayed:
                relative, name, symbols = self.unpack("II8xI", offset, "import table")
                name *= relative & 1  # Visual C++ 6 wrote absolute addresses
            else:
                symbols, name, slots = self.unpack("I8xII", offset, "import table")
                symbols = symbols or slots
            if not name or not symbols:
                return
            yield self.offset(name), symbols
        raise Corrupt("its import table has no end")

    def needs(self) -> Iterator[Need]:
        for delayed in (False, True):
            found: dict[str, tuple[str, set[str]]] = {}
            for offset, address in set(self.descriptors(delayed=delayed)):
                name = self.name(offset)
                found.setdefault(name.lower(), (name, set()))[1].update(self._symbols(address))
            for _, (name, symbols) in sorted(found.items()):
                yield Need(name, frozenset(symbols), delayed=delayed)

    def exports(self) -> tuple[frozenset[str], dict[str, str]]:
        start, size = self.directories[_EXPORTS]
        if not start:
            return frozenset(), {}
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
                raise Corrupt("its export table names a function that it doesn't have")
            exports[name] = addresses[index]
        forwarded = ((name, at) for name, at in exports.items() if 0 <= at - start < size)
        return frozenset(exports), {name: self.name(self.offset(at)) for name, at in forwarded}

    def file_version(self) -> tuple[int, ...]:
        if not (address := self.directories[_RESOURCES][0]):
            return ()
        root, inner = self.offset(address), 0
        for wanted in (_VERSION_RESOURCE, None, None):  # the type, any name, any language
            listed = sum(self.unpack("12xHH", root + inner, "resource table"))
            entries = self.table("II", root + inner + 16, listed, "resource table")
            if not (inner := next((to for key, to in entries if wanted in (key, None)), 0)):
                return ()
            inner &= 0x7FFFFFFF
        start = self.offset(self.unpack("I", root + inner, "resource table")[0])
        if (fixed := self.data.find(_VERSION_SIGNATURE, start, start + 64)) < 0:
            return ()
        minor, major, revision, build = self.unpack("4H", fixed + 8, "version")
        return major, minor, build, revision

    def is_bytecode(self) -> bool:
        address = self.directories[_DOTNET][0]
        return bool(address and self.unpack("16xI", self.offset(address), "header")[0] & 1)


def read_pe(data: Data) -> Binary:
    image = _Image(data)
    needs, (exports, forwards) = tuple(image.needs()), image.exports()
    try:
        file_version = image.file_version()
    except Corrupt:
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
        msvc=tuple(image.linker) if b"Rich" in data[: min(image.start, 1024)] else None,
        subsystem_version=image.subsystem_version,
    )


def rename_imports(data: bytes, names: dict[str, str]) -> bytes:
    """Point a PE file at other DLLs. Keys are lower case, and each new name is as long."""
    image, changed = _Image(data), bytearray(data)
    for offset, _ in (*image.descriptors(delayed=False), *image.descriptors(delayed=True)):
        old = image.name(offset)
        if new := names.get(old.lower()):
            assert len(new) == len(old)
            changed[offset : offset + len(new)] = new.encode()
    return bytes(changed)
