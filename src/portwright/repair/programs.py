"""Copying the libraries that programs need into the programs' own folders."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from portwright.formats.macho_edit import PathChanges
from portwright.host.context import Context
from portwright.loader.clean_macos import is_outside_package
from portwright.loader.files import BinaryFile
from portwright.loader.macos import LOADER_PATH, RPATH
from portwright.repair.cuda_variant import large_libraries
from portwright.repair.macos_binaries import relink
from portwright.repair.named_libraries import NamedLibrary
from portwright.repair.openmp import isolate_openmp
from portwright.repair.plan import library_to_bundle
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.toolchain.llvm import patch_elf

_VERSION = re.compile(r"(?<=\.so)[.\d]+$|(\.\d+)+(?=\.dylib$)")


def _is_dynamic(program: Path) -> bool:
    binary = BinaryFile.at(program).binary
    return bool(binary and binary.needs)


def _point_beside(path: Path, file: BinaryFile, libraries: Collection[str]) -> None:
    """Have a Mach-O file load these libraries from its own folder, and name no other machine's."""
    rpaths = (rpath for _, binary in file.slices for rpath in binary.rpath)
    changes = PathChanges(
        {name: f"{LOADER_PATH}/{name.rpartition('/')[2]}" for name in libraries},
        f"{RPATH}{path.name}",
        frozenset(filter(is_outside_package, rpaths)),
    )
    relink(path, file, changes)


def bundle_program_libraries(
    context: Context, programs: Iterable[Path], search: Sequence[Path]
) -> None:
    """Copy libraries from `search`, recursively. Any that are not found are left to the audit."""
    pending = list(programs)
    seen = set[Path]()
    while pending:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        file = BinaryFile.at(path, contents=True)
        if not file.binary:
            continue
        found = {
            need.name: library_to_bundle((each,), need, search)
            for each, binary in file.slices
            for need in binary.needs
        }
        for name, library in found.items():
            if library:
                copy = path.with_name(name.rpartition("/")[2])
                if not copy.exists():
                    shutil.copyfile(library.path, copy)
                    isolate_openmp([copy], "programs")
                pending.append(copy)
        if file.is_mach_o:
            _point_beside(path, file, [name for name, library in found.items() if library])
        searches = file.binary.rpath or file.binary.runpath
        if file.binary.format == "ELF" and (searches or any(found.values())):
            patch_elf(context, path, "--set-rpath", "$ORIGIN")


def bundle_named_libraries(
    context: Context, programs: Sequence[Path], libraries: Sequence[NamedLibrary]
) -> list[Path]:
    """Put libraries where programs that load them by name will look, and return the copies."""
    copies = []
    for program in programs:
        for library in libraries:
            copy = program.with_name(library.name)
            if not copy.exists():
                shutil.copyfile(library.file.path, copy)
            copies.append(copy)
            unversioned = copy.with_name(_VERSION.sub("", copy.name))
            if not unversioned.exists():
                unversioned.symlink_to(copy.name)
        if libraries and libraries[0].file.is_mach_o:
            relink(program, BinaryFile.at(program), PathChanges(added_rpaths=[LOADER_PATH]))
        elif libraries and not libraries[0].file.is_pe and _is_dynamic(program):
            patch_elf(context, program, "--set-rpath", "$ORIGIN")
    return copies


def bundle_program_cuda(
    context: Context, programs: Sequence[Path], sdk: CudaSdk, *, large: bool
) -> None:
    """Copy the CUDA libraries that programs load by name.

    The runtime is always copied, since it is small and is needed before `main`. Libraries such as
    cuBLAS are copied only with `large`.
    """
    for folder in {program.parent for program in programs}:
        for file in [
            BinaryFile.at(path, contents=True) for path in folder.iterdir() if path.is_file()
        ]:
            names = file.binary.names_in_strings if file.binary else frozenset()
            wanted = [path for path in sdk.shared_folder().iterdir() if path.name in names]
            if large:
                wanted += (path for part in large_libraries(sdk, names).values() for path in part)
            for library in wanted:
                shutil.copyfile(library, folder / library.name)
            if wanted and not sdk.windows:
                patch_elf(context, Path(file.path), "--set-rpath", "$ORIGIN")
