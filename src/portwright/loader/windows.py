"""How Windows finds a DLL."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from portwright.formats.binary import Need
from portwright.loader.clean_windows import api_set_family, is_known_dll, is_part_of_windows
from portwright.loader.exports import Lookup, PythonRange, look_up
from portwright.loader.files import File, Files, join
from portwright.loader.graph import Link, LoadGraph, walk

SYSTEM = "Windows"
PYTHON = "Python"


def _file_name(dll: str) -> str:
    return dll if "." in dll else f"{dll}.dll"


@dataclass(frozen=True)
class WindowsLoader:
    """The search of one process. The folder of the file that is asked for comes first."""

    files: Files
    before_system: Sequence[str] = ()
    """For Python 3.8 and later: its own folder, then those given to add_dll_directory."""
    system32: str | None = None
    """None on a clean machine, where tables stand for it and for Python's DLLs."""
    after_system: Sequence[str] = ()
    """For programs and older Pythons: the current folder and PATH."""
    loaded: Mapping[str, File] = field(default_factory=dict)
    """What the process has already, by lower-case name."""
    supplier: Callable[[str], str | None] = lambda name: None
    """Asked about a DLL that is nowhere on the path."""
    elsewhere: Callable[[str, File], File | None] = lambda name, parent: None
    """Asked next, so that the walk can go on through a DLL that is off the path."""
    pythons: PythonRange | None = None
    """On a clean machine: the releases of Python that the process may be, if that is known."""

    def load(self, root: File) -> LoadGraph:
        links = walk(root, self)
        if self.system32 is None:
            links = map(self._bind_by_list, links)
        return LoadGraph(root, tuple(links))

    def _bind_by_list(self, link: Link) -> Link:
        """Compare the imports from a DLL of Windows or Python with the list of its exports."""
        if link.file or link.supplier not in (SYSTEM, PYTHON) or not link.parent.binary:
            return link
        need, machine = link.need, link.parent.binary.machine
        lookup = look_up(need, machine, self.pythons)
        if lookup and lookup.lacking and (bundled := self._bundled_exports(link)):
            # Code that is not modelled may load the package's own copy first.
            unsettled = bundled.intersection(lookup.lacking)
            rest = look_up(replace(need, symbols=need.symbols - unsettled), machine, self.pythons)
            rest = rest or Lookup()
            lookup = replace(rest, unsettled=(*rest.unsettled, *sorted(unsettled)))
        return replace(link, lacking=tuple(lookup.lacking), lookup=lookup) if lookup else link

    def _bundled_exports(self, link: Link) -> frozenset[str]:
        """The exports of a copy off the search path, unless Windows would never take a copy."""
        name = _file_name(link.need.name)
        if is_known_dll(name) or api_set_family(name):
            return frozenset()
        copy = self.elsewhere(name, link.parent)
        return copy.binary.exports if copy and copy.binary else frozenset()

    def folders(self, root: File) -> list[str | None]:
        return [root.folder, *self.before_system, self.system32, *self.after_system]

    def key(self, name: str) -> str:
        return _file_name(name).lower()

    def locate(self, link: Link) -> Link:
        name, root = _file_name(link.need.name), link.chain[0]
        in_windows = is_part_of_windows(name)
        if api_set_family(name) and in_windows:
            return replace(link, supplier=SYSTEM)
        # Windows' own DLLs are not followed further: their needs are Microsoft's concern.
        if file := self.loaded.get(name.lower()):
            own = in_windows and file.folder.lower() == (self.system32 or "").lower()
            return replace(link, file=file, supplier=SYSTEM if own else None, loaded_before=True)
        unusable = None
        for folder in [self.system32] if is_known_dll(name) else self.folders(root):
            if folder is None:
                if in_windows:
                    return replace(link, supplier=SYSTEM)
            elif file := self.files.find(join(folder, name), any_case=True):
                if not file.binary or file.binary.format != "PE":
                    return replace(link, unusable=file)
                own = in_windows and folder == self.system32
                # ARM64 Windows has one System32 for x64 and ARM64 programs alike.
                if own or (root.binary and file.binary.machine == root.binary.machine):
                    return replace(link, file=file, supplier=SYSTEM if own else None)
                unusable = unusable or file
        if supplier := self.supplier(name):
            return replace(link, supplier=supplier)
        if file := self.elsewhere(name, link.parent):
            return replace(link, file=file, off_path=True)
        return replace(link, unusable=unusable)

    def bind(self, link: Link) -> tuple[tuple[str, ...], list[Need]]:
        if not link.file or not (binary := link.file.binary):
            return (), []
        forwarded: dict[str, set[str]] = {}
        for symbol in link.need.symbols & binary.forwards.keys():
            dll, _, name = binary.forwards[symbol].rpartition(".")
            forwarded.setdefault(_file_name(dll), set()).add(name)
        further = [Need(dll, frozenset(names)) for dll, names in sorted(forwarded.items())]
        return tuple(sorted(link.need.symbols - binary.exports)), further
