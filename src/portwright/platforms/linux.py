"""Linux with glibc: programs run on the C library of their tag, natively or under QEMU."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from portwright.host.context import Context
from portwright.host.folders import link_tree
from portwright.model.findings import Failure
from portwright.model.target import Target
from portwright.platforms.base import PlatformSupport, PythonFiles
from portwright.pythons.crossenv import make_crossenv
from portwright.pythons.linux import (
    LOADER,
    config_vars,
    fetch_cpython_on_sysroot,
    fetch_linux_cpython,
)
from portwright.pythons.linux_venv import LinuxVirtualEnv
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.runners.crash_reporter import open_crash_reporter
from portwright.runners.native import NativeRunner
from portwright.runners.qemu import QemuRunner, write_starter
from portwright.toolchain.base import Toolchain
from portwright.toolchain.glibc import fetch_gcc_runtime, fetch_glibc_toolchain, fetch_sysroot
from portwright.toolchain.wrappers.scripts import write_script

# Starts a program through the sysroot's dynamic loader, which can't run scripts.
_ON_OWN_GLIBC = f"""\
if [ "$(head -c 2 "$1")" = '#!' ]; then exec "$@"; fi
exec "$glibc/{LOADER}" --library-path "$glibc:$runtime" "$@"
"""
_WITH_RUNTIME = 'LD_LIBRARY_PATH=$runtime exec "$start" "$@"\n'
_UNAME = '"$program" "$@" | sed "s/$own/$machine/g"\n'


@contextmanager
def _private_home(context: Context) -> Iterator[Path]:
    with context.cache.scratch(context.home_name) as home:
        for name in ("portwright", "temp"):
            (home / name).mkdir()
        yield home


@contextmanager
def _test_runner(context: Context, target: Target) -> Iterator[NativeRunner]:
    """Open a runner for the target's processor, which records crashes."""
    emulator = target.spec.emulator
    if target.spec.is_cross and not emulator:
        message = f"Portwright has no emulator for {target.platform}."
        raise Failure("no-emulator", message, "Test it on such a machine.")
    platform = target.platform_info
    with _private_home(context) as home, open_crash_reporter(context, platform) as reporter:
        if emulator:
            starter = write_starter(
                context, emulator, home / "start", fetch_sysroot(context, platform)
            )
            yield QemuRunner(home, starter, reporter)
        else:
            yield NativeRunner(home, None, reporter)


def _fake_processor(venv: VirtualEnv, target: Target) -> None:
    """Report the target's processor to tools that don't ask `sysconfig`."""
    folder, machine = venv.home / "portwright/bin", target.platform_info.arch
    folder.mkdir()
    own = venv.target.platform_info.arch
    values = {"program": shutil.which("uname"), "own": own, "machine": machine}
    write_script(folder / "uname", _UNAME, values)
    venv.path.append(folder)
    venv.variables["_PYTHON_HOST_PLATFORM"] = f"linux-{machine}"
    venv.variables["PYO3_CROSS_PYTHON_VERSION"] = str(target.python)


class Linux:
    """The `PlatformSupport` for manylinux."""

    conda_root = ""
    shared_library_folder = "lib"
    archive_suffix = ".tar.gz"

    def fetch_toolchain(self, context: Context, target: Target) -> Toolchain:
        return fetch_glibc_toolchain(context, target.platform_info)

    def fetch_python_files(self, context: Context, target: Target) -> PythonFiles:
        cpython = fetch_linux_cpython(context, target)
        suffix = str(config_vars(target, cpython, cpython)["EXT_SUFFIX"])
        return PythonFiles(cpython / f"include/python{target.python}", (), None, suffix)

    @contextmanager
    def open_runner(
        self, context: Context, target: Target, *, vc_redist: bool
    ) -> Iterator[NativeRunner]:
        with _test_runner(context, target) as runner:
            home = runner.home
            runtime = fetch_gcc_runtime(context, target.platform_info)
            if target.spec.is_cross:
                values = {"start": runner.starter, "runtime": runtime}
                yield replace(runner, starter=write_script(home / "program", _WITH_RUNTIME, values))
            else:
                glibc = fetch_sysroot(context, target.platform_info) / "lib64"
                values = {"glibc": glibc, "runtime": runtime}
                yield replace(runner, starter=write_script(home / "start", _ON_OWN_GLIBC, values))

    @contextmanager
    def open_test_venv(
        self, context: Context, target: Target, packages: PackageSource, *, vc_redist: bool
    ) -> Iterator[VirtualEnv]:
        with _test_runner(context, target) as runner:
            if target.spec.is_cross:
                cpython = fetch_linux_cpython(context, target)
            else:
                cpython = fetch_cpython_on_sysroot(context, target)
            venv = LinuxVirtualEnv(runner, target, cpython, packages)
            shared = venv.share_large_wheels(context.cache)
            yield venv
            shared.keep_bytecode()

    @contextmanager
    def open_build_venv(
        self, context: Context, target: Target, packages: PackageSource
    ) -> Iterator[VirtualEnv]:
        build_cpython = fetch_linux_cpython(context, target.build_target)
        target_cpython = fetch_linux_cpython(context, target)
        with _private_home(context) as home:
            # This machine's interpreter, with the target's headers.
            base = home / "python"
            link_tree(build_cpython, base, exclude="include", deep=False)
            (base / "include").symlink_to(target_cpython / "include")
            venv = LinuxVirtualEnv(NativeRunner(home), target.build_target, base, packages)
            platform = f"linux-{target.platform_info.arch}"
            make_crossenv(venv, target, platform, config_vars(target, target_cpython, base))
            if target.spec.is_cross:
                _fake_processor(venv, target)
            shared = venv.share_large_wheels(context.cache)
            yield venv
            shared.keep_bytecode()


SUPPORT: PlatformSupport = Linux()
