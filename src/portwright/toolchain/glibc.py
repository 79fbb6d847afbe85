"""The toolchain for manylinux: clang, with glibc, the kernel's headers and GCC's runtimes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.host.context import Context
from portwright.model.platform import Platform
from portwright.model.platform_table import BUILD_MACHINE, PlatformSpec, spec_of
from portwright.toolchain.base import GCC_COMPATIBILITY, Flags
from portwright.toolchain.llvm import fetch_llvm
from portwright.toolchain.pins import entry_name, is_pinned, unpack_pinned

CACHE_VERSION = "1"
"""Raise this when a change here alters what is unpacked."""
_GCC = "usr/lib64/gcc"
_OPENMP = {"lib/libomp.so": "lib/libomp.so", "include/omp.h": "include/omp.h"}
# A wheel can't rely on a libstdc++ this new, so it links its own. Other modules in the process
# must not bind to that copy.
_HIDDEN_RUNTIMES = "libstdc++.a:libgcc.a:libgcc_eh.a"
GNU_LINK = (
    "-fuse-ld=lld",
    "-static-libgcc",
    f"-Wl,--exclude-libs={_HIDDEN_RUNTIMES}",
    "-Wl,--undefined-version",  # GNU ld allows it, and version scripts rely on that
    "-Wl,-z,noexecstack",
)
"""The flags of every link for Linux."""


@dataclass(frozen=True)
class GlibcToolchain:
    """The `Toolchain` for manylinux."""

    platform: Platform
    llvm: Path
    sysroot: Path
    runtime_prefixes: Sequence[Path] = ()

    @property
    def spec(self) -> PlatformSpec:
        return spec_of(self.platform)

    @property
    def flags(self) -> Flags:
        gcc = self.sysroot / _GCC
        return Flags(
            target=[
                "--no-default-config",
                f"--target={self.spec.triple}",
                f"--sysroot={self.sysroot}",
                f"--gcc-toolchain={gcc}",
                "-fPIC",
            ],
            compile=[*GCC_COMPATIBILITY, f"-stdlib++-isystem{gcc}/include/c++"],
            link=[f"-B{gcc}", f"-L{gcc}", *GNU_LINK],
            # Before glibc 2.34 these are libraries of their own, which newer projects forget.
            libraries=["-Wl,--as-needed", "-lpthread", "-ldl", "-lrt", "-lm"],
        )

    def script_flags(self, folder: Path) -> Flags:
        return Flags()


def _path_in_sysroot(member: str) -> str | None:
    """Return where a conda package's file goes in the sysroot, or None to skip it."""
    if inside := re.fullmatch(r"[^/]+/sysroot/((?:usr/)?(?:include|lib|lib64)(?:/.+)?)", member):
        return None if "/locale/" in member else inside[1]
    if inside := re.fullmatch(r"lib/gcc/[^/]+/[\d.]+/(include/c\+\+/.+|[^/]+\.[ao])", member):
        # The headers for one machine are in a folder with conda-forge's name for it.
        return f"{_GCC}/" + re.sub(r"/\w+-conda-linux-gnu/", "/", inside[1])
    return None


def fetch_sysroot(context: Context, platform: Platform) -> Path:
    """Download the glibc, kernel headers and GCC runtimes of a manylinux tag."""
    group = f"sysroot-{platform}"

    def fill(folder: Path) -> None:
        unpack_pinned(context, group, folder, _path_in_sysroot)
        (folder / _GCC / "libgcc_s.so").write_text("INPUT(-lgcc_eh -lgcc)\n")  # Rust asks for it

    return context.cache.ensure("tools", entry_name(group, CACHE_VERSION), fill)


def fetch_gcc_runtime(context: Context, platform: Platform) -> Path:
    """Download the libgcc_s and libstdc++ that every manylinux system has, and a sysroot lacks."""
    group = f"gcc-runtime-{spec_of(platform).name}"

    def path_in_entry(member: str) -> str | None:
        return member[4:] if re.fullmatch(r"lib/lib(gcc_s|stdc\+\+)\.so[.\d]+", member) else None

    return context.cache.ensure(
        "tools", entry_name(group), lambda to: unpack_pinned(context, group, to, path_in_entry)
    )


def _fetch_openmp(context: Context, platform: Platform) -> list[Path]:
    """Fetch LLVM's OpenMP if it is pinned. Otherwise it comes through the `libraries` setting."""
    group = f"openmp-{spec_of(platform).name}"
    if not is_pinned(group):
        return []

    def fill(folder: Path) -> None:
        unpack_pinned(context, group, folder, _OPENMP.get)

    return [context.cache.ensure("tools", entry_name(group, *_OPENMP.values()), fill)]


def fetch_glibc_toolchain(context: Context, platform: Platform) -> GlibcToolchain:
    """Download clang, the platform's sysroot and OpenMP."""
    sysroot = fetch_sysroot(context, platform)
    return GlibcToolchain(platform, fetch_llvm(context), sysroot, _fetch_openmp(context, platform))


def fetch_native_toolchain(context: Context) -> GlibcToolchain:
    """Fetch the toolchain whose programs run on any machine that Portwright builds on."""
    oldest = min(map(Platform.parse, BUILD_MACHINE.tags), key=lambda each: each.version or ())
    return GlibcToolchain(oldest, fetch_llvm(context), fetch_sysroot(context, oldest))
