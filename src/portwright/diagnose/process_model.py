"""The loader model, set up to match one real process on this machine."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from portwright.diagnose.machine import wine_version
from portwright.formats.binary import Binary, NeededLibrary
from portwright.loader.clean_linux import is_libc, libc_of
from portwright.loader.clean_macos import PYTHON_LIBRARY
from portwright.loader.files import BinaryFile, DiskFiles, join
from portwright.loader.findings import (
    damaged_binary,
    distinct_failures,
    edge_finding,
    undefined_symbol_finding,
)
from portwright.loader.graph import LoadEdge, LoadGraph
from portwright.loader.linux import LinuxLoader
from portwright.loader.macos import RPATH, MacLoader
from portwright.loader.macos_findings import built_for, signature_findings
from portwright.loader.search_paths import (
    dyld_folders,
    loader_path,
    path_list,
    system_folders,
    windows_folders,
)
from portwright.loader.windows import SYSTEM, WindowsLoader
from portwright.model.findings import Finding

NATIVE_FORMAT = {"win32": "PE", "linux": "ELF"}.get(sys.platform, "Mach-O")
_AnyLoader = WindowsLoader | LinuxLoader | MacLoader
_MAX_FOLDERS = 50_000
SIGN_AGAIN = "Reinstall it, or sign it again with `codesign -f -s - FILE`."
_TOOLKITS = ("/usr/local/cuda*/lib64", "/Program Files/NVIDIA GPU Computing Toolkit/CUDA/*/bin")


@dataclass
class ProcessModel:
    """What decides a process's library search: its program, loaded libraries and paths."""

    program: str
    mapped: Sequence[str] = ()
    """The libraries that it has loaded."""
    added: Sequence[str] | None = None
    """The folders given to add_dll_directory. None where Windows searches PATH instead."""
    search: str = field(default_factory=lambda: os.environ.get("PATH", ""))
    nearby: Sequence[str] = ()
    """Folders to search, recursively, for a library that the loader doesn't see."""
    loader_error: str = ""
    """The real loader's error message."""
    disk: DiskFiles = field(default_factory=DiskFiles)
    machine: str = field(default_factory=platform.machine)
    """On macOS, the processor that it runs as, which decides the slice of each fat file."""

    def read(self, path: str) -> BinaryFile | None:
        """Read a file by its path on this machine. Of a fat file, read the process's slice."""
        file = self.disk.find(loader_path(path), any_case=True)
        return file and (file.for_mac(self.machine) or file)

    def _mac_loader(self, files: Sequence[tuple[BinaryFile, Binary]]) -> MacLoader:
        # The system's libraries can't be read, so only dyld's error shows that a symbol is nowhere.
        named = set(re.findall(r"(?i)symbol not found[^_]*_([\w$.]+)", self.loader_error))
        program = self.read(os.path.realpath(self.program))
        first, last = dyld_folders(program.binary.sdk if program and program.binary else (0, 0))
        return MacLoader(
            self.disk,
            is_clean=False,
            library_path=first,
            fallback_path=last,
            program=program,
            loaded={binary.soname: file for file, binary in reversed(files) if binary.soname},
            in_process=lambda symbol: symbol not in named,
        )

    def loader(self, root: Binary) -> _AnyLoader:
        """Return the loader as it would search for the libraries of `root`."""
        files = [(f, f.binary) for f in map(self.read, self.mapped) if f and f.binary]
        if root.format == "PE":
            system, windows = windows_folders(root.machine)
            before = [
                Path(loader_path(self.program)).parent.as_posix(),
                *map(loader_path, self.added or ()),
            ]
            after = (
                [windows, loader_path("."), *path_list(self.search)] if self.added is None else []
            )
            loaded = {file.name.lower(): file for file, _ in reversed(files)}
            return WindowsLoader(self.disk, before, system, after, loaded)
        if root.format == "Mach-O":
            return self._mac_loader(files)
        libc = libc_of(root) or "glibc"

        def in_process(symbol: str) -> bool:
            # A loaded library's symbols may be private, which only the real error shows.
            if symbol in self.loader_error.split():
                return False
            return any(symbol in binary.exports for _, binary in files)

        return LinuxLoader(
            self.disk,
            libc,
            path_list(os.environ.get("LD_LIBRARY_PATH")),
            system_folders(libc),
            self.read(os.path.realpath(self.program)),
            {binary.soname: file for file, binary in reversed(files) if binary.soname},
            in_process=in_process,
        )

    def _folders(self, loader: _AnyLoader, edge: LoadEdge) -> Iterator[str]:
        """Yield the search path, and then the folders that a user may expect to be searched."""
        if isinstance(loader, WindowsLoader):
            yield from filter(None, loader.folders(edge.chain[0]))
            yield from path_list(self.search)
        else:
            yield from loader.folders(edge.chain)
        yield from (path.as_posix() for where in _TOOLKITS for path in Path("/").glob(where[1:]))
        for top in dict.fromkeys([edge.chain[0].folder, *self.nearby]):
            for folder, children, _ in islice(os.walk(top), _MAX_FOLDERS):
                children[:] = [c for c in children if c != "__pycache__" and "-info" not in c]
                yield loader_path(folder)

    def _good_copy(self, loader: _AnyLoader, edge: LoadEdge) -> BinaryFile | None:
        """Find another copy of an edge's library that would work."""
        wanted = edge.parent.binary
        for folder in self._folders(loader, edge):
            file = self.read(join(folder, edge.need.file_name))
            if not file or not file.binary or not wanted or file in (edge.file, edge.unusable):
                continue
            if (
                file.binary.machine == wanted.machine
                and not loader.bind(replace(edge, file=file))[0]
            ):
                return file
        return None

    def _with_copy(self, edge: LoadEdge, finding: Finding, good: BinaryFile) -> Finding:
        """Add to a finding that a working copy exists, and how to make the loader use it."""
        if wrong := edge.file or edge.unusable:
            first = (
                "was loaded earlier" if wrong in map(self.read, self.mapped) else "is found first"
            )
            message = (
                f"{finding.message} That copy {first}, and shadows {good.path}, which would work."
            )
            hint = f"Remove or update {wrong.path}, or have {good.folder} searched before it."
            return replace(finding, code="shadowed-library", message=message, hint=hint)
        message = (
            f"{finding.message} There is a copy in {good.folder}, where the loader doesn't look."
        )
        if good.is_mach_o:
            hint = f"Add {good.folder} to DYLD_FALLBACK_LIBRARY_PATH."
        elif NATIVE_FORMAT != "PE":
            hint = f"Add {good.folder} to LD_LIBRARY_PATH."
        elif self.added is None:
            hint = f"Add {Path(good.folder)} to PATH, or copy the DLL beside {edge.chain[0].name}."
        else:
            hint = f'Call os.add_dll_directory(r"{Path(good.folder)}") before the import.'
            hint += " Python 3.8 and later don't search PATH for DLLs."
        return replace(finding, message=message, hint=hint)

    def _library_findings(self, loader: _AnyLoader, graph: LoadGraph) -> Iterator[Finding]:
        """Report the libraries that are missing, unusable or without a symbol."""
        for edge, _ in distinct_failures([graph]):
            if not (finding := edge_finding(edge, on_this_machine=True)):
                continue
            if edge.supplier == SYSTEM:
                if not wine_version():  # Wine misses many functions, harmlessly until called
                    yield replace(finding, hint="It needs a newer Windows than this one.")
            elif edge.missing_symbols and is_libc(edge.need.name, "glibc"):
                hint = "This system's glibc is too old. Use a build for an older Linux."
                yield replace(finding, hint=hint)
            else:
                # Another Python's library would load, and then crash the process.
                is_pythons = edge.parent.is_mach_o and PYTHON_LIBRARY.search(edge.need.name)
                good = None if is_pythons else self._good_copy(loader, edge)
                yield self._with_copy(edge, finding, good) if good else finding

    def _copy_with_symbols(
        self, loader: _AnyLoader, edge: LoadEdge, symbols: Sequence[str]
    ) -> BinaryFile | None:
        for folder in self._folders(loader, edge):
            copy = self.read(join(folder, edge.need.file_name))
            if copy and copy.binary and copy.binary.exports.issuperset(symbols):
                return copy
        return None

    def _symbol_findings(self, loader: _AnyLoader, graph: LoadGraph) -> Iterator[Finding]:
        """Report the symbols that name no library, and that nothing defines."""
        for chain, symbols in graph.undefined:
            finding = undefined_symbol_finding(chain, symbols, on_this_machine=True)
            # Nothing says which library should have had them, but a copy that has them does.
            for edge in graph.edges:
                if (
                    edge.parent is not chain[-1]
                    or not edge.file
                    or is_libc(edge.need.name, "glibc")
                ):
                    continue
                if good := self._copy_with_symbols(loader, edge, symbols):
                    message = f"{finding.message} {edge.file.path} should."
                    finding = self._with_copy(edge, replace(finding, message=message), good)
                    break
            yield finding

    def faults(self, path: str) -> list[Finding]:
        """Report why a file can't be loaded into this process, as far as its tables show."""
        file = self.read(path)
        program = self.read(os.path.realpath(self.program))
        if not file:
            return []
        if not file.binary:
            return [damaged_binary(file, "Reinstall it.")]
        binary = file.binary
        own = program.binary if program else None
        is_foreign = binary.apple_system != "macOS"
        if own and (is_foreign or (binary.format, binary.machine) != (own.format, own.machine)):
            machine = built_for(file) if file.is_mach_o else binary.machine
            message = (
                f"{file.name} is for {machine} ({binary.format}), but the process is for "
                f"{own.machine} ({own.format})."
            )
            hint = "Install the build for this Python, or use a Python of that architecture."
            return [Finding("wrong-architecture", "error", message, hint, file.path)]
        loader = self.loader(binary)
        graph = loader.load(file)
        return [
            *self._library_findings(loader, graph),
            *self._symbol_findings(loader, graph),
            *signature_findings(graph.files, SIGN_AGAIN),
        ]

    def locate(self, name: str) -> str | None:
        """Return the file that the program gets when it loads a library by this name."""
        program = self.read(os.path.realpath(self.program))
        if Path(name).name != name or not program or not program.binary:
            return name
        # On macOS, dlopen looks for a plain name in the rpaths.
        need = NeededLibrary(f"{RPATH}{name}" if program.is_mach_o else name)
        edge = self.loader(program.binary).locate(LoadEdge((program,), need))
        file = edge.file or edge.unusable
        return file.path if file else None

    def files(self, path: str) -> list[BinaryFile]:
        """Return a file and the libraries that it loads, without the system's own."""
        file = self.read(path)
        if not file or not file.binary:
            return []
        edges = self.loader(file.binary).load(file).edges
        own = (
            edge.file
            for edge in edges
            if not edge.supplier and not is_libc(edge.need.name, "glibc")
        )
        return list(dict.fromkeys([file, *filter(None, own)]))
