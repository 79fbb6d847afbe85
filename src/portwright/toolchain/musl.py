"""The toolchain for musllinux: clang, with musl and LLVM's C++ library as Zig compiles them."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.host.context import Context
from portwright.model.platform import Platform
from portwright.model.platform_table import PLATFORM_TABLE, PlatformSpec, spec_of
from portwright.toolchain.base import GCC_COMPATIBILITY, Flags
from portwright.toolchain.glibc import GNU_LINK
from portwright.toolchain.llvm import fetch_llvm, patch_elf, run_tool
from portwright.toolchain.pins import entry_name, pinned, unpack_pinned
from portwright.toolchain.zig import (
    EMPTY_ARCHIVE,
    install_cxx_headers,
    link_with_zig,
    merge_archives,
    unpack_zig,
)

CACHE_VERSION = "1"
"""Raise this when a change here alters the sysroot."""
_ZIG_PARTS = r"(?!docs|libtsan|libc/(include/(?!.*(linux|musl))|glibc|mingw|\w+bsd|wasi))"
_PROGRAM = "int main() {}"
# For each start-up object, the flags of a link that makes Zig compile it.
_STARTUP_OBJECTS = {
    "Scrt1.o": ["-dynamic", "-fPIC", "-pie"],
    "rcrt1.o": ["-static", "-fPIC", "-pie"],
    "crt1.o": ["-static", "-fPIC", "-no-pie"],
}
# They get the names of GCC's libraries, which clang and projects ask for.
_ARCHIVES = {
    "libc.a": ("libc.a", "libzigc.a", "libcompiler_rt.a"),
    "libgcc_eh.a": ("libunwind.a",),
    "libstdc++.a": ("libc++.a", "libc++abi.a"),
}
# What these have elsewhere is in libc, in libc++, or inline.
_EMPTY_LIBRARIES = (
    *("m", "pthread", "dl", "rt", "util", "crypt", "resolv", "xnet"),
    *("c++abi", "stdc++fs", "atomic"),
)
_LINKER_SCRIPTS = {
    "libc++.a": "-lstdc++",
    "libgcc_s.so": "-lgcc_eh -lgcc",  # Rust asks for this and the next
    "libunwind.a": "-lgcc_eh",
}
# Each binary has its own copy of the C++ library, so types have to be compared by their names, as
# libstdc++ does. Otherwise one library could not catch the std::exception of another.
_CXX_CONFIGURATION = ("HAS_MUSL_LIBC 1", "TYPEINFO_COMPARISON_IMPLEMENTATION 2")
_COMPARES_TYPES = "private_typeinfo"


@dataclass(frozen=True)
class MuslToolchain:
    """The `Toolchain` for musllinux."""

    platform: Platform
    llvm: Path
    sysroot: Path
    runtime_prefixes: Sequence[Path] = ()

    @property
    def spec(self) -> PlatformSpec:
        return spec_of(self.platform)

    @property
    def flags(self) -> Flags:
        lib = self.sysroot / "usr/lib"
        return Flags(
            target=[
                "--no-default-config",
                f"--target={self.spec.triple}",
                f"--sysroot={self.sysroot}",
                f"--gcc-toolchain={lib}",
                "-fPIC",
            ],
            compile=[*GCC_COMPATIBILITY, f"-stdlib++-isystem{self.sysroot}/usr/include/c++"],
            link=[f"-B{lib}", *GNU_LINK],
        )

    def script_flags(self, folder: Path) -> Flags:
        return Flags()


def libc_name(platform: Platform) -> str:
    """Return the name by which Alpine's binaries, and so musllinux wheels, ask for musl."""
    return f"libc.musl-{platform.arch}.so.1"


def _install_headers(library: Path, include: Path, arch: str) -> None:
    kernel_arch = "x86" if arch == "x86_64" else arch
    for part in ("any-linux-any", f"{kernel_arch}-linux-any", "generic-musl", f"{arch}-linux-musl"):
        shutil.copytree(library / "libc/include" / part, include, dirs_exist_ok=True)
    for header in include.glob("*.h"):
        # C++ that was written for glibc may use NULL as a number, as its own definition allows.
        header.write_bytes(header.read_bytes().replace(b"NULL nullptr", b"NULL __null"))
    install_cxx_headers(library, include / "c++", _CXX_CONFIGURATION)


