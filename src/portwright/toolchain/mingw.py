"""clang and the MinGW-w64 sysroot, which make programs for Microsoft's Universal C Runtime."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from portwright.host.cache import digest
from portwright.host.context import Host, disk_full
from portwright.host.process import capture, last_lines
from portwright.model.findings import Failure
from portwright.toolchain.pins import entry_name, unpack_pinned

TRIPLE = "x86_64-w64-mingw32"
LAYOUT = "1"
"""Raise this when a change here alters what is unpacked."""
BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump", "dlltool", "windres")
_EXTRA_HEADERS = Path(__file__).parent / "on_target/include"
_SUPPORT = Path(__file__).parent / "on_target/msvc_support.c"
_PROGRAM = re.compile(rf"bin/(clang|lld|pkgconf|llvm-(?:{'|'.join(BINUTILS)}|lib|ml64))(?:-\d+)?")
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
    openmp: Path

    def program(self, name: str) -> Path:
        return self.llvm / "bin" / name

    @property
    def driver_flags(self) -> list[str]:
        return ["--no-default-config", f"--target={TRIPLE}", f"--sysroot={self.sysroot}"]

    @property
    def include_folders(self) -> list[Path]:
        return [self.sysroot / "include", self.openmp / "include", _EXTRA_HEADERS]

    @property
    def library_folders(self) -> list[Path]:
        return [self.sysroot / "lib", self.openmp / "lib"]

    @property
    def msvc_dialect_headers(self) -> Path:
        return self.sysroot / "msvc-dialect"


def _place_llvm(member: str) -> str | None:
    if program := _PROGRAM.fullmatch(member):
        return f"bin/{program[1]}"
    return member if re.match(r"lib/([^/]+\.so[\d.]*$|clang/)", member) else None


def _install_llvm(host: Host, folder: Path) -> None:
    unpack_pinned(host, "clang", folder, _place_llvm)
    for link, program in {"clang++": "clang", "ld.lld": "lld"}.items():
        (folder / "bin" / link).symlink_to(program)


def _place_sysroot(member: str) -> str | None:
    # The C++ and thread runtimes are linked statically: a wheel then needs no DLL of MinGW's.
    if re.search(r"/(libstdc\+\+|lib(win)?pthread)\.dll\.a$|/libgcc_s\.a$", member):
        return None
    if inside := re.search(r"/sysroot/usr/((?:include|lib)/.+)", member):
        return inside[1]
    if inside := re.match(rf"lib/gcc/{TRIPLE}/[\d.]+/(include/c\+\+/.+|[^/]+\.[ao])$", member):
        return inside[1] if "/" in inside[1] else f"lib/{inside[1]}"
    return None


def _run_tool(host: Host, program: Path, args: list[str], folder: Path) -> None:
    result = capture([program, *args], cwd=folder, env={"TMPDIR": str(folder.parent)})
    if "No space left on device" in result.text:
        raise disk_full(host.cache.home)
    if result.code:
        raise Failure(
            "broken-toolchain",
            f"The downloaded {program.name} does not work on this machine.",
            "Run `portwright cache clear` and try again. It needs glibc 2.17 or later.",
            excerpt=last_lines(result.text),
        )


def _install_sysroot(host: Host, folder: Path, llvm: Path) -> None:
    unpack_pinned(host, "sysroot-win_amd64", folder, _place_sysroot)
    # A default in the header, unlike -D, leaves projects free to set their own.
    header = folder / "include/_mingw.h"
    header.write_bytes(re.sub(rb"(define _WIN32_WINNT) \w+", rb"\1 0x0A00", header.read_bytes()))
    (folder / "lib/libgcc_s.a").symlink_to("libgcc_eh.a")
    flags = [f"--target={TRIPLE}", "-Iinclude", "-O2", "-ffunction-sections", "-c"]
    _run_tool(host, llvm / "bin/clang", [*flags, str(_SUPPORT), "-o", "lib/msvc_support.o"], folder)
    _run_tool(
        host, llvm / "bin/llvm-ar", ["rcs", "libmsvc_support.a", "msvc_support.o"], folder / "lib"
    )
    # In the MSVC dialect projects see _MSC_VER, but these headers would take wrong branches on it.
    for root in (folder / "include", folder / "include/c++", *llvm.glob("lib/clang/*/include")):
        for path in filter(Path.is_file, [*root.glob("*"), *root.glob("sys/*")]):
            wrapper = folder / "msvc-dialect" / path.relative_to(root)
            wrapper.parent.mkdir(parents=True, exist_ok=True)
            wrapper.write_text(_HIDE_MSC_VER.format(path.relative_to(root)), encoding="utf-8")


def fetch_toolchain(host: Host) -> Toolchain:
    ensure = host.cache.ensure
    llvm = ensure("tools", entry_name("clang", LAYOUT), lambda to: _install_llvm(host, to))
    sysroot = ensure(
        "tools",
        entry_name("sysroot-win_amd64", LAYOUT, llvm.name, _SUPPORT.read_bytes()),
        lambda to: _install_sysroot(host, to, llvm),
    )
    openmp = ensure(
        "tools",
        entry_name("openmp-win_amd64", *_OPENMP.values()),
        lambda to: unpack_pinned(host, "openmp-win_amd64", to, _OPENMP.get),
    )
    return Toolchain(llvm, sysroot, openmp)


def compile_helper(host: Host, source: Path, name: str, *flags: str) -> Path:
    """Compile one of Portwright's own small Windows programs, once."""

    def fill(folder: Path) -> None:
        toolchain = fetch_toolchain(host)
        command = [*toolchain.driver_flags, "-fuse-ld=lld", "-O2", "-s", str(source), *flags]
        _run_tool(host, toolchain.program("clang"), [*command, "-o", name], folder)

    key = digest(source.read_bytes(), *flags)
    return host.cache.ensure("tools", f"{source.stem}-{key}", fill) / name
