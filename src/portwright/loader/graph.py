"""Where each dependency of a binary resolves, or why it can't."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from portwright.formats.binary import Need
from portwright.loader.exports import Lookup
from portwright.loader.files import File


@dataclass(frozen=True)
class Link:
    """One need of one file. With neither `file` nor `supplier`, it is not met."""

    chain: tuple[File, ...]
    """From the file that was asked for to the one that has this need."""
    need: Need
    file: File | None = None
    supplier: str | None = None
    """What has it, if it is taken on trust: the system, Python, another package."""
    unusable: File | None = None
    """A file of that name that the search met, but is damaged or for another machine."""
    off_path: bool = False
    """The file was not on the search path, and is found only if something else sees to it."""
    lacking: tuple[str, ...] = ()
    """The symbols or versions that the library should have, and hasn't."""
    lookup: Lookup | None = None
    """For a DLL of Windows or Python that is not at hand: what the list of its exports says."""
    loaded_before: bool = False
    """The process has the file already, so its own needs are known to be met."""
    delayed: bool = False
    """Some step of the chain is taken only at the first call."""

    @property
    def parent(self) -> File:
        return self.chain[-1]

    @property
    def missing(self) -> bool:
        return not self.file and not self.supplier

    @property
    def names(self) -> tuple[str, ...]:
        return (*(file.name for file in self.chain), self.need.name)


@dataclass(frozen=True)
class LoadGraph:
    root: File
    links: tuple[Link, ...]
    undefined: tuple[tuple[tuple[File, ...], tuple[str, ...]], ...] = ()
    """On Linux: the chain to each file with symbols that nothing defines, and those symbols."""

    @property
    def files(self) -> list[File]:
        return list(dict.fromkeys([self.root, *(link.file for link in self.links if link.file)]))


class Loader(Protocol):
    def load(self, root: File) -> LoadGraph: ...


class Resolver(Protocol):
    def key(self, name: str) -> str:
        """What two names have in common if they mean the same library."""

    def locate(self, link: Link) -> Link: ...

    def bind(self, link: Link) -> tuple[tuple[str, ...], list[Need]]:
        """What the link's file lacks, and the further needs that come of using it."""


def walk(root: File, resolver: Resolver) -> Iterator[Link]:
    """Breadth first, delayed needs last. A name that has been loaded is not searched for again."""
    loaded: dict[str, Link] = {}
    now, later = deque[Link](), deque[Link]()
    seen = set[tuple[File, Need]]()

    def add(chain: tuple[File, ...], needs: list[Need] | tuple[Need, ...], delayed: bool) -> None:
        for need in needs:
            if (chain[-1], need) not in seen:
                seen.add((chain[-1], need))
                link = Link(chain, need, delayed=delayed or need.delayed)
                (later if link.delayed else now).append(link)

    def enter(chain: tuple[File, ...], delayed: bool) -> None:
        if binary := chain[-1].binary:
            own = binary.soname if binary.format == "ELF" else chain[-1].name
            if own:
                loaded.setdefault(resolver.key(own), Link(chain, Need(own), chain[-1]))
            add(chain, binary.needs, delayed)

    enter((root,), False)
    while now or later:
        link = (now or later).popleft()
        if earlier := loaded.get(resolver.key(link.need.name)):
            link = replace(link, file=earlier.file, supplier=earlier.supplier)
        elif not (link := resolver.locate(link)).missing:
            loaded[resolver.key(link.need.name)] = link
            if link.file and not link.supplier and not link.loaded_before:
                enter((*link.chain, link.file), link.delayed)
        if file := link.file:
            lacking, further = resolver.bind(link)
            link = replace(link, lacking=lacking) if lacking else link
            if not link.supplier:
                add((*link.chain, file), further, link.delayed)
        yield link
