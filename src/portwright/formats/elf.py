"""Linux programs and shared libraries, read through their segments as the loader reads them.

The tests compare this with pyelftools, which is not used here because it takes over ten times as
long on a symbol table. Constants have the names that <elf.h> gives them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from portwright.formats.binary import (
    Binary,
    BinaryReader,
    CorruptBinaryError,
    Data,
    NeededLibrary,
    Span,
)

MAGIC = b"\x7fELF"
# By e_machine. The names are those of Platform.machine.
_MACHINES = {
    3: "x86",
    21: "ppc64",
    22: "s390x",
    40: "arm",
    62: "x86_64",
    183: "arm64",
    243: "riscv64",
    258: "loongarch64",
}
_NOT_CPUS = (0, 164, 190, 205, 224, 247)
"""Hexagon, the GPUs of NVIDIA, Intel and AMD, and BPF."""
_ET_EXEC = 2
_ET_DYN = 3
_PT_LOAD = 1
_PT_DYNAMIC = 2
_PT_INTERP = 3
_PT_GNU_STACK = 0x6474E551
_PF_X = 1
_DT_NEEDED = 1
_DT_HASH = 4
_DT_STRTAB = 5
_DT_SYMTAB = 6
_DT_SONAME = 14
_DT_RPATH = 15
_DT_RUNPATH = 29
_DT_GNU_HASH = 0x6FFFFEF5
_DT_VERSYM = 0x6FFFFFF0
_DT_FLAGS_1 = 0x6FFFFFFB
_DT_VERDEF = 0x6FFFFFFC
_DT_VERNEED = 0x6FFFFFFE
_DF_1_PIE = 0x08000000
_SHT_NOBITS = 8
_SHT_DYNSYM = 11
_SHF_EXECINSTR = 4
_STB_GLOBAL = 1
_STT_GNU_IFUNC = 10
_VER_FLG_WEAK = 2
_MAX_VERSIONS = 2**15
_PAGE = 4096


class _Segment(NamedTuple):
    """A program header."""

    kind: int
    flags: int
    offset: int
    address: int
    size: int


class _ElfSection(NamedTuple):
    """A section header."""

    name: str
    kind: int
    flags: int
    span: Span


class _ElfImage(BinaryReader):
    """An ELF file of either word size and byte order."""

    def __init__(self, data: Data) -> None:
        if data[4:5] not in (b"\1", b"\2") or data[5:6] not in (b"\1", b"\2"):
            raise CorruptBinaryError("its header is of an unknown kind")
        super().__init__(data, "<" if data[5] == 1 else ">")
        self.is_64_bit = data[4] == 2
        self.kind, self.machine, self._segments, self._sections, *self._counts = self.unpack(
            "HH12xQQ8xH2xHH" if self.is_64_bit else "HH8xII8xH2xHH", 16, "header"
        )
        self.segments: list[_Segment] = []
        self.dynamic: dict[int, list[int]] = {}

    def read_segments(self) -> None:
        """Fill in `segments`."""
        layout = "IIQQ8xQ16x" if self.is_64_bit else "III4xI4xI4x"
        for row in self.table(layout, self._segments, self._counts[0], "segment table"):
            if self.is_64_bit:
                kind, flags, offset, address, size = row
            else:
                kind, offset, address, size, flags = row
            segment = _Segment(kind, flags, offset, address, size)
            if segment.kind == _PT_LOAD and (segment.address - segment.offset) % _PAGE:
                raise CorruptBinaryError(
                    "a segment is not aligned, as happens when `strip` follows patchelf"
                )
            self.segments.append(segment)
        if not 0 < len(self.segments) < 1024:
            raise CorruptBinaryError(f"it has {len(self.segments)} segments")

    def read_dynamic(self) -> None:
        """Fill in `dynamic`, the values of each tag in the dynamic table."""
        for segment in self.of_kind(_PT_LOAD):
            self.require(segment.offset, segment.size, "last segment")
        for segment in self.of_kind(_PT_DYNAMIC)[:1]:
            layout, length = ("QQ", 16) if self.is_64_bit else ("II", 8)
            rows = self.table(layout, segment.offset, segment.size // length, "dynamic table")
            for tag, value in takewhile(lambda row: row[0], rows):
                self.dynamic.setdefault(tag, []).append(value)

    def of_kind(self, kind: int) -> list[_Segment]:
        return [segment for segment in self.segments if segment.kind == kind and segment.size]

    def sections(self) -> list[_ElfSection]:
        """Return the sections, which a stripped file may not have."""
        _, length, names = self._counts
        layout = "IIQ8xQQ24x" if self.is_64_bit else "III4xII16x"
        rows = list(self.table(layout, self._sections, length, "section table")) if length else []
        if names >= len(rows):
            return []
        strings = rows[names][3]
        return [
            _ElfSection(self.name(strings + name), kind, flags, (offset, size))
            for name, kind, flags, offset, size in rows
        ]

    def offset(self, tag: int) -> int:
        """Return the file offset of the table that a dynamic tag points to."""
        for address in self.dynamic.get(tag, [])[:1]:
            for segment in self.of_kind(_PT_LOAD):
                if 0 <= address - segment.address < segment.size:
                    return address - segment.address + segment.offset
        raise CorruptBinaryError("one of its tables is missing or points outside its segments")

    def strings_of(self, tag: int) -> list[str]:
        """Return the strings that a dynamic tag's entries point to."""
        strings = self.offset(_DT_STRTAB) if tag in self.dynamic else 0
        return [self.name(strings + value) for value in self.dynamic.get(tag, ())]

    def _chain(self, layout: str, offset: int) -> Iterator[tuple[int, ...]]:
        """Yield the offset and fields of linked entries, each ending with the step to the next."""
        for _ in range(_MAX_VERSIONS):
            *fields, step = self.unpack(layout, offset, "version table")
            yield offset, *fields
            if not step:
                return
            offset += step
        raise CorruptBinaryError("its version table has no end")

    def versions_needed(self) -> dict[int, tuple[str, str, bool]]:
        """Return, by version index, the library, the version, and whether it is optional."""
        found = {}
        if _DT_VERNEED in self.dynamic:
            strings = self.offset(_DT_STRTAB)
            for at, file, first in self._chain("4xIII", self.offset(_DT_VERNEED)):
                library = self.name(strings + file)
                for _, flags, index, name in self._chain("4xHHII", at + first):
                    found[index] = library, self.name(strings + name), bool(flags & _VER_FLG_WEAK)
        return found

    def versions_defined(self) -> Iterator[str]:
        if _DT_VERDEF in self.dynamic:
            strings = self.offset(_DT_STRTAB)
            for at, first in self._chain("12xII", self.offset(_DT_VERDEF)):
                yield self.name(strings + self.unpack("I", at + first, "version table")[0])

    def _count_symbols(self, sections: list[_ElfSection]) -> int:
        """Return the number of dynamic symbols. Without sections, only a hash table tells."""
        for section in sections:
            if section.kind == _SHT_DYNSYM:
                return section.span[1] // (24 if self.is_64_bit else 16)
        if _DT_GNU_HASH not in self.dynamic:
            return int(self.unpack("4xI", self.offset(_DT_HASH), "hash table")[0])
        start = self.offset(_DT_GNU_HASH)
        length, first, bloom = self.unpack("III", start, "hash table")
        buckets = start + 16 + bloom * (8 if self.is_64_bit else 4)
        # The last symbol ends the chain of the highest bucket. A set low bit ends a chain.
        last = max(self.table("I", buckets, length, "hash table"), default=(0,))[0]
        chains = buckets + 4 * (length - first)
        while last >= first and not self.unpack("I", chains + 4 * last, "hash table")[0] & 1:
            last += 1
        return int(max(last + 1, first))

    def symbols(self, sections: list[_ElfSection]) -> Iterator[tuple[str, int, bool, int]]:
        """Yield each non-local symbol's name, st_info, whether it is defined, and version index."""
        if _DT_SYMTAB not in self.dynamic:
            return
        length, strings = self._count_symbols(sections), self.offset(_DT_STRTAB)
        layout = "IBxH16x" if self.is_64_bit else "I8xBxH"
        rows = self.table(layout, self.offset(_DT_SYMTAB), length, "symbol table")
        versions = iter([(0,)] * length)
        if _DT_VERSYM in self.dynamic:
            versions = self.table("H", self.offset(_DT_VERSYM), length, "version table")
        # The high four bits of st_info are the binding, which is 0 for a local symbol.
        kept = [(*row, v) for row, (v,) in zip(rows, versions, strict=True) if row[1] >> 4]
        names = self.names([strings + row[0] for row in kept])
        for name, (_, info, section, version) in zip(names, kept, strict=True):
            yield name, info, bool(section), version & 0x7FFF  # the top bit means "hidden"


