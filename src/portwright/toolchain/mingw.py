"""clang and the MinGW-w64 sysroot, which make programs for Microsoft's Universal C Runtime."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.host.cache import digest
from portwright.host.context import Host
from portwright.host.process import Completed
from portwright.toolchain import mingw_arm64
from portwright.toolchain.llvm import fetch_llvm, run_tool
from portwright.toolchain.long_double import narrow_long_double
from portwright.toolchain.pins import entry_name, unpack_pinned
from portwright.toolchain.symbols import hide_symbols
from portwright.toolchain.zig import Run, Zig, fetch_zig

_X86_64 = "x86_64-w64-mingw32"
LAYOUT = "2"
"""Raise this when a change here alters what is unpacked."""
_EXTRA_HEADERS = Path(__file__).parent / "on_target/include"
_COMPLEX = Path(__file__).parent / "on_target/complex.c"
_SUPPORT = (Path(__file__).parent / "on_target/msvc_support.c", _COMPLEX)
_OPENMP = {
    "Library/bin/libomp.dll": "bin/libomp.dll",
    "Library/lib/libomp.lib": "lib/libomp.dll.a",  # the name by which clang asks for it
    "Library/include/omp.h": "include/omp.h",
}
_HIDE_MSC_VER = """\
#pragma push_macro("_MSC_VER")
#undef _MSC_VER
#include_next <{}>
#pragma pop_macro("_MSC_VER")
"""


@dataclass(frozen=True)
class Toolchain:
    llvm: Path
    sysroot: Path
    openmp: Path | None
    triple: str
    zig: Zig | None = None
    """On a Windows machine, where `llvm` is its folder."""

    @property
    def is_arm(self) -> bool:
        return self.triple != _X86_64

    def moved(self, move: Callable[[Path], Path]) -> Toolchain:
        return Toolchain(
            move(self.llvm), move(self.sysroot), self.openmp and move(self.openmp), self.triple
        )

    def clang(self, run: Run, args: Sequence[str], *, cxx: bool, links: bool) -> Completed:
        if self.zig:
            return self.zig.clang(run, args, cxx=cxx, links=links)
        return run(self.program("clang++" if cxx else "clang"), list(args))

    def make(self, host: Host, args: Sequence[str], folder: Path) -> None:
        """Compile something of Portwright's own."""

        def run(program: Path, words: list[str]) -> Completed:
            return run_tool(host, program, words, folder)

        flags = [*self.driver_flags, *self.code_flags, "-fuse-ld=lld", "-O2", "-w"]
        self.clang(run, [*flags, *args], cxx=False, links="-c" not in args)

    def program(self, name: str) -> Path:
        return self.llvm / "bin" / name

    @property
    def driver_flags(self) -> list[str]:
        return ["--no-default-config", f"--target={self.triple}", f"--sysroot={self.sysroot}"]

    @property
    def code_flags(self) -> list[str]:
        """What the runtimes were built with, or were not."""
        if self.is_arm:
            return ["-Wl,-Xlink=-alternatename:__image_base__=__ImageBase"]
        # clang's driver would refuse the first for CUDA. std::call_once needs the second to link.
        return ["-Xclang", "-mlong-double-64", "-femulated-tls"]

    @property
    def prefixes(self) -> list[Path]:
        return [self.sysroot, *filter(None, [self.openmp])]

    @property
    def include_folders(self) -> list[Path]:
        return [*(prefix / "include" for prefix in self.prefixes), _EXTRA_HEADERS]

    @property
    def library_folders(self) -> list[Path]:
        return [prefix / "lib" for prefix in self.prefixes]

    @property
    def msvc_dialect_headers(self) -> Path:
        return self.sysroot / "msvc-dialect"


def _place_sysroot(member: str) -> str | None:
    # The C++ and thread runtimes are linked statically: a wheel then needs no DLL of MinGW's.
    if re.search(r"/(libstdc\+\+|lib(win)?pthread)\.dll\.a$|/libgcc_s\.a$", member):
        return None
    if inside := re.search(r"/sysroot/usr/((?:include|lib)/.+)", member):
        return inside[1]
    if inside := re.match(rf"lib/gcc/{_X86_64}/[\d.]+/(include/c\+\+/.+|[^/]+\.[ao])$", member):
        return inside[1] if "/" in inside[1] else f"lib/{inside[1]}"
    return None


