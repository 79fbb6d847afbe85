"""Keeping debug information out of release artifacts, and marking the wheels that are not such."""

from __future__ import annotations

import filecmp
import glob
import re
from pathlib import Path

from portwright.formats.native import map_file
from portwright.host.context import Context
from portwright.host.process import capture
from portwright.toolchain.llvm import fetch_llvm

_UNLINKED = (".a", ".lib", ".o", ".obj")
_LINE_TABLES = (b".debug$S", b".debug_line", b"__debug_line")


def _is_copy_from(source: Path, file: Path) -> bool:
    namesakes = filter(Path.is_file, source.rglob(glob.escape(file.name)))
    return any(filecmp.cmp(file, other, shallow=False) for other in namesakes)


def strip_static_libraries(context: Context, folder: Path, source: Path) -> None:
    """Remove the line tables of the code under a folder that no link has stripped.

    What the project in `source` ships ready-made is its data, and stays as it is.
    """
    for file in folder.rglob("*"):
        if file.suffix not in _UNLINKED or file.is_symlink() or not file.is_file():
            continue
        with map_file(file) as data:
            has_lines = any(data.find(section) >= 0 for section in _LINE_TABLES)
        if has_lines and not _is_copy_from(source, file):
            # It leaves a file that it can't read, such as an import library, as it is.
            capture([fetch_llvm(context) / "bin/llvm-objcopy", "--strip-debug", file])


def _build_tag(filename: str, label: str) -> str:
    parts = filename.split("-")
    return f"{parts[2] if len(parts) == 6 else 0}{label}"


def with_build_label(filename: str, label: str) -> str:
    """Return a wheel's file name with a label in its build tag, as in demo-1.0-0debug-cp312."""
    parts = filename.split("-")
    return "-".join([*parts[:2], _build_tag(filename, label), *parts[-3:]])


def write_build_label(folder: Path, filename: str, label: str) -> None:
    """Put the same build tag into the WHEEL file of an unpacked wheel."""
    (file,) = folder.glob("*.dist-info/WHEEL")
    others = re.sub(rb"(?m)^Build:.*\n", b"", file.read_bytes().rstrip() + b"\n")
    file.write_bytes(others + f"Build: {_build_tag(filename, label)}\n".encode())
