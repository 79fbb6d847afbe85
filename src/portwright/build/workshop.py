"""Fitting out a Windows environment with compilers, tools and libraries for one build."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from portwright.formats.wheel import ZIP_EPOCH
from portwright.host.context import Host
from portwright.index.conda import conda_environment
from portwright.model.settings import Dialect, Job
from portwright.runners.environment import Environment
from portwright.toolchain.bridge import Call, Handler, serve, write_stand_ins
from portwright.toolchain.cmake import TOOLCHAIN_FILE, fetch_cmake, translate_cmake
from portwright.toolchain.compiler import Compiler
from portwright.toolchain.journal import Journal
from portwright.toolchain.mingw import Toolchain, fetch_toolchain
from portwright.toolchain.programs import program_handlers

_BUILD_FILES = ("CMakeLists.txt", "meson.build")
_VARIABLES = {
    "DISTUTILS_USE_SDK": "1",  # setuptools then takes cl and link from PATH
    "MSSDK": "1",
    "CC": "cc",
    "CXX": "c++",
    "CMAKE_GENERATOR": "Ninja",
    # `cmake --install` takes the first of these, and Release under Visual Studio.
    "CMAKE_CONFIGURATION_TYPES": "Release;Debug;RelWithDebInfo;MinSizeRel",
    "CMAKE_TOOLCHAIN_FILE": "C:/portwright/toolchain.cmake",
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # CMake 4 refuses older projects otherwise
    "PYTHONUTF8": "1",  # a setup.py written on Linux reads its README as UTF-8
    "PYTHONHASHSEED": "0",
}
# The names by which CMake, pkg-config, cl and conda's recipes look for libraries.
_LIBRARY_VARIABLES = {
    "CMAKE_PREFIX_PATH": "C:/conda/Library",
    "PKG_CONFIG_PATH": "C:/conda/Library/lib/pkgconfig;C:/conda/Library/share/pkgconfig",
    "INCLUDE": r"C:\conda\Library\include",
    "LIB": r"C:\conda\Library\lib",
    "LIBRARY_PREFIX": r"C:\conda\Library",
    "LIBRARY_INC": r"C:\conda\Library\include",
    "LIBRARY_LIB": r"C:\conda\Library\lib",
}


@dataclass(frozen=True)
class Workshop:
    tree: Path
    project: Path
    variables: Mapping[str, str]
    path: list[Path]
    dll_folders: list[Path]
    journal: Journal


def source_date(job: Job) -> int:
    """The time that everything in the wheel is given."""
    name = "SOURCE_DATE_EPOCH"
    text = job.settings.environment.get(name) or os.environ.get(name, "")
    return max(int(text), ZIP_EPOCH) if text.isdecimal() and len(text) <= 10 else ZIP_EPOCH


def _cmake_handler(env: Environment, pinned: Path) -> Handler:
    def cmake(call: Call) -> int:
        # A project that lists cmake among its build requirements gets that version.
        own = env.site_packages / "cmake/data/bin/cmake.exe"
        program = call.drives.to_windows(own if own.exists() else pinned / "cmake.exe")
        return call.run_under_wine([program, *translate_cmake(call.args)])

    return cmake


@contextmanager
def open_workshop(host: Host, job: Job, env: Environment, dialect: Dialect) -> Iterator[Workshop]:
    runner, settings, c = env.runner, job.settings, env.runner.drives.c
    # On drive C:, the toolchain has the same plain paths on every machine.
    toolchain = Toolchain(*map(runner.mount, astuple(fetch_toolchain(host))))
    tree = shutil.copytree(job.tree, c / "src", symlinks=True)
    files = frozenset(Path(folder, name) for folder, _, names in os.walk(tree) for name in names)
    variables = {**_VARIABLES, "SOURCE_DATE_EPOCH": str(source_date(job))}
    path, prefixes = [c / "tools", env.scripts], []
    if settings.libraries:
        conda = conda_environment(host, settings.libraries, "win-64", "C:/conda")
        prefixes.append(runner.mount(conda) / "Library")
        variables |= _LIBRARY_VARIABLES
    tools = settings.build_tools and conda_environment(host, settings.build_tools, "linux-64", None)
    handlers = program_handlers(toolchain, tools or None)
    if any(file.name in _BUILD_FILES for file in files):
        path.append(runner.mount(fetch_cmake(host)) / "bin")
        handlers["cmake"] = _cmake_handler(env, path[-1])
    for file in TOOLCHAIN_FILE.parent.glob("*.cmake"):
        shutil.copy(file, c / "portwright")
    (c / "portwright/compiler").mkdir()
    compiler = Compiler(
        toolchain,
        dialect,
        Journal(files),
        c / "portwright/compiler",
        hidden_paths=[
            (host.cache.root, "portwright"),
            (Path(__file__).parents[1], "portwright"),
            (c, "C:"),
        ],
        defines=["MS_WIN64=", *(["Py_GIL_DISABLED=1"] if job.target.python.free_threaded else [])],
        include_folders=[prefix / "include" for prefix in prefixes],
        library_folders=[env.base / "libs", *(prefix / "lib" for prefix in prefixes)],
    )
    handlers |= compiler.handlers(c)
    write_stand_ins(host, c / "tools", list(handlers))
    dll_folders = [toolchain.openmp / "bin", *(prefix / "bin" for prefix in prefixes)]
    with serve(runner.drives, handlers) as address:
        variables |= {**settings.environment, "PORTWRIGHT_BRIDGE": address}
        yield Workshop(
            tree, tree / job.project, variables, path + dll_folders, dll_folders, compiler.journal
        )