def _add_member(host: Host, toolchain: Toolchain, library: Path, source: Path) -> None:
    member = f"{source.stem}.o"
    toolchain.make(host, ["-ffunction-sections", "-c", str(source), f"-o{member}"], library.parent)
    zig = toolchain.zig
    program, command = (zig.program, ["ar"]) if zig else (toolchain.program("llvm-ar"), [])
    run_tool(host, program, [*command, "qcs", library.name, member], library.parent)


def _hide_complex_functions(sysroot: Path) -> None:
    """Ours then win, even where a project names one of these libraries first."""
    ours = re.findall(r"(?m)^PROVIDE\((\w+)", _COMPLEX.read_text("utf-8"))
    names = {name + suffix for name in ours for suffix in ("", "f", "l")}
    for library in ("mingwex", "ucrt", "ucrtbase", "msvcrt"):
        hide_symbols(sysroot / f"lib/lib{library}.a", names)


def _install_sysroot(host: Host, toolchain: Toolchain) -> None:
    folder, llvm = toolchain.sysroot, toolchain.llvm
    if toolchain.is_arm:
        mingw_arm64.install_arm64(host, folder, llvm)
    else:
        unpack_pinned(host, "sysroot-win_amd64", folder, _place_sysroot)
        _hide_complex_functions(folder)
        for library, source in narrow_long_double(folder).items():
            (folder.parent / "long_double.s").write_text(source, "ascii")
            _add_member(host, toolchain, library, folder.parent / "long_double.s")
    # A default in the header, unlike -D, leaves projects free to set their own.
    header = folder / "include/_mingw.h"
    header.write_bytes(re.sub(rb"(define _WIN32_WINNT) \w+", rb"\1 0x0A00", header.read_bytes()))
    shutil.copy(folder / "lib/libgcc_eh.a", folder / "lib/libgcc_s.a")
    for member in _SUPPORT:
        _add_member(host, toolchain, folder / "lib/libmsvc_support.a", member)
    # In the MSVC dialect projects see _MSC_VER, but these headers would take wrong branches on it.
    for root in (folder / "include", folder / "include/c++", *llvm.glob("lib/**/include")):
        for path in filter(Path.is_file, [*root.glob("*"), *root.glob("sys/*")]):
            wrapper = folder / "msvc-dialect" / path.relative_to(root)
            wrapper.parent.mkdir(parents=True, exist_ok=True)
            wrapper.write_text(
                _HIDE_MSC_VER.format(path.relative_to(root).as_posix()), encoding="utf-8"
            )


def fetch_toolchain(host: Host, platform: str = "win_amd64") -> Toolchain:
    ensure, is_arm = host.cache.ensure, platform == "win_arm64"
    zig = fetch_zig(host) if sys.platform == "win32" else None
    llvm = zig.folder if zig else fetch_llvm(host)
    triple, pins = (mingw_arm64.TRIPLE, "zig") if is_arm else (_X86_64, "sysroot-win_amd64")
    sources = map(Path.read_bytes, _SUPPORT)
    name = entry_name(pins, LAYOUT + mingw_arm64.LAYOUT * is_arm, llvm.name, *sources)
    sysroot = ensure(
        "tools",
        name.replace("zig", "sysroot-win_arm64"),
        lambda to: _install_sysroot(host, Toolchain(llvm, to, None, triple, zig)),
    )
    if is_arm or zig:  # for ARM64, OpenMP comes through the `libraries` setting
        return Toolchain(llvm, sysroot, None, triple, zig)
    openmp = ensure(
        "tools",
        entry_name("openmp-win_amd64", *_OPENMP.values()),
        lambda to: unpack_pinned(host, "openmp-win_amd64", to, _OPENMP.get),
    )
    return Toolchain(llvm, sysroot, openmp, triple)


def compile_helper(
    host: Host, source: Path, name: str, *flags: str, platform: str = "win_amd64"
) -> Path:
    """Compile one of Portwright's own small Windows programs, once."""

    def fill(folder: Path) -> None:
        fetch_toolchain(host, platform).make(host, ["-s", str(source), *flags, "-o", name], folder)

    key = digest(source.read_bytes(), *flags, platform)
    return host.cache.ensure("tools", f"{source.stem}-{key}", fill) / name
