"""Translate link.exe's arguments into clang's. Paths are left as Windows paths."""

from __future__ import annotations

import ntpath
import re
from collections.abc import Callable, Sequence

from portwright.toolchain.args.dropped import dropped

# Microsoft's runtime libraries, which MinGW's replace.
MSVC_RUNTIMES = re.compile(
    r"(lib)?(ucrt|vcruntime|msvcrt|msvcprt|cmt|cpmt|oldnames|legacy_stdio_\w+|vcomp)d?",
    re.IGNORECASE,
)
# Parts of a Unix C library. Whatever is really used from them shows as an undefined symbol.
_UNIX_LIBRARIES = ("c", "rt", "dl", "util")
# lld takes these as link.exe does.
_SHARED_OPTIONS = (
    *("export", "include", "stack", "heap", "delayload", "alternatename", "force"),
    *("section", "merge", "base", "version", "dependentloadflag", "cetcompat"),
)
_INSTRUMENTS = re.compile(r"-fsanitize=.*|--?coverage|-fprofile-(arcs|(instr-)?generate.*)")
_OBJECTS = (".obj", ".o", ".a", ".rlib", ".res", ".def", ".dll")


def _library(name: str) -> list[str]:
    """Return the arguments that link a library.

    A bare NAME.lib becomes -lNAME, so that MinGW's file names are searched too.
    """
    stem = name[:-4] if name.lower().endswith(".lib") else name
    if name.lower().endswith(_OBJECTS) and ntpath.dirname(name):
        return [name]
    if ntpath.dirname(name):
        return [f"{stem}.lib"]
    if MSVC_RUNTIMES.fullmatch(stem) or stem in _UNIX_LIBRARIES:
        return []
    return [f"-l{stem}"]


def translate_link(
    args: Sequence[str], is_file: Callable[[str], bool] = lambda path: False
) -> list[str]:
    """Translate a call of link.exe. `is_file` tells a Linux path from an option such as /DLL."""
    command: list[str] = []
    output = None
    for arg in filter(None, args):
        option, _, value = arg[1:].partition(":")
        option = option.lower()
        if is_file(arg) and "/" in arg:
            command.append(arg)
        elif arg[0] not in "/-":
            if arg.lower().endswith(_OBJECTS):
                command.append(arg)
            elif arg.lower().endswith(".lib"):
                command += _library(arg)
            else:
                command.append(dropped(arg))
        elif option == "dll" or arg == "-shared":
            command.append("-shared")
        elif option == "out":
            output = value
        elif option == "libpath":
            command.append(f"-L{value}")
        elif option == "implib":
            command += ["-Xlinker", f"--out-implib={value}"]
        elif option == "def":
            command.append(value)
        elif option == "defaultlib":
            command += _library(value)
        elif option == "wholearchive" and value:
            command += ["-Wl,--whole-archive", *_library(value), "-Wl,--no-whole-archive"]
        elif option == "subsystem" and value.lower().startswith("windows"):
            command.append("-mwindows")
        elif option in _SHARED_OPTIONS:
            command += ["-Xlinker", f"-Xlink={arg}"]
        # GCC's -lNAME, but not link.exe's own -ltcg and -largeaddressaware.
        elif re.fullmatch(r"-l(?!tcg|argeaddressaware)[\w.+-]+", arg):
            command += _library(arg[2:])
        elif (arg.startswith("-L") and re.search(r"[\\/]", arg)) or _INSTRUMENTS.fullmatch(arg):
            command.append(arg)
        else:
            command.append(dropped(arg))
    if output is None:
        first = next((arg for arg in command if not arg.startswith("-")), "a")
        suffix = ".dll" if "-shared" in command else ".exe"
        output = ntpath.splitext(ntpath.basename(first))[0] + suffix
    # link.exe looks in the current folder too.
    return [*command, "-L.", "-o", output]
