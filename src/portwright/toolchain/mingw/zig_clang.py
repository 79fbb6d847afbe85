"""clang and lld on a Windows machine, where both are part of zig.exe.

Zig has no MinGW driver for lld. So for a link, clang only prints the commands that it would run,
and the linker's arguments are translated for lld-link.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.host.context import Context
from portwright.host.process import Completed
from portwright.toolchain.mingw.lookup import find_library
from portwright.toolchain.pins import entry_name, unpack_pinned_wheels

Run = Callable[[Path, list[str]], Completed]
_SWITCHES = {
    "--shared": "-dll",
    "--gc-sections": "-opt:ref",
    "--allow-multiple-definition": "-force:multiple",
    "--export-all-symbols": "-export-all-symbols",
    "--no-insert-timestamp": "-timestamp:0",
}
_WITH_VALUE = {"-o": "-out:", "-e": "-entry:", "--subsystem": "-subsystem:", "-m": None}
_JOINED = {"-L": "-libpath:", "--out-implib=": "-implib:", "-Xlink=": ""}
_ALWAYS = ("-lldmingw", "-machine:x64", "-alternatename:__image_base__=__ImageBase", "-opt:noicf")


def as_lld_link(args: Sequence[str]) -> list[str]:
    """Translate the arguments that clang gives to MinGW's ld into those of lld-link."""
    folders = [Path(arg[2:]) for arg in args if arg.startswith("-L")]
    command = list(_ALWAYS)
    input_prefix = ""
    rest = iter(args)
    for arg in rest:
        if arg in _SWITCHES:
            command.append(_SWITCHES[arg])
        elif arg in _WITH_VALUE:
            value = next(rest, "")
            if option := _WITH_VALUE[arg]:
                command.append(option + value)
        elif arg.endswith("whole-archive"):
            input_prefix = "" if "no-" in arg else "-wholearchive:"
        elif start := next((start for start in _JOINED if arg.startswith(start)), None):
            command.append(_JOINED[start] + arg[len(start) :])
        elif arg.startswith("-l"):
            command.append(input_prefix + str(find_library(arg[2:], folders) or f"{arg[2:]}.lib"))
        elif not arg.startswith("-"):
            command.append(f"-def:{arg}" if arg.lower().endswith(".def") else input_prefix + arg)
    if not any(arg.startswith("-implib:") for arg in command):
        command.append("-noimplib")
    return command


@dataclass(frozen=True)
class ZigClang:
    """The clang within an unpacked Zig."""

    folder: Path

    @property
    def program(self) -> Path:
        return self.folder / "zig.exe"

    def clang(self, run: Run, args: Sequence[str], *, cxx: bool, links: bool) -> Completed:
        """Compile or link through `run`, and return the result of the last step."""
        command = ["clang", "--driver-mode=g++"] if cxx else ["clang"]
        command.append(f"-resource-dir={self.folder / 'lib'}")
        command += (arg for arg in args if arg != "-fuse-ld=lld")
        if links:  # -### prints each step in quotes, and runs none
            command += ["-###", "-save-temps=obj"]
        result = run(self.program, command)
        if not links or result.code:
            return result
        for line in re.findall(r'(?m)^ (".*")\r?$', result.stderr.decode(errors="replace")):
            _, *job = shlex.split(line)
            is_compile = job[0].startswith("-cc1")
            result = run(self.program, job if is_compile else ["lld-link", *as_lld_link(job)])
            if result.code:
                break
        return result


def fetch_zig_clang(context: Context) -> ZigClang:
    """Download zig.exe and clang's own headers."""
    group = "zig-win_amd64"

    def fill(folder: Path) -> None:
        context.step("Fetching clang")
        unpack_pinned_wheels(context, group, folder, r"ziglang/(zig\.exe|lib/include/)")

    return ZigClang(context.cache.ensure("tools", entry_name(group), fill) / "ziglang")
