"""A MinGW-w64 sysroot for ARM64, which conda-forge lacks, from the runtimes that Zig compiles.

Its libraries get the names of GCC's, so that clang is called as for x86-64. The C++ library
is LLVM's.
"""

from __future__ import annotations

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from portwright.host.context import Context
from portwright.toolchain.llvm import run_tool
from portwright.toolchain.mingw.toolchain import MingwToolchain
from portwright.toolchain.zig import (
    EMPTY_ARCHIVE,
    install_cxx_headers,
    link_with_zig,
    merge_archives,
    prepend_lines,
    unpack_zig,
)

CACHE_VERSION = "2"
"""Raise this when a change here alters the sysroot."""
# For each start-up object: Zig's name for it, and the source and flags of a link that makes Zig
# compile it.
_STARTUP_OBJECTS = {
    "crt2.o": ("crt2.obj", "int main() {}", []),
    "crt2u.o": ("crt2.obj", "int wmain() { return 0; }", ["-municode"]),
    "dllcrt2.o": ("dllcrt2.obj", "", ["-shared"]),
}
# For each library of GCC's, a pattern of Zig's libraries that are merged into it.
_ARCHIVES = {
    # The C runtime's imports come before the compiler's own copies of the same functions.
    "mingw32": r"libmingw32|api-ms-win-crt-.*",
    "gcc": r"compiler_rt|zigc",
    "gcc_eh": r"unwind",
    "stdc++": r"c\+\+(abi)?",
}
# Libraries that clang or projects link by name, and that need no content here.
_EMPTY_LIBRARIES = (
    "mingwex",
    "moldname",
    "msvcrt",
    "ucrt",
    "m",
    "pthread",
    "winpthread",
    "uuid",
    "omp",
    "ssp",
)
_OTHER_NAMES = {"synchronization": "api-ms-win-core-synch-l1-2-0"}


def _install_headers(library: Path, include: Path) -> None:
    """Copy MinGW's and libc++'s headers, with the macros that Zig would pass as options."""
    shutil.copytree(library / "libc/include/any-windows-any", include)
    install_cxx_headers(library, include / "c++", ["HAS_MUSL_LIBC 0"])
    version = "#ifndef __MSVCRT_VERSION__\n#define __MSVCRT_VERSION__ 0xE00\n#endif\n"
    prepend_lines(include / "_mingw.h", version)


def _compile_runtimes(context: Context, zig: Path, toolchain: MingwToolchain) -> None:
    """Have Zig link empty programs, and collect the runtimes that it compiles for them."""
    lib = toolchain.sysroot / "lib"
    llvm = toolchain.llvm
    zig_target = toolchain.spec.triple.replace("w64-mingw32", "windows-gnu")
    libraries: dict[str, Path] = {}
    for name, (zig_name, source, flags) in _STARTUP_OBJECTS.items():
        inputs = link_with_zig(context, zig, source, ["-target", zig_target, *flags])
        shutil.copy(inputs[zig_name], lib / name)
        if not libraries:
            libraries = {path.stem: path for path in inputs.values() if path.suffix == ".lib"}
    for name, pattern in _ARCHIVES.items():
        parts = [path for stem, path in libraries.items() if re.fullmatch(pattern, stem)]
        merge_archives(context, parts, lib / f"lib{name}.a")
    # MinGW has its own, and this one would ask for glibc's.
    run_tool(context, llvm / "bin/llvm-ar", ["d", "libstdc++.a", "cxa_thread_atexit.obj"], lib)


def _make_import_libraries(context: Context, mingw: Path, toolchain: MingwToolchain) -> None:
    """Make an import library from each of MinGW's .def files, except those of C runtimes."""
    lib = toolchain.sysroot / "lib"
    llvm = toolchain.llvm

    def make(file: Path) -> None:
        name = file.name.removesuffix(".in").removesuffix(".def")
        if file.suffix == ".in":
            flags = [
                f"--target={toolchain.spec.triple}",
                f"-I{mingw / 'def-include'}",
                "-E",
                "-P",
                "-xc",
            ]
            run_tool(
                context, llvm / "bin/clang", [*flags, str(file), "-o", f"{name}.def"], file.parent
            )
        exports = file.with_name(f"{name}.def")
        # Some lists also serve 32-bit x86, whose names end in the size of their arguments.
        exports.write_bytes(re.sub(rb"(?<=\w)@\d+\b", b"", exports.read_bytes()))
        dlltool = ["-m", toolchain.facts.dlltool_machine, "-d", str(exports), "-l", f"lib{name}.a"]
        run_tool(context, llvm / "bin/llvm-dlltool", dlltool, lib)

    runtimes = re.compile(r"api-ms-win-crt|msvc|ucrt|vcruntime")
    files = [f for f in (mingw / "lib-common").glob("*.def*") if not runtimes.match(f.name)]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(make, files))


def install_sysroot(context: Context, toolchain: MingwToolchain) -> None:
    """Download Zig, and fill the toolchain's sysroot from it."""
    folder = toolchain.sysroot
    zig = unpack_zig(context, folder.with_name("zig"))
    lib = folder / "lib"
    lib.mkdir()
    context.step(f"Compiling the runtimes for {toolchain.platform}, which takes some minutes, once")
    _compile_runtimes(context, zig, toolchain)
    _install_headers(zig.parent / "lib", folder / "include")
    _make_import_libraries(context, zig.parent / "lib/libc/mingw", toolchain)
    for name in _EMPTY_LIBRARIES:
        (lib / f"lib{name}.a").write_bytes(EMPTY_ARCHIVE)
    for name, other in _OTHER_NAMES.items():
        (lib / f"lib{name}.a").symlink_to(f"lib{other}.a")
    for name in ("crtbegin.o", "crtend.o"):
        empty = [f"--target={toolchain.spec.triple}", "-c", "-xc", os.devnull, "-o", name]
        run_tool(context, toolchain.llvm / "bin/clang", empty, lib)
