"""Translate cl.exe's arguments into clang's. Paths are left as Windows paths."""

from __future__ import annotations

import ntpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from portwright.toolchain.args.dropped import MARKER, dropped
from portwright.toolchain.args.link import translate_link

_LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++", ".c++": "c++"}
# Make clang accept what cl accepts, and turn off the optimizations that cl never makes.
LIKE_CL = [
    "-fno-strict-aliasing",
    "-fwrapv",
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=implicit-int",
    "-Wno-error=int-conversion",
    "-Wno-error=return-mismatch",
    "-Wno-error=non-pod-varargs",
    "-Wno-error=address-of-temporary",
    "-Wno-c++11-narrowing",
    "-Wno-register",
    "-Wno-dynamic-exception-spec",
    "-Wno-reserved-user-defined-literal",
    "-Wno-missing-template-arg-list-after-template-kw",
]
_SWITCHES = {
    "O1": ["-Os"],
    "O2": ["-O2"],
    "Ox": ["-O2"],
    "Od": ["-O0"],
    "Ob0": ["-fno-inline"],
    "Oy-": ["-fno-omit-frame-pointer"],
    **{name: ["-g"] for name in ("Z7", "Zi", "ZI")},
    "GR": ["-frtti"],
    "GR-": ["-fno-rtti"],
    "Zc:char8_t": ["-fchar8_t"],
    "Zc:char8_t-": ["-fno-char8_t"],
    "Zc:threadSafeInit-": ["-fno-threadsafe-statics"],
    "fsanitize=address": ["-fsanitize=address"],
    "J": ["-funsigned-char"],
    "w": ["-w"],
    "W0": ["-w"],
    "fp:fast": ["-ffast-math", "-fno-finite-math-only"],
    "fp:precise": ["-fno-fast-math", "-ffp-contract=off"],
    "fp:strict": ["-fno-fast-math", "-ffp-contract=off", "-frounding-math", "-ftrapping-math"],
    "fp:contract": ["-ffp-contract=fast"],
    "fp:except": ["-ftrapping-math"],
    "fp:except-": ["-fno-trapping-math"],
    "arch:SSE4.2": ["-march=x86-64-v2"],
    "arch:AVX": ["-mavx"],
    "arch:AVX2": ["-march=x86-64-v3"],
    "arch:AVX512": ["-march=x86-64-v4"],
}
_VALUED = {"I": "-I", "external:I": "-isystem", "FI": "-include", "D": "-D", "U": "-U"}
_VALUED_OPTION = re.compile(rf"[/-]({'|'.join(_VALUED)}|Tc|Tp|Fo:|Fe:|Fi:)(.*)", re.DOTALL)
# Projects pass GCC's options to cl too. Those that affect code generation are kept.
_GCC_OPTION = re.compile(
    r"-(O([0-3gsz]|fast)|g(gdb|dwarf-)?\d?|gline-tables-only|-?coverage"
    r"|f(?!p:|avor:)[\w=,.+-]+|m[\w=,.+-]+|Wno-[\w=+-]+)"
)
_GCC_PAIRS = ("-include", "-isystem", "-iquote", "-idirafter")
_NOT_FOR_WINDOWS = re.compile(r"-(fPIC|fpic|flto.*|fvisibility.*|mmacosx.*|m32)")


@dataclass
class _Parsed:
    """One call of cl, sorted by the role of each argument."""

    flags: list[str] = field(default_factory=list)
    sources: list[tuple[str, str]] = field(default_factory=list)
    """Each path with its language."""
    linker: list[str] = field(default_factory=list)
    standards: dict[str, str] = field(default_factory=dict)
    """The -std flag for each language."""
    outputs: dict[str, str] = field(default_factory=dict)
    """The values of /Fo, /Fe and /Fi."""
    modes: set[str] = field(default_factory=set)


def _standard(name: str) -> tuple[str, str]:
    """Return the language of a standard such as c++17, and clang's flag for it.

    Like cl, this has no strict mode and nothing older than C11 and C++14.
    """
    version = re.sub(r"^(gnu|c)(\+\+)?", "", name).replace("preview", "")
    if "++" in name:
        newer = dict.fromkeys(("98", "03", "0x", "11"), "14") | {"latest": "23"}
        return "c++", f"-std=gnu++{newer.get(version, version)}"
    newer = dict.fromkeys(("89", "90", "99"), "11") | {"latest": "23"}
    return "c", f"-std=gnu{newer.get(version, version)}"


def _take_valued(parsed: _Parsed, option: str, value: str) -> None:
    if option in ("Tc", "Tp"):
        parsed.sources.append((value, "c" if option == "Tc" else "c++"))
    elif option.endswith(":"):
        parsed.outputs[option[:2]] = value
    elif option == "D":
        # _DEBUG would select Python's debug ABI, and a debug runtime that can't be shipped.
        if value.partition("=")[0] == "_DEBUG":
            parsed.flags.append(dropped(f"/D{value}"))
        else:
            parsed.flags.append("-D" + re.sub(r"^(\w+)#", r"\1=", value))  # cl takes # for =
    elif value:
        parsed.flags += [_VALUED[option], value]


