"""LLVM's OpenMP runtime as a source library, for a target that conda-forge has no build for."""

from __future__ import annotations

import sys
import tarfile
from pathlib import Path

from portwright.formats.archive import extract_member
from portwright.host.apt import SUITE, AptError, DebianSources
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.network import offline_failure
from portwright.host.process import last_lines
from portwright.model.findings import Failure
from portwright.model.source_library import SourceLibrary

CONDA_PACKAGE = "llvm-openmp"
NAME = "llvm-openmp-source"
"""Its name in `libraries`."""
_VERSION = "19"
_PARTS = ("openmp/", "cmake/")
_OPTIONS = ("OPENMP_ENABLE_LIBOMPTARGET", "OPENMP_ENABLE_OMPT_TOOLS", "LIBOMP_OMPT_SUPPORT")


def _download(context: Context, folder: Path) -> None:
    if context.network.offline:
        raise offline_failure("The source of LLVM's OpenMP")
    context.step("Fetching the source of LLVM's OpenMP through apt")
    try:
        sources = DebianSources(folder.with_name("apt"))
        archive = sources.download(SUITE, f"llvm-toolchain-{_VERSION}")
    except AptError as error:
        raise Failure(
            "source-library-failed",
            f"The source of LLVM's OpenMP could not be fetched from Debian: {error.args[0]}.",
            "Check that `apt-get update` works, or use --no-auto-libraries to go without OpenMP.",
            excerpt=redact(last_lines(error.args[1])) or None,
        ) from error
    with tarfile.open(archive, "r|xz") as tar:
        for member in tar:
            member.name = member.name.partition("/")[2]
            if member.isfile() and member.name.startswith(_PARTS):
                extract_member(archive, tar, member, folder)
    (folder / "LICENSE.TXT").write_bytes((folder / "openmp/LICENSE.TXT").read_bytes())


def openmp_library(context: Context) -> SourceLibrary:
    """Download the runtime's source, and describe how to build it."""
    name = f"openmp-source-{SUITE}-{_VERSION}"
    folder = context.cache.ensure("libraries", name, lambda staged: _download(context, staged))
    args = [f"-D{option}=OFF" for option in (*_OPTIONS, "LIBOMP_INSTALL_ALIASES")]
    return SourceLibrary(
        folder,
        args=(*args, f"-DPython3_EXECUTABLE={sys.executable}"),
        subdirectory="openmp",
        license="Apache-2.0 WITH LLVM-exception",
        version=_VERSION,
    )
