"""Linux executables and shared libraries, read through their segments as the loader does.

pyelftools is the oracle in the tests. It is not used here because it takes over ten times as
long on a symbol table.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from portwright.formats.binary import Binary, Corrupt, Data, Need, Reader, Span

MAGIC = b"\x7fELF"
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
_PROGRAM, _SHARED = 2, 3
_LOAD, _DYNAMIC, _INTERPRETER, _STACK = 1, 2, 3, 0x6474E551
_NEEDED, _HASH, _STRINGS, _SYMBOLS, _SONAME, _RPATH, _RUNPATH = 1, 4, 5, 6, 14, 15, 29
_GNU_HASH, _FLAGS_1, _IS_PIE = 0x6FFFFEF5, 0x6FFFFFFB, 0x08000000
_SYMBOL_VERSIONS, _VERSIONS_DEFINED, _VERSIONS_NEEDED = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_NO_BITS, _SYMBOL_SECTION = 8, 11
_GLOBAL, _IFUNC = 1, 10
_MAX_VERSIONS = 2**15
_PAGE = 4096


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int


class _Section(NamedTuple):
    name: str
    kind: int
    flags: int
    span: Span


class _Image(Reader):
    def __init__(self, data: Data) -> None:
        if data[4:5] not in (b"\1", b"\2") or data[5:6] not in (b"\1", b"\2"):
            raise Corrupt("its header is of no known kind")
        super().__init__(data, "<" if data[5] == 1 else ">")
        self.wide = data[4] == 2
        self.kind, self.machine, self._segments, self._sections, *self._counts = self.unpack(
            "HH12xQQ8xH2xHH" if self.wide else "HH8xII8xH2xHH", 16, "header"
        )
        self.segments: list[_Segment] = []
        self.dynamic: dict[int, list[int]] = {}

    def read_segments(self) -> None:
        layout = "IIQQ8xQ16x" if self.wide else "III4xI4xI4x"
        for row in self.table(layout, self._segments, self._counts[0], "segment table"):
            segment = _Segment(*row) if self.wide else _Segment(row[0], row[4], *row[1:4])
            if segment.kind == _LOAD and (segment.address - segment.offset) % _PAGE:
                raise Corrupt("a segment is not aligned, as happens when `strip` follows patchelf")
            self.segments.append(segment)
        if not 0 < len(self.segments) < 1024:
            raise Corrupt(f"it has {len(self.segments)} segments")

    def read_dynamic(self) -> None:
        for segment in self.of_kind(_LOAD):
            self.require(segment.offset, segment.size, "last segment")
        for segment in self.of_kind(_DYNAMIC)[:1]:
            layout, length = ("QQ", 16) if self.wide else ("II", 8)
            rows = self.table(layout, segment.offset, segment.size // length, "dynamic table")
            for tag, value in takewhile(lambda row: row[0], rows):
                self.dynamic.setdefault(tag, []).append(value)

    def of_kind(self, kind: int) -> list[_Segment]:
        return [segment for segment in self.segments if segment.kind == kind and segment.size]

    def sections(self) -> list[_Section]:
        _, length, names = self._counts
        layout = "IIQ8xQQ24x" if self.wide else "III4xII16x"
        rows = list(self.table(layout, self._sections, length, "section table")) if length else []
        if names >= len(rows):
            return []
        return [_Section(self.name(rows[names][3] + r[0]), r[1], r[2], (r[3], r[4])) for r in rows]

    def offset(self, tag: int) -> int:
        for address in self.dynamic.get(tag, [])[:1]:
            for segment in self.of_kind(_LOAD):
                if 0 <= address - segment.address < segment.size:
                    return address - segment.address + segment.offset
        raise Corrupt("one of its tables is absent or points outside its segments")

    def texts(self, tag: int) -> list[str]:
        strings = self.offset(_STRINGS) if tag in self.dynamic else 0
        return [self.name(strings + value) for value in self.dynamic.get(tag, ())]

    def _chain(self, layout: str, offset: int) -> Iterator[tuple[int, ...]]:
        """Linked entries that end with the distance to the next, each led by its own offset."""
        for _ in range(_MAX_VERSIONS):
            *fields, step = self.unpack(layout, offset, "version table")
            yield offset, *fields
            if not step:
                return
            offset += step
        raise Corrupt("its version table has no end")

    def versions_needed(self) -> dict[int, tuple[str, str, bool]]:
        """By index: the library, the version, and whether it may be absent."""
        found = {}
        if _VERSIONS_NEEDED in self.dynamic:
            strings = self.offset(_STRINGS)
            for at, file, first in self._chain("4xIII", self.offset(_VERSIONS_NEEDED)):
                library = self.name(strings + file)
                for _, flags, index, name in self._chain("4xHHII", at + first):
                    found[index] = library, self.name(strings + name), bool(flags & 2)
        return found

    def versions_defined(self) -> Iterator[str]:
        if _VERSIONS_DEFINED in self.dynamic:
            strings = self.offset(_STRINGS)
            for at, first in self._chain("12xII", self.offset(_VERSIONS_DEFINED)):
                yield self.name(strings + self.unpack("I", at + first, "version table")[0])

    def _count_symbols(self, sections: list[_Section]) -> int:
        for section in sections:
            if section.kind == _SYMBOL_SECTION:
                return section.span[1] // (24 if self.wide else 16)
        if _GNU_HASH not in self.dynamic:
            return int(self.unpack("4xI", self.offset(_HASH), "hash table")[0])
        start = self.offset(_GNU_HASH)
        length, first, bloom = self.unpack("III", start, "hash table")
        buckets = start + 16 + bloom * (8 if self.wide else 4)
        last = max(self.table("I", buckets, length, "hash table"), default=(0,))[0]
        chains = buckets + 4 * (length - first)
        while last >= first and not self.unpack("I", chains + 4 * last, "hash table")[0] & 1:
            last += 1
        return int(max(last + 1, first))

    def symbols(self, sections: list[_Section]) -> Iterator[tuple[str, int, bool, int]]:
        """Each symbol that isn't local: name, binding and type, whether defined, version index."""
        if _SYMBOLS not in self.dynamic:
            return
        length, strings = self._count_symbols(sections), self.offset(_STRINGS)
        layout = "IBxH16x" if self.wide else "I8xBxH"
        rows = self.table(layout, self.offset(_SYMBOLS), length, "symbol table")
        versions = iter([(0,)] * length)
        if _SYMBOL_VERSIONS in self.dynamic:
            versions = self.table("H", self.offset(_SYMBOL_VERSIONS), length, "version table")
        kept = [(*row, v) for row, (v,) in zip(rows, versions, strict=True) if row[1] >> 4]
        names = self.names([strings + row[0] for row in kept])
        for name, (_, info, section, version) in zip(names, kept, strict=True):
            yield name, info, bool(section), version & 0x7FFF


