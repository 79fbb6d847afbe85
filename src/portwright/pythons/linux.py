"""Linux CPython from conda-forge."""

from __future__ import annotations

import ast
import re
import shutil
from pathlib import Path

from portwright.host.context import Context
from portwright.host.folders import link_tree
from portwright.host.hashes import digest
from portwright.model.target import Target
from portwright.pythons.availability import cpython_packages
from portwright.toolchain.glibc import fetch_sysroot
from portwright.toolchain.llvm import patch_elf
from portwright.toolchain.pins import unpack_packages

CACHE_VERSION = "1"
"""Raise this when a change here alters what is unpacked."""
LOADER = "ld-linux-x86-64.so.2"
"""The name of glibc's dynamic loader on the build machine."""
# These replace the sysconfig variables that name conda-forge's own compilers and folders.
_BUILD_TOOLS = {
    "CC": "cc",
    "CXX": "c++",
    "AR": "ar",
    "CFLAGS": "-fno-strict-overflow -Wsign-compare -DNDEBUG -O3 -Wall",
    "CPPFLAGS": "",
    "LDFLAGS": "",
    "LDSHARED": "cc -shared",
    "BLDSHARED": "cc -shared",
    "LDCXXSHARED": "c++ -shared",
}
_WANTED = re.compile(
    r"include/python|ssl/|lib/([^/]+\.so[\d.]*$|python3\.\d+t?/(?!test/)|t(cl|k)8)"
)


def fetch_linux_cpython(context: Context, target: Target) -> Path:
    """Download the target's CPython, without its tests and static libraries.

    For musl, it is the one for glibc.
    """
    target = target.with_glibc

    def path_in_entry(member: str) -> str | None:
        if member == f"bin/python{target.python.version}":
            return "bin/python"
        return member if _WANTED.match(member) and not member.endswith(".a") else None

    group = target.cpython_pin_name
    files = cpython_packages(context, target)
    return context.cache.ensure(
        "python",
        f"{group}-{digest(*files.values(), CACHE_VERSION)}",
        lambda to: unpack_packages(context, group, files, to, path_in_entry),
    )


def config_vars(target: Target, cpython: Path, prefix: Path) -> dict[str, object]:
    """Read a CPython's `sysconfig` variables, as they would be if it were installed in `prefix`."""
    system = "darwin_darwin" if target.is_macos else "linux_*-linux-gnu"
    (file,) = cpython.glob(f"lib/python{target.python}/_sysconfigdata_*_{system}.py")
    source = file.read_text(encoding="utf-8")
    found = ast.literal_eval(source[source.index("{") :])
    moved = {
        name: value.replace(found["prefix"], str(prefix))
        for name, value in found.items()
        if isinstance(value, str)
    }
    return {**found, **moved, **_BUILD_TOOLS}


def fetch_cpython_on_sysroot(context: Context, target: Target) -> Path:
    """Return a copy of the x86-64 CPython that runs on the tag's glibc, not this machine's."""
    cpython = fetch_linux_cpython(context, target)
    glibc = fetch_sysroot(context, target.platform_info) / "lib64"

    def fill(folder: Path) -> None:
        link_tree(cpython, folder, exclude="bin")
        (folder / "bin").mkdir()
        program = shutil.copy(cpython / "bin/python", folder / "bin")
        # A library with a RUNPATH would not look here, so all of glibc is loaded at the start.
        for change in (
            ["--add-needed", "librt.so.1", "--add-needed", "libresolv.so.2"],
            ["--force-rpath", "--set-rpath", f"{glibc}:$ORIGIN/../lib"],
            ["--set-interpreter", str(glibc / LOADER)],
        ):
            patch_elf(context, Path(program), *change)

    return context.cache.ensure("python", f"{target}-{digest(str(cpython), str(glibc))}", fill)
