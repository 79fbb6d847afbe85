"""Simulating how a clean machine would load each binary of a package."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from functools import cached_property

from portwright.audit.dll_setup import DllSetup, read_dll_setup
from portwright.audit.package import AuditedPackage, is_extension_module
from portwright.formats.binary import Binary
from portwright.loader import linux, macos, windows
from portwright.loader.clean_linux import libc_of
from portwright.loader.clean_windows import PYTHON_DLL, absent_group, comes_with_python
from portwright.loader.files import BinaryFile
from portwright.loader.graph import LoadEdge, Loader, LoadGraph
from portwright.loader.linux import LinuxLoader
from portwright.loader.macos import MacLoader
from portwright.loader.windows import PYTHON, WindowsLoader
from portwright.model.settings import Settings

REDISTRIBUTABLE = "the Visual C++ Redistributable"
EXTERNAL = "the external-dlls setting"
ON_EVERY_MACHINE = (PYTHON, windows.SYSTEM, linux.SYSTEM, macos.SYSTEM)
_PYTHON_SYMBOL = re.compile(r"_?Py")
# What an active conda environment puts on PATH.
_CONDA_FOLDERS = ("", "Library/bin", "Library/mingw-w64/bin", "Library/usr/bin", "bin")


def _names_of(file: BinaryFile, binary: Binary) -> set[str]:
    """Return the lower-case file names by which a library may be needed."""
    return {file.name.lower(), (binary.soname or file.name).rpartition("/")[2].lower()}


def _outcome(edge: LoadEdge) -> object:
    """Return what two slices of a file have in common if one search ends alike for both."""
    return edge.parent.path, edge.need.name, edge.missing, edge.missing_symbols, edge.off_path


@dataclass
class LoadSimulation:
    """The load graphs of a package's binaries on a clean machine."""

    package: AuditedPackage
    settings: Settings
    providers: Mapping[str, str] = field(default_factory=dict)
    """By lower-case name, the libraries that other packages provide."""
    setup: DllSetup = field(init=False)
    graphs: list[LoadGraph] = field(init=False)

    def __post_init__(self) -> None:
        package = self.package
        self.setup = read_dll_setup(package.sources if package.files else {})
        self._by_name: dict[str, list[BinaryFile]] = {}
        for file, binary in package.binaries():
            for name in _names_of(file, binary):
                self._by_name.setdefault(name, []).append(file)
        self.graphs = list(self._load_all())

    @property
    def edges(self) -> Iterator[LoadEdge]:
        return (edge for graph in self.graphs for edge in graph.edges)

    @property
    def oldest_python(self) -> int | None:
        """The minor version of the oldest Python in the tags, if any. None for abi3."""
        pythons = self.package.pythons
        return pythons[0].minor if pythons and not self.package.is_abi3 else None

    def is_entry_point(self, file: BinaryFile) -> bool:
        """Return whether a file is loaded directly: a module, a program, or a ctypes library."""
        is_named = file.path in self.setup.preloaded or self.package.kind == "binary"
        return file.is_program or is_extension_module(file) or is_named

    def _load_all(self) -> Iterator[LoadGraph]:
        """Load the entry points, and then the libraries that none of them needs."""
        binaries = [
            (file, binary)
            for file, binary in self.package.matching_binaries()
            if not file.is_mach_o or binary.apple_system == "macOS"
        ]
        needed = {need.file_name.lower() for _, binary in binaries for need in binary.needs}
        reached = set[BinaryFile]()

        def order(pair: tuple[BinaryFile, Binary]) -> tuple[bool, bool]:
            file, binary = pair
            return not self.is_entry_point(file), not needed.isdisjoint(_names_of(file, binary))

        for file, binary in sorted(binaries, key=order):
            if self.is_entry_point(file) or file not in reached:
                graph = self._loader(file, binary).load(file)
                reached.update(graph.files)
                yield graph

    def _elsewhere(self, name: str, parent: BinaryFile) -> BinaryFile | None:
        """Find a library anywhere in the package that `parent` could load."""
        wanted = parent.binary
        if not wanted:
            return None
        candidates: Sequence[BinaryFile | None] = self._by_name.get(name.lower(), [])
        if self.package.neighbours:
            candidates = [self.package.file_source.find(name, any_case=False)]
        for file in candidates:
            if not file or not file.binary:
                continue
            binary = file.binary
            name_matches = wanted.format != "ELF" or name in (file.name, binary.soname)
            if name_matches and (binary.format, binary.machine) == (wanted.format, wanted.machine):
                return file
        return None

    def _dylib_elsewhere(self, name: str, parent: BinaryFile) -> BinaryFile | None:
        """Find a library of the same file name anywhere in the package."""
        assert parent.binary
        file_name = name.rpartition("/")[2]
        files: Sequence[BinaryFile | None] = self._by_name.get(file_name.lower(), [])
        if self.package.neighbours:
            files = [self.package.file_source.find(file_name, any_case=False)]
        usable = (file.for_mac(parent.binary.machine) for file in files if file)
        others = (file for file in usable if file and file.path != parent.path)
        return macos.best_copy(name, parent.path, others)

    def _dylib_supplier(self, name: str) -> str | None:
        """Return what provides a library from outside the package, by its path or file name."""
        file_name = name.rpartition("/")[2].lower()
        if file_name in self._by_name:
            return None
        patterns = [given.lower() for given in self.settings.external_dlls]
        if any(fnmatch(each, given) for each in (file_name, name.lower()) for given in patterns):
            return EXTERNAL
        return self.providers.get(name.lower())

    def _supplier(self, in_python: bool) -> Callable[[str], str | None]:
        """Return a function that says what provides a library from outside the package."""

        def supplier(name: str) -> str | None:
            python = PYTHON_DLL.fullmatch(name)
            if in_python and (python or comes_with_python(name, self.oldest_python)):
                is_debug_build = python and python[4]
                return None if is_debug_build else PYTHON
            if in_python and self.package.is_for_python_2 and name.lower() == "msvcr90.dll":
                return PYTHON
            if name.lower() in self._by_name:
                return None
            if self.settings.vc_redist and absent_group(name) == "vc-redist":
                return REDISTRIBUTABLE
            if any(fnmatch(name.lower(), given.lower()) for given in self.settings.external_dlls):
                return EXTERNAL
            return self.providers.get(name.lower())

        return supplier

    def _shared(self, symbol: str) -> bool:
        """Return whether a symbol is global in the process: Python's, or shared by RTLD_GLOBAL."""
        scope = self.package.binaries() if self.setup.shares_symbols else ()
        return bool(_PYTHON_SYMBOL.match(symbol)) or any(symbol in b.exports for _, b in scope)

    @cached_property
    def _may_be_loaded(self) -> list[Binary]:
        """The Mach-O files that it is seen to load, or all if its Python code may load any."""
        binaries = list(self.package.binaries("Mach-O"))
        needed = {need.file_name.lower() for _, binary in binaries for need in binary.needs}
        return [
            binary
            for file, binary in binaries
            if self.is_entry_point(file)
            or self.setup.loads_unknown
            or needed & _names_of(file, binary)
        ]

    def _mac_loader(self, binary: Binary, preloaded: Iterable[BinaryFile]) -> MacLoader:
        # On macOS, what Python imports joins the global scope, as with RTLD_GLOBAL.
        scope = [each.exports for each in self._may_be_loaded if each.machine == binary.machine]

        def in_process(symbol: str) -> bool:
            return bool(_PYTHON_SYMBOL.match(symbol)) or any(symbol in each for each in scope)

        return MacLoader(
            self.package.file_source,
            loaded={b.soname: file for file in preloaded for _, b in file.slices if b.soname},
            supplier=self._dylib_supplier,
            elsewhere=self._dylib_elsewhere,
            in_process=in_process if not binary.is_program else lambda symbol: False,
        )

    def _loader(self, root: BinaryFile, binary: Binary) -> Loader:
        """Set up the loader of the process that would load `root`."""
        package = self.package
        setup = self.setup
        is_pe = binary.format == "PE"
        in_python = is_extension_module(root) or (bool(package.wheel) and not binary.is_program)
        found = (package.file_source.find(path, any_case=is_pe) for path in setup.preloaded)
        preloaded = [(f, f.binary) for f in found if f and f.binary and not binary.is_program]
        if root.is_mach_o:
            return self._mac_loader(binary, (file for file, _ in preloaded))
        if is_pe:
            added = [] if binary.is_program else setup.folders
            return WindowsLoader(
                package.file_source,
                [*added, *(_CONDA_FOLDERS if package.kind == "conda package" else ())],
                loaded={file.name.lower(): file for file, _ in preloaded},
                supplier=self._supplier(in_python),
                elsewhere=self._elsewhere,
                pythons=package.python_releases,
            )
        claimed = (platform.libc for platform in package.platforms if platform.version)
        return LinuxLoader(
            package.file_source,
            libc_of(binary) or next(claimed, None) or "glibc",
            loaded={loaded.soname: file for file, loaded in preloaded if loaded.soname},
            supplier=self._supplier(in_python=False),
            elsewhere=self._elsewhere,
            in_process=self._shared if not binary.is_program else lambda symbol: False,
        )

    @cached_property
    def _machines_by_outcome(self) -> dict[object, set[str]]:
        """By a file's path or a search's outcome, the processors for which it occurs."""
        machines: dict[object, set[str]] = {}
        for edge in self.edges:
            assert edge.parent.binary
            for key in (edge.parent.path, _outcome(edge)):
                machines.setdefault(key, set()).add(edge.parent.binary.machine)
        return machines

    def only_in_slices(self, edge: LoadEdge) -> list[str]:
        """Return the slices of an edge's file that share its result, or nothing if they all do."""
        machines = self._machines_by_outcome[_outcome(edge)]
        return sorted(machines) if machines != self._machines_by_outcome[edge.parent.path] else []

    def is_provided(self, name: str) -> bool:
        """Return whether the package has a library, or leaves it to Python or another package."""
        if name.rpartition("/")[2].lower() in self._by_name:
            return True
        return bool(self._supplier(in_python=True)(name) or self._dylib_supplier(name))

    def with_providers(self, providers: Mapping[str, str]) -> LoadSimulation:
        """Return a new simulation in which other packages provide more libraries."""
        return replace(self, providers={**providers, **self.providers}) if providers else self