def _take_switch(parsed: _Parsed, arg: str) -> None:
    name = arg[1:]
    if name in _SWITCHES:
        parsed.flags += _SWITCHES[name]
    elif name in ("c", "E", "EP", "P", "Zs", "LD", "TC", "TP"):
        parsed.modes.add(name)
    elif name.startswith(("std:", "std=")):
        language, flag = _standard(name[4:])
        parsed.standards[language] = flag
    elif name.startswith(("Fo", "Fe", "Fi")):
        parsed.outputs[name[:2]] = name[2:]
    elif re.fullmatch(r"openmp(:\w+)?|fopenmp(=\w+)?", name):
        parsed.flags.append("-fopenmp")
    elif packing := re.fullmatch(r"Zp(\d*)", name):
        parsed.flags.append(f"-fpack-struct={packing[1] or 1}")
    elif name.startswith("clang:"):  # as in clang-cl
        parsed.flags.append(name.removeprefix("clang:"))
    elif re.fullmatch(r"arch:armv[89]\.\d", name):
        parsed.flags.append(f"-march={name[5:].removesuffix('.0')}-a")
    elif _GCC_OPTION.fullmatch(arg) and not _NOT_FOR_WINDOWS.fullmatch(arg):
        parsed.flags.append(arg)
    else:
        parsed.flags.append(dropped(arg))


def _parse(args: Sequence[str]) -> _Parsed:
    parsed = _Parsed()
    rest = iter(args)
    for arg in filter(None, rest):
        if arg in ("/link", "-link"):
            parsed.linker += rest
        elif arg in _GCC_PAIRS:
            parsed.flags += [arg, next(rest, "")]
        elif re.fullmatch(r"[/-]w[deo]", arg):  # the warning's number may be a word of its own
            parsed.flags.append(dropped(arg + next(rest, "")))
        elif arg.startswith("-isystem"):
            parsed.flags.append(arg)
        elif valued := _VALUED_OPTION.fullmatch(arg):
            _take_valued(parsed, valued[1], valued[2] or next(rest, ""))
        elif arg[0] in "/-":
            _take_switch(parsed, arg)
        elif (suffix := ntpath.splitext(arg)[1].lower()) in (".obj", ".o", ".lib", ".res", ".def"):
            parsed.linker.append(arg)
        elif suffix in _LANGUAGES or suffix == ".h":
            parsed.sources.append((arg, _LANGUAGES.get(suffix, "c")))
        else:
            parsed.flags.append(dropped(arg))
    return parsed


def _output(given: str | None, source: str, suffix: str) -> str:
    """Return an output's path from cl's option for it, which may name a file or a folder."""
    if given and not given.endswith(("\\", "/")):
        return given if ntpath.splitext(given)[1] else given + suffix
    return (given or "") + ntpath.splitext(ntpath.basename(source))[0] + suffix


def translate_cl(args: Sequence[str]) -> list[list[str]]:
    """Translate a call of cl into clang commands: one for each source, and then any link."""
    parsed = _parse(args)
    modes = parsed.modes
    commands = []
    objects = []
    for source, language in parsed.sources:
        if "TP" in modes:
            language = "c++"
        elif "TC" in modes:
            language = "c"
        command = [*LIKE_CL, *parsed.flags]
        if language in parsed.standards:
            command.append(parsed.standards[language])
        if modes & {"E", "EP", "P"}:
            command += ["-E", "-P"] if "EP" in modes else ["-E"]
            if "P" in modes:
                command += ["-o", _output(parsed.outputs.get("Fi"), source, ".i")]
        elif "Zs" in modes:
            command.append("-fsyntax-only")
        else:
            objects.append(_output(parsed.outputs.get("Fo"), source, ".obj"))
            command += ["-c", "-o", objects[-1]]
        commands.append([*command, "-x", language, source])
    inputs = objects + parsed.linker
    if inputs and not modes & {"c", "E", "EP", "P", "Zs"}:
        is_dll = "LD" in modes
        output = _output(parsed.outputs.get("Fe"), inputs[0], ".dll" if is_dll else ".exe")
        options = [f"/OUT:{output}", "/DLL"] if is_dll else [f"/OUT:{output}"]
        # With no source, no compile has the markers.
        markers = [] if commands else [flag for flag in parsed.flags if flag.startswith(MARKER)]
        commands.append([*markers, *translate_link([*options, *inputs])])
    return commands


def translate_option(option: str) -> list[str]:
    """Translate one option of cl. If clang has no equivalent, the result is a marker."""
    parsed = _parse([option])
    return [*parsed.flags, *parsed.standards.values()]
