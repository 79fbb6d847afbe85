"""Prepare a call of cl or link for clang-cl or lld-link, which take the same options on Linux.

Every option is given a dash. With a slash, one that these tools don't know would be taken for a
file, where Microsoft's only warn of it.
"""

from __future__ import annotations

import ntpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from portwright.toolchain.args.gnu import NATIVE_CPU, ClangCommand

ToHost = Callable[[str], str]
Exists = Callable[[str], bool]
_LINK_INPUT = re.compile(r"(?i).*\.(obj|o|lib|a|rlib|res|def|exp)")
_SOURCE = re.compile(r"(?i).*\.(c|cc|cpp|cxx|c\+\+)")
# Options with a path, which may also be the next argument.
_SEARCH_OPTION = re.compile(r"-(I|imsvc|external:I|isystem|idirafter|FI|include|Tc|Tp)(.*)", re.S)
_GCC_NAMES = {"isystem": "imsvc", "idirafter": "imsvc", "include": "FI"}
_FILE_OPTION = re.compile(r"-(F[adeiop]|Y[cu]|clang:-MF)(:?)(.*)", re.DOTALL)
_PAIRS = ("-D", "-U", "-Xclang", "-mllvm", "-target", "-x")
_NO_LINK = {"-c", "-E", "-EP", "-P", "-Zs", "-fsyntax-only"}
_OPENMP = re.compile(r"-openmp(:\w+)?|-(clang:-)?fopenmp(=\w+)?")
# The debug runtime may not be redistributed, and xwin leaves it out. _DEBUG would ask for it, and
# for Python's debug ABI. Colour codes would get in the way of parsing the errors.
_DEBUG_RUNTIME = re.compile(r"-(M[DT]|LD)d")
_DROPPED = re.compile(r"-D_DEBUG([=#].*)?|-f(diagnostics-color(=.*)?|color-diagnostics)")
# clang-cl accepts these, and does nothing for them.
_IGNORED = re.compile(
    r"-(RTC\w+|GZ|sdl|Qspectre[\w-]*|Za|Zc:(wchar_t|forScope|auto)-|QIfist|clr.*|kernel|FA.*|doc.*)"
)
_UNKNOWN = re.compile(
    r"warning: (?:unknown argument ignored in clang-cl:?|ignoring unknown argument) '(.+?)'"
)
# The flags that Portwright adds as GCC has them, and that clang-cl knows by other names.
_CL_SPELLINGS = {
    "-nostdlibinc": "-X",
    "-fms-runtime-lib=dll": "-MD",
    "-fcxx-exceptions": "-EHsc",
    "-fopenmp": "-clang:-fopenmp",  # ccache would take -openmp for -o, and drop it
    "-gline-tables-only": "-gline-tables-only",
    "-fno-vectorize": "-clang:-fno-vectorize",
    "-fno-slp-vectorize": "-clang:-fno-slp-vectorize",
}
_UNIX_FOLDER = re.compile(r"/usr(/local)?/(include|lib\w*)(/|$)")
_LINK_PATH_OPTION = re.compile(
    r"(?i)-(out|libpath|implib|def|pdb|map|manifestfile|manifestinput|natvis|wholearchive|stub):(.+)"
)
# GCC's -lNAME, but none of link.exe's own options that start with that letter.
_GCC_LIBRARY = re.compile(r"-l(?!(tcg|argeaddressaware|ib|ink\w*|ldm\w+)$)([\w.+-]+)")


@dataclass
class MicrosoftCommand(ClangCommand):
    """A call of clang-cl or lld-link. `args` has only the compiler's options."""

    tool: Literal["clang-cl", "lld-link"] = "clang-cl"
    linker_args: list[str] = field(default_factory=list)
    languages: dict[str, str] = field(default_factory=dict)
    """Tc or Tp, for each source that was named with that option."""

    @property
    def links(self) -> bool:
        return _NO_LINK.isdisjoint(self.args)


def _is_file(arg: str, exists: Exists) -> bool:
    """Tell a file from an option. A Linux path starts with a slash too."""
    return not arg.startswith(("/", "-")) or arg == "-" or (arg[0] == "/" and exists(arg))


def _stem(path: str) -> str:
    return ntpath.splitext(ntpath.basename(path))[0]


