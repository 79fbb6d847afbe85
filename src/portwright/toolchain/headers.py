"""Differences between MinGW's headers and Microsoft's, bridged when a compile trips on one."""

from __future__ import annotations

import re
import threading
from collections.abc import Set
from pathlib import Path

from portwright.host.cache import digest
from portwright.toolchain.mingw import Toolchain

_CLASH = re.compile(
    r"^(.+?):\d+:\d+: error: (?:redefinition of (?:enumerator )?|conflicting types for "
    r"|static declaration of |typedef redefinition|declaration of |functions that differ only)"
    r"(?:'(\w+)')?.*\n(?:(?!.*: error: ).*\n)*?(.+?):(\d+):(\d+): note: previous de",
    re.MULTILINE,
)
_FORGOTTEN_INCLUDE = re.compile(
    r"error: (?:(?:unknown type name|use of undeclared identifier) '(?:u?int\w+_t|U?INT\w*_M[AINX]+"
    r"|assert|mem(?:cpy|set|cmp)|str(?:len|cmp))'|no \w+ named '\w+' in namespace 'std')"
)
_POSITION = re.compile(r".+?:(\d+):(\d+): ")
Clash = tuple[str, str]
"""A system header, and a name in it."""


def _name_at(header: Path, line: str, column: str) -> str | None:
    lines = header.read_bytes().split(b"\n")
    word = re.match(rb"\w+", lines[int(line) - 1][int(column) - 1 :])
    return word[0].decode() if word else None


def _find_clashes(errors: str, system: Path) -> set[Clash]:
    """The redefinitions among clang's errors that have a header of `system` on just one side."""
    clashes = set()
    for clash in _CLASH.finditer(errors):
        later, earlier = Path(clash[1]), Path(clash[3])
        position = _POSITION.match(clash[0])
        if not position or later.is_relative_to(system) == earlier.is_relative_to(system):
            continue
        header, place = (
            (later, position.groups())
            if later.is_relative_to(system)
            else (earlier, clash.group(4, 5))
        )
        if name := clash[2] or _name_at(header, *place):
            clashes.add((header.relative_to(system).as_posix(), name))
    return clashes


def _hide_clashes(clashes: Set[Clash], scratch: Path) -> Path:
    """A folder of headers that read the system's with these names changed."""
    folder = scratch / digest(*(part for clash in sorted(clashes) for part in clash))
    for header in {header for header, _ in clashes}:
        names = sorted(name for other, name in clashes if other == header)
        lines = [f'#pragma push_macro("{n}")\n#undef {n}\n#define {n} mingw_{n}' for n in names]
        lines += [f"#include_next <{header}>", *(f'#pragma pop_macro("{n}")' for n in names), ""]
        (folder / header).parent.mkdir(parents=True, exist_ok=True)
        staged = folder / f"staged-{threading.get_ident()}"
        staged.write_text("\n".join(lines), encoding="utf-8")
        staged.replace(folder / header)
    return folder


class HeaderMends:
    """The flags that one compile has turned out to need."""

    def __init__(self, toolchain: Toolchain, scratch: Path) -> None:
        self.flags: list[str] = []
        self._system, self._scratch = toolchain.sysroot / "include", scratch
        self._clashes: set[Clash] = set()
        self._forgot_include = False

    def learn(self, errors: str) -> bool:
        """Return whether the errors called for other flags."""
        # Projects declare for themselves what MinGW's headers have and Microsoft's lack.
        self._clashes |= _find_clashes(errors, self._system)
        self._forgot_include |= bool(_FORGOTTEN_INCLUDE.search(errors))
        flags = ["-include", "portwright_std.h"] if self._forgot_include else []
        if self._clashes:
            flags.append(f"-isystem{_hide_clashes(self._clashes, self._scratch)}")
        changed, self.flags = flags != self.flags, flags
        return changed
