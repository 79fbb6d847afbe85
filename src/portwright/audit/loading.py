"""Loading each binary of a subject, on paper, as a clean machine would."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch

from portwright.audit.dll_setup import DllSetup, read_setup
from portwright.audit.subject import Subject, is_module
from portwright.formats.binary import Binary
from portwright.loader import linux, windows
from portwright.loader.clean_linux import libc_of
from portwright.loader.clean_windows import PYTHON_DLL, absent_group, comes_with_python
from portwright.loader.files import File
from portwright.loader.graph import Link, Loader, LoadGraph
from portwright.loader.linux import LinuxLoader
from portwright.loader.windows import PYTHON, WindowsLoader
from portwright.model.settings import Settings

REDISTRIBUTABLE = "the Visual C++ Redistributable"
EXTERNAL = "the external-dlls setting"
ON_EVERY_MACHINE = (PYTHON, windows.SYSTEM, linux.SYSTEM)
_PYTHON_SYMBOL = re.compile(r"_?Py")
_CONDA_FOLDERS = ("", "Library/bin", "Library/mingw-w64/bin", "Library/usr/bin", "bin")


@dataclass
class Loading:
    subject: Subject
    settings: Settings
    providers: Mapping[str, str] = field(default_factory=dict)
    """By lower-case name, the libraries that other packages bring."""
    setup: DllSetup = field(init=False)
    graphs: list[LoadGraph] = field(init=False)

    def __post_init__(self) -> None:
        subject = self.subject
        self.setup = read_setup(subject.sources if subject.files else {})
        self._by_name: dict[str, list[File]] = {}
        for file, binary in subject.binaries():
            for name in {file.name.lower(), (binary.soname or file.name).lower()}:
                self._by_name.setdefault(name, []).append(file)
        self.graphs = list(self._load_all())

    @property
    def links(self) -> Iterator[Link]:
        return (link for graph in self.graphs for link in graph.links)

    @property
    def oldest_python(self) -> int | None:
        pythons = self.subject.pythons
        return pythons[0].minor if pythons and not self.subject.is_abi3 else None

    def is_entry(self, file: File) -> bool:
        """Whether it is loaded by itself: a module, a program, or a library for ctypes."""
        program = file.binary and file.binary.is_program
        named = file.path in self.setup.preloaded or self.subject.kind == "binary"
        return bool(program) or is_module(file) or named

    def _load_all(self) -> Iterator[LoadGraph]:
        """Modules and programs first, and then the libraries that none of them needs."""
        fitting = [pair for pair in self.subject.fitting() if pair[1].format != "Mach-O"]
        needed = {need.name.lower() for _, binary in fitting for need in binary.needs}
        reached = set[File]()

        def order(pair: tuple[File, Binary]) -> tuple[bool, bool]:
            names = {pair[0].name.lower(), (pair[1].soname or "").lower()}
            return not self.is_entry(pair[0]), not needed.isdisjoint(names)

        for file, binary in sorted(fitting, key=order):
            if self.is_entry(file) or file not in reached:
                graph = self._loader(file, binary).load(file)
                reached.update(graph.files)
                yield graph

    def _elsewhere(self, name: str, parent: File) -> File | None:
        kind = parent.binary and (parent.binary.format, parent.binary.machine)
        named = self._by_name.get(name.lower(), [])
        if self.subject.surroundings:
            named = [*filter(None, [self.subject.view.find(name, any_case=False)])]
        if parent.binary and parent.binary.format == "ELF":
            named = [f for f in named if f.binary and name in (f.name, f.binary.soname)]
        return next(
            (f for f in named if f.binary and (f.binary.format, f.binary.machine) == kind), None
        )

    def _supplier(self, in_python: bool) -> Callable[[str], str | None]:
        def supplier(name: str) -> str | None:
            python = PYTHON_DLL.fullmatch(name)
            if in_python and (python or comes_with_python(name, self.oldest_python)):
                return None if python and python[4] else PYTHON
            if in_python and self.subject.is_for_python_2 and name.lower() == "msvcr90.dll":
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
        scope = self.subject.binaries() if self.setup.shares_symbols else ()
        return bool(_PYTHON_SYMBOL.match(symbol)) or any(symbol in b.exports for _, b in scope)

    def _loader(self, root: File, binary: Binary) -> Loader:
        subject, setup, is_pe = self.subject, self.setup, binary.format == "PE"
        in_python = is_module(root) or (bool(subject.wheel) and not binary.is_program)
        found = (subject.view.find(path, any_case=is_pe) for path in setup.preloaded)
        preloaded = [(f, f.binary) for f in found if f and f.binary and not binary.is_program]
        if is_pe:
            added = [] if binary.is_program else setup.folders
            return WindowsLoader(
                subject.view,
                [*added, *(_CONDA_FOLDERS if subject.kind == "conda package" else ())],
                loaded={file.name.lower(): file for file, _ in preloaded},
                supplier=self._supplier(in_python),
                elsewhere=self._elsewhere,
                pythons=subject.python_releases,
            )
        claimed = (platform.libc for platform in subject.platforms if platform.version)
        return LinuxLoader(
            subject.view,
            libc_of(binary) or next(claimed, None) or "glibc",
            loaded={loaded.soname: file for file, loaded in preloaded if loaded.soname},
            supplier=self._supplier(False),
            elsewhere=self._elsewhere,
            in_process=self._shared if not binary.is_program else lambda symbol: False,
        )

    def is_provided(self, name: str) -> bool:
        """Whether the subject has a library, or leaves it to Python or another package."""
        return name.lower() in self._by_name or bool(self._supplier(True)(name))

    def with_providers(self, providers: Mapping[str, str]) -> Loading:
        return replace(self, providers={**providers, **self.providers}) if providers else self
