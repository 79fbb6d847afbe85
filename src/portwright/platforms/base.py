"""What Portwright needs of an operating system in order to build and test for it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol

from portwright.host.context import Context
from portwright.model.job import Job
from portwright.model.target import Target
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.runners.base import Runner
from portwright.toolchain.base import Toolchain


@dataclass(frozen=True)
class PythonFiles:
    """What a build system needs in order to compile an extension module by itself."""

    headers: Path
    defines: Sequence[str]
    import_libraries: Path | None
    extension_suffix: str


class PlatformSupport(Protocol):
    """Each module of this package has one of these, named SUPPORT.

    A method that can't run the target's programs here raises Failure with the code `no-emulator`.
    The artifact is then audited and delivered, but not called tested.
    """

    conda_root: str
    """The folder of a conda environment that has include/ and lib/."""
    shared_library_folder: str
    """The folder beside those that has the shared libraries."""
    archive_suffix: str
    """The file extension of an archive of programs."""

    def fetch_toolchain(self, context: Context, job: Job) -> Toolchain:
        """Download the compiler and the target's sysroot, for the job's ABI and SDK."""

    def fetch_python_files(self, context: Context, target: Target) -> PythonFiles:
        """Download the headers and import libraries of the target's CPython."""

    def python_link_flags(self, context: Context, target: Target) -> Sequence[str]:
        """Return what the shell wrappers add to a link, so that it may use CPython's symbols."""

    def write_emulator(self, context: Context, toolchain: Toolchain, path: Path) -> Path | None:
        """Write the script through which a build on this machine runs what it has compiled.

        Return None if there is no need of one, or no way to.
        """

    def open_runner(
        self, context: Context, target: Target, *, vc_redist: bool
    ) -> AbstractContextManager[Runner]:
        """Open a runner with no Python and the oldest system that the tag allows, for programs."""

    def open_test_venv(
        self, context: Context, target: Target, packages: PackageSource, *, vc_redist: bool
    ) -> AbstractContextManager[VirtualEnv]:
        """Open a virtual environment of the target's own CPython, to test wheels."""

    def open_build_venv(
        self, context: Context, target: Target, packages: PackageSource
    ) -> AbstractContextManager[VirtualEnv]:
        """Open a virtual environment for a build, whose Python describes itself as the target's."""


def support_for(target: Target) -> PlatformSupport:
    """Return the SUPPORT of the module that the target's row names."""
    support: PlatformSupport = import_module(f"{__package__}.{target.spec.module}").SUPPORT
    return support


def toolchain_for(context: Context, job: Job) -> Toolchain:
    """Download the toolchain for a job's target and ABI."""
    return support_for(job.target).fetch_toolchain(context, job)
