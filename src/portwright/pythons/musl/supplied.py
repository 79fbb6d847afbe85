"""The CPythons for musl that the user supplies, either built or as their source."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from portwright.formats.archive import unpack
from portwright.formats.native import map_file, read_binary
from portwright.host.context import Context
from portwright.host.hashes import digest, sha256_of
from portwright.model.findings import Failure, no_such
from portwright.model.target import Target
from portwright.model.wording import join_words
from portwright.pythons.musl.compiling import compile_cpython
from portwright.runners.musl import LOADER_PREFIX, loader_name

_HINT = (
    "Give python.org's archive of the source, or a folder or archive with a CPython that was built "
    "for musl, such as python-build-standalone's or an Alpine image's files."
)
_PROGRAM = re.compile(r"python3\.\d+t?")
# How deep a prefix may lie: python/install in an archive, or usr/local in an image.
_PREFIXES = ("", "*/", "*/*/")
_VERSION_HEADER = "patchlevel.h"


@dataclass(frozen=True)
class MuslPython:
    """A CPython for musl, as it lies on this machine."""

    program: Path
    loader: Path | None = None
    """musl's loader, if it came with the CPython."""

    @property
    def prefix(self) -> Path:
        return self.program.parents[1]

    @property
    def library_folders(self) -> list[Path]:
        """Where the libraries of its own modules are. An image has some of them with the loader."""
        root = self.loader.parents[1] if self.loader else self.prefix
        return [self.prefix / "lib", root / "lib", root / "usr/lib"]


@dataclass(frozen=True)
class SuppliedSource:
    """An archive of CPython's source, which serves every processor."""

    archive: Path
    sha256: str
    version: str

    def __str__(self) -> str:
        return f"{self.archive.name} is the source of {self.version}"

    def for_target(self, context: Context, target: Target) -> MuslPython | None:
        if self.version != target.python.version:
            return None
        prefix = compile_cpython(context, target, self.archive, self.sha256)
        return MuslPython(prefix / f"bin/python{target.python}")


@dataclass(frozen=True)
class SuppliedBuild:
    """A folder in which CPythons for musl are installed."""

    name: str
    folder: Path
    machines: Mapping[Path, str]
    """The processor of each one's program."""

    def __str__(self) -> str:
        each = (f"{program.name} for {machine}" for program, machine in self.machines.items())
        return f"{self.name} has {join_words(each)}"

    def for_target(self, context: Context, target: Target) -> MuslPython | None:
        platform = target.platform_info
        patterns = (f"{above}lib/{loader_name(platform)}" for above in _PREFIXES)
        loaders = (file for pattern in patterns for file in self.folder.glob(pattern))
        for program, machine in self.machines.items():
            if (program.name, machine) == (f"python{target.python}", platform.machine):
                return MuslPython(program, next(filter(Path.is_file, loaders), None))
        return None


def _unusable(path: Path, reason: str) -> Failure:
    return Failure("bad-setting", f"musl-pythons: {path} {reason}.", _HINT)


def _unpacked(context: Context, archive: Path, sha256: str) -> Path:
    def fill(folder: Path) -> None:
        unpack(archive, folder, is_image=True)
        for header in list(folder.glob(f"*/Include/{_VERSION_HEADER}"))[:1]:
            shutil.move(header, folder)  # of a source, nothing else is read here
            shutil.rmtree(header.parents[1])

    return context.cache.ensure("python", f"supplied-musl-{digest(sha256)}", fill)


def _machine_if_musl(program: Path) -> str | None:
    with map_file(program) as data:
        binary = read_binary(data)
    is_musl = binary and (binary.interpreter or "").startswith(LOADER_PREFIX)
    return binary.machine if binary and is_musl else None


def _read_build(path: Path, folder: Path) -> SuppliedBuild:
    found = (file for above in _PREFIXES for file in sorted(folder.glob(f"{above}bin/python3.*")))
    programs = [file for file in found if _PROGRAM.fullmatch(file.name) and file.is_file()]
    if not programs:
        raise _unusable(path, "has no CPython, such as bin/python3.12")
    machines = {program: machine for program in programs if (machine := _machine_if_musl(program))}
    if not machines:
        raise _unusable(path, "has a CPython that is not dynamically linked to musl")
    # A free-threaded CPython is installed under both names, with one library.
    whole = {p: m for p, m in machines.items() if (p.parents[1] / f"lib/{p.name}/os.py").is_file()}
    if not whole:
        raise _unusable(path, "has a CPython without its standard library")
    return SuppliedBuild(path.name, folder, whole)


def read_supplied(context: Context, path: Path) -> SuppliedSource | SuppliedBuild:
    """Say what a path of `musl-pythons` has, or raise Failure if it is of no use."""
    if path.is_dir():
        return _read_build(path, path.absolute())
    if not path.is_file():
        raise no_such("file or folder", path)
    sha256 = sha256_of(path)
    folder = _unpacked(context, path, sha256)
    header = folder / _VERSION_HEADER
    if header.exists() and (found := re.search(rb'PY_VERSION\s+"(3\.\d+)', header.read_bytes())):
        return SuppliedSource(path, sha256, found[1].decode())
    return _read_build(path, folder)
