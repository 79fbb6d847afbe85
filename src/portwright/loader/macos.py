"""How dyld, the loader of macOS, finds a library and binds its symbols."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from portwright.formats.binary import NeededLibrary
from portwright.loader.clean_macos import (
    is_known_system_library,
    is_language_runtime_symbol,
    is_outside_package,
    is_part_of_macos,
)
from portwright.loader.files import BinaryFile, FileSource, join
from portwright.loader.graph import LoadEdge, LoadGraph, walk

SYSTEM = "macOS"
RPATH = "@rpath/"
LOADER_PATH = "@loader_path"
_EXECUTABLE_PATH = "@executable_path"


def best_copy(name: str, user: str, copies: Iterable[BinaryFile]) -> BinaryFile | None:
    """Choose among copies of a library: one with that install name, or the nearest to `user`."""

    def rank(copy: BinaryFile) -> tuple[bool, int]:
        is_named = any(binary.soname == name for _, binary in copy.slices)
        return is_named, len(posixpath.commonprefix([copy.path.split("/"), user.split("/")]))

    return max(copies, key=rank, default=None)


def is_reused(edge: LoadEdge) -> bool:
    """Return whether dyld would take an edge's file if something else had loaded it already."""
    return bool(edge.file and edge.file.binary and edge.file.binary.soname == edge.need.name)