def _output(given: str | None, first_input: str, suffix: str) -> str:
    """Return an output's path from cl's option for it, which may name a file or a folder."""
    if given and not given.endswith("/"):
        return given if ntpath.splitext(given)[1] else given + suffix
    return (given or "") + _stem(first_input) + suffix


def _take_linker_args(
    command: MicrosoftCommand, args: Sequence[str], to_host: ToHost, exists: Exists
) -> None:
    words = (word for arg in args for word in (arg[4:].split(",") if arg[:4] == "-Wl," else [arg]))
    for arg in filter(None, words):
        option = re.sub(r"^-L(?=[^:]*[\\/]|\w:)", "-libpath:", f"-{arg[1:]}")  # GCC's -LFOLDER
        if _is_file(arg, exists):
            path = to_host(arg)
            if path.lower().endswith(".def"):
                command.linker_args.append(f"-def:{path}")
                continue
            command.objects.append(path)
            command.linker_args.append(path)
        elif library := _GCC_LIBRARY.fullmatch(arg):
            command.objects.append(f"{library[2]}.lib")
            command.linker_args.append(f"{library[2]}.lib")
        elif named := _LINK_PATH_OPTION.fullmatch(option):
            name, path = named[1].lower(), to_host(named[2])
            if name == "out":
                command.output = path
            elif name == "libpath":
                if _UNIX_FOLDER.match(path):
                    command.dropped.append(option)
                    continue
                command.library_folders.append(path)
            command.linker_args.append(f"-{name}:{path}")
        else:
            command.linker_args.append(option)


def translate_lld_link(args: Sequence[str], to_host: ToHost, exists: Exists) -> MicrosoftCommand:
    """Convert the paths in a call of link.exe with `to_host`."""
    command = MicrosoftCommand(tool="lld-link")
    _take_linker_args(command, args, to_host, exists)
    if command.objects and not command.output:
        is_dll = "-dll" in map(str.lower, command.linker_args)
        command.output = _stem(command.objects[0]) + (".dll" if is_dll else ".exe")
    return command


def _take_search_option(command: MicrosoftCommand, name: str, path: str) -> None:
    if name in ("Tc", "Tp"):
        command.sources.append(path)
        command.languages[path] = name
    elif name == "FI":
        command.args.append(f"-FI{path}")
    elif _UNIX_FOLDER.match(path):
        command.dropped.append(f"-I{path}")
    else:
        command.args.append(f"-{name}{path}")
        command.include_folders.append(path)


def _take_switch(command: MicrosoftCommand, option: str, rest: Iterator[str]) -> None:
    if option in ("-D", "-U"):
        option += next(rest, "")
    words = [option, next(rest, "")] if option in _PAIRS else [option]
    if _OPENMP.fullmatch(words[-1]):
        command.args.append("-fopenmp")
    elif any(pattern.fullmatch(option) for pattern in (NATIVE_CPU, _DROPPED, _IGNORED)):
        command.dropped.append(option)
    elif _DEBUG_RUNTIME.fullmatch(option):
        command.args.append(option[:-1])
        command.dropped.append(option)
    else:
        command.args += words


def translate_clang_cl(args: Sequence[str], to_host: ToHost, exists: Exists) -> MicrosoftCommand:
    """Convert the paths in a call of cl with `to_host`, and note its inputs and outputs."""
    command = MicrosoftCommand()
    for_linker: list[str] = []
    files: dict[str, str] = {}
    only_files = False
    rest = iter(filter(None, args))
    for arg in rest:
        option = f"-{arg[1:]}"
        if arg == "--":
            only_files = True
        elif only_files or _is_file(arg, exists):
            if _LINK_INPUT.fullmatch(arg):
                for_linker.append(arg)
            else:
                command.sources.append(arg if arg == "-" else to_host(arg))
        elif option == "-link":
            for_linker += rest
        elif search := _SEARCH_OPTION.fullmatch(option):
            path = to_host(search[2] or next(rest, ""))
            _take_search_option(command, _GCC_NAMES.get(search[1], search[1]), path)
        elif option == "-o":
            files["o"] = to_host(next(rest, ""))
            command.args += ["-o", files["o"]]
        elif (named := _FILE_OPTION.fullmatch(option)) and (named[2] or named[3]):
            given = named[3] or next(rest, "")
            files[named[1]] = to_host(given).rstrip("/")
            if given.endswith(("/", "\\")):
                files[named[1]] += "/"
            command.args.append(f"-{named[1]}{files[named[1]]}")
        else:
            _take_switch(command, option, rest)
    command.dependency_file = files.get("clang:-MF")
    if command.links:
        _take_linker_args(command, for_linker, to_host, exists)
        inputs = [*command.sources, *command.objects]
        if inputs and not command.output:
            suffix = ".dll" if "-LD" in command.args else ".exe"
            command.output = _output(files.get("Fe", files.get("o")), inputs[0], suffix)
    elif "-c" in command.args and command.sources:
        command.output = _output(files.get("Fo", files.get("o")), command.sources[0], ".obj")
    return command


