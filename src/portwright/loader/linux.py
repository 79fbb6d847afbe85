"""How glibc's and musl's loaders find a library, and bind its symbols."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from portwright.formats.binary import Need
from portwright.loader.clean_linux import Libc, is_part_of_linux, may_define
from portwright.loader.files import File, Files, join
from portwright.loader.graph import Link, LoadGraph, walk

SYSTEM = "the system"
ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")


@dataclass(frozen=True)
class LinuxLoader:
    """The search of one process."""

    files: Files
    libc: Libc
    library_path: Sequence[str] = ()
    system: Sequence[str] | None = None
    """The system's folders. None on a clean machine, where the wheel policy stands for them."""
    program: File | None = None
    """The interpreter, whose RPATH counts for all that it loads."""
    loaded: Mapping[str, File] = field(default_factory=dict)
    """What the process has already, by soname."""
    supplier: Callable[[str], str | None] = lambda name: None
    """Asked about a library that is nowhere on the path."""
    elsewhere: Callable[[str, File], File | None] = lambda name, parent: None
    """Asked next, so that the walk can go on through a library that is off the path."""
    in_process: Callable[[str], bool] = lambda symbol: False
    """Whether a symbol is there for all to use, as the interpreter's are."""

    def load(self, root: File) -> LoadGraph:
        links = tuple(walk(root, self))
        return LoadGraph(root, links, tuple(self._undefined(root, links)))

    def key(self, name: str) -> str:
        return name

    def _expand(self, file: File, paths: Sequence[str]) -> Iterator[str]:
        for path in paths:
            if ORIGIN.match(path):
                yield ORIGIN.sub(lambda _: file.folder or ".", path)
            elif self.system is not None:  # else it is a folder of the build machine
                yield path

    def folders(self, chain: tuple[File, ...]) -> Iterator[str]:
        ancestors = [*reversed(chain), *filter(None, [self.program])]
        own = [(file, file.binary) for file in ancestors if file.binary]
        if self.libc == "musl":
            yield from self.library_path
            yield from (p for file, b in own for p in self._expand(file, b.runpath or b.rpath))
        else:
            # RPATH is inherited, and RUNPATH is not. A file with RUNPATH uses nobody's RPATH.
            inherited = [] if own[0][1].runpath else [(f, b) for f, b in own if not b.runpath]
            yield from (p for file, b in inherited for p in self._expand(file, b.rpath))
            yield from self.library_path
            yield from self._expand(own[0][0], own[0][1].runpath)
        yield from self.system or ()

    def locate(self, link: Link) -> Link:
        name, parent = link.need.name, link.parent
        if file := self.loaded.get(name):
            return replace(link, file=file)
        paths = (join(folder, name) for folder in self.folders(link.chain))
        unusable = None
        for path in self._expand(parent, [name]) if "/" in name else paths:
            if file := self.files.find(join("", path), any_case=False):
                if not file.binary or file.binary.format != "ELF":
                    return replace(link, unusable=file)
                if parent.binary and file.binary.machine == parent.binary.machine:
                    return replace(link, file=file)
                unusable = unusable or file
        if self.system is None and is_part_of_linux(name, self.libc):
            return replace(link, supplier=SYSTEM)
        if supplier := self.supplier(name):
            return replace(link, supplier=supplier)
        if file := self.elsewhere(name, parent):
            return replace(link, file=file, off_path=True)
        return replace(link, unusable=unusable)

    def bind(self, link: Link) -> tuple[tuple[str, ...], list[Need]]:
        defined = link.file.binary.versions if link.file and link.file.binary else frozenset()
        # glibc only warns of a library with no versions at all, and musl ignores them.
        checked = defined and self.libc == "glibc"
        return tuple(sorted(link.need.versions - defined)) if checked else (), []

    def _undefined(
        self, root: File, links: Sequence[Link]
    ) -> Iterator[tuple[tuple[File, ...], tuple[str, ...]]]:
        if any(link.lacking or not (link.file or link.supplier == SYSTEM) for link in links):
            return  # a library that can't be read may have anything
        chains = {root: (root,)} | {
            link.file: (*link.chain, link.file)
            for link in reversed(links)
            if link.file and link.file is not root
        }
        scope = [file.binary for file in chains if file.binary]
        system = {link.need.name for link in links if link.supplier}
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
