"""The variables by which Cargo, and the crates `cc` and `cmake`, find a target's tools."""

from __future__ import annotations

from pathlib import Path

from portwright.toolchain.base import Toolchain
from portwright.toolchain.msvc.toolchain import MsvcToolchain
from portwright.toolchain.wrappers.script_file import write_script
from portwright.toolchain.wrappers.scripts import write_python_tool

# Most calls name no folder of a build script, and are spared Python's start.
_TRANSLATE = """\
previous=
for argument; do
    case $previous$argument in -Ldependency=*) ;; -L?*) exec "$translate" "$@" ;; esac
    previous=
    if [ "$argument" = -L ]; then previous=-L; fi
done
"""
# Build scripts and macros have no --target. A profile's own level comes later, and so wins.
_ADD_DEBUG_INFO = """\
case " $* " in *" --target "*) set -- "-Cdebuginfo=$level" "$@" ;; esac
"""


def write_rustc(folder: Path, rustc: Path, toolchain: Toolchain, debug_info: str | None) -> Path:
    """Return the rustc for Cargo to call, which may be a script that is written into `folder`.

    `debug_info` is the level for the target's crates, unless Cargo gives one.
    """
    is_windows = toolchain.spec.rust_triple.endswith("-msvc")
    if not is_windows and not debug_info:
        return rustc
    folder.mkdir(exist_ok=True)
    script = _ADD_DEBUG_INFO if debug_info else ""
    values: dict[str, str | Path] = {"rustc": rustc, "level": debug_info or ""}
    if is_windows:
        module = "portwright.toolchain.rust.search_paths"
        values["translate"] = write_python_tool(folder / "translate", module, rustc)
        script += _TRANSLATE
    return write_script(folder / "rustc", script + 'exec "$rustc" "$@"\n', values)


def cargo_variables(
    tools: Path, toolchain: Toolchain, *, debug: bool = False, clang_cl: bool = False
) -> dict[str, str]:
    """Name the wrappers in `tools` for one triple. With `debug`, a Windows link writes a PDB."""
    linker = tools / "cc"
    archiver = tools / "ar"
    if toolchain.spec.rust_triple.endswith("-msvc"):
        linker = write_python_tool(
            tools / "rust-link",
            "portwright.toolchain.rust.linker",
            tools / ("lld-link" if isinstance(toolchain, MsvcToolchain) else "c++"),
            toolchain.sysroot / "lib",
            "debug" if debug else "release",
        )
        archiver = toolchain.llvm / "bin/llvm-lib"
    triple = toolchain.spec.rust_triple.replace("-", "_")
    return {
        f"CARGO_TARGET_{triple.upper()}_LINKER": str(linker),
        f"CC_{triple}": str(tools / ("clang-cl" if clang_cl else "cc")),
        f"CXX_{triple}": str(tools / ("clang-cl" if clang_cl else "c++")),
        f"AR_{triple}": str(archiver),
    }