def unknown_options(printed: str) -> list[str]:
    """List the options that clang-cl or lld-link said that it passed over."""
    return _UNKNOWN.findall(printed)


def split_flags(flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """Turn flags for clang's GCC-style driver into those for clang-cl and those for lld-link."""
    for_compiler: list[str] = []
    for_linker: list[str] = []
    rest = iter(flags)
    for flag in rest:
        if search := re.fullmatch(r"-(I|isystem|idirafter|include)(.*)", flag):
            for_compiler.append(f"-{_GCC_NAMES.get(search[1], 'I')}{search[2] or next(rest)}")
        elif flag == "-ivfsoverlay":
            for_compiler += ["-Xclang", flag, "-Xclang", next(rest)]
        elif flag in _PAIRS:
            for_compiler += [flag, next(rest)]
        elif flag.startswith("-Wl,"):
            for_linker += flag.split(",")[1:]
        elif flag == "-Xlinker" or flag.startswith("--for-linker="):
            for_linker.append(flag.partition("=")[2] or next(rest))
        elif flag.startswith("-L"):
            for_linker.append(f"-libpath:{flag[2:] or next(rest)}")
        elif flag.startswith("-l"):
            for_linker.append(f"{flag[2:]}.lib")
        elif not flag.startswith("-"):
            for_linker.append(flag)
        elif flag in _CL_SPELLINGS:
            for_compiler.append(_CL_SPELLINGS[flag])
        # clang-cl puts what it is given with -clang: last, where no project could override it.
        elif re.match(r"-[DUWm]|--(?!ld-path=)|-f(use-ld|ms-|error-limit)", flag):
            for_compiler.append(flag)
        elif flag not in ("-s", "-nostartfiles") and not flag.startswith("--ld-path="):
            for_compiler.append(f"-clang:{flag}")
    return for_compiler, for_linker


def _unmistakable(path: str) -> str:
    """Spell a path so that clang-cl can't take its start, as in /work or /opt, for an option."""
    return f"/.{path}" if path.startswith("/") else path


def chosen_linker(command: MicrosoftCommand, own: Sequence[str]) -> str | None:
    """Return the program that Portwright's flags name for a call of lld-link, if they name one."""
    named = [flag.removeprefix("--ld-path=") for flag in own if flag.startswith("--ld-path=")]
    return named[-1] if named and command.tool == "lld-link" else None


def microsoft_arguments(
    command: MicrosoftCommand, args: Sequence[str], own: Sequence[str]
) -> list[str]:
    """Return the arguments for a command's tool.

    `args` are its compiler's options, perhaps changed for a retry. `own` are Portwright's flags,
    as for clang's GCC-style driver.
    """
    for_compiler, for_linker = split_flags(own)
    if command.tool == "lld-link":
        # With no file, as when it is asked for its version, it must not be given libraries.
        return [*command.linker_args, *(for_linker if command.output else ())]
    line = [*for_compiler, *(_CL_SPELLINGS.get(arg, arg) for arg in args)]
    if not command.links and not command.languages:
        return [*line, "--", *command.sources]
    for source in command.sources:
        language = command.languages.get(source)
        if not language and _SOURCE.fullmatch(source) and {"-TC", "-TP"}.isdisjoint(args):
            language = "Tc" if source.endswith(".c") else "Tp"
        line.append(f"-{language}{source}" if language else _unmistakable(source))
    if not command.links or not command.output:
        return line
    # clang-cl links only if it has an input of its own.
    objects = [] if command.sources else command.objects[:1]
    linker_args = [arg for arg in command.linker_args if arg not in objects]
    return [*line, *map(_unmistakable, objects), "-link", *linker_args, *for_linker]
