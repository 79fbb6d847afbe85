"""The runtimes that instrumented code calls: LLVM's from conda-forge, and one of Portwright's."""

from __future__ import annotations

import re
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.model.platform_table import PlatformSpec
from portwright.toolchain.base import Toolchain
from portwright.toolchain.llvm import fetch_llvm, run_tool
from portwright.toolchain.pins import entry_name, unpack_pinned

CACHE_VERSION = "1"
"""Raise this when a change here alters what is unpacked."""
_UNDEFINED = Path(__file__).parent / "on_target/undefined.c"
_AS_IT_IS = re.compile(
    r"lib/linux/libclang_rt\.(asan-\w+\.so|(asan_static|asan-preinit|profile)-\w+\.a)"
    r"|lib/windows/clang_rt\.asan_dynamic-\w+\.dll"
)
_FOR_MSVC = re.compile(
    r"lib/windows/(clang_rt\.(asan_dynamic|asan_dynamic_runtime_thunk|profile)-\w+)\.lib"
)


def _path_in_entry(member: str) -> str | None:
    """Return where a conda package's file goes, under the name by which clang looks for it."""
    inside = re.sub(r"^lib/clang/\d+/", "", member)
    if library := _FOR_MSVC.fullmatch(inside):
        suffix = ".dll.a" if library[2] == "asan_dynamic" else ".a"
        return f"lib/windows/lib{library[1]}{suffix}"
    if inside.startswith("include/sanitizer/"):
        return inside.replace("include", "headers", 1)
    return inside if _AS_IT_IS.fullmatch(inside) else None


def fetch_compiler_rt(context: Context, spec: PlatformSpec) -> Path:
    """Download LLVM's runtimes for ASan and coverage, and return a resource folder for clang."""
    group = f"compiler-rt-{spec.name}"
    llvm = fetch_llvm(context)

    def fill(folder: Path) -> None:
        unpack_pinned(context, group, folder, _path_in_entry)
        (headers,) = llvm.glob("lib/clang/*/include")
        (folder / "include").symlink_to(Path("..", headers.relative_to(llvm.parent)))
        # Microsoft's headers define these in every object, and MinGW has them in a library.
        renamed = [f"--redefine-sym={name}=__profile_{name}" for name in ("fprintf", "snprintf")]
        for library in folder.glob("lib/windows/*profile*"):
            run_tool(context, llvm / "bin/llvm-objcopy", [*renamed, str(library)], folder)

    return context.cache.ensure("tools", entry_name(group, CACHE_VERSION, llvm.name), fill)


def asan_library(context: Context, spec: PlatformSpec) -> Path:
    """Download ASan's shared library, and return its path."""
    files = fetch_compiler_rt(context, spec).glob("lib/*/*asan*")
    return next(file for file in files if file.suffix in (".so", ".dll"))


def compile_undefined_runtime(context: Context, toolchain: Toolchain) -> Path:
    """Compile undefined.c, once for each toolchain, and return the static library."""
    flags = [*toolchain.flags.target, *toolchain.flags.compile, "-O2", "-w"]

    def fill(folder: Path) -> None:
        programs = toolchain.llvm / "bin"
        run_tool(context, programs / "clang", [*flags, "-c", str(_UNDEFINED)], folder)
        run_tool(context, programs / "llvm-ar", ["rcs", "libundefined.a", "undefined.o"], folder)

    key = digest(_UNDEFINED.read_bytes(), toolchain.llvm.name, *flags)
    return context.cache.ensure("tools", f"undefined-{key}", fill) / "libundefined.a"
