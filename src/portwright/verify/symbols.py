"""Finding the function, file and line of an address, in the symbols that builds have kept."""

from __future__ import annotations

import json
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from portwright.formats.archive import archive_errors, open_zip
from portwright.formats.binary import CorruptBinaryError
from portwright.formats.build_id import image_base, read_build_id
from portwright.formats.native import map_file
from portwright.formats.pe import exports_by_address
from portwright.host.context import Context
from portwright.host.process import capture
from portwright.runners.crash_reports import NativeFrame
from portwright.toolchain.debug_info import FORMAT, SOURCES_FILE
from portwright.toolchain.llvm import fetch_llvm, fetch_llvm_readers

_RUST_HASH = re.compile(r"::h[\da-f]{16}\b.*")
# What is left of the paths of the headers that Portwright supplies, and of Rust's own source.
_NOT_THE_PROJECTS = re.compile(
    r"^.*?/(?=include/|libstdc\+\+-v3/|library/(?:std|core|alloc)/)|^.*/registry/src/[^/]+/"
)


@dataclass(frozen=True)
class SourcePlace:
    """Where in the source a frame is. A frame has several if functions were inlined into it."""

    frame: NativeFrame
    function: str | None = None
    file: str | None = None
    line: int | None = None
    in_project: bool = False
    """Whether `file` is a path within the project."""
    has_symbols: bool = False
    """Whether its binary's symbols were found."""


@dataclass(frozen=True)
class FoundSymbols:
    """The symbols of one binary."""

    file: Path
    roots: Sequence[str]
    """The names that the project's folder has in them."""


def _roots(top: Traversable) -> list[str]:
    """Read a store's names for the project's folder. One that is not understood has none."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        document = json.loads((top / SOURCES_FILE).read_bytes())
        if document["format"] == FORMAT:
            return list(map(str, document["roots"]))
    return []


def _files_by_id(top: Traversable) -> dict[str, Traversable]:
    """List a store's files, each of which is at NAME/ID/NAME."""
    builds = ((n, each) for n in top.iterdir() if n.is_dir() for each in n.iterdir())
    return {each.name: each / n.name for n, each in builds if each.name.isalnum()}


def _copy(file: Traversable, to: Path) -> Path:
    to.parent.mkdir(parents=True, exist_ok=True)
    with file.open("rb") as source, to.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return to


def _by_exports(module: Path, frames: Sequence[NativeFrame]) -> list[list[SourcePlace]]:
    """Name the frames of a PE file without symbols, where their function is an exported one."""
    names: dict[int, str] = {}
    with map_file(module) as data, suppress(CorruptBinaryError):
        names = exports_by_address(data)
    return [[SourcePlace(frame, names.get(frame.function or 0))] for frame in frames]


def _readable(symbol: str) -> str | None:
    if not symbol.startswith(("_Z", "_R", "?")):
        return symbol or None
    from demangle import demangle  # slow to import

    return _RUST_HASH.sub("", str(demangle(symbol)))


def _place(frame: NativeFrame, entry: Mapping[str, Any], found: FoundSymbols | None) -> SourcePlace:
    """Read one entry of llvm-symbolizer's."""
    place = SourcePlace(frame, _readable(entry["FunctionName"]), has_symbols=found is not None)
    if not entry["FileName"]:
        return place
    file = posixpath.normpath(entry["FileName"].replace("\\", "/"))
    place = replace(place, line=entry["Line"] or None)
    for root in found.roots if found else ():
        if file.startswith(f"{root}/"):
            return replace(place, file=file.removeprefix(f"{root}/"), in_project=True)
    return replace(place, file=_NOT_THE_PROJECTS.sub("", file))


