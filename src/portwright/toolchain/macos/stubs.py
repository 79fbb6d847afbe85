"""Writing the .tbd files that tell the linker what a library of macOS exports."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path

from portwright.host.context import Context
from portwright.toolchain.llvm import fetch_llvm, run_tool

_EXPORT = re.compile(r"(?m)^(?:0x\w+|\[re-export\]) +(\S+)( \[weak_def\])?")
# libc++abi defines these weakly, so that a program can replace them. A re-export doesn't show it.
_NEW_AND_DELETE = re.compile(r"__Z(nw|na|dl|da)")


def read_exports(context: Context, binary: Path) -> dict[str, bool]:
    """Return each symbol that a Mach-O file exports or re-exports, and whether it is weak."""
    objdump = fetch_llvm(context) / "bin/llvm-objdump"
    listed = run_tool(context, objdump, ["--macho", "--exports-trie", binary.name], binary.parent)
    return {
        name: bool(weak or _NEW_AND_DELETE.match(name))
        for name, weak in _EXPORT.findall(listed.text)
    }


def write_stub(
    file: Path, arch: str, install_name: str, symbols: Collection[str], weak: Collection[str] = ()
) -> None:
    """Write a stub in version 5 of the format, which is JSON."""
    library = {
        "target_info": [{"target": f"{arch}-macos"}],
        "install_names": [{"name": install_name}],
        "exported_symbols": [{"data": {"global": sorted(symbols), "weak": sorted(weak)}}],
    }
    file.write_text(json.dumps({"tapi_tbd_version": 5, "main_library": library}), "utf-8")
