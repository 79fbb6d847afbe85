"""The loader model, set up as one real process of this machine."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.diagnose.machine import wine_version
from portwright.formats.binary import Binary, Need
from portwright.loader.clean_linux import is_libc, libc_of
from portwright.loader.faults import damaged, distinct, link_fault, symbol_fault
from portwright.loader.files import File, OnDisk, join
from portwright.loader.graph import Link, LoadGraph
from portwright.loader.linux import LinuxLoader
from portwright.loader.this_machine import path_list, portable, system_folders, windows_folders
from portwright.loader.windows import SYSTEM, WindowsLoader
from portwright.model.findings import Finding

NATIVE_FORMAT = {"win32": "PE", "linux": "ELF"}.get(sys.platform, "Mach-O")
_MAX_FOLDERS = 50_000
_TOOLKITS = ("/usr/local/cuda*/lib64", "/Program Files/NVIDIA GPU Computing Toolkit/CUDA/*/bin")


@dataclass
class Process:
    program: str
    mapped: Sequence[str] = ()
    added: Sequence[str] | None = None
    """The folders given to add_dll_directory. None where Windows searches PATH instead."""
    search: str = field(default_factory=lambda: os.environ.get("PATH", ""))
    nearby: Sequence[str] = ()
    """Folders below which a library may lie that the loader doesn't see."""
    refused: str = ""
    """What the real loader said."""
    disk: OnDisk = field(default_factory=OnDisk)

    def read(self, path: str) -> File | None:
        return self.disk.find(portable(path), any_case=True)

    def loader(self, root: Binary) -> WindowsLoader | LinuxLoader:
        files = [(f, f.binary) for f in map(self.read, self.mapped) if f and f.binary]
        if root.format == "PE":
            system, windows = windows_folders(root.machine)
            before = [
                Path(portable(self.program)).parent.as_posix(),
                *map(portable, self.added or ()),
            ]
            after = [windows, portable("."), *path_list(self.search)] if self.added is None else []
            loaded = {file.name.lower(): file for file, _ in reversed(files)}
            return WindowsLoader(self.disk, before, system, after, loaded)
        libc = libc_of(root) or "glibc"

        def in_process(symbol: str) -> bool:
            return symbol not in self.refused.split() and any(symbol in b.exports for _, b in files)

        return LinuxLoader(
            self.disk,
            libc,
            path_list(os.environ.get("LD_LIBRARY_PATH")),
            system_folders(libc),
            self.read(os.path.realpath(self.program)),
            {binary.soname: file for file, binary in reversed(files) if binary.soname},
            in_process=in_process,
        )

    def _folders(self, loader: WindowsLoader | LinuxLoader, link: Link) -> Iterator[str]:
        """The search path, and then the places where a user may think that it should look."""
        if isinstance(loader, WindowsLoader):
            yield from filter(None, loader.folders(link.chain[0]))
            yield from path_list(self.search)
        else:
            yield from loader.folders(link.chain)
        yield from (path.as_posix() for where in _TOOLKITS for path in Path("/").glob(where[1:]))
        for top in dict.fromkeys([link.chain[0].folder, *self.nearby]):
            for _, (folder, children, _) in zip(range(_MAX_FOLDERS), os.walk(top), strict=False):
                children[:] = [c for c in children if c != "__pycache__" and "-info" not in c]
                yield portable(folder)

    def _good_copy(self, loader: WindowsLoader | LinuxLoader, link: Link) -> File | None:
        wanted = link.parent.binary
        for folder in self._folders(loader, link):
            file = self.read(join(folder, link.need.name))
            if not file or not file.binary or not wanted or file in (link.file, link.unusable):
                continue
            if (
                file.binary.machine == wanted.machine
                and not loader.bind(replace(link, file=file))[0]
            ):
                return file
        return None

    def _with_copy(self, link: Link, finding: Finding, good: File) -> Finding:
        if wrong := link.file or link.unusable:
            first = (
                "was loaded earlier" if wrong in map(self.read, self.mapped) else "is found first"
            )
            message = (
                f"{finding.message} That copy {first}, and shadows {good.path}, which would do."
            )
            hint = f"Remove or update {wrong.path}, or have {good.folder} searched before it."
            return replace(finding, code="shadowed-library", message=message, hint=hint)
        message = (
            f"{finding.message} There is a copy in {good.folder}, where the loader doesn't look."
        )
        if NATIVE_FORMAT != "PE":
            hint = f"Add {good.folder} to LD_LIBRARY_PATH."
        elif self.added is None:
            hint = f"Add {Path(good.folder)} to PATH, or copy the DLL beside {link.chain[0].name}."
        else:
            hint = f'Call os.add_dll_directory(r"{Path(good.folder)}") before the import.'
            hint += " Python 3.8 and later don't search PATH for DLLs."
        return replace(finding, message=message, hint=hint)

    def _link_findings(
        self, loader: WindowsLoader | LinuxLoader, graph: LoadGraph
    ) -> Iterator[Finding]:
        for link, _ in distinct([graph]):
            if not (finding := link_fault(link, here=True)):
                continue
            if link.supplier == SYSTEM:
                if not wine_version():  # there it is a gap of Wine's, and harmless until called
                    yield replace(finding, hint="It needs a newer Windows than this one.")
            elif link.lacking and is_libc(link.need.name, "glibc"):
                hint = "This system's glibc is too old. Use a build for an older Linux."
                yield replace(finding, hint=hint)
            else:
                good = self._good_copy(loader, link)
                yield self._with_copy(link, finding, good) if good else finding

    def _symbol_findings(
        self, loader: WindowsLoader | LinuxLoader, graph: LoadGraph
    ) -> Iterator[Finding]:
        for chain, symbols in graph.undefined:
            finding = symbol_fault(chain, symbols)
            # ELF doesn't say which library should have had them, but a copy that has them does.
            for link in (k for k in graph.links if k.parent is chain[-1] and k.file):
                copies = (self.read(join(f, link.need.name)) for f in self._folders(loader, link))
                having = (
                    c for c in copies if c and c.binary and c.binary.exports.issuperset(symbols)
                )
                if (
                    not is_libc(link.need.name, "glibc")
                    and (good := next(having, None))
                    and link.file
                ):
                    message = f"{finding.message} {link.file.path} should."
                    finding = self._with_copy(link, replace(finding, message=message), good)
                    break
            yield finding

    def faults(self, path: str) -> list[Finding]:
        """Why a file can't be loaded into this process, as far as its tables show."""
        file, program = self.read(path), self.read(os.path.realpath(self.program))
        if not file:
            return []
        if not file.binary:
            return [damaged(file, "Install it again.")]
        binary, own = file.binary, program and program.binary
        if own and (binary.format, binary.machine) != (own.format, own.machine):
            message = (
                f"{file.name} is for {binary.machine} ({binary.format}), but the process is for "
                f"{own.machine} ({own.format})."
            )
            hint = "Install the build for this Python, or use a Python of that architecture."
            return [Finding("wrong-architecture", "error", message, hint, file.path)]
        if binary.format == "Mach-O":
            return []
        loader = self.loader(binary)
        graph = loader.load(file)
        return [*self._link_findings(loader, graph), *self._symbol_findings(loader, graph)]

    def locate(self, name: str) -> str | None:
        """Where the program finds a library that it asks for by name alone."""
        program = self.read(os.path.realpath(self.program))
        if Path(name).name != name or not program or not program.binary:
            return name
        link = self.loader(program.binary).locate(Link((program,), Need(name)))
        return file.path if (file := link.file or link.unusable) else None

    def files(self, path: str) -> list[File]:
        """A file and the libraries that it brings, without the system's own."""
        file = self.read(path)
        if not file or not file.binary or file.binary.format == "Mach-O":
            return []
        links = self.loader(file.binary).load(file).links
        own = (k.file for k in links if not k.supplier and not is_libc(k.need.name, "glibc"))
        return list(dict.fromkeys([file, *filter(None, own)]))
