"""Work around a difference between MinGW's headers and Microsoft's, once a compile fails on it."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Set
from contextlib import suppress
from functools import cache
from pathlib import Path

from portwright.host.hashes import digest
from portwright.toolchain.mingw.toolchain import MingwToolchain

# An error about a name that is declared twice, up to the note with its previous declaration.
# The groups are the error's file, the name if it is given, and the note's file, line and column.
_CLASH = re.compile(
    r"^(.+?):\d+:\d+: error: (?:redefinition of (?:enumerator )?|conflicting types for "
    r"|static declaration of |typedef redefinition|declaration of |functions that differ only)"
    r"(?:'(\w+)')?.*\n(?:(?!.*: error: ).*\n)*?(.+?):(\d+):(\d+): note: previous de",
    re.MULTILINE,
)
# An error, and the header that supplies what Microsoft's headers would have brought in unasked.
_SUPPLEMENTS = {
    r"error: (?:(?:unknown type name|use of undeclared identifier) '(?:u?int\w+_t|U?INT\w*_M[AINX]+"
    r"|assert|mem(?:cpy|set|cmp)|str(?:len|cmp))'|no \w+ named '\w+' in namespace 'std')": (
        "portwright_std.h"
    ),
    r"error: use of undeclared identifier '(min|max)'": "portwright_minmax.h",
}
_INLINE_MACROS = (b"__CRT_INLINE", b"_INTRIN_INLINE", b"__forceinline", b"FORCEINLINE")
_INLINE_FUNCTION = re.compile(rb"(?:%s)\b[^;{(#]*?\b(\w+)\s*\(" % b"|".join(_INLINE_MACROS))
_POSITION = re.compile(r".+?:(\d+):(\d+): ")
Clash = tuple[Path, str]
"""A system header, and a name in it."""


def _name_at(header: Path, line: str, column: str) -> str | None:
    """Return the identifier at a position that clang reported."""
    lines = header.read_bytes().split(b"\n")
    word = re.match(rb"\w+", lines[int(line) - 1][int(column) - 1 :])
    return word[0].decode() if word else None


def _find_clashes(errors: str, cwd: Path, system: Path) -> set[Clash]:
    """Find the names that clang says are declared both by the project and in `system`."""
    clashes = set()
    for clash in _CLASH.finditer(errors):
        later, earlier = (Path(os.path.normpath(cwd / path)) for path in clash.group(1, 3))
        position = _POSITION.match(clash[0])
        if not position or later.is_relative_to(system) == earlier.is_relative_to(system):
            continue
        if later.is_relative_to(system):
            header = later
            line, column = position.groups()
        else:
            header = earlier
            line, column = clash.group(4, 5)
        name = clash[2] or _name_at(header, line, column)
        if name:
            clashes.add((header, name))
    return clashes


def _hide_clashes(clashes: Set[Clash], system: Path, scratch: Path) -> Path:
    """Write a file system overlay that gives clang the system's headers with these names changed.

    The overlay's name is a hash of the clashes, since ccache knows an overlay only by its name.
    """
    folder = Path(tempfile.mkdtemp(dir=scratch))
    roots = []
    for number, header in enumerate({header for header, _ in clashes}):
        names = "|".join(name for other, name in clashes if other == header)
        copy = folder / f"{number}.h"
        # If a macro made the name, nothing matches, and the compiler's own error is reported.
        copy.write_bytes(
            re.sub(rf"\b({names})\b(?!\.h)".encode(), rb"mingw_\1", header.read_bytes())
        )
        roots.append({"type": "file", "name": str(header), "external-contents": str(copy)})
    overlay = {"version": 0, "use-external-names": False, "roots": roots}
    (folder / "overlay").write_text(json.dumps(overlay, ensure_ascii=False), encoding="utf-8")
    key = digest(*sorted(f"{header.relative_to(system)} {name}" for header, name in clashes))
    return (folder / "overlay").replace(scratch / f"{key}.overlay")


@cache
def inline_functions(sysroot: Path) -> frozenset[str]:
    """List the functions that MinGW's headers define inline.

    Code that defines `__attribute__` away for MSVC gets a copy of each in every object.
    """
    names = set()
    for header in (sysroot / "include").glob("**/*.h"):
        text = header.read_bytes()
        if any(macro in text for macro in _INLINE_MACROS):
            names.update(_INLINE_FUNCTION.findall(text))
    return frozenset(name.decode() for name in names)


class HeaderFixups:
    """The flags that one compile has turned out to need."""

    def __init__(self, toolchain: MingwToolchain, scratch: Path) -> None:
        self._system = toolchain.sysroot / "include"
        self._scratch = scratch
        self._clashes: set[Clash] = set()
        self._includes: list[str] = []
        self._overlay: list[str] = []

    @property
    def flags(self) -> list[str]:
        return self._includes + self._overlay

    def learn(self, errors: str, cwd: Path) -> bool:
        """Add the flags that these errors call for, and return whether there were any."""
        before = self.flags
        for error, header in _SUPPLEMENTS.items():
            if header not in self._includes and re.search(error, errors):
                self._includes += ["-include", header]
        # Projects declare for themselves what MinGW's headers have and Microsoft's lack.
        if more := _find_clashes(errors, cwd, self._system) - self._clashes:
            self._clashes |= more
            overlay = _hide_clashes(self._clashes, self._system, self._scratch)
            name = str(overlay)
            with suppress(ValueError):  # on another drive
                name = os.path.relpath(overlay.resolve(), cwd.resolve())  # the same in every build
            self._overlay = ["-ivfsoverlay", name]
        return self.flags != before
