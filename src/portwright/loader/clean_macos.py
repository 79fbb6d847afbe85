"""What every Mac provides, and what a macosx tag promises."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from portwright.formats.binary import Binary
from portwright.loader.tables import read_table
from portwright.model.platform import Platform

MacVersion = tuple[int, int]
PYTHON_LIBRARY = re.compile(r"(?i)(^|/)(libpython\d[^/]*|Python[3T]?\.framework/.*Python[3T]?)$")
FIRST_ON_ARM = (11, 0)
# The tags that stand for several processors, from the specification of platform tags.
_MACHINES_OF_TAG = {
    "universal2": ("arm64", "x86_64"),
    "universal": ("x86", "x86_64", "ppc", "ppc64"),
    "intel": ("x86", "x86_64"),
    "fat": ("x86", "ppc"),
    "fat3": ("x86", "x86_64", "ppc"),
    "fat32": ("x86", "ppc"),
    "fat64": ("x86_64", "ppc64"),
}


class PackageManager(NamedTuple):
    """Something that installs libraries on a Mac. The fields are the keys of macos.toml."""

    name: str
    pattern: str
    shared: bool


def machines_of(platform: Platform) -> tuple[str, ...]:
    """Return the processors that a platform's tag promises."""
    return _MACHINES_OF_TAG.get(platform.arch, (platform.machine,))


def oldest_macos(machine: str, version: MacVersion | None) -> MacVersion:
    """Return the first macOS, from `version` on, that runs on a processor."""
    return max(version or (10, 0), FIRST_ON_ARM if machine.startswith("arm64") else (10, 0))


def floor_of(binary: Binary) -> MacVersion:
    """Return the oldest macOS that a binary was built for."""
    return oldest_macos(binary.machine, binary.oldest_system)


def tag_version(version: MacVersion) -> MacVersion:
    """Return a version as a tag has it. From macOS 11 on, installers know no minor versions."""
    return version if version < (11, 0) else (version[0], 0)


def _as_folder(path: str) -> str:
    return f"{posixpath.normpath(path)}/"


def is_part_of_macos(path: str) -> bool:
    """Return whether a library or a folder is in the system's own folders, and is not a Python."""
    is_inside = _as_folder(path).startswith(tuple(read_table("macos")["system"]))
    return is_inside and not PYTHON_LIBRARY.search(path)


def is_known_system_library(path: str) -> bool:
    """Return whether a path that a search has made up is known to be a system library's."""
    patterns = read_table("macos")["found-by-search"]
    return is_part_of_macos(path) and any(
        fnmatchcase(posixpath.basename(path), pattern) for pattern in patterns
    )


def is_language_runtime_symbol(symbol: str) -> bool:
    """Return whether a name may be libc++'s or libobjc's. GCC's own namespace is not."""
    pattern = read_table("macos")["language-runtimes"]
    return bool(re.match(pattern, symbol)) and "__cxx11" not in symbol


def package_manager_of(path: str) -> PackageManager | None:
    """Return the package manager whose folders a path is in."""
    managers = (PackageManager(**row) for row in read_table("macos")["prefixes"])
    return next((each for each in managers if re.match(each.pattern, _as_folder(path))), None)


def is_outside_package(rpath: str) -> bool:
    """Return whether an rpath is neither relative to a binary nor the system's."""
    return not rpath.startswith(("@loader_path", "@executable_path")) and not is_part_of_macos(
        rpath
    )
