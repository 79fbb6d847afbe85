"""The CPythons for musl that the user supplies, either built or as their source."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from portwright.formats.archive import unpack
from portwright.formats.native import map_file, read_binary
from portwright.host.context import Context
from portwright.host.hashes import digest, sha256_of
from portwright.model.findings import Failure, no_such
from portwright.model.target import Python, Target
from portwright.pythons.musl.compiling import compile_cpython
from portwright.runners.musl import LOADER_PREFIX, loader_name

_HINT = (
    "Give python.org's archive of the source, or a folder or archive with a CPython that was built "
    "for musl, such as python-build-standalone's or an Alpine image's files."
)
_PROGRAM = re.compile(r"python3\.(\d+)(t?)")
# How deep a prefix may lie: python/install in an archive, or usr/local in an image.
_PREFIXES = ("", "*/", "*/*/")


@dataclass(frozen=True)
class MuslPython:
    """A CPython for musl, as it lies on this machine."""

    program: Path
    loader: Path | None = None
    """musl's loader, if it came with the CPython."""

    @property
    def library_folders(self) -> list[Path]:
        """Where the libraries of its own modules are. An image has some of them with the loader."""
        beside_loader = (
            [self.loader.parent, self.loader.parents[1] / "usr/lib"] if self.loader else []
        )
        return [self.prefix / "lib", *beside_loader]

    @property
    def prefix(self) -> Path:
        return self.program.parents[1]


def _unusable(path: Path, reason: str) -> Failure:
    return Failure("bad-setting", f"musl-pythons: {path} {reason}.", _HINT)


def _unpacked(context: Context, archive: Path, sha256: str) -> Path:
    def fill(folder: Path) -> None:
        unpack(archive, folder)
        for source in folder.glob("*/Include/patchlevel.h"):  # of a source, only this is read
            shutil.move(source, folder)
            shutil.rmtree(source.parents[1])

    return context.cache.ensure("python", f"supplied-musl-{digest(sha256)}", fill)


def _machine_if_musl(program: Path) -> str | None:
    with map_file(program) as data:
        binary = read_binary(data)
    is_musl = binary and (binary.interpreter or "").startswith(LOADER_PREFIX)
    return binary.machine if binary and is_musl else None


def _built_in(path: Path, folder: Path, target: Target) -> MuslPython | None:
    """Find the target's CPython among those that are installed in a folder."""
    found = (file for above in _PREFIXES for file in sorted(folder.glob(f"{above}bin/python3.*")))
    programs = [file for file in found if _PROGRAM.fullmatch(file.name) and file.is_file()]
    if not programs:
        raise _unusable(path, "has no CPython, such as bin/python3.12")
    machines = {program: _machine_if_musl(program) for program in programs}
    if not any(machines.values()):
        raise _unusable(path, "has a CPython that is not dynamically linked to musl")
    platform = target.platform_info
    for program, machine in machines.items():
        has_library = (program.parents[1] / f"lib/python{target.python}/os.py").is_file()
        if program.name == f"python{target.python}" and machine == platform.machine and has_library:
            loaders = (f for p in _PREFIXES for f in folder.glob(f"{p}lib/{loader_name(platform)}"))
            return MuslPython(program, next(filter(Path.is_file, loaders), None))
    return None


def _from(context: Context, path: Path, target: Target) -> MuslPython | None:
    if path.is_dir():
        return _built_in(path, path.absolute(), target)
    if not path.is_file():
        raise no_such("file or folder", path)
    sha256 = sha256_of(path)
    folder = _unpacked(context, path, sha256)
    if not (folder / "patchlevel.h").exists():
        return _built_in(path, folder, target)
    minor = re.search(rb"define PY_MINOR_VERSION\s+(\d+)", (folder / "patchlevel.h").read_bytes())
    if not minor or Python(int(minor[1])).version != target.python.version:
        return None
    prefix = compile_cpython(context, target, path, sha256)
    return MuslPython(prefix / f"bin/python{target.python}")


def find_musl_python(context: Context, target: Target) -> MuslPython | None:
    """Return the first of the user's CPythons that fits a target. An unusable one is an error."""
    return next(filter(None, (_from(context, path, target) for path in context.musl_pythons)), None)