def read_elf(data: Data) -> Binary | None:
    """Read an ELF file. Return None for object files, GPU code and separate debug information."""
    image = _ElfImage(data)
    if image.kind not in (_ET_EXEC, _ET_DYN) or image.machine in _NOT_CPUS:
        return None
    image.read_segments()
    sections = image.sections()
    if any(s.name == ".text" and s.kind == _SHT_NOBITS for s in sections):
        return None
    image.read_dynamic()
    versions = image.versions_needed()
    exports = set()
    undefined = {}
    has_ifuncs = False
    for name, info, defined, version in image.symbols(sections):
        if defined:
            exports.add(name)
            has_ifuncs |= info & 15 == _STT_GNU_IFUNC
        elif info >> 4 == _STB_GLOBAL:
            undefined[name] = versions[version][0] if version in versions else None
    required: dict[str, set[str]] = {name: set() for name in image.strings_of(_DT_NEEDED)}
    for library, version_name, optional in versions.values():
        if library in required and not optional:
            required[library].add(version_name)

    def paths(tag: int) -> tuple[str, ...]:
        return tuple(path for text in image.strings_of(tag) if text for path in text.split(":"))

    # Both byte orders of 64-bit PowerPC have one e_machine.
    machine = _MACHINES.get(image.machine, f"machine {image.machine}")
    if machine == "ppc64" and data[5] == 1:
        machine = "ppc64le"
    interpreter = next((image.name(s.offset) for s in image.of_kind(_PT_INTERP)), None)
    soname = next(iter(image.strings_of(_DT_SONAME)), None)
    # Older linkers don't set the flag. libc has an interpreter too, but also a soname.
    is_pie = image.dynamic.get(_DT_FLAGS_1, [0])[0] & _DF_1_PIE or (interpreter and not soname)
    stack = [segment.flags & _PF_X for segment in image.segments if segment.kind == _PT_GNU_STACK]
    # Without sections, the segments stand in for them.
    loaded = [(s.flags, (s.offset, s.size)) for s in image.of_kind(_PT_LOAD) if not sections]
    return Binary(
        "ELF",
        machine,
        is_program=image.kind == _ET_EXEC or bool(is_pie),
        needs=tuple(
            NeededLibrary(name, versions=frozenset(names)) for name, names in required.items()
        ),
        exports=frozenset(exports),
        code=(
            *(s.span for s in sections if s.flags & _SHF_EXECINSTR and s.kind != _SHT_NOBITS),
            *(span for flags, span in loaded if flags & _PF_X),
        ),
        constants=(
            *(s.span for s in sections if s.name in (".rodata", ".data")),
            *(span for _, span in loaded),
        ),
        fatbins=tuple(s.span for s in sections if s.name in (".nv_fatbin", "__nv_relfatbin")),
        soname=soname,
        rpath=paths(_DT_RPATH),
        runpath=paths(_DT_RUNPATH),
        interpreter=interpreter,
        versions=frozenset(image.versions_defined()),
        undefined=undefined,
        # Where the segment is absent, x86 takes the stack to be executable.
        executable_stack=bool(stack[0]) if stack else machine in ("x86", "x86_64"),
        has_ifuncs=has_ifuncs,
    )