def _compile_runtimes(context: Context, zig: Path, toolchain: MuslToolchain) -> None:
    """Have Zig link empty programs, and collect the runtimes that it compiles for them."""
    lib = toolchain.sysroot / "usr/lib"
    target = ["-target", f"{toolchain.platform.arch}-linux-musl"]
    inputs: dict[str, Path] = {}
    for name, flags in _STARTUP_OBJECTS.items():
        inputs = link_with_zig(context, zig, _PROGRAM, [*target, *flags]) | inputs
        shutil.copy(inputs[name], lib)
    for name, parts in _ARCHIVES.items():
        merge_archives(context, [inputs[part] for part in parts], lib / name)
    shutil.copy(inputs["libc.so"], lib)  # it has only musl's symbols, and none of its code
    patch_elf(context, lib / "libc.so", "--set-soname", libc_name(toolchain.platform))


def _compile_own_objects(context: Context, library: Path, toolchain: MuslToolchain) -> None:
    lib = toolchain.sysroot / "usr/lib"
    tools = toolchain.llvm / "bin"
    flags = [*toolchain.flags.target, *toolchain.flags.compile, "-O2", "-c"]
    for name in ("crti.o", "crtn.o"):  # clang links them, and nothing uses what musl's have
        run_tool(context, tools / "clang", [*flags, "-xc", "/dev/null", "-o", name], lib)
    # The one function that GCC's arithmetic calls by a name of glibc's own.
    run_tool(
        context, tools / "llvm-objcopy", ["--redefine-sym=__getauxval=getauxval", "libgcc.a"], lib
    )
    sources = library / "libcxxabi/src"
    own = ["-std=c++23", "-DNDEBUG", "-D_LIBCXXABI_BUILDING_LIBRARY", f"{_COMPARES_TYPES}.cpp"]
    run_tool(context, tools / "clang++", [*flags, *own], sources)
    replacing = ["r", str(lib / "libstdc++.a"), f"{_COMPARES_TYPES}.o"]
    run_tool(context, tools / "llvm-ar", replacing, sources)


def _gcc_file(member: str) -> str | None:
    """Choose GCC's start-up objects and arithmetic. Zig's would replace musl's own mathematics."""
    found = re.fullmatch(r"lib/gcc/[^/]+/[\d.]+/(crt\w+\.o|libgcc\.a)", member)
    return f"usr/lib/{found[1]}" if found else None


def fetch_musl_toolchain(context: Context, platform: Platform) -> MuslToolchain:
    """Download clang and Zig, and make the platform's sysroot."""
    llvm = fetch_llvm(context)
    gcc_group = f"sysroot-{PLATFORM_TABLE[str(spec_of(platform).glibc_row)].tags[0]}"

    def fill(folder: Path) -> None:
        toolchain = MuslToolchain(platform, llvm, folder)
        unpack_pinned(context, gcc_group, folder, _gcc_file, only="libgcc-devel")
        zig = unpack_zig(context, folder.with_name("zig"), _ZIG_PARTS)
        context.step(f"Compiling the runtimes for {platform}, which takes a minute or two, once")
        _compile_runtimes(context, zig, toolchain)
        _install_headers(zig.parent / "lib", folder / "usr/include", platform.arch)
        _compile_own_objects(context, zig.parent / "lib", toolchain)
        for name in _EMPTY_LIBRARIES:
            (folder / f"usr/lib/lib{name}.a").write_bytes(EMPTY_ARCHIVE)
        for name, libraries in _LINKER_SCRIPTS.items():
            (folder / "usr/lib" / name).write_text(f"INPUT({libraries})\n", encoding="utf-8")

    recipe = entry_name("zig", CACHE_VERSION, *pinned(gcc_group).values())
    sysroot = context.cache.ensure("tools", f"sysroot-{platform}-{recipe}", fill)
    return MuslToolchain(platform, llvm, sysroot)
