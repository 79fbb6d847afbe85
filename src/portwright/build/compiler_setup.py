"""How one build reaches its compilers, whichever kind of wrapper delivers them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from portwright.toolchain.wrappers.compile_log import CompileLog
from portwright.toolchain.wrappers.server import Handler

CMAKE_VARIABLES = {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"}
"""CMake 4 rejects older projects without this."""


@dataclass(frozen=True)
class CompilerSetup:
    """The variables and folders that give one build its compilers."""

    variables: Mapping[str, str]
    wrappers: Path
    """The folder of cc, c++ and the rest."""
    path: Sequence[Path]
    """Other folders of programs, such as cargo and cmake."""
    library_folders: Sequence[Path]
    """Where the shared libraries that the build may link are."""
    compile_log: CompileLog
    meson_cross_file: Path | None
    """Given where the build's Python can't run the target's programs."""
    handlers: dict[str, Handler] = field(default_factory=dict)
    """The compile server's own table, if there is one. A handler may be replaced in it."""
