"""Compilers for a build that runs on a Windows machine with no Visual Studio."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from portwright.host.context import Host
from portwright.host.winpaths import OwnDrives
from portwright.model.settings import Dialect
from portwright.model.target import Python, Target
from portwright.runners.cpython import python_defines
from portwright.toolchain.bridge import serve, write_stand_ins
from portwright.toolchain.clang import Clang
from portwright.toolchain.compiler import Compiler
from portwright.toolchain.journal import Journal
from portwright.toolchain.mingw import fetch_toolchain
from portwright.toolchain.programs import zig_handlers


def lacks_visual_studio() -> bool:
    if sys.platform != "win32" or shutil.which("cl"):
        return False
    roots = (os.environ.get(name, "") for name in ("PROGRAMFILES", "PROGRAMFILES(X86)"))
    pattern = "Microsoft Visual Studio/*/*/VC/Tools/MSVC/*/bin"
    return not any(any(Path(root).glob(pattern)) for root in roots if root)


@contextmanager
def lent_compilers(
    host: Host, python: Python, dialect: Dialect
) -> Iterator[tuple[dict[str, str], Journal]]:
    """The variables with which setuptools finds cl and link, for as long as the block lasts."""
    toolchain = fetch_toolchain(host)
    with host.cache.scratch() as scratch:
        clang = Clang(
            toolchain,
            dialect,
            Journal(frozenset()),
            scratch,
            hidden_paths=[],
            defines=python_defines(Target("win_amd64", python)),
            include_folders=[],
            library_folders=[],
            python=python,
        )
        handlers = {**Compiler(clang).handlers(None), **zig_handlers(toolchain)}
        write_stand_ins(host, scratch / "tools", list(handlers))
        with serve(OwnDrives(scratch), handlers) as address:
            variables = {
                "PATH": os.pathsep.join([str(scratch / "tools"), os.environ.get("PATH", "")]),
                "DISTUTILS_USE_SDK": "1",
                "MSSDK": "1",
                "PORTWRIGHT_BRIDGE": address,
                "PYTHONUTF8": "1",  # a setup.py written on Linux reads its README as UTF-8
            }
            yield variables, clang.journal
