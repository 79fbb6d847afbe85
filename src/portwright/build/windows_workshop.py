"""Fitting out a Windows environment with compilers, tools and libraries for one build."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from portwright.build.kit import make_kit
from portwright.build.workshop import Workshop, copy_source, source_date
from portwright.host.context import Host
from portwright.index.conda import conda_environment
from portwright.model.settings import Dialect, Job
from portwright.runners.cpython import python_defines
from portwright.runners.windows import WindowsEnvironment
from portwright.toolchain.bridge import Call, Handler, serve, write_stand_ins
from portwright.toolchain.cargo import rust_handlers
from portwright.toolchain.ccache import fetch_ccache
from portwright.toolchain.clang import Clang
from portwright.toolchain.cmake import TOOLCHAIN_FILE, fetch_cmake, translate_cmake
from portwright.toolchain.compiler import Compiler
from portwright.toolchain.cuda_sdk import CMAKE_ARCHITECTURES, Sdk, cuda_variables
from portwright.toolchain.journal import Journal
from portwright.toolchain.mingw import fetch_toolchain
from portwright.toolchain.programs import program_handlers
from portwright.toolchain.scripts import meson_cross_file, meson_tools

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


def _cmake_handler(env: WindowsEnvironment, pinned: Path) -> Handler:
    def cmake(call: Call) -> int:
        # A project that lists cmake among its build requirements gets that version.
        own = env.site_packages / "cmake/data/bin/cmake.exe"
        program = call.drives.to_windows(own if own.exists() else pinned / "cmake.exe")
        return call.run_under_wine([program, *translate_cmake(call.args)])

    return cmake


def _for_arm64(job: Job, c: Path, variables: dict[str, str]) -> Path:
    """Tell each build system the architecture. Return Meson's cross file."""
    variables |= {"VSCMD_ARG_TGT_ARCH": "arm64", "SETUPTOOLS_EXT_SUFFIX": f".{job.target}.pyd"}
    with (c / "portwright/toolchain.cmake").open("a", encoding="utf-8") as file:
        # If CMake knew that it cross-compiles, it would install NTFS streams, which Wine lacks.
        file.write("set(CMAKE_HOST_SYSTEM_PROCESSOR ARM64)\n")
    cross_file = c / "portwright/cross.ini"
    cross_file.write_text(
        meson_cross_file(meson_tools(Path(), None), job.target.described), "utf-8"
    )
    return cross_file


def _rust_handlers(
    host: Host, job: Job, env: WindowsEnvironment, sdk: Sdk | None
) -> dict[str, Handler]:
    kit = make_kit(
        host, job.target, job.settings, env.home / "portwright/rust", ["Cargo.toml"], sdk=sdk
    )
    return rust_handlers(
        {
            **kit.variables,
            "PATH": os.pathsep.join([*map(str, kit.path), os.environ.get("PATH", os.defpath)]),
            # PyO3's build script runs on this machine, and can't ask Windows' Python.
            "PYO3_CROSS_PYTHON_VERSION": str(job.target.python),
            "PYO3_CROSS_LIB_DIR": str(env.base / "libs"),
            **job.settings.environment,
        }
    )


@contextmanager
def windows_workshop(
    host: Host, job: Job, env: WindowsEnvironment, dialect: Dialect, sdk: Sdk | None
) -> Iterator[Workshop]:
    runner, settings, c = env.runner, job.settings, env.runner.drives.c
    # On drive C:, the toolchain has the same plain paths on every machine.
    toolchain = fetch_toolchain(host, job.target.platform).moved(runner.mount)
    tree, files = copy_source(job, c)
    variables = {**_VARIABLES, "SOURCE_DATE_EPOCH": str(source_date(job))}
    path, prefixes = [c / "tools", env.scripts], []
    if settings.libraries:
        conda = conda_environment(host, settings.libraries, job.target.described, "C:/conda")
        prefixes.append(runner.mount(conda) / "Library")
        variables |= _LIBRARY_VARIABLES
    tools = settings.build_tools and conda_environment(host, settings.build_tools, None, None)
    handlers = program_handlers(toolchain, tools or None)
    if any(file.name in _BUILD_FILES for file in files):
        path.append(runner.mount(fetch_cmake(host, "win_amd64")) / "bin")
        handlers["cmake"] = _cmake_handler(env, path[-1])
    for file in TOOLCHAIN_FILE.parent.glob("*.cmake"):
        shutil.copy(file, c / "portwright")
    cross_file = _for_arm64(job, c, variables) if job.target.is_arm else None
    nvcc = sdk and sdk.lay_out(c / "cuda", "C:/cuda", lazy=False)
    (c / "portwright/compiler").mkdir()
    clang = Clang(
        toolchain,
        dialect,
        Journal(files),
        c / "portwright/compiler",
        hidden_paths=[
            (host.cache.root, "portwright"),
            (Path(__file__).parents[1], "portwright"),
            (c, "C:"),
        ],
        defines=python_defines(job.target),
        include_folders=[prefix / "include" for prefix in prefixes],
        library_folders=[
            env.base / "libs",
            *(prefix / "lib" for prefix in prefixes),
            *[c / "cuda/lib/x64"] * bool(sdk),
        ],
        ccache=fetch_ccache(host, c, toolchain.llvm.name, tree),
    )
    compiler = Compiler(clang)
    handlers |= compiler.handlers(c)
    if any(file.name == "Cargo.toml" for file in files):
        handlers |= _rust_handlers(host, job, env, sdk)
    write_stand_ins(host, c / "tools", list(handlers))
    dll_folders = [prefix / "bin" for prefix in (*toolchain.prefixes[1:], *prefixes)]
    if sdk and nvcc:
        for name in (for_cuda := compiler.cuda_handlers(nvcc, handlers["ar"])):
            shutil.copy(c / "tools/cc.exe", c / f"cuda/bin/{name}.exe")
        handlers |= for_cuda
        variables |= cuda_variables(nvcc, ".exe")
        path.append(c / "cuda/bin")
        dll_folders.append(sdk.shared_folder())
        with (c / "portwright/toolchain.cmake").open("a", encoding="utf-8") as settings_file:
            settings_file.write(CMAKE_ARCHITECTURES)
    with serve(runner.drives, handlers) as address:
        variables |= {**settings.environment, "PORTWRIGHT_BRIDGE": address}
        yield Workshop(
            tree,
            tree / job.project,
            variables,
            path + dll_folders,
            dll_folders,
            clang.journal,
            cross_file,
        )
