"""Translate a GCC-style command from a Windows build for a clang that runs on Linux."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from portwright.toolchain.args.cl import translate_option
from portwright.toolchain.args.dropped import MARKER

_INCLUDE_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter")
_PATH_OPTIONS = (*_INCLUDE_OPTIONS, "-include-pch", "-include", "-imacros", "-L", "-MF", "-o")
# Options whose value is the next argument, and is not a path.
_STRING_OPTIONS = (
    *("-D", "-U", "-MT", "-MQ", "-x", "-l", "-u", "-mllvm", "-target", "--param"),
    *("-Xarch_device", "-Xarch_host", "-Xcuda-ptxas", "-Xcuda-fatbinary"),
)
_FORWARDERS = ("-Xlinker", "-Xclang", "-Xpreprocessor", "-Xassembler")
_NO_LINK = {"-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"}
NO_WARNINGS = ("-w", "--no-warnings", "-W0")
NATIVE_CPU = re.compile(r"-m(arch|cpu|tune)=native")
# These would choose a runtime or a linker that is not here, or mean nothing on Windows.
_DROPPED = re.compile(r"-stdlib=.*|-fuse-ld=.*|-shared-libgcc|-rdynamic|-fPIC|-fpic")
# A crash is explained from the debug information, which is moved out of the binary after the link.
_LESS_DEBUG_INFORMATION = re.compile(r"-g0|-gsplit-dwarf(=.*)?")
# Colour codes would get in the way of parsing the errors.
_COLOUR = re.compile(r"-f(diagnostics-color(=.*)?|color-diagnostics)")
# Projects list these for every platform. Windows has none, and this machine's must not be used.
_UNIX_FOLDER = re.compile(r"/(usr|opt|lib|lib64|sw)(/|$)")
_OBJECT = re.compile(r".*\.(obj|o|a|lib|res|def|dll|pyd)", re.IGNORECASE)


@dataclass
class ClangCommand:
    """clang's arguments with this machine's paths, and the inputs and outputs among them."""

    args: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)
    include_folders: list[str] = field(default_factory=list)
    library_folders: list[str] = field(default_factory=list)
    output: str | None = None
    dependency_file: str | None = None
    dropped: list[str] = field(default_factory=list)
    """The options that were left out, here or by an earlier translator."""

    @property
    def links(self) -> bool:
        return _NO_LINK.isdisjoint(self.args)


def _forwarded(piece: str, to_host: Callable[[str], str]) -> str:
    """Translate an argument that is passed on to another tool, if it is or ends in a path."""
    match = re.fullmatch(r"(--?[\w-]+=|[/-]\w{2,}:|@|)([A-Za-z]:[\\/].*|[^-/].*\\.*)", piece)
    return match[1] + to_host(match[2]) if match else piece


def _add_path_option(command: ClangCommand, option: str, path: str) -> None:
    command.args += [option, path]
    if option in _INCLUDE_OPTIONS:
        command.include_folders.append(path)
    elif option == "-L":
        command.library_folders.append(path)
    elif option == "-o":
        command.output = path
    elif option == "-MF":
        command.dependency_file = path


def translate_gnu(
    args: Sequence[str], to_host: Callable[[str], str], exists: Callable[[str], bool]
) -> ClangCommand:
    """Convert a command's paths with `to_host`, and drop the options that don't apply.

    `exists` tells an absolute Linux path from an option for cl, since both start with a slash.
    """
    command = ClangCommand()
    rest = iter(args)
    for arg in filter(None, rest):
        if arg.startswith(MARKER):
            command.dropped.append(arg.removeprefix(MARKER))
        elif any(
            p.fullmatch(arg) for p in (NATIVE_CPU, _DROPPED, _LESS_DEBUG_INFORMATION, _COLOUR)
        ):
            command.dropped.append(arg)
        elif arg in ("-l", "-D"):
            command.args.append(arg + next(rest, ""))
        elif arg in _STRING_OPTIONS:
            command.args += [arg, next(rest, "")]
        elif arg in _FORWARDERS:
            command.args += [arg, _forwarded(next(rest, ""), to_host)]
        elif arg.startswith(("-Wl,", "-Wp,", "-Wa,")):
            command.args.append(",".join(_forwarded(piece, to_host) for piece in arg.split(",")))
        elif option := next((o for o in _PATH_OPTIONS if arg.startswith(o)), None):
            path = arg[len(option) :] or next(rest, "")
            if _UNIX_FOLDER.match(path):
                command.dropped.append(option + path)
            else:
                _add_path_option(command, option, path if path == "-" else to_host(path))
        elif arg.startswith("-") and arg != "-":
            command.args.append(arg)
        elif arg.startswith("/") and not exists(arg):
            # An option for cl, from a project that takes Windows to mean MSVC.
            translated = translate_gnu(translate_option(arg), to_host, exists)
            command.args += translated.args
            command.dropped += translated.dropped
        else:
            path = arg if arg == "-" else to_host(arg)
            command.args.append(path)
            if _OBJECT.fullmatch(path):
                command.objects.append(path)
            else:
                command.sources.append(path)
    return command
