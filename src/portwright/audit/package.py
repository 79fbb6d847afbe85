"""The package that is being audited, as the checks see it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from portwright.formats.binary import Binary
from portwright.formats.wheel import Wheel, installed_path
from portwright.formats.x86 import CpuUse
from portwright.loader.clean_linux import libc_of
from portwright.loader.clean_macos import machines_of
from portwright.loader.exports import PythonRange
from portwright.loader.files import ArchiveFiles, BinaryFile, FileSource
from portwright.model.platform import Platform
from portwright.model.target import Python

PackageKind = Literal["wheel", "sdist", "conda package", "archive", "folder", "binary"]
FORMATS = {"Windows": "PE", "Linux": "ELF", "macOS": "Mach-O"}
# conda's other subdirs are spelled like platform tags, but for the hyphen.
_CONDA_SUBDIRS = {
    "win-64": "win_amd64",
    "win-32": "win32",
    "linux-64": "linux_x86_64",
    "osx-64": "macosx_x86_64",
    "osx-arm64": "macosx_arm64",
}
SYSTEMS = {format_: system for system, format_ in FORMATS.items()}


def is_extension_module(file: BinaryFile) -> bool:
    """Return whether a file exports the function by which Python would import it."""
    if not file.binary or file.binary.is_program or not file.name.lower().endswith((".pyd", ".so")):
        return False
    stem = file.name.partition(".")[0]
    stem = file.folder.rpartition("/")[2] if stem == "__init__" else stem
    starts = ("PyInit_", "PyModExport_", "init")
    return any(f"{start}{stem}" in file.binary.exports for start in starts)


def _runs_on(binary: Binary, platform: Platform) -> bool:
    if FORMATS[platform.system] != binary.format:
        return False
    if platform.system == "macOS":
        return binary.apple_system == "macOS" and binary.machine in machines_of(platform)
    if binary.machine != platform.machine:
        return False
    return not platform.version or libc_of(binary) in (None, platform.libc)


@dataclass
class AuditedPackage:
    """The contents of a wheel, sdist, conda package, archive, folder or single binary."""

    path: Path
    kind: PackageKind
    wheel: Wheel | None = None
    names: list[str] = field(default_factory=list)
    """Every member, in order, as often as it occurs."""
    files: list[BinaryFile] = field(default_factory=list)
    """The binaries, and whatever else is named like one, by their installed paths."""
    symlinks: dict[str, str] = field(default_factory=dict)
    sources: dict[str, bytes] = field(default_factory=dict)
    """The Python files that may have to do with loading libraries."""
    digests: dict[str, tuple[bytes, int]] = field(default_factory=dict)
    """In a wheel: each member's SHA-256 and size."""
    record: bytes | None = None
    conda_index: dict[str, object] = field(default_factory=dict)
    cpu_use: dict[BinaryFile, CpuUse] = field(default_factory=dict)
    neighbours: FileSource | None = None
    """The files beside a single binary."""
    assumed_platforms: Sequence[Platform] = ()
    """What to take it to be for, in place of what its tags say."""

    def install_path(self, member: str) -> str:
        """Return where a member will be installed."""
        if not self.wheel or ".data/" not in member:
            return member
        return installed_path(member, on_windows="-win" in self.path.name)

    @cached_property
    def file_source(self) -> FileSource:
        """The files that the loader can find."""
        return self.neighbours or ArchiveFiles(self.files, self.symlinks)

    @cached_property
    def platforms(self) -> list[Platform]:
        """The platforms that it is tagged for, oldest first."""
        if self.assumed_platforms:
            return list(self.assumed_platforms)
        tags = {tag.platform for tag in self.wheel.tags} if self.wheel else set()
        subdir = str(self.conda_index.get("subdir"))
        tags.add(_CONDA_SUBDIRS.get(subdir) or subdir.replace("-", "_"))
        return sorted(filter(None, map(Platform.of_tag, tags)), key=lambda p: p.version or (99, 0))

    @property
    def is_tagged_any(self) -> bool:
        tags = self.wheel.tags if self.wheel else ()
        return any(t.platform == "any" for t in tags) or self.conda_index.get("subdir") == "noarch"

    @property
    def pythons(self) -> list[Python]:
        """The CPythons that its tags name."""
        tags = self.wheel.tags if self.wheel else ()
        named = ((re.fullmatch(r"cp3(\d+)", tag.interpreter), tag.abi) for tag in tags)
        return sorted({Python(int(m[1]), abi.endswith("t")) for m, abi in named if m})

    @cached_property
    def python_releases(self) -> PythonRange | None:
        """The releases of CPython that would install it, if its tags name any."""
        if not (pythons := self.pythons):
            return None
        end = sys.maxsize if self.is_abi3 else pythons[-1].minor + 1
        return PythonRange(range(pythons[0].minor, end), self._meets_requires_python)

    def _meets_requires_python(self, version: str) -> bool:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet  # an audit seldom needs it

        try:
            return not self.wheel or version in SpecifierSet(self.wheel.requires_python or "")
        except InvalidSpecifier:
            return True  # pip ignores a Requires-Python that it can't parse

    @property
    def is_for_python_2(self) -> bool:
        return bool(self.wheel and any(t.interpreter.startswith("cp2") for t in self.wheel.tags))

    @property
    def is_abi3(self) -> bool:
        return bool(self.wheel and any(tag.abi.startswith("abi3") for tag in self.wheel.tags))

    def matches_platform(self, binary: Binary) -> bool:
        """Return whether a binary is for a platform in the tags. With no tags, every one is."""
        return not self.platforms or any(_runs_on(binary, platform) for platform in self.platforms)

    def binaries(self, format_: str | None = None) -> Iterator[tuple[BinaryFile, Binary]]:
        """Yield the files that have machine code, optionally of one format.

        Each slice of a fat Mach-O file counts as a file.
        """
        for file in self.files:
            if file.binary and not file.binary.portable and format_ in (None, file.binary.format):
                yield from file.slices

    def matching_binaries(self, format_: str | None = None) -> Iterator[tuple[BinaryFile, Binary]]:
        """Yield the binaries that are for the package's own platforms."""
        return (
            (file, binary)
            for file, binary in self.binaries(format_)
            if self.matches_platform(binary)
        )
