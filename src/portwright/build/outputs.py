"""Finding the programs and shared libraries that a build made."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from portwright.formats.native import map_file
from portwright.loader.files import BinaryFile

_SHARED_LIBRARY = re.compile(r"(?i)\.(dll|dylib)$|\.so[.\d]*$")


def programs_in(folder: Path) -> Iterator[Path]:
    """Yield the executables under a folder, except CMake's own test programs."""
    for path in sorted(folder.rglob("*")):
        if not path.is_file() or path.is_symlink() or "CMakeFiles" in path.parts:
            continue
        if path.suffix == ".exe" or os.access(path, os.X_OK):
            with map_file(path) as data:
                binary = BinaryFile.read(path.name, data).binary
            if binary and binary.is_program:
                yield path


def folders_with_libraries(root: Path) -> list[Path]:
    """List the folders under `root` that have a shared library."""
    return sorted(
        Path(folder)
        for folder, _, names in os.walk(root)
        if any(map(_SHARED_LIBRARY.search, names))
    )
