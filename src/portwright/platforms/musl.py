"""Linux with musl: programs run on musl's own loader, natively or under QEMU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from portwright.host.context import Context
from portwright.model.findings import Failure
from portwright.model.job import Job
from portwright.model.target import Target
from portwright.platforms.base import PlatformSupport, PythonFiles
from portwright.platforms.unix import UnixLayout, add_program, open_crossenv, private_home
from portwright.pythons.musl.headers import fetch_musl_headers, musl_config_vars
from portwright.pythons.musl.venv import MuslVirtualEnv, fetch_musl_python
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.runners.crash_reporter import open_crash_reporter
from portwright.runners.musl import fetch_loader, write_musl_starter
from portwright.runners.native import NativeRunner
from portwright.runners.qemu import QemuRunner
from portwright.toolchain.base import Toolchain
from portwright.toolchain.musl import fetch_musl_toolchain

# Scripts tell musl from glibc by what `ldd --version` prints.
_LDD = 'printf "musl libc (%s)\\nVersion %s\\n" "$machine" "$version" >&2\nexit 1\n'


@contextmanager
def _test_runner(
    context: Context, target: Target, loader: Path | None, libraries: Sequence[Path]
) -> Iterator[NativeRunner]:
    """Open a runner whose system has only musl and `libraries`, and which records crashes."""
    platform = target.platform_info
    loader = loader or fetch_loader(context, platform)
    # The reporter for glibc also loads on musl, and on this machine's shell if a test starts that.
    reporting = open_crash_reporter(context, target.with_glibc.platform_info)
    with private_home(context) as home, reporting as reporter:
        starter = write_musl_starter(context, platform, loader, home / "start", libraries)
        yield (QemuRunner if target.spec.emulator else NativeRunner)(home, starter, reporter)


class Musl(UnixLayout):
    """The `PlatformSupport` for musllinux."""

    def fetch_toolchain(self, context: Context, job: Job) -> Toolchain:
        return fetch_musl_toolchain(context, job.target.platform_info)

    def fetch_python_files(self, context: Context, target: Target) -> PythonFiles:
        headers = fetch_musl_headers(context, target)
        suffix = str(musl_config_vars(context, target, headers)["EXT_SUFFIX"])
        return PythonFiles(headers / f"include/python{target.python}", (), None, suffix)

    def write_emulator(self, context: Context, toolchain: Toolchain, path: Path) -> Path | None:
        try:
            loader = fetch_loader(context, toolchain.platform)
        except Failure as failure:
            if failure.finding.code != "no-emulator":
                raise
            return None
        return write_musl_starter(context, toolchain.platform, loader, path)

    def open_runner(
        self, context: Context, target: Target, *, vc_redist: bool
    ) -> AbstractContextManager[NativeRunner]:
        return _test_runner(context, target, None, ())

    @contextmanager
    def open_test_venv(
        self, context: Context, target: Target, packages: PackageSource, *, vc_redist: bool
    ) -> Iterator[VirtualEnv]:
        cpython = fetch_musl_python(context, target)
        with _test_runner(context, target, cpython.loader, cpython.library_folders) as runner:
            venv = MuslVirtualEnv(context, runner, target, cpython, packages)
            shared = venv.share_large_wheels(context.cache)
            yield venv
            shared.keep_bytecode()

    @contextmanager
    def open_build_venv(
        self, context: Context, target: Target, packages: PackageSource
    ) -> Iterator[VirtualEnv]:
        arch = target.platform_info.arch
        headers = fetch_musl_headers(context, target)
        variables = partial(musl_config_vars, context, target)
        with open_crossenv(context, target, packages, headers, f"linux-{arch}", variables) as venv:
            add_program(venv, "ldd", _LDD, {"machine": arch, "version": "1.2.5"})
            yield venv


SUPPORT: PlatformSupport = Musl()
