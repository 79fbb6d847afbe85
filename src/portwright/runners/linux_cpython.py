"""Linux CPython from conda-forge."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from portwright.host.cache import digest, link_tree
from portwright.host.context import Host
from portwright.model.target import Target
from portwright.toolchain.glibc import fetch_sysroot
from portwright.toolchain.llvm import patch_elf
from portwright.toolchain.pins import entry_name, unpack_pinned

LAYOUT = "1"
"""Raise this when a change here alters what is unpacked."""
_WANTED = re.compile(
    r"include/python|ssl/|lib/([^/]+\.so[\d.]*$|python3\.\d+t?/(?!test/)|t(cl|k)8)"
)


def fetch_linux_cpython(host: Host, target: Target) -> Path:
    def place(member: str) -> str | None:
        if member == f"bin/python{target.python.version}":
            return "bin/python"
        return member if _WANTED.match(member) and not member.endswith(".a") else None

    group = target.python_group
    return host.cache.ensure(
        "python", entry_name(group, LAYOUT), lambda to: unpack_pinned(host, group, to, place)
    )


def on_own_glibc(host: Host, target: Target) -> Path:
    """A copy of the x86-64 Python that starts with the tag's C library, and not this machine's."""
    cpython = fetch_linux_cpython(host, target)
    glibc = fetch_sysroot(host, target.described) / "lib64"

    def fill(folder: Path) -> None:
        link_tree(cpython, folder, but="bin")
        (folder / "bin").mkdir()
        program = shutil.copy(cpython / "bin/python", folder / "bin")
        # A library with a RUNPATH would not look here, so all of glibc is loaded at the start.
        for change in (
            ["--add-needed", "librt.so.1", "--add-needed", "libresolv.so.2"],
            ["--force-rpath", "--set-rpath", f"{glibc}:$ORIGIN/../lib"],
            ["--set-interpreter", str(glibc / "ld-linux-x86-64.so.2")],
        ):
            patch_elf(host, Path(program), *change)

    return host.cache.ensure("python", f"{target}-{digest(str(cpython), str(glibc))}", fill)
