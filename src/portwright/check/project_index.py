"""What each file needs to know about the others before it is parsed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from portwright.check.visibility import Truth

UNDEFINED = "<undefined>"
OPAQUE = "?"
"""The body of a macro that is defined but cannot be evaluated, such as a function-like one."""
MacroValue = tuple[str | None, str | None]
"""A macro's body on Windows and on other systems: UNDEFINED, or None if it is not known."""

# Any other header from outside the project may include anything.
_STANDARD_HEADER = re.compile(r"[a-z_]+|(sys/)?[a-z]+\.h|Python\.h")
_MAX_INCLUDERS = 4


@dataclass(frozen=True)
class ProjectIndex:
    """The macros, typedefs, platform flags and includes of a whole project."""

    root: Path
    msvc: bool
    """Whether code is read with MSVC's predefined macros, and not MinGW's."""
    macros: Mapping[str, MacroValue] = field(default_factory=dict)
    """The macros that differ on Windows."""
    typedefs: Mapping[str, str] = field(default_factory=dict)
    """Each typedef's target, where all definitions that Windows compiles agree."""
    attribute_macros: frozenset[str] = frozenset()
    """Macros that expand to linkage or attributes, which would confuse the parser."""
    function_macros: frozenset[str] = frozenset()
    platform_flags: Mapping[str, Truth] = field(default_factory=dict)
    """Python constants that test the platform, such as IS_WINDOWS."""
    ctypes_names: frozenset[str] = frozenset()
    """The names of the C functions that Python code may call through ctypes."""
    extern_variables: frozenset[str] = frozenset()
    includes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each file includes: the paths of the project's headers, and the names of others."""
    members: Mapping[str, str] = field(default_factory=dict)
    """The type of each `Struct.member`, and of each `.member`, where all of that name agree."""

    @cached_property
    def _includers(self) -> dict[str, list[str]]:
        includers = defaultdict(list)
        for path, names in self.includes.items():
            for name in names:
                includers[name].append(path)
        return includers

    def has_header(self, path: str, wanted: re.Pattern[str], depth: int = 3) -> bool:
        """Return whether a file may get a matching header, itself or from all its includers."""
        if self._may_include(path, wanted):
            return True
        includers = self._includers.get(path, [])[:_MAX_INCLUDERS]
        if not depth or not includers:
            return False
        return all(self.has_header(includer, wanted, depth - 1) for includer in includers)

    def _may_include(self, path: str, wanted: re.Pattern[str]) -> bool:
        pending = [path]
        visited = {path}
        while pending:
            for name in self.includes[pending.pop()]:
                if name not in self.includes:
                    if wanted.fullmatch(name) or not _STANDARD_HEADER.fullmatch(name):
                        return True
                elif name not in visited:
                    visited.add(name)
                    pending.append(name)
        return False
