"""How glibc's and musl's loaders find a library, and bind its symbols."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from portwright.formats.binary import NeededLibrary
from portwright.loader.clean_linux import Libc, is_part_of_linux, may_define
from portwright.loader.files import BinaryFile, FileSource, join
from portwright.loader.graph import LoadEdge, LoadGraph, walk

SYSTEM = "the system"
ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")


@dataclass(frozen=True)
class LinuxLoader:
    """The library search of one Linux process."""

    files: FileSource
    libc: Libc
    library_path: Sequence[str] = ()
    system: Sequence[str] | None = None
    """The system's folders. None on a clean machine, where the wheel policy stands for them."""
    program: BinaryFile | None = None
    """The interpreter, whose RPATH counts for all that it loads."""
    loaded: Mapping[str, BinaryFile] = field(default_factory=dict)
    """What the process has already, by soname."""
    supplier: Callable[[str], str | None] = lambda name: None
    """Returns what provides a library that is not on the search path."""
    elsewhere: Callable[[str, BinaryFile], BinaryFile | None] = lambda name, parent: None
    """Tried next: returns a copy that is off the search path, so that the walk can continue."""
    in_process: Callable[[str], bool] = lambda symbol: False
    """Returns whether a symbol is in the global scope, as the interpreter's are."""

    def load(self, root: BinaryFile) -> LoadGraph:
        edges = tuple(walk(root, self))
        return LoadGraph(root, edges, tuple(self._undefined(root, edges)))

    def key(self, name: str) -> str:
        return name

    def _expand(self, file: BinaryFile, paths: Sequence[str]) -> Iterator[str]:
        """Yield search paths with $ORIGIN replaced by the file's folder."""
        for path in paths:
            if ORIGIN.match(path):
                yield ORIGIN.sub(lambda _: file.folder or ".", path)
            elif self.system is not None:  # else it is a folder of the build machine
                yield path

    def folders(self, chain: tuple[BinaryFile, ...]) -> Iterator[str]:
        """Yield the folders that are searched for a library that the chain's last file needs."""
        files = [*reversed(chain), self.program]
        ancestors = [(file, file.binary) for file in files if file and file.binary]
        if self.libc == "musl":
            yield from self.library_path
            for file, binary in ancestors:
                yield from self._expand(file, binary.runpath or binary.rpath)
        else:
            parent, parent_binary = ancestors[0]
            # RPATH is inherited, and RUNPATH is not. A file with RUNPATH uses nobody's RPATH.
            if not parent_binary.runpath:
                for file, binary in ancestors:
                    if not binary.runpath:
                        yield from self._expand(file, binary.rpath)
            yield from self.library_path
            yield from self._expand(parent, parent_binary.runpath)
        yield from self.system or ()

    def locate(self, edge: LoadEdge) -> LoadEdge:
        name, parent = edge.need.name, edge.parent
        if file := self.loaded.get(name):
            return replace(edge, file=file)
        paths = (join(folder, name) for folder in self.folders(edge.chain))
        unusable = None
        for path in self._expand(parent, [name]) if "/" in name else paths:
            if file := self.files.find(join("", path), any_case=False):
                # The loader stops at a file that is not ELF, but skips one for another machine.
                if not file.binary or file.binary.format != "ELF":
                    return replace(edge, unusable=file)
                if parent.binary and file.binary.machine == parent.binary.machine:
                    return replace(edge, file=file)
                unusable = unusable or file
        if self.system is None and is_part_of_linux(name, self.libc):
            return replace(edge, supplier=SYSTEM)
        if supplier := self.supplier(name):
            return replace(edge, supplier=supplier)
        if file := self.elsewhere(name, parent):
            return replace(edge, file=file, off_path=True)
        return replace(edge, unusable=unusable)

    def bind(self, edge: LoadEdge) -> tuple[tuple[str, ...], list[NeededLibrary]]:
        defined = edge.file.binary.versions if edge.file and edge.file.binary else frozenset()
        # glibc only warns of a library with no versions at all, and musl ignores them.
        if not defined or self.libc != "glibc":
            return (), []
        return tuple(sorted(edge.need.versions - defined)), []

    def _undefined(
        self, root: BinaryFile, edges: Sequence[LoadEdge]
    ) -> Iterator[tuple[tuple[BinaryFile, ...], tuple[str, ...]]]:
        """Yield each file's chain, with its symbols that nothing in the graph defines."""
        if any(
            edge.missing_symbols or not (edge.file or edge.supplier == SYSTEM) for edge in edges
        ):
            return  # a library that can't be read may have anything
        chains = {root: (root,)} | {
            edge.file: (*edge.chain, edge.file)
            for edge in reversed(edges)
            if edge.file and edge.file is not root
        }
        scope = [file.binary for file in chains if file.binary]
        system = {edge.need.name for edge in edges if edge.supplier}
        for file, chain in chains.items():
            wanted = file.binary.undefined if file.binary else {}
            left = {symbol for symbol, library in wanted.items() if library not in system}
            for binary in scope:
                left = left - binary.exports
            on_trust = self.system is None
            left = {
                s
                for s in left
                if not (self.in_process(s) or (on_trust and may_define(system, s, self.libc)))
            }
            if left:
                yield chain, tuple(sorted(left))
