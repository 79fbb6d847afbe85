"""Putting the libraries that programs need beside them."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from portwright.host.context import Context
from portwright.loader.files import File
from portwright.repair.plan import library_to_bundle
from portwright.repair.variant import large_libraries
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.toolchain.llvm import patch_elf


def put_libraries_beside(
    context: Context, programs: Iterable[Path], search: Sequence[Path]
) -> None:
    """What is not found is left for the audit to report."""
    pending, seen = list(programs), set[Path]()
    while pending:
        if (path := pending.pop()) in seen or not (file := File.at(path, contents=True)).binary:
            continue
        seen.add(path)
        found = {need.name: library_to_bundle((file,), need, search) for need in file.binary.needs}
        for name, library in found.items():
            if library:
                if not (copy := path.with_name(name)).exists():
                    shutil.copyfile(library.path, copy)
                pending.append(copy)
        searches = file.binary.rpath or file.binary.runpath
        if file.binary.format == "ELF" and (searches or any(found.values())):
            patch_elf(context, path, "--set-rpath", "$ORIGIN")


def put_cuda_beside(
    context: Context, programs: Sequence[Path], sdk: CudaSdk, *, large: bool
) -> None:
    """Programs load these by name. The runtime is small, and needed before `main`."""
    for folder in {program.parent for program in programs}:
        for file in [File.at(path, contents=True) for path in folder.iterdir() if path.is_file()]:
            names = file.binary.names_in_text if file.binary else frozenset()
            wanted = [path for path in sdk.shared_folder().iterdir() if path.name in names]
            if large:
                wanted += (path for part in large_libraries(sdk, names).values() for path in part)
            for library in wanted:
                shutil.copyfile(library, folder / library.name)
            if wanted and not sdk.windows:
                patch_elf(context, Path(file.path), "--set-rpath", "$ORIGIN")