def read_elf(data: Data) -> Binary | None:
    """None for what no loader takes: object files, GPU code and separate debug information."""
    image = _Image(data)
    if image.kind not in (_PROGRAM, _SHARED) or image.machine in _NOT_CPUS:
        return None
    image.read_segments()
    sections = image.sections()
    if any(s.name == ".text" and s.kind == _NO_BITS for s in sections):
        return None
    image.read_dynamic()
    versions = image.versions_needed()
    exports, undefined, has_ifuncs = set(), {}, False
    for name, info, defined, version in image.symbols(sections):
        if defined:
            exports.add(name)
            has_ifuncs |= info & 15 == _IFUNC
        elif info >> 4 == _GLOBAL:
            undefined[name] = versions[version][0] if version in versions else None
    required: dict[str, set[str]] = {name: set() for name in image.texts(_NEEDED)}
    for library, version_name, optional in versions.values():
        if library in required and not optional:
            required[library].add(version_name)

    def paths(tag: int) -> tuple[str, ...]:
        return tuple(path for text in image.texts(tag) if text for path in text.split(":"))

    machine = _MACHINES.get(image.machine, f"machine {image.machine}")
    interpreter = next((image.name(s.offset) for s in image.of_kind(_INTERPRETER)), None)
    soname = next(iter(image.texts(_SONAME)), None)
    is_pie = image.dynamic.get(_FLAGS_1, [0])[0] & _IS_PIE or (interpreter and not soname)
    stack = [segment.flags & 1 for segment in image.segments if segment.kind == _STACK]
    loaded = [(s.flags, (s.offset, s.size)) for s in image.of_kind(_LOAD) if not sections]
    return Binary(
        "ELF",
        "ppc64le" if machine == "ppc64" and data[5] == 1 else machine,
        is_program=image.kind == _PROGRAM or bool(is_pie),
        needs=tuple(Need(name, versions=frozenset(names)) for name, names in required.items()),
        exports=frozenset(exports),
        code=(
            *(s.span for s in sections if s.flags & 4 and s.kind != _NO_BITS),
            *(span for flags, span in loaded if flags & 1),
        ),
        constants=(
            *(s.span for s in sections if s.name in (".rodata", ".data")),
            *(span for _, span in loaded),
        ),
        fatbins=tuple(s.span for s in sections if s.name in (".nv_fatbin", "__nv_relfatbin")),
        soname=soname,
        rpath=paths(_RPATH),
        runpath=paths(_RUNPATH),
        interpreter=interpreter,
        versions=frozenset(image.versions_defined()),
        undefined=undefined,
        # Where the segment is absent, x86 takes the stack to be executable.
        executable_stack=bool(stack[0]) if stack else machine in ("x86", "x86_64"),
        has_ifuncs=has_ifuncs,
    )
