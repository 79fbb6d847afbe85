"""Choosing the libraries to bundle, using the loader model's search."""

from __future__ import annotations

import os
import re
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from portwright.formats.binary import Binary, NeededLibrary
from portwright.loader import linux
from portwright.loader.clean_linux import Libc, is_part_of_linux, libc_of
from portwright.loader.clean_macos import is_part_of_macos
from portwright.loader.clean_windows import is_part_of_windows
from portwright.loader.files import BinaryFile, DiskFiles, join
from portwright.loader.graph import LoadEdge
from portwright.loader.macos import MacLoader
from portwright.loader.origins import origin_of
from portwright.loader.search_paths import path_list, system_folders


@dataclass
class RepairPlan:
    """What a repair tool should do to a wheel."""

    bundle: dict[str, Path] = field(default_factory=dict)
    """The files to bundle, by the file name under which each is needed."""
    exclude: set[str] = field(default_factory=set)
    """The needed libraries that are not to be bundled, except those that auditwheel must see."""
    foreign: set[str] = field(default_factory=set)
    """The members for another platform, which would make delvewheel fail."""
    retag: bool = False
    """Whether a Linux wheel needs a new tag even with nothing to bundle."""
    relink: set[tuple[str, str]] = field(default_factory=set)
    """Each Mach-O file's path, with a library that it must be pointed to inside the wheel."""


def _libc_of(chain: Iterable[BinaryFile], claimed: Libc | None) -> Libc:
    """Return the C library of the process that a chain of ELF files is loaded into."""
    linked = (libc_of(file.binary) for file in chain if file.binary)
    return claimed or next(filter(None, linked), None) or "glibc"


def _folders(
    chain: tuple[BinaryFile, ...], libc: Libc, given: Sequence[Path], ambient: bool
) -> Iterator[str]:
    """Yield the folders to search: those given, and with `ambient` this machine's own."""
    yield from (folder.absolute().as_posix() for folder in given)
    if ambient and chain[-1].is_pe and sys.platform == "win32":
        yield from path_list(os.environ.get("PATH"))
    elif ambient and not chain[-1].is_pe:
        variable = path_list(os.environ.get("LD_LIBRARY_PATH"))
        loader = linux.LinuxLoader(DiskFiles(), libc, variable, system_folders(libc))
        yield from filter(os.path.isabs, loader.folders(chain))


def _find(
    chain: tuple[BinaryFile, ...],
    need: NeededLibrary,
    libc: Libc,
    given: Sequence[Path],
    ambient: bool,
) -> BinaryFile | None:
    """Return the first of the copies that have the most of the symbols and versions needed."""
    parent = chain[-1].binary
    assert parent
    scores: dict[BinaryFile, int] = {}
    for folder in _folders(chain, libc, given, ambient):
        file = DiskFiles(Path(folder)).find(need.name, any_case=parent.format == "PE")
        if not file or not file.binary:
            continue
        binary = file.binary
        fits_libc = binary.format != "ELF" or libc_of(binary) in (None, libc)
        if fits_libc and (binary.format, binary.machine) == (parent.format, parent.machine):
            score = len(parent.imported & binary.exports) + len(need.versions & binary.versions)
            scores[BinaryFile(join(folder, file.path), binary)] = score
    return max(scores, key=scores.__getitem__, default=None)


def _dylib_paths(edge: LoadEdge, given: Sequence[Path], ambient: bool) -> Iterator[str]:
    """Yield where a library may be: in the folders given, and then where its own path leads."""
    in_framework = re.search(r"[^/]+\.framework/.*", edge.need.name)
    for folder in given:
        if in_framework:
            yield join(folder.absolute().as_posix(), in_framework[0])
        yield join(folder.absolute().as_posix(), edge.need.file_name)
    # A library that is being bundled may find others beside itself. The wheel's files are not here.
    if ambient or Path(edge.parent.path).is_absolute():
        for path, _ in MacLoader(DiskFiles()).candidates(edge):
            if path and Path(path).is_absolute():
                yield path


