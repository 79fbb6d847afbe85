"""Linux with glibc: programs run on the C library of their tag, natively or under QEMU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from portwright.host.context import Context
from portwright.model.findings import Failure
from portwright.model.job import Job
from portwright.model.target import Target
from portwright.platforms.base import PlatformSupport, PythonFiles
from portwright.platforms.unix import UnixLayout, open_crossenv, private_home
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
from portwright.toolchain.wrappers.script_file import write_script

# Starts a program through the sysroot's dynamic loader, which can't run scripts.
_ON_OWN_GLIBC = f"""\
if [ "$(head -c 2 "$1")" = '#!' ]; then exec "$@"; fi
exec "$glibc/{LOADER}" --library-path "$glibc:$runtime" "$@"
"""
_WITH_RUNTIME = 'LD_LIBRARY_PATH=$runtime exec "$start" "$@"\n'


@contextmanager
def _test_runner(context: Context, target: Target) -> Iterator[NativeRunner]:
    """Open a runner for the target's processor, which records crashes."""
    emulator = target.spec.emulator
    if target.spec.is_cross and not emulator:
        message = f"Portwright has no emulator for {target.platform}."
        raise Failure("no-emulator", message, "Test it on such a machine.")
    platform = target.platform_info
    with private_home(context) as home, open_crash_reporter(context, platform) as reporter:
        if emulator:
            starter = write_starter(
                context, emulator, home / "start", fetch_sysroot(context, platform)
            )
            yield QemuRunner(home, starter, reporter)
        else:
            yield NativeRunner(home, None, reporter)


class Linux(UnixLayout):
    """The `PlatformSupport` for manylinux."""

    def fetch_toolchain(self, context: Context, job: Job) -> Toolchain:
        return fetch_glibc_toolchain(context, job.target.platform_info)

    def write_emulator(self, context: Context, toolchain: Toolchain, path: Path) -> Path | None:
        emulator = toolchain.spec.emulator
        return write_starter(context, emulator, path, toolchain.sysroot) if emulator else None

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

    def open_build_venv(
        self, context: Context, target: Target, packages: PackageSource
    ) -> AbstractContextManager[VirtualEnv]:
        cpython = fetch_linux_cpython(context, target)
        platform = f"linux-{target.platform_info.arch}"
        variables = partial(config_vars, target, cpython)
        return open_crossenv(context, target, packages, cpython, platform, variables)


SUPPORT: PlatformSupport = Linux()
