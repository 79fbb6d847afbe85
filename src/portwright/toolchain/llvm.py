"""clang, lld and LLVM's tools, which serve every target."""

from __future__ import annotations

import os
import re
import shutil
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from portwright.host.context import Context
from portwright.host.os_errors import disk_full
from portwright.host.process import Completed, capture, last_lines
from portwright.model.findings import Failure
from portwright.toolchain.pins import entry_name, unpack_pinned

CACHE_VERSION = "1"
"""Raise this when a change here alters what is unpacked."""
BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump", "dlltool", "windres")
_PROGRAM = re.compile(rf"bin/(clang|lld|pkgconf|llvm-(?:{'|'.join(BINUTILS)}|lib|ml64))(?:-\d+)?")
_READER = re.compile(r"bin/(llvm-(?:symbolizer|cov|profdata))-\d+")


def _path_in_entry(member: str) -> str | None:
    """Return where a conda package's file goes, or None to skip it. Programs lose their version."""
    if program := _PROGRAM.fullmatch(member):
        return f"bin/{program[1]}"
    return member if re.match(r"lib/([^/]+\.so[\d.]*$|clang/)", member) else None


def fetch_llvm(context: Context) -> Path:
    """Download clang, lld and LLVM's tools, and return the folder that has bin/."""

    def fill(folder: Path) -> None:
        unpack_pinned(context, "clang", folder, _path_in_entry)
        for link, program in {"clang++": "clang", "ld.lld": "lld"}.items():
            (folder / "bin" / link).symlink_to(program)

    return context.cache.ensure("tools", entry_name("clang", CACHE_VERSION), fill)


def fetch_llvm_readers(context: Context) -> Path:
    """Download llvm-symbolizer, llvm-cov and llvm-profdata, and return their folder.

    They read what a run left behind, so most builds never need them.
    """
    llvm = fetch_llvm(context)

    def path_in_entry(member: str) -> str | None:
        program = _READER.fullmatch(member)
        return f"bin/{program[1]}" if program else None

    def fill(folder: Path) -> None:
        unpack_pinned(context, "clang", folder, path_in_entry, only="llvm-tools")
        (folder / "lib").symlink_to(f"../{llvm.name}/lib")

    return context.cache.ensure("tools", f"readers-{llvm.name}", fill) / "bin"


def bare_variables(temporary: Path) -> dict[str, str]:
    """Return the minimal environment for a tool, with `temporary` as its temporary folder."""
    variables = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary))
    if "SYSTEMROOT" in os.environ:  # programs on Windows need it
        variables["SYSTEMROOT"] = os.environ["SYSTEMROOT"]
    return variables


def patch_elf(context: Context, file: Path, *change: str) -> None:
    """Run patchelf on a file, with `change` as its options."""
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    patchelf = Path(shutil.which("patchelf", path=search) or "patchelf")
    run_tool(context, patchelf, [*change, str(file)], file.parent)


def run_tool(
    context: Context, program: Path, args: Sequence[str], folder: Path, **env: str
) -> Completed:
    """Run a downloaded tool in `folder`, and raise Failure if it fails."""
    result = capture([program, *args], cwd=folder, env={**bare_variables(folder.parent), **env})
    if "No space left on device" in result.text:
        raise disk_full(context.cache.home)
    if result.code:
        raise Failure(
            "broken-toolchain",
            f"The downloaded {program.name} does not work on this machine.",
            "Run `portwright cache clear` and try again. It needs glibc 2.17 or later.",
            excerpt=last_lines(result.text),
        )
    return result
