"""Names that MinGW's headers declare and Microsoft's don't, so that projects declare them too."""

from __future__ import annotations

import re
import threading
from collections.abc import Set
from pathlib import Path

from portwright.host.cache import digest

_CLASH = re.compile(
    r"^(.+?):\d+:\d+: error: (?:redefinition of (?:enumerator )?|conflicting types for "
    r"|static declaration of |typedef redefinition|declaration of |functions that differ only)"
    r"(?:'(\w+)')?.*\n(?:(?!.*: error: ).*\n)*?(.+?):(\d+):(\d+): note: previous de",
    re.MULTILINE,
)
_POSITION = re.compile(r".+?:(\d+):(\d+): ")
Clash = tuple[str, str]
"""A system header, and a name in it."""


def _name_at(header: Path, line: str, column: str) -> str | None:
    lines = header.read_bytes().split(b"\n")
    word = re.match(rb"\w+", lines[int(line) - 1][int(column) - 1 :])
    return word[0].decode() if word else None


def find_clashes(errors: str, system: Path) -> set[Clash]:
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


def hide_clashes(clashes: Set[Clash], scratch: Path) -> Path:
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
