"""Windows executables and DLLs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pefile

AMD64 = 0x8664
_IMPORT, _DELAY_IMPORT, _EXPORT = 1, 13, 0


@dataclass(frozen=True)
class Binary:
    machine: int
    imports: Mapping[str, frozenset[str]]
    """The DLLs that must be found for it to load, in lower case, and the names taken from each."""
    exports: frozenset[str]
    exports_complete: bool
    """False if the export table was too odd to read in full."""


def _names(symbols: Iterable[Any]) -> frozenset[str]:
    return frozenset(symbol.name.decode("latin-1") for symbol in symbols if symbol.name)


def read_binary(path: Path) -> Binary | None:
    """Read a PE file's tables, or return None if it is not one."""
    try:
        with pefile.PE(str(path), fast_load=True, max_symbol_exports=2**20) as pe:
            pe.parse_data_directories([_IMPORT, _EXPORT])
            imports: dict[str, frozenset[str]] = {}
            for entry in getattr(pe, "DIRECTORY_ENTRY_IMPORT", []):
                dll = entry.dll.decode("latin-1").lower()
                imports[dll] = imports.get(dll, frozenset()) | _names(entry.imports)
            table = getattr(pe, "DIRECTORY_ENTRY_EXPORT", None)
            exports = _names(table.symbols if table else ())
            complete = bool(table and len(exports) == table.struct.NumberOfNames)
            return Binary(pe.FILE_HEADER.Machine, imports, exports, complete)
    except pefile.PEFormatError:
        return None


def rename_imports(data: bytes, names: dict[str, str]) -> bytes:
    """Point a PE file at other DLLs. Keys are lower case, and each new name is as long."""
    pe = pefile.PE(data=data, fast_load=True)
    pe.parse_data_directories([_IMPORT, _DELAY_IMPORT], import_dllnames_only=True)
    entries = [(e.dll, e.struct.Name) for e in getattr(pe, "DIRECTORY_ENTRY_IMPORT", [])]
    entries += [(e.dll, e.struct.szName) for e in getattr(pe, "DIRECTORY_ENTRY_DELAY_IMPORT", [])]
    changed = bytearray(data)
    for old, address in entries:
        if new := names.get(old.decode().lower()):
            assert len(new) == len(old)
            offset = pe.get_offset_from_rva(address)
            changed[offset : offset + len(new)] = new.encode()
    return bytes(changed)
