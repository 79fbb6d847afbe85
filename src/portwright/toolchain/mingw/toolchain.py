"""clang and the MinGW-w64 sysroot, which make programs for Microsoft's Universal C Runtime."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from portwright.host.context import Context
from portwright.host.process import Completed
from portwright.model.platform import Platform
from portwright.model.platform_table import PlatformSpec, spec_of
from portwright.toolchain.base import GCC_COMPATIBILITY, Flags
from portwright.toolchain.llvm import run_tool
from portwright.toolchain.mingw.zig_clang import Run, ZigClang

EXTRA_HEADERS = Path(__file__).parent / "on_target/include"
"""What Microsoft's headers have and MinGW's lack."""
SUPPORT_LIBRARY = "libmsvc_support.a"
"""Portwright's own additions to the C runtime."""
_COMPILE = (
    "-no-canonical-prefixes",  # so that clang names its own files by their path on drive C:
    "-fms-extensions",
    "-ferror-limit=100",  # as in cl. More of a file's clashes with headers then show at once.
    "-ffunction-sections",
    "-fdata-sections",
    "-Wno-ignored-attributes",
    "-D_CLANG_DISABLE_CRT_DEPRECATION_WARNINGS",  # MinGW's <intrin.h> would trigger one
)
_LINK = ("-fuse-ld=lld", "-static-libgcc", "-Wl,--no-insert-timestamp", "-Wl,--gc-sections")
# Visual Studio 2022, version 17.14.
_MSVC_VERSION_MACROS = ("_MSC_VER=1944", "_MSC_FULL_VER=194435207", "_MSVC_LANG=__cplusplus")


@dataclass(frozen=True)
class MingwFacts:
    """The `toolchain` table of a Windows platform's row."""

    sysroot: Literal["conda", "zig"]
    """Whether conda-forge has the sysroot, or it is compiled from the sources in Zig's package."""
    linker_emulation: str
    dlltool_machine: str
    msvc_arch: str
    """The processor's name in Visual Studio's tools."""
    msvc_macros: Sequence[str]
    abi_flags: Sequence[str]


@dataclass(frozen=True)
class MingwToolchain:
    """The `Toolchain` for Windows."""

    platform: Platform
    llvm: Path
    sysroot: Path
    runtime_prefixes: Sequence[Path] = ()
    zig: ZigClang | None = None
    """The compiler on a Windows machine, where `llvm` is its folder."""

    @property
    def spec(self) -> PlatformSpec:
        return spec_of(self.platform)

    @property
    def facts(self) -> MingwFacts:
        return MingwFacts(**self.spec.toolchain)

    @property
    def flags(self) -> Flags:
        return Flags(
            target=[
                "--no-default-config",
                f"--target={self.spec.triple}",
                f"--sysroot={self.sysroot}",
                *self.facts.abi_flags,
            ],
            compile=[*_COMPILE, *GCC_COMPATIBILITY],
            defines=["_USE_MATH_DEFINES="],
            link=_LINK,
            libraries=["-lpthread", "-lmsvc_support"],  # linked only if they are used
        )

    @property
    def msvc_dialect_flags(self) -> Flags:
        """The flags under which a project's code takes the compiler for MSVC."""
        return Flags(
            compile=[f"-isystem{self.sysroot / 'msvc-dialect'}"],
            defines=[*self.facts.msvc_macros, *_MSVC_VERSION_MACROS],
        )

    def script_flags(self, folder: Path) -> Flags:
        """Make the system's headers case-insensitive, since code includes <Windows.h>."""
        headers = self.sysroot / "include"
        files = [
            {"type": "file", "name": path.name, "external-contents": str(path)}
            for path in headers.glob("*.h")
        ]
        root = {"type": "directory", "name": str(headers), "contents": files}
        overlay = folder / "headers.json"
        overlay.write_text(json.dumps({"version": 0, "case-sensitive": "false", "roots": [root]}))
        return Flags(compile=["-ivfsoverlay", str(overlay), f"-idirafter{EXTRA_HEADERS}"])

    @property
    def system_include_folders(self) -> list[Path]:
        return [self.sysroot / "include"]

    @property
    def windres_flags(self) -> list[str]:
        """The options by which windres finds the target's headers."""
        return [f"--target={self.spec.triple}", f"-I{self.sysroot / 'include'}"]

    @property
    def extra_include_folders(self) -> list[Path]:
        """The folders of headers that lie outside the sysroot."""
        return [*(prefix / "include" for prefix in self.runtime_prefixes), EXTRA_HEADERS]

    @property
    def library_folders(self) -> list[Path]:
        return [prefix / "lib" for prefix in (self.sysroot, *self.runtime_prefixes)]

    def program(self, name: str) -> Path:
        return self.llvm / "bin" / name

    def relocated(self, move: Callable[[Path], Path]) -> MingwToolchain:
        """Return the same toolchain, with each of its folders at the path that `move` gives."""
        prefixes = [move(prefix) for prefix in self.runtime_prefixes]
        return replace(
            self, llvm=move(self.llvm), sysroot=move(self.sysroot), runtime_prefixes=prefixes
        )

    def clang(self, run: Run, args: Sequence[str], *, cxx: bool, links: bool) -> Completed:
        """Call clang or clang++ through `run`, whether it is LLVM's program or part of Zig's."""
        if self.zig:
            return self.zig.clang(run, args, cxx=cxx, links=links)
        return run(self.program("clang++" if cxx else "clang"), list(args))

    def compile_own(self, context: Context, args: Sequence[str], folder: Path) -> None:
        """Compile a source of Portwright's own, in `folder`."""

        def run(program: Path, words: list[str]) -> Completed:
            return run_tool(context, program, words, folder)

        flags = [*self.flags.target, "-fuse-ld=lld", "-O2", "-w"]
        self.clang(run, [*flags, *args], cxx=False, links="-c" not in args)
