"""What a Mach-O image imports and exports, from the tables that dyld reads.

Those are chained fixups or bind opcodes, and a trie of exports. Only an image from before
Mac OS X 10.6 has neither, and then its symbol table is read.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from portwright.formats.binary import MAX_ENTRIES, CorruptBinaryError
from portwright.formats.macho_image import LC_DYLD_CHAINED_FIXUPS, MachOImage

_LC_SYMTAB = 0x2
_DYLD_INFO = (0x22, 0x80000022)
_LC_DYLD_EXPORTS_TRIE = 0x80000033
_MAX_NAME_BYTES = 2**28
# A bind opcode is the high half of a byte.
_SET_ORDINAL, _SET_LONG_ORDINAL, _SET_SPECIAL_ORDINAL, _SET_SYMBOL = 0x10, 0x20, 0x30, 0x40
_DONE, _THREADED = 0x00, 0xD0
_BINDS = (0x90, 0xA0, 0xB0, 0xC0)
# By opcode, how many numbers follow it, for those whose numbers don't matter here.
_OPERANDS = {0x00: 0, 0x50: 0, 0x60: 1, 0x70: 1, 0x80: 1, 0x90: 0, 0xA0: 1, 0xB0: 0, 0xC0: 2}
# By the format of a chained import: its layout, the bits of its ordinal, and where its name starts.
_CHAINED_IMPORTS = {1: ("I", 8, 9), 2: ("I4x", 8, 9), 3: ("Q8x", 16, 32)}
_N_EXT, _N_PEXT, _N_TYPE, _N_STAB, _N_WEAK_REF = 0x01, 0x10, 0x0E, 0xE0, 0x40
_N_UNDEFINED = (0x0, 0xC)


class MachOImport(NamedTuple):
    """A symbol that dyld binds."""

    name: str
    ordinal: int
    """The library's place among the load commands, from 1. Less means that none is named."""
    weak: bool
    """It may be missing."""


def _source_name(name: str) -> str:
    """Remove the underscore that compilers put before a name, to match the other formats."""
    # Assembly that leaves it out defines a symbol which no C code can reach.
    return name[1:] if name.startswith("_") else f"{name} (with no underscore)"


def _table(image: MachOImage, offset: int, size: int, what: str) -> bytes:
    start = image.locate(offset, size, what)
    return bytes(image.data[start : start + size])


def _number(table: bytes, at: int) -> tuple[int, int]:
    """Read a ULEB128 number, and return it with the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = table[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise ValueError("a number has over 64 bits")


def _signed_ordinal(ordinal: int, bits: int) -> int:
    """Decode an ordinal whose highest 15 values stand for negative ones."""
    return ordinal - (1 << bits) if ordinal > (1 << bits) - 16 else ordinal


def _bound_by_opcodes(table: bytes, *, lazy: bool) -> Iterator[MachOImport]:
    """Run a stream of bind opcodes. In the lazy one, DONE only ends one symbol's record."""
    at = ordinal = 0
    name = ""
    weak = changed = False
    while at < len(table):
        opcode, immediate = table[at] & 0xF0, table[at] & 0x0F
        at += 1
        if opcode == _DONE and not lazy:
            return
        if opcode in _OPERANDS:
            for _ in range(_OPERANDS[opcode]):
                _, at = _number(table, at)
            if changed and opcode in _BINDS:
                yield MachOImport(name, ordinal, weak)
                changed = False
            continue
        changed = True
        if opcode == _SET_SYMBOL:
            end = table.index(b"\0", at)
            name = _source_name(table[at:end].decode("utf-8", "replace"))
            weak = bool(immediate & 1)
            at = end + 1
        elif opcode == _SET_ORDINAL:
            ordinal = immediate
        elif opcode == _SET_LONG_ORDINAL:
            ordinal, at = _number(table, at)
        elif opcode == _SET_SPECIAL_ORDINAL:
            ordinal = immediate - 16 if immediate else 0
        elif opcode != _THREADED:
            raise ValueError("an opcode is unknown")
        elif immediate == 0:
            _, at = _number(table, at)


