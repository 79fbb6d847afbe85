"""Making Cargo and CMake notice the changes that they would overlook in a kept build folder."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from portwright.build.compiled_crates import own_crates
from portwright.build.incremental.other_reads import OtherReads

# A macro reads none of these, and a build script may read any.
_NOT_FOR_MACROS = re.compile(r"(?i)\.(rs|py|[ch](pp|xx|c|h)?|cuh?|s|lock)")


def renew_rust_files(
    files: Collection[Path], changed: Collection[Path], other_reads: OtherReads
) -> None:
    """Date anew the build scripts and crates that may read a changed file, and not tell Cargo."""
    if not all(_NOT_FOR_MACROS.fullmatch(file.suffix) for file in changed):
        renewed = [file for file in files if file.suffix == ".rs"]
    elif any(file.suffix not in (".rs", ".py") or file in other_reads for file in changed):
        renewed = [script for _, script in own_crates(files)]
    else:
        return
    for file in filter(Path.is_file, renewed):
        file.touch()


def remove_cmake_caches(folders: Iterable[Path], originals: Collection[Path]) -> None:
    """Have CMake forget its checks' results and its cached variables. It keeps its objects."""
    for root in folders:
        for folder, children, names in os.walk(root):
            if "CMakeCache.txt" in names and Path(folder, "CMakeCache.txt") not in originals:
                Path(folder, "CMakeCache.txt").unlink()
                children.clear()
