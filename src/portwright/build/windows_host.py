"""Compilers for a build that runs on a Windows machine with no Visual Studio."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from portwright.build.compile_server_setup import start_server
from portwright.host.context import Context
from portwright.host.winpaths import NativeDrives
from portwright.model.settings import Dialect
from portwright.model.target import Python
from portwright.pythons.windows import python_defines
from portwright.toolchain.base import Flags
from portwright.toolchain.mingw.install import fetch_mingw_toolchain
from portwright.toolchain.mingw.newer_headers import fetch_newer_headers
from portwright.toolchain.wrappers.clang import Clang
from portwright.toolchain.wrappers.compile_log import CompileLog
from portwright.toolchain.wrappers.compiler_handlers import CompilerHandlers
from portwright.toolchain.wrappers.server import write_wrappers
from portwright.toolchain.wrappers.tools import zig_handlers


def lacks_visual_studio() -> bool:
    """Return whether this is a Windows machine with no Visual C++ compiler."""
    if sys.platform != "win32" or shutil.which("cl"):
        return False
    roots = (os.environ.get(name, "") for name in ("PROGRAMFILES", "PROGRAMFILES(X86)"))
    pattern = "Microsoft Visual Studio/*/*/VC/Tools/MSVC/*/bin"
    return not any(any(Path(root).glob(pattern)) for root in roots if root)


@contextmanager
def serve_compilers_on_windows(
    context: Context, python: Python, dialect: Dialect
) -> Iterator[tuple[dict[str, str], CompileLog]]:
    """Run the compile server, and yield the variables with which setuptools finds cl and link."""
    toolchain = fetch_mingw_toolchain(context)
    with context.cache.scratch() as scratch:
        clang = Clang(
            toolchain,
            dialect,
            CompileLog(frozenset()),
            scratch,
            hidden_paths=[],
            defines=python_defines(python),
            include_folders=[],
            library_folders=[],
            python=python,
            newer_headers=partial(fetch_newer_headers, context),
            extra=Flags(link=["-s"]),
        )
        handlers = {**CompilerHandlers(clang).handlers(None), **zig_handlers(toolchain)}
        write_wrappers(context, scratch / "tools", list(handlers))
        path = os.pathsep.join([str(scratch / "tools"), os.environ.get("PATH", "")])
        with start_server(NativeDrives(scratch), handlers) as variables:
            yield {**variables, "PATH": path}, clang.compile_log