def _find_dylib(
    edge: LoadEdge, machines: Collection[str], given: Sequence[Path], ambient: bool
) -> BinaryFile | None:
    """Return the first copy that is for the most of the processors, and has the most symbols."""
    parent = edge.parent.binary
    assert parent
    scores: dict[BinaryFile, tuple[int, int]] = {}
    disk = DiskFiles()
    for path in _dylib_paths(edge, given, ambient):
        file = disk.find(path, any_case=False)
        own = file.for_mac(parent.machine) if file else None
        if file and own and own.binary and own.binary.soname:
            served = sum(1 for machine in machines if file.for_mac(machine))
            scores[file] = served, len(parent.imported & own.binary.exports)
    return max(scores, key=scores.__getitem__, default=None)


def _is_system_library(name: str, parent: Binary, libc: Libc | None = None) -> bool:
    if parent.format == "PE":
        return is_part_of_windows(name)
    if parent.format == "Mach-O":
        return is_part_of_macos(name)
    return is_part_of_linux(name, libc or libc_of(parent) or "glibc")


def may_bundle(name: str, user: Binary, libc: Libc | None = None) -> bool:
    """Return whether a library is not the system's, Python's or a driver's."""
    origin = origin_of(name)
    return not _is_system_library(name, user, libc) and (not origin or origin.may_bundle)


def library_to_bundle(
    chain: tuple[BinaryFile, ...],
    need: NeededLibrary,
    folders: Sequence[Path],
    ambient: bool = False,
    *,
    libc: Libc | None = None,
    machines: Collection[str] = (),
) -> BinaryFile | None:
    """Find a suitable copy of a library, unless it is one that must not be bundled.

    `libc` is what a Linux wheel's tag claims, and `machines` are the processors of a macOS wheel.
    """
    parent = chain[-1].binary
    libc = _libc_of(chain, libc)
    if not parent or not may_bundle(need.name, parent, libc):
        return None
    if parent.format == "Mach-O":
        return _find_dylib(LoadEdge(chain, need), machines, folders, ambient)
    return _find(chain, need, libc, folders, ambient) if Path(need.name).name == need.name else None


def _needs_relinking(edge: LoadEdge) -> bool:
    # An absolute path may have been satisfied by a library that was loaded under that name.
    is_absolute = bool(edge.file) and edge.need.name.startswith("/")
    return edge.parent.is_mach_o and (edge.missing or edge.off_path or is_absolute)


def plan_repair(
    edges: Iterable[LoadEdge],
    supplied: Callable[[str], bool],
    folders: Sequence[Path],
    *,
    ambient: bool,
    libc: Libc | None = None,
) -> RepairPlan:
    """Choose files for the missing libraries, and for those that they need in turn.

    `supplied` says whether the wheel has a library or leaves it to another package. With `ambient`,
    this machine's own search path is used after `folders`. `libc` is what the wheel's tag claims.
    """
    plan = RepairPlan()
    pending = deque[tuple[tuple[BinaryFile, ...], NeededLibrary]]()
    seen = set[str]()
    machines = set[str]()
    for edge in edges:
        if edge.parent.binary:
            machines.add(edge.parent.binary.machine)
        if _needs_relinking(edge):
            plan.relink.add((edge.parent.path, edge.need.name))
        if edge.missing:
            pending.append((edge.chain, edge.need))
        elif edge.off_path or edge.supplier not in (None, linux.SYSTEM):
            plan.exclude.add(edge.need.name)
    while pending:
        chain, need = pending.popleft()
        parent = chain[-1].binary
        if need.name.lower() in seen or need.file_name in plan.bundle or not parent:
            continue
        seen.add(need.name.lower())
        # auditwheel must see these, since it chooses the tag by their symbol versions.
        if parent.format == "ELF" and _is_system_library(need.name, parent, _libc_of(chain, libc)):
            continue
        file = None
        if not supplied(need.name):
            file = library_to_bundle(chain, need, folders, ambient, libc=libc, machines=machines)
        if not file:
            plan.exclude.add(need.name)
            continue
        plan.bundle[need.file_name] = Path(file.path)
        for each, binary in file.slices:
            if binary.machine in machines:
                pending.extend(((*chain, each), inner) for inner in binary.needs)
    return plan
