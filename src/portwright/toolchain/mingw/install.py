"""Installing the MinGW toolchain into the cache, and compiling Portwright's own programs."""

from __future__ import annotations

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.model.platform import Platform
from portwright.model.platform_table import PlatformSpec
from portwright.toolchain.llvm import fetch_llvm, run_tool
from portwright.toolchain.mingw import zig_sysroot
from portwright.toolchain.mingw.dialect_headers import write_dialect_headers
from portwright.toolchain.mingw.header_patches import (
    make_intrinsics_optional,
    use_native_thread_locals,
)
from portwright.toolchain.mingw.long_double import narrow_long_double
from portwright.toolchain.mingw.symbols import hide_symbols
from portwright.toolchain.mingw.toolchain import SUPPORT_LIBRARY, MingwToolchain
from portwright.toolchain.mingw.zig_clang import fetch_zig_clang
from portwright.toolchain.patching import patch_file, patch_mismatch
from portwright.toolchain.pins import entry_name, is_pinned, unpack_pinned

CACHE_VERSION = "5"
"""Raise this when a change here alters what is unpacked."""
WIN_AMD64 = Platform("Windows", "win_amd64")
_COMPLEX = Path(__file__).parent / "on_target/complex.c"
_SUPPORT_SOURCES = (
    Path(__file__).parent / "on_target/msvc_support.c",
    Path(__file__).parent / "on_target/fenv.c",
    _COMPLEX,
)
_OPENMP = {
    "Library/bin/libomp.dll": "bin/libomp.dll",
    "Library/lib/libomp.lib": "lib/libomp.dll.a",  # the name by which clang asks for it
    "Library/include/omp.h": "include/omp.h",
}


def _path_in_sysroot(member: str) -> str | None:
    """Return where a conda package's file goes in the sysroot, or None to skip it."""
    # The C++ and thread runtimes are linked statically: a wheel then needs no DLL of MinGW's.
    if re.search(r"/(libstdc\+\+|lib(win)?pthread)\.dll\.a$|/libgcc_s\.a$", member):
        return None
    if inside := re.search(r"/sysroot/usr/((?:include|lib)/.+)", member):
        return inside[1]
    if inside := re.match(
        r"lib/gcc/\w+-w64-mingw32/[\d.]+/(include/c\+\+/.+|[^/]+\.[ao])$", member
    ):
        return inside[1] if "/" in inside[1] else f"lib/{inside[1]}"
    return None


def _add_member(context: Context, toolchain: MingwToolchain, library: Path, source: Path) -> None:
    """Compile a source, and add it to a static library."""
    member = f"{source.stem}.o"
    args = ["-ffunction-sections", "-c", str(source), f"-o{member}"]
    toolchain.compile_own(context, args, library.parent)
    ar_args = ["qcs", library.name, member]
    if toolchain.zig:
        run_tool(context, toolchain.zig.program, ["ar", *ar_args], library.parent)
    else:
        run_tool(context, toolchain.program("llvm-ar"), ar_args, library.parent)


def _hide_replaced_functions(sysroot: Path) -> None:
    """Hide the runtime's versions of the functions that Portwright replaces.

    Ours then win even where a project names one of these libraries first, and never clash with a
    copy that is linked for the sake of its neighbours.
    """
    complex_functions = re.findall(r"(?m)^PROVIDE\((\w+)", _COMPLEX.read_text("utf-8"))
    required = {*complex_functions, "feraiseexcept"}
    names = {*required, *(name + suffix for name in complex_functions for suffix in "fl")}
    hidden = set[str]()
    for library in ("mingwex", "ucrt", "ucrtbase", "msvcrt"):
        hidden |= hide_symbols(sysroot / f"lib/lib{library}.a", names)
    if missed := required - hidden:
        raise patch_mismatch(sysroot / "lib/libmingwex.a", f"replace {min(missed)}")
    # In a DLL, libstdc++'s crashes at exit once the main thread has used a thread_local object with
    # a destructor. MinGW's own is then linked in its place.
    if not hide_symbols(sysroot / "lib/libstdc++.a", {"__cxa_thread_atexit"}):
        raise patch_mismatch(sysroot / "lib/libstdc++.a", "replace __cxa_thread_atexit")