@dataclass(frozen=True)
class Symbols:
    """Some places that may have symbols. Only a build ID selects a file in them, never a name."""

    context: Context
    stores: Sequence[Path]
    """Folders of `symbols_folder`, or zip files of them. They need not exist."""

    @contextmanager
    def _opened(self) -> Iterator[list[Traversable]]:
        """Yield the top folder of each store that exists, and whose format is known."""
        with ExitStack() as stack:
            tops: list[Traversable] = []
            for store in self.stores:
                if store.is_dir():
                    tops.append(store)
                elif zipfile.is_zipfile(store):
                    stack.enter_context(archive_errors(store))
                    tops.append(zipfile.Path(stack.enter_context(open_zip(store))))
            yield [top for top in tops if _roots(top)]

    def roots(self) -> list[str]:
        """List the names that projects' folders have in the symbols."""
        with self._opened() as tops:
            return list(dict.fromkeys(root for top in tops for root in _roots(top)))

    def build_ids(self) -> set[str]:
        """List the IDs of the binaries that there are symbols for."""
        with self._opened() as tops:
            return {build_id for top in tops for build_id in _files_by_id(top)}

    def find(self, build_id: str, folder: Path) -> FoundSymbols | None:
        """Copy the symbols that have a build ID into `folder`."""
        with self._opened() as tops:
            for top in tops:
                if file := _files_by_id(top).get(build_id):
                    return FoundSymbols(_copy(file, folder / file.name), _roots(top))
        return None

    def unpack_for_gdb(self, folder: Path) -> None:
        """Copy the symbols of Linux binaries to where gdb looks within its debug-file-directory."""
        with self._opened() as tops:
            for build_id, file in (pair for top in tops for pair in _files_by_id(top).items()):
                if file.name.endswith(".debug"):
                    _copy(file, folder / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug")

    def _ask(self, binary: Path, addresses: Sequence[int]) -> list[list[dict[str, Any]]]:
        """Return llvm-symbolizer's entries for each address, the innermost function first."""
        program = fetch_llvm_readers(self.context) / "llvm-symbolizer"
        command: list[str | Path] = [program, "--output-style=JSON", "--no-debuginfod"]
        command.append("--no-demangle")  # it leaves Rust's escapes in
        command += [f"--obj={binary}", *map(hex, addresses)]
        answer = capture(command, cwd=binary.parent, env={})
        if answer.code:  # a binary that it can't read must not hide the crash
            return [[] for _ in addresses]
        return [
            each.get("Symbol", []) for each in json.loads(answer.stdout.decode(errors="replace"))
        ]

    def _beside_pdb(self, module: Path, pdb: Path) -> Path:
        """Copy a binary to its PDB, which is read through it, but only if it has no DWARF."""
        copy = pdb.with_name(f"{pdb.name}.binary")
        capture([fetch_llvm(self.context) / "bin/llvm-objcopy", "--strip-debug", module, copy])
        return copy

    def _in_module(self, module: Path, frames: Sequence[NativeFrame]) -> list[list[SourcePlace]]:
        with map_file(module) as data:
            build_id, base, is_pe = read_build_id(data), image_base(data), data[:2] == b"MZ"
        with self.context.cache.scratch() as scratch:
            found = self.find(build_id, scratch) if build_id else None
            if found:
                binary = self._beside_pdb(module, found.file) if is_pe else found.file
            elif is_pe:
                return _by_exports(module, frames)
            else:
                binary = module
            addresses = [base + frame.offset - frame.is_call for frame in frames]
            starts = [base + (frame.function or 0) for frame in frames] if is_pe else []
            asked = [*addresses, *starts, *(start - 1 for start in starts)]
            answers = dict(zip(asked, self._ask(binary, asked), strict=True))
        # Where a PDB has no line, the answer is the nearest public function, which may be another.
        for address, start in zip(addresses, starts, strict=False):
            entries = answers[address]
            has_line = any(entry["FileName"] for entry in entries)
            if not has_line and (answers[start] != entries or answers[start - 1] == entries):
                answers[address] = []
        return [
            [_place(frame, entry, found) for entry in answers[address]]
            or [SourcePlace(frame, has_symbols=found is not None)]
            for frame, address in zip(frames, addresses, strict=True)
        ]

    def locate(self, frames: Sequence[NativeFrame]) -> list[SourcePlace]:
        """Return the places of some frames, in the same order."""
        places = {frame: [SourcePlace(frame)] for frame in frames}
        for module in {frame.module for frame in frames}:
            if module and module.is_file():
                own = [frame for frame in places if frame.module == module]
                places |= zip(own, self._in_module(module, own), strict=True)
        return [place for frame in frames for place in places[frame]]
