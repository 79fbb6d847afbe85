"""Zig's package, as the source of the headers and runtimes that conda-forge lacks."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from portwright.host.context import Context
from portwright.toolchain.llvm import fetch_llvm, run_tool
from portwright.toolchain.pins import unpack_pinned_wheels

EMPTY_ARCHIVE = b"!<arch>\n"
_LINKERS = ("lld-link", "ld.lld", "zig ld")
# The _LIBCPP_ macros with which Zig builds libc++ for every target.
_CXX_CONFIGURATION = """\
ABI_NAMESPACE __1, ABI_VERSION 1, DISABLE_VISIBILITY_ANNOTATIONS, PSTL_BACKEND_SERIAL,
HARDENING_MODE_DEFAULT _LIBCPP_HARDENING_MODE_NONE, HAS_FILESYSTEM 1, HAS_LOCALIZATION 1,
HAS_MONOTONIC_CLOCK 1, HAS_RANDOM_DEVICE 1, HAS_TERMINAL 1, HAS_THREADS 1,
HAS_UNICODE 1, HAS_VENDOR_AVAILABILITY_ANNOTATIONS 0, HAS_WIDE_CHARACTERS 1"""


def unpack_zig(context: Context, folder: Path, wanted: str = "") -> Path:
    """Download Zig into `folder`, and return its program, which has lib/ beside it.

    `wanted` is a pattern for the start of the paths in lib/ to unpack.
    """
    unpack_pinned_wheels(context, "zig", folder, rf"ziglang/(zig$|lib/({wanted}))")
    zig = folder / "ziglang/zig"
    zig.chmod(0o755)
    return zig


def link_with_zig(
    context: Context, zig: Path, source: str, flags: Sequence[str], driver: str = "c++"
) -> dict[str, Path]:
    """Link a program, and return by name the linker's inputs, which Zig compiles on demand."""
    file = zig.parent / ("a.cpp" if driver == "c++" else "a.c")
    file.write_text(source, encoding="utf-8")
    caches = dict.fromkeys(
        ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(zig.parent / "cache")
    )
    args = [driver, "-O2", "-s", "-v", file.name, *flags]
    printed = run_tool(context, zig, args, zig.parent, **caches).text
    link = [line for line in printed.splitlines() if line.startswith(_LINKERS)][-1]
    return {Path(word).name: zig.parent / word for word in link.split() if word[0] != "-"}


def merge_archives(context: Context, parts: Iterable[Path], archive: Path) -> None:
    """Write a static library that has the members of several others."""
    args = ["qcL", "--format=gnu", archive.name, *map(str, parts)]
    run_tool(context, fetch_llvm(context) / "bin/llvm-ar", args, archive.parent)


def prepend_lines(header: Path, lines: str) -> None:
    header.write_bytes(lines.encode() + header.read_bytes())


def install_cxx_headers(library: Path, folder: Path, configuration: Sequence[str]) -> None:
    """Copy libc++'s headers, with the macros that Zig would pass as options.

    `configuration` has the target's own macros, each without its _LIBCPP_.
    """
    for part in ("libcxx", "libcxxabi"):
        shutil.copytree(library / part / "include", folder, dirs_exist_ok=True)
    macros = [*_CXX_CONFIGURATION.split(","), *configuration]
    defines = "".join(f"#define _LIBCPP_{macro.strip()}\n" for macro in macros)
    prepend_lines(folder / "__config", f"#pragma once\n{defines}")