@dataclass(frozen=True)
class MacLoader:
    """The library search of one macOS process."""

    files: FileSource
    is_clean: bool = True
    """The machine has only the package and the system, so any other absolute path finds nothing."""
    library_path: Sequence[str] = ()
    """DYLD_LIBRARY_PATH, in which a library's file name is tried before its own path."""
    fallback_path: Sequence[str] = ()
    """DYLD_FALLBACK_LIBRARY_PATH, in which it is tried afterwards."""
    program: BinaryFile | None = None
    """The interpreter, whose rpaths count for all that it loads."""
    loaded: Mapping[str, BinaryFile] = field(default_factory=dict)
    """What the process has already, by install name."""
    supplier: Callable[[str], str | None] = lambda name: None
    """Returns what provides a library that is not on the search path."""
    elsewhere: Callable[[str, BinaryFile], BinaryFile | None] = lambda name, parent: None
    """Tried next: returns a copy that is off the search path, so that the walk can continue."""
    in_process: Callable[[str], bool] = lambda symbol: False
    """Returns whether a flat lookup finds a symbol outside the graph, as it finds Python's."""

    def load(self, root: BinaryFile) -> LoadGraph:
        edges = tuple(walk(root, self))
        return LoadGraph(root, edges, tuple(self._undefined(root, edges)))

    def key(self, name: str) -> str:
        return name

    def _expand(self, path: str, chain: tuple[BinaryFile, ...]) -> str | None:
        """Resolve a path in the chain's last file. Return None if that needs an unknown folder."""
        start, _, rest = path.partition("/")
        program = chain[0] if chain[0].is_program else self.program
        base = {LOADER_PATH: chain[-1], _EXECUTABLE_PATH: program}.get(start)
        if base:
            # Homebrew's libraries are reached through links, which dyld resolves first.
            real = base.path if self.is_clean else os.path.realpath(base.path)
            return join(posixpath.dirname(real), rest.lstrip("/"))
        is_known = path.startswith("/") or not (self.is_clean or path.startswith("@"))
        return path if is_known else None

    def _rpaths(self, chain: tuple[BinaryFile, ...]) -> Iterator[tuple[str, str | None]]:
        """Yield each rpath and its folder: the last file's own, and then those it inherits."""
        chains = [chain[:length] for length in range(len(chain), 0, -1)]
        if self.program:
            chains.append((self.program,))
        for each in chains:
            for rpath in each[-1].binary.rpath if each[-1].binary else ():
                yield rpath, self._expand(rpath, each)

    def folders(self, chain: tuple[BinaryFile, ...]) -> Iterator[str]:
        """Yield the folders that are searched for an @rpath library of the chain's last file."""
        yield from self.library_path
        yield from (folder for _, folder in self._rpaths(chain) if folder)
        yield from self.fallback_path

    def candidates(self, edge: LoadEdge) -> Iterator[tuple[str | None, str | None]]:
        """Yield each path that is tried for a library, with the rpath that it was made from."""
        name = edge.need.name
        yield from ((join(folder, edge.need.file_name), None) for folder in self.library_path)
        if not name.startswith(RPATH):
            yield self._expand(name, edge.chain), None
        else:
            for rpath, folder in self._rpaths(edge.chain):
                yield folder and join(folder, name.removeprefix(RPATH).lstrip("/")), rpath
        yield from ((join(folder, edge.need.file_name), None) for folder in self.fallback_path)

    def locate(self, edge: LoadEdge) -> LoadEdge:
        name, parent = edge.need.name, edge.parent
        assert parent.binary
        machine = parent.binary.machine
        if (file := self.loaded.get(name)) and (usable := file.for_mac(machine)):
            return replace(edge, file=usable)
        unusable = None
        outside: list[str] = []
        for path, rpath in self.candidates(edge):
            if path and (is_part_of_macos(path) if path == name else is_known_system_library(path)):
                return replace(edge, supplier=SYSTEM, searched_outside=tuple(outside))
            if rpath and is_outside_package(rpath):
                outside.append(rpath)
            # dyld goes on past a file that it can't use. A Mac's disk ignores case by default.
            if path and (file := self.files.find(path, any_case=True)):
                if usable := file.for_mac(machine):
                    return replace(edge, file=usable, searched_outside=tuple(outside))
                unusable = unusable or file
        edge = replace(edge, searched_outside=tuple(outside))
        if unusable:
            return replace(edge, unusable=unusable)
        if supplier := self.supplier(name):
            return replace(edge, supplier=supplier)
        if file := self.elsewhere(name, parent):
            return replace(edge, file=file, off_path=True)
        return edge

    def bind(self, edge: LoadEdge) -> tuple[tuple[str, ...], list[NeededLibrary]]:
        """Look for an edge's symbols in its library, and in those that the library re-exports."""
        left = edge.need.symbols
        pending = [edge]
        seen = set[BinaryFile]()
        while pending and left:
            each = pending.pop()
            file = each.file
            if not file or not file.binary:
                return (), []  # a library that can't be read may have anything
            if file not in seen:
                seen.add(file)
                left -= file.binary.exports
                inner = (need for need in file.binary.needs if need.reexported)
                pending += (self.locate(LoadEdge((*each.chain, file), need)) for need in inner)
        return tuple(sorted(left)), []

    def _undefined(
        self, root: BinaryFile, edges: Sequence[LoadEdge]
    ) -> Iterator[tuple[tuple[BinaryFile, ...], tuple[str, ...]]]:
        """Yield each file's chain, with its flat lookups that nothing known would satisfy."""
        if any(not (edge.file or edge.supplier == SYSTEM or edge.need.weak) for edge in edges):
            return  # a library that can't be read may have anything
        chains = {root: (root,)} | {
            edge.file: (*edge.chain, edge.file)
            for edge in reversed(edges)
            if edge.file and edge.file is not root
        }
        scope = [file.binary.exports for file in chains if file.binary]
        for file, chain in chains.items():
            if file.binary and shows_unbound_symbols(file):
                left = tuple(
                    symbol
                    for symbol in file.binary.undefined
                    if not any(symbol in exports for exports in scope)
                    and not (is_language_runtime_symbol(symbol) or self.in_process(symbol))
                )
                if left:
                    yield chain, left


def shows_unbound_symbols(file: BinaryFile) -> bool:
    """Return whether a file's flat lookups are only those that its linker found nowhere.

    The linker ties a symbol to the library that has it, so the rest are not libSystem's. That
    doesn't hold if the whole file has a flat namespace, or was linked without libSystem.
    """
    binary = file.binary
    if not binary or binary.flat_namespace:
        return False
    return any(need.file_name.startswith("libSystem.") for need in binary.needs)
