"""The library search paths of the machine that Portwright runs on."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from portwright.loader.clean_linux import Libc

_GLIBC_DEFAULTS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_DYLD_DEFAULTS = ("/usr/local/lib", "/usr/lib")
_MUSL_DEFAULTS = ("/lib", "/usr/local/lib", "/usr/lib")


def loader_path(path: str) -> str:
    """Return a path as the loader model writes it: absolute, with forward slashes."""
    return Path(path.removeprefix("\\\\?\\")).absolute().as_posix()


def path_list(text: str | None) -> list[str]:
    """Split a variable such as PATH. An empty entry means the current folder."""
    return [loader_path(part.strip('"') or ".") for part in text.split(os.pathsep)] if text else []


def _configured(path: Path, depth: int = 0) -> Iterator[str]:
    """Yield the folders in a file such as ld.so.conf, following its includes."""
    with suppress(OSError):
        for line in path.read_text(errors="replace").splitlines():
            words = line.partition("#")[0].replace(":", " ").split()
            if words[:1] != ["include"]:
                yield from words
            elif depth < 8:  # includes may form a loop
                patterns = (posixpath.join(path.parent, word).lstrip("/") for word in words[1:])
                for included in sorted(p for pattern in patterns for p in Path("/").glob(pattern)):
                    yield from _configured(included, depth + 1)


def system_folders(libc: Libc) -> list[str]:
    """Return the system's library folders. glibc reads a cache that `ldconfig` makes from them."""
    if libc == "musl":
        listed = [f for path in Path("/etc").glob("ld-musl-*.path") for f in _configured(path)]
        return listed or list(_MUSL_DEFAULTS)
    multiarch = [str(path) for path in sorted(Path("/usr/lib").glob("*-linux-gnu*"))]
    return list(
        dict.fromkeys([*_configured(Path("/etc/ld.so.conf")), *multiarch, *_GLIBC_DEFAULTS])
    )


def dyld_folders(sdk: tuple[int, int]) -> tuple[list[str], list[str]]:
    """Return the folders that dyld tries before a library's own path, and those it tries after.

    `sdk` is that of the program. Only one from before macOS 14 has a default for the latter.
    """
    defaults = list(_DYLD_DEFAULTS) if sdk < (14, 0) else []
    first = path_list(os.environ.get("DYLD_LIBRARY_PATH"))
    return first, path_list(os.environ.get("DYLD_FALLBACK_LIBRARY_PATH")) or defaults


def windows_folders(machine: str) -> tuple[str, str]:
    """Return the system folder as a process for `machine` sees it, and the Windows folder."""
    root = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"))
    # To a 32-bit Portwright, the real System32 shows as Sysnative.
    other = root / ("SysWOW64" if machine == "x86" else "Sysnative")
    return (other if other.is_dir() else root / "System32").as_posix(), root.as_posix()
