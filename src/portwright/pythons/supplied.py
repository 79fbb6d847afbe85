"""Windows CPythons that the user supplies, in python.org's layout."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from portwright.formats.archive import archive_errors, open_zip
from portwright.formats.native import read_binary
from portwright.host.context import Context
from portwright.host.folders import files_through_links
from portwright.host.hashes import digest, sha256_of
from portwright.model.findings import Failure, no_such
from portwright.model.target import Python, Target
from portwright.pythons.installed_version import installed_version

CACHE_VERSION = "1"
"""Raise this when a change here alters what is unpacked."""
_MAX_FOLDER_FILES = 50_000
_HINT = "Give python.org's NuGet package, its full zip file, or a folder with either unpacked."
_LIBRARY = re.compile(r"(?i)python3(\d+)(t?)\.dll")
# The installed packages of a user's Python would hide a wheel's undeclared dependencies.
_UNWANTED = re.compile(r"(?i)(.*/)?(Lib/site-packages/.*|Doc/.*|.*\.pdb)")
_NEEDED = ("Lib/os.py", "Lib/venv/scripts/nt", "include/pyconfig.h", "libs", "DLLs")


@dataclass(frozen=True)
class SuppliedPython:
    """A CPython of the user's, as it is unpacked in the cache."""

    name: str
    folder: Path
    machine: str
    pythons: frozenset[Python]
    """python.org's installer may put the free-threaded build beside the usual one."""
    key: str

    def serves(self, target: Target) -> bool:
        return target.python in self.pythons and self.machine == target.platform_info.machine


def _unusable(path: Path, reason: str) -> Failure:
    return Failure("bad-setting", f"windows-pythons: {path} {reason}.", _HINT)


def _folder_files(path: Path) -> dict[str, Path]:
    if not any(path.glob("python*.exe")) and not any(path.glob("tools/python*.exe")):
        raise _unusable(path, "has no python.exe")
    files = {}
    for name, file in files_through_links(path):
        if not _UNWANTED.fullmatch(name.as_posix()):
            files[name.as_posix()] = file
        if len(files) > _MAX_FOLDER_FILES:
            raise _unusable(path, f"has more than {_MAX_FOLDER_FILES:,} files")
    return files


def _unpack(context: Context, path: Path) -> Path:
    """Copy a folder or unpack an archive into the cache, under a hash of its content."""
    if path.is_dir():
        files = _folder_files(path)
        key = digest(*(f"{name} {sha256_of(file)}" for name, file in files.items()))
    elif path.is_file():
        files, key = {}, sha256_of(path)
    else:
        raise no_such("file or folder", path)

    def fill(entry: Path) -> None:
        for name, file in files.items():
            (entry / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, entry / name)
        if not files:
            if path.suffix.lower() not in (".nupkg", ".zip"):
                raise _unusable(path, "is not a .nupkg or .zip file")
            with archive_errors(path), open_zip(path) as zip_:
                zip_.extractall(entry, [n for n in zip_.namelist() if not _UNWANTED.fullmatch(n)])

    return context.cache.ensure("python", f"supplied-{digest(key, CACHE_VERSION)}", fill)


def _read(context: Context, path: Path) -> SuppliedPython:
    entry = _unpack(context, path)
    # NuGet's package has it in tools/, and a zipped folder under that folder's name.
    candidates = (*entry.glob("*.dll"), *entry.glob("*/*.dll"), *entry.glob("*/tools/*.dll"))
    libraries = {file: match for file in candidates if (match := _LIBRARY.fullmatch(file.name))}
    binary = read_binary(next(iter(libraries)).read_bytes()) if libraries else None
    if not binary:
        raise _unusable(path, "has no DLL of CPython 3, such as python312.dll")
    folder = next(iter(libraries)).parent
    missing = [name for name in _NEEDED if not (folder / name).exists()]
    if missing or not installed_version(folder):
        reason = f"lacks {(missing or ['include/patchlevel.h'])[0]}"
        if any(folder.glob("python*._pth")):
            reason = f"is the embeddable package, which {reason}"
        raise _unusable(path, reason)
    pythons = frozenset(Python(int(match[1]), bool(match[2])) for match in libraries.values())
    return SuppliedPython(path.name, folder, binary.machine, pythons, entry.name)


def find_supplied(context: Context, target: Target) -> SuppliedPython | None:
    """Return the first of the user's CPythons that fits a target. An unusable one is an error."""
    supplied = [_read(context, path) for path in context.windows_pythons]
    return next((each for each in supplied if each.serves(target)), None)