def _unpack_conda_sysroot(context: Context, toolchain: MingwToolchain) -> None:
    folder = toolchain.sysroot
    unpack_pinned(context, f"sysroot-{toolchain.spec.name}", folder, _path_in_sysroot)
    _hide_replaced_functions(folder)
    use_native_thread_locals(folder)
    make_intrinsics_optional(folder)
    source = folder.parent / "long_double.s"
    for library, aliases in narrow_long_double(folder).items():
        source.write_text(aliases, "ascii")
        _add_member(context, toolchain, library, source)


def _install_sysroot(context: Context, toolchain: MingwToolchain) -> None:
    """Fill a new sysroot, and add Portwright's own library and headers."""
    folder = toolchain.sysroot
    if toolchain.facts.sysroot == "zig":
        zig_sysroot.install_sysroot(context, toolchain)
    else:
        _unpack_conda_sysroot(context, toolchain)
    # A default in the header, unlike -D, leaves projects free to set their own.
    patch_file(
        folder / "include/_mingw.h",
        rb"(define _WIN32_WINNT) \w+",
        rb"\1 0x0A00",
        "target Windows 10",
    )
    shutil.copy(folder / "lib/libgcc_eh.a", folder / "lib/libgcc_s.a")
    for source in _SUPPORT_SOURCES:
        _add_member(context, toolchain, folder / "lib" / SUPPORT_LIBRARY, source)
    write_dialect_headers(toolchain, folder / "msvc-dialect", restore_gcc=False)


def _sysroot_entry_name(toolchain: MingwToolchain) -> str:
    group = f"sysroot-{toolchain.spec.name}"
    recipe = digest(CACHE_VERSION, toolchain.llvm.name, *map(Path.read_bytes, _SUPPORT_SOURCES))
    if toolchain.facts.sysroot == "zig":
        return f"{group}-{digest(entry_name('zig', zig_sysroot.CACHE_VERSION, recipe))}"
    return entry_name(group, recipe)


def fetch_openmp(context: Context, spec: PlatformSpec) -> list[Path]:
    """Download LLVM's OpenMP runtime, which serves both ABIs, and list its prefix."""
    group = f"openmp-{spec.name}"
    if not is_pinned(group):  # OpenMP then comes through the `libraries` setting
        return []

    def fill(folder: Path) -> None:
        unpack_pinned(context, group, folder, _OPENMP.get)

    return [context.cache.ensure("tools", entry_name(group, *_OPENMP.values()), fill)]


def fetch_mingw_toolchain(context: Context, platform: Platform = WIN_AMD64) -> MingwToolchain:
    """Download clang, the sysroot and OpenMP for Windows. On Windows, clang comes from Zig."""
    zig = fetch_zig_clang(context) if sys.platform == "win32" else None
    llvm = zig.folder if zig else fetch_llvm(context)
    bare = MingwToolchain(platform, llvm, Path(), zig=zig)

    def fill_sysroot(folder: Path) -> None:
        _install_sysroot(context, replace(bare, sysroot=folder))

    sysroot = context.cache.ensure("tools", _sysroot_entry_name(bare), fill_sysroot)
    openmp = () if zig else fetch_openmp(context, bare.spec)
    return replace(bare, sysroot=sysroot, runtime_prefixes=openmp)


def compile_helper(
    context: Context, source: Path, name: str, *flags: str, platform: str = "win_amd64"
) -> Path:
    """Compile one of Portwright's own small Windows programs, once, and return its path."""

    def fill(folder: Path) -> None:
        toolchain = fetch_mingw_toolchain(context, Platform.parse(platform))
        toolchain.compile_own(context, ["-s", str(source), *flags, "-o", name], folder)

    key = digest(source.read_bytes(), *flags, platform)
    return context.cache.ensure("tools", f"{source.stem}-{key}", fill) / name
