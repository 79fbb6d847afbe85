"""Windows: the MinGW toolchain, and Windows CPython under Wine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from portwright.host.context import Context
from portwright.model.job import Job
from portwright.model.target import Target
from portwright.platforms.base import PlatformSupport, PythonFiles
from portwright.pythons.crossenv import make_crossenv
from portwright.pythons.shared_wheels import LARGE_WHEEL_BYTES, SharedWheels
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.pythons.windows import fetch_build_cpython, fetch_windows_cpython, python_defines
from portwright.pythons.windows_venv import WindowsVirtualEnv
from portwright.runners.base import Runner
from portwright.runners.wine.runner import open_wine
from portwright.runners.wine.spare import boot_spare, open_test_wine
from portwright.toolchain.base import Toolchain
from portwright.toolchain.windows import fetch_windows_toolchain

# Cython and Meson make many objects and little garbage.
_COLLECT_SELDOM = "import gc; gc.set_threshold(100_000)\n"


class Windows:
    """The `PlatformSupport` for Windows."""

    conda_root = "Library"
    shared_library_folder = "bin"
    archive_suffix = ".zip"

    def fetch_toolchain(self, context: Context, job: Job) -> Toolchain:
        return fetch_windows_toolchain(context, job)

    def python_link_flags(self, context: Context, target: Target) -> Sequence[str]:
        return ()

    def write_emulator(self, context: Context, toolchain: Toolchain, path: Path) -> None:
        return None

    def fetch_python_files(self, context: Context, target: Target) -> PythonFiles:
        base = fetch_build_cpython(context, target)
        defines = python_defines(target.python)
        return PythonFiles(base / "include", defines, base / "libs", f".{target}.pyd")

    def open_runner(
        self, context: Context, target: Target, *, vc_redist: bool
    ) -> AbstractContextManager[Runner]:
        return open_wine(context, target, vc_redist=vc_redist, testing=True)

    @contextmanager
    def open_test_venv(
        self, context: Context, target: Target, packages: PackageSource, *, vc_redist: bool
    ) -> Iterator[VirtualEnv]:
        cpython = fetch_windows_cpython(context, target)
        with open_test_wine(context, target, vc_redist=vc_redist) as runner:
            venv = WindowsVirtualEnv(runner, target, cpython, packages)
            kind = f"{target} {venv.python}"
            venv.shared = SharedWheels(context.cache, venv.root, kind, min_bytes=LARGE_WHEEL_BYTES)
            yield venv
            venv.shared.keep_bytecode()

    @contextmanager
    def open_build_venv(
        self, context: Context, target: Target, packages: PackageSource
    ) -> Iterator[VirtualEnv]:
        build_target = target.build_target
        cpython = fetch_build_cpython(context, target)
        with open_wine(context, build_target, vc_redist=True, testing=False) as runner:
            venv = WindowsVirtualEnv(runner, build_target, cpython, packages)
            venv.shared = SharedWheels(context.cache, venv.root, f"{build_target} {venv.python}")
            if target.spec.is_cross:
                suffix = f".{target}.pyd"
                config_vars = {"EXT_SUFFIX": suffix, "SO": suffix, "SOABI": str(target)}
                make_crossenv(venv, target, target.platform.replace("_", "-"), config_vars)
                venv.variables["SETUPTOOLS_EXT_SUFFIX"] = suffix
            venv.add_files({"_portwright_gc.pth": _COLLECT_SELDOM})
            boot_spare(context, target)
            yield venv
            venv.shared.keep_bytecode()


SUPPORT: PlatformSupport = Windows()
