"""How Windows finds a DLL."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from portwright.formats.binary import NeededLibrary
from portwright.loader.clean_windows import api_set_family, is_known_dll, is_part_of_windows
from portwright.loader.exports import ExportLookup, PythonRange, look_up_imports
from portwright.loader.files import BinaryFile, FileSource, join
from portwright.loader.graph import LoadEdge, LoadGraph, walk

SYSTEM = "Windows"
PYTHON = "Python"


def _file_name(dll: str) -> str:
    """Add the suffix that Windows assumes for a name with none."""
    return dll if "." in dll else f"{dll}.dll"


@dataclass(frozen=True)
class WindowsLoader:
    """The DLL search of one Windows process. The root file's folder is searched first."""

    files: FileSource
    before_system: Sequence[str] = ()
    """For Python 3.8 and later: its own folder, then those given to add_dll_directory."""
    system32: str | None = None
    """None on a clean machine, where tables stand for it and for Python's DLLs."""
    after_system: Sequence[str] = ()
    """For programs and older Pythons: the current folder and PATH."""
    loaded: Mapping[str, BinaryFile] = field(default_factory=dict)
    """What the process has already, by lower-case name."""
    supplier: Callable[[str], str | None] = lambda name: None
    """Returns what provides a DLL that is not on the search path."""
    elsewhere: Callable[[str, BinaryFile], BinaryFile | None] = lambda name, parent: None
    """Tried next: returns a copy that is off the search path, so that the walk can continue."""
    pythons: PythonRange | None = None
    """On a clean machine: the releases of Python that the process may be, if that is known."""

    def load(self, root: BinaryFile) -> LoadGraph:
        edges = walk(root, self)
        if self.system32 is None:
            edges = map(self._bind_by_list, edges)
        return LoadGraph(root, tuple(edges))

    def _bind_by_list(self, edge: LoadEdge) -> LoadEdge:
        """Compare the imports from a DLL of Windows or Python with the list of its exports."""
        if edge.file or edge.supplier not in (SYSTEM, PYTHON) or not edge.parent.binary:
            return edge
        need, machine = edge.need, edge.parent.binary.machine
        lookup = look_up_imports(need, machine, self.pythons)
        if lookup and lookup.missing_symbols and (bundled := self._bundled_exports(edge)):
            # Code that is not modelled may load the package's own copy first.
            unsettled = bundled.intersection(lookup.missing_symbols)
            rest = look_up_imports(
                replace(need, symbols=need.symbols - unsettled), machine, self.pythons
            )
            rest = rest or ExportLookup()
            lookup = replace(rest, unsettled=(*rest.unsettled, *sorted(unsettled)))
        return (
            replace(edge, missing_symbols=tuple(lookup.missing_symbols), lookup=lookup)
            if lookup
            else edge
        )

    def _bundled_exports(self, edge: LoadEdge) -> frozenset[str]:
        """Return the exports of a copy off the search path, if Windows could ever use a copy."""
        name = _file_name(edge.need.name)
        if is_known_dll(name) or api_set_family(name):
            return frozenset()
        copy = self.elsewhere(name, edge.parent)
        return copy.binary.exports if copy and copy.binary else frozenset()

    def folders(self, root: BinaryFile) -> list[str | None]:
        """Return the search path. None stands for a clean machine's System32."""
        return [root.folder, *self.before_system, self.system32, *self.after_system]

    def key(self, name: str) -> str:
        return _file_name(name).lower()

    def locate(self, edge: LoadEdge) -> LoadEdge:
        name = _file_name(edge.need.name)
        root = edge.chain[0]
        in_windows = is_part_of_windows(name)
        if api_set_family(name) and in_windows:
            return replace(edge, supplier=SYSTEM)
        # Windows' own DLLs are not followed further: their needs are Microsoft's concern.
        if file := self.loaded.get(name.lower()):
            own = in_windows and file.folder.lower() == (self.system32 or "").lower()
            return replace(edge, file=file, supplier=SYSTEM if own else None, loaded_before=True)
        unusable = None
        for folder in [self.system32] if is_known_dll(name) else self.folders(root):
            if folder is None:
                if in_windows:
                    return replace(edge, supplier=SYSTEM)
            elif file := self.files.find(join(folder, name), any_case=True):
                if not file.binary or file.binary.format != "PE":
                    return replace(edge, unusable=file)
                own = in_windows and folder == self.system32
                # ARM64 Windows has one System32 for x64 and ARM64 programs alike.
                if own or (root.binary and file.binary.machine == root.binary.machine):
                    return replace(edge, file=file, supplier=SYSTEM if own else None)
                unusable = unusable or file
        if supplier := self.supplier(name):
            return replace(edge, supplier=supplier)
        if file := self.elsewhere(name, edge.parent):
            return replace(edge, file=file, off_path=True)
        return replace(edge, unusable=unusable)

    def bind(self, edge: LoadEdge) -> tuple[tuple[str, ...], list[NeededLibrary]]:
        if not edge.file or not (binary := edge.file.binary):
            return (), []
        forwarded: dict[str, set[str]] = {}
        for symbol in edge.need.symbols & binary.forwards.keys():
            dll, _, name = binary.forwards[symbol].rpartition(".")
            forwarded.setdefault(_file_name(dll), set()).add(name)
        further = [NeededLibrary(dll, frozenset(names)) for dll, names in sorted(forwarded.items())]
        return tuple(sorted(edge.need.symbols - binary.exports)), further