def _chained_imports(image: MachOImage, offset: int, size: int) -> Iterator[MachOImport]:
    what = "table of imports"
    start = image.locate(offset, size, what)
    version, _, imports, names, count, kind, compressed = image.unpack("7I", start, what)
    if version or compressed or kind not in _CHAINED_IMPORTS or max(imports, names) > size:
        raise CorruptBinaryError(f"its {what} is of an unknown kind")
    layout, bits, name_shift = _CHAINED_IMPORTS[kind]
    rows = [row for (row,) in image.table(layout, start + imports, count, what)]
    texts = image.names([start + names + (row >> name_shift) for row in rows])
    for row, text in zip(rows, texts, strict=True):
        ordinal = _signed_ordinal(row & (1 << bits) - 1, bits)
        yield MachOImport(_source_name(text), ordinal, bool(row >> bits & 1))


def _external_symbols(image: MachOImage) -> Iterator[tuple[str, bool, int]]:
    """Yield each external symbol's name, whether it is defined, and its n_desc."""
    for command in image.of_kind(_LC_SYMTAB)[:1]:
        offset, count, strings, _ = image.fields(command, 4)
        layout = "IBxH8x" if image.is_64_bit else "IBxH4x"
        rows = image.table(layout, image.start + offset, count, "symbol table")
        kept = [row for row in rows if row[1] & (_N_STAB | _N_PEXT | _N_EXT) == _N_EXT]
        names = image.names([image.start + strings + row[0] for row in kept])
        for name, (_, kind, description) in zip(names, kept, strict=True):
            yield _source_name(name), kind & _N_TYPE not in _N_UNDEFINED, description


def _imports(image: MachOImage) -> Iterator[MachOImport]:
    if chained := image.of_kind(LC_DYLD_CHAINED_FIXUPS):
        yield from _chained_imports(image, *image.fields(chained[0], 2))
    elif classic := image.of_kind(*_DYLD_INFO):
        fields = image.fields(classic[0], 10)
        for (offset, size), lazy in ((fields[2:4], False), (fields[6:8], True)):
            yield from _bound_by_opcodes(_table(image, offset, size, "table of imports"), lazy=lazy)
    else:
        for name, defined, description in _external_symbols(image):
            if not defined:
                ordinal = _signed_ordinal(description >> 8, 8)
                yield MachOImport(name, ordinal, bool(description & _N_WEAK_REF))


def read_imports(image: MachOImage) -> set[MachOImport]:
    """Return the symbols that dyld binds when it loads an image."""
    found = set[MachOImport]()
    try:
        for symbol in _imports(image):
            found.add(symbol)
            if len(found) > MAX_ENTRIES:
                raise ValueError("there are too many")
    except (IndexError, ValueError) as error:
        raise CorruptBinaryError("its table of imports is malformed") from error
    return found


def _names_in_trie(trie: bytes) -> Iterator[bytes]:
    """Walk a trie. Each node has a symbol's details or none, and then its labelled children."""
    pending = [(0, b"")] if trie else []
    # In a real trie no byte is read twice, so a loop soon exceeds this.
    unread = len(trie)
    name_bytes = _MAX_NAME_BYTES
    while pending:
        start, prefix = pending.pop()
        details, at = _number(trie, start)
        if details:
            yield prefix
        children = trie[at + details]
        at += details + 1
        for _ in range(children):
            end = trie.index(b"\0", at)
            name = prefix + trie[at:end]
            child, at = _number(trie, end + 1)
            pending.append((child, name))
            name_bytes -= len(name) + 64
        unread -= at - start
        if unread < 0 or name_bytes < 0:
            raise ValueError("it has no end")


def read_exports(image: MachOImage) -> frozenset[str]:
    """Return the symbols that an image exports, without those of libraries that it re-exports."""
    if command := image.of_kind(_LC_DYLD_EXPORTS_TRIE):
        offset, size = image.fields(command[0], 2)
    elif command := image.of_kind(*_DYLD_INFO):
        offset, size = image.fields(command[0], 10)[8:]
    else:
        return frozenset(name for name, defined, _ in _external_symbols(image) if defined)
    names = _names_in_trie(_table(image, offset, size, "table of exports"))
    try:
        return frozenset(_source_name(name.decode("utf-8", "replace")) for name in names)
    except (IndexError, ValueError) as error:
        raise CorruptBinaryError("its table of exports is malformed") from error
