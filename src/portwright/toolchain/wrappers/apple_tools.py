"""The programs of Xcode and macOS that build systems call beside the compiler."""

from __future__ import annotations

from pathlib import Path

from portwright.toolchain.macos.install import MACH_O_TOOLS, sdk_version
from portwright.toolchain.macos.toolchain import LINKER, MacosToolchain
from portwright.toolchain.wrappers.script_file import write_script

_ON_TARGET = Path(__file__).parents[1] / "macos/on_target"
_EXEC = 'exec "$program" "$@"\n'
_SW_VERS = """\
case $1 in
*-productName) echo macOS ;;
*-productVersion) echo "$floor" ;;
*) printf 'ProductName:\\tmacOS\\nProductVersion:\\t%s\\n' "$floor" ;;
esac
"""
# Whatever signs here is ad hoc, and lld and LLVM's tools already do that after each change.
_CODESIGN = """\
case " $* " in *" -s - "* | *" --sign - "* | *" -s- "*) exit 0 ;; esac
echo "codesign: Portwright signs only ad hoc. Sign with a certificate afterwards." >&2
exit 1
"""


def compiler_prelude(toolchain: MacosToolchain) -> str:
    """Return the lines of a compiler's script that handle the options of Apple's clang."""
    return f"floor={toolchain.floor}\n" + (_ON_TARGET / "arguments.sh").read_text("utf-8")


def write_apple_tools(folder: Path, toolchain: MacosToolchain) -> None:
    """Write otool, xcrun and the like into the folder of the compilers."""
    for name, program in {**MACH_O_TOOLS, LINKER: LINKER}.items():
        write_script(folder / name, _EXEC, {"program": toolchain.support / "bin" / program})
    write_script(folder / "sw_vers", _SW_VERS, {"floor": toolchain.floor})
    write_script(folder / "codesign", _CODESIGN, {})
    sdk = toolchain.sysroot
    values = {"sdk": sdk, "sdk_version": sdk_version(sdk), "tools": folder}
    write_script(folder / "xcrun", (_ON_TARGET / "xcrun.sh").read_text("utf-8"), values)
