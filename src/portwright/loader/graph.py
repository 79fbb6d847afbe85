"""The load graph of a binary: where each of its dependencies is found, or why it isn't."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from portwright.formats.binary import NeededLibrary
from portwright.loader.exports import ExportLookup
from portwright.loader.files import BinaryFile


@dataclass(frozen=True)
class LoadEdge:
    """One library that one file needs. With neither `file` nor `supplier`, it is missing."""

    chain: tuple[BinaryFile, ...]
    """The files from the root of the graph to the one that needs the library."""
    need: NeededLibrary
    file: BinaryFile | None = None
    supplier: str | None = None
    """What is trusted to provide it: the system, Python or another package."""
    unusable: BinaryFile | None = None
    """A file of that name that the search found, but that is damaged or for another machine."""
    off_path: bool = False
    """The file is not on the search path, so something else must make it available."""
    missing_symbols: tuple[str, ...] = ()
    """The symbols or versions that the library should export but doesn't."""
    lookup: ExportLookup | None = None
    """For a DLL of Windows or Python whose file is not available: what its export list says."""
    loaded_before: bool = False
    """The process has the file already, so its own needs are known to be met."""
    delayed: bool = False
    """Some library in the chain is delay-loaded."""
    searched_outside: tuple[str, ...] = ()
    """On macOS: the rpaths outside the package that were tried in vain."""

    @property
    def parent(self) -> BinaryFile:
        """The file that needs the library."""
        return self.chain[-1]

    @property
    def missing(self) -> bool:
        return not self.file and not self.supplier

    @property
    def names(self) -> tuple[str, ...]:
        """The names along the chain, ending with the library's."""
        return (*(file.name for file in self.chain), self.need.name)


@dataclass(frozen=True)
class LoadGraph:
    """Everything that loading one file leads to."""

    root: BinaryFile
    edges: tuple[LoadEdge, ...]
    undefined: tuple[tuple[tuple[BinaryFile, ...], tuple[str, ...]], ...] = ()
    """Except on Windows: the chain to each file with undefined symbols, and those symbols."""

    @property
    def files(self) -> list[BinaryFile]:
        """The root and every library that was found, once each."""
        return list(dict.fromkeys([self.root, *(edge.file for edge in self.edges if edge.file)]))


class Loader(Protocol):
    """A model of one system's dynamic loader."""

    def load(self, root: BinaryFile) -> LoadGraph:
        """Resolve the dependencies of a file, recursively."""


class LibrarySearch(Protocol):
    """The system-specific steps of `walk`."""

    def key(self, name: str) -> str:
        """Normalise a name, so that two names for the same library are equal."""

    def locate(self, edge: LoadEdge) -> LoadEdge:
        """Search for an edge's library, and return the edge with the result."""

    def bind(self, edge: LoadEdge) -> tuple[tuple[str, ...], list[NeededLibrary]]:
        """Return the symbols that the edge's file is missing, and the libraries it forwards to."""


def walk(root: BinaryFile, search: LibrarySearch) -> Iterator[LoadEdge]:
    """Yield the edges breadth first, with delay-loaded ones last.

    As in a real loader, a name that has been loaded is not searched for again.
    """
    loaded: dict[str, LoadEdge] = {}
    now = deque[LoadEdge]()
    later = deque[LoadEdge]()
    seen = set[tuple[BinaryFile, NeededLibrary]]()

    def add(chain: tuple[BinaryFile, ...], needs: Iterable[NeededLibrary], delayed: bool) -> None:
        for need in needs:
            if (chain[-1], need) not in seen:
                seen.add((chain[-1], need))
                edge = LoadEdge(chain, need, delayed=delayed or need.delayed)
                (later if edge.delayed else now).append(edge)

    def enter(chain: tuple[BinaryFile, ...], delayed: bool) -> None:
        if binary := chain[-1].binary:
            own = chain[-1].name if binary.format == "PE" else binary.soname
            # Such a path means something else in each file that has it.
            if own and not own.startswith("@loader_path"):
                loaded.setdefault(search.key(own), LoadEdge(chain, NeededLibrary(own), chain[-1]))
            add(chain, binary.needs, delayed)

    enter((root,), False)
    while now or later:
        edge = (now or later).popleft()
        if earlier := loaded.get(search.key(edge.need.name)):
            edge = replace(edge, file=earlier.file, supplier=earlier.supplier)
        else:
            edge = search.locate(edge)
            # dyld knows a loaded library by its install name, and not by what was asked for.
            if not edge.missing and not edge.parent.is_mach_o:
                loaded[search.key(edge.need.name)] = edge
            if edge.file and not edge.supplier and not edge.loaded_before:
                enter((*edge.chain, edge.file), edge.delayed)
        if file := edge.file:
            missing_symbols, further = search.bind(edge)
            edge = replace(edge, missing_symbols=missing_symbols) if missing_symbols else edge
            if not edge.supplier:
                add((*edge.chain, file), further, edge.delayed)
        yield edge
