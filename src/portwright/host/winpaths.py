"""Translate between Windows paths in a Wine prefix and Linux paths."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

# A drive letter and its root, perhaps after the \\?\ prefix of a long path.
_DRIVE = re.compile(r"(?:[\\/]{2}\?[\\/])?([A-Za-z]):(?:[\\/]|$)")


def match_case(base: Path, relative: str) -> Path:
    """Resolve a relative path ignoring case, as Windows does. Missing parts keep their spelling."""
    path = base
    for part in filter(None, re.split(r"[\\/]", relative)):
        if not os.path.lexists(path / part):
            try:
                names = sorted(entry.name for entry in path.iterdir())
            except (OSError, ValueError):
                names = []
            part = next((name for name in names if name.lower() == part.lower()), part)
        path /= part
    return path


@dataclass(frozen=True)
class Drives:
    """The drives of a Wine prefix: C: is a private folder, and Z: is Linux's root."""

    c: Path

    @staticmethod
    def is_absolute(path: str) -> bool:
        return bool(_DRIVE.match(path))

    def to_host(self, path: str, cwd: Path) -> str:
        """Translate a Windows path. A relative one stays relative, as compilers may embed it."""
        if drive := _DRIVE.match(path):
            root = self.c if drive[1] in "cC" else Path("/")
            return str(match_case(root, path[drive.end() :]))
        if path.startswith("/") and os.path.lexists(os.path.dirname(path)):  # noqa: PTH120
            return path  # Wine accepts Linux paths too
        if path.startswith(("/", "\\")):
            return str(match_case(self.c, path))
        return str(match_case(cwd, path).relative_to(cwd))

    def to_windows(self, path: Path) -> str:
        """Translate a Linux path to an absolute Windows path."""
        path = path.absolute()
        if path.is_relative_to(self.c):
            return "C:\\" + "\\".join(path.relative_to(self.c).parts)
        return "Z:" + str(path).replace("/", "\\")

    def rewrite(self, output: bytes) -> bytes:
        """Replace the Linux paths of drive C: in a native tool's output with Windows paths."""
        root = os.fsencode(self.c) + b"/"
        return output.replace(root, b"C:/").replace(root.replace(b" ", b"\\ "), b"C:/")


class NativeDrives(Drives):
    """The drives of real Windows, where there is nothing to translate."""

    def to_host(self, path: str, cwd: Path) -> str:
        return path.replace("\\", "/")

    def to_windows(self, path: Path) -> str:
        return str(path.absolute())

    def rewrite(self, output: bytes) -> bytes:
        return output
