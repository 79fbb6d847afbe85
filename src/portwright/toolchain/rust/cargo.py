"""The variables by which Cargo, and the crates `cc` and `cmake`, find a target's tools."""

from __future__ import annotations

from pathlib import Path

from portwright.toolchain.base import Toolchain
from portwright.toolchain.wrappers.scripts import write_python_tool


def cargo_variables(tools: Path, toolchain: Toolchain, *, debug: bool = False) -> dict[str, str]:
    """Name the wrappers in `tools` for one triple. With `debug`, a Windows link writes a PDB."""
    linker = tools / "cc"
    archiver = tools / "ar"
    if toolchain.spec.rust_triple.endswith("-msvc"):
        linker = write_python_tool(
            tools / "rust-link",
            "portwright.toolchain.rust.linker",
            tools / "c++",
            toolchain.sysroot / "lib",
            "debug" if debug else "release",
        )
        archiver = toolchain.llvm / "bin/llvm-lib"
    triple = toolchain.spec.rust_triple.replace("-", "_")
    return {
        f"CARGO_TARGET_{triple.upper()}_LINKER": str(linker),
        f"CC_{triple}": str(tools / "cc"),
        f"CXX_{triple}": str(tools / "c++"),
        f"AR_{triple}": str(archiver),
    }
