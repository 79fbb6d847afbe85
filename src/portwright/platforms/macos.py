"""macOS: builds run here and see darwin, and nothing here can run what they make."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn

from portwright.host.context import Context
from portwright.model.findings import Failure
from portwright.model.job import Job
from portwright.model.target import Target
from portwright.model.wording import dotted
from portwright.platforms.base import PlatformSupport, PythonFiles
from portwright.platforms.unix import UnixLayout, add_program, open_crossenv
from portwright.pythons.macos import SYMBOLS_FILE, fetch_macos_cpython, macos_config_vars
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.toolchain.base import Toolchain
from portwright.toolchain.macos.install import fetch_macos_toolchain

# Scripts ask it how many jobs to run. Any other answer would describe a Mac that isn't there.
_SYSCTL = """\
case "$*" in '-n hw.'*cpu | '-n hw.'*cpu_max) exec nproc ;; esac
echo "sysctl: this build runs on Linux, so it has no answer to: $*" >&2
exit 1
"""


def _cannot_run() -> Failure:
    return Failure(
        "no-emulator",
        "Nothing on Linux can run a program for macOS.",
        "Test it on a Mac, as the workflow from `portwright init` does.",
    )


class Macos(UnixLayout):
    """The `PlatformSupport` for macOS."""

    def fetch_toolchain(self, context: Context, job: Job) -> Toolchain:
        return fetch_macos_toolchain(context, job.target.platform_info, job.settings.macos_sdk)

    def fetch_python_files(self, context: Context, target: Target) -> PythonFiles:
        cpython = fetch_macos_cpython(context, target)
        suffix = str(macos_config_vars(target, cpython, cpython)["EXT_SUFFIX"])
        return PythonFiles(cpython / f"include/python{target.python}", (), None, suffix)

    def python_link_flags(self, context: Context, target: Target) -> Sequence[str]:
        return [f"-Wl,@{fetch_macos_cpython(context, target) / SYMBOLS_FILE}"]

    def write_emulator(self, context: Context, toolchain: Toolchain, path: Path) -> None:
        return None

    def open_runner(self, context: Context, target: Target, *, vc_redist: bool) -> NoReturn:
        raise _cannot_run()

    def open_test_venv(
        self, context: Context, target: Target, packages: PackageSource, *, vc_redist: bool
    ) -> NoReturn:
        raise _cannot_run()

    @contextmanager
    def open_build_venv(
        self, context: Context, target: Target, packages: PackageSource
    ) -> Iterator[VirtualEnv]:
        cpython = fetch_macos_cpython(context, target)
        arch = target.platform_info.arch
        platform = f"macosx-{dotted(target.platform_info.version or ())}-{arch}"
        variables = partial(macos_config_vars, target, cpython)
        with open_crossenv(context, target, packages, cpython, platform, variables) as venv:
            venv.variables["ARCHFLAGS"] = f"-arch {arch}"
            add_program(venv, "sysctl", _SYSCTL, {})
            yield venv


SUPPORT: PlatformSupport = Macos()
