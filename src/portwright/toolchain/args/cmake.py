"""Translate CMake's arguments for Visual Studio into arguments for Ninja."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

_MSBUILD_OPTION = re.compile(r"/\w.*|-(m|maxcpucount|p|v|verbosity|property):.*|-m")
_VISUAL_STUDIO_VARIABLE = re.compile(r"-DCMAKE_(GENERATOR_(PLATFORM|TOOLSET)|VS_\w+)(:\w+)?=.*")
_CL = re.compile(r"-DCMAKE_(C|CXX)_COMPILER(:\w+)?=(.*[\\/])?(clang-)?cl(\.exe)?", re.IGNORECASE)
_OTHER_MODES = frozenset({"-E", "-P", "--build", "--install"})
_CHOICES = {
    "-A": re.compile(r"(?:-A=?|-DCMAKE_GENERATOR_PLATFORM(?::\w+)?=)(.*)"),
    "-T": re.compile(r"(?:-T=?|-DCMAKE_GENERATOR_TOOLSET(?::\w+)?=)(.*)"),
}
# These choose among the compilers that clang stands in for anyway.
_USUAL_TOOLSET = re.compile(r"|v\d+|clangcl|(host|version)=.*")


def unmet_cmake_options(args: Sequence[str], arch: str) -> list[str]:
    """List the platforms and toolsets that a build for `arch`, such as x64, doesn't follow."""
    if not _OTHER_MODES.isdisjoint(args):
        return []
    unmet = []
    for arg, following in pairwise([*args, ""]):
        for option, pattern in _CHOICES.items():
            if found := pattern.fullmatch(arg):
                value = found[1] or (following if arg == option else "")
                name, *fields = value.lower().split(",")
                if option == "-A" and name and "=" not in name and name != arch:
                    unmet.append(f"cmake -A {value}")
                elif option == "-T" and not all(map(_USUAL_TOOLSET.fullmatch, [name, *fields])):
                    unmet.append(f"cmake -T {value}")
    return unmet


def translate_cmake(args: Sequence[str]) -> list[str]:
    """Replace the generator by Ninja, and drop the options that only Visual Studio has.

    Visual Studio becomes Ninja Multi-Config, which also puts its outputs into Release/.
    """
    if args[:1] == ["--build"] and "--" in args:
        split = args.index("--")
        for_ninja = [arg for arg in args[split + 1 :] if not _MSBUILD_OPTION.fullmatch(arg)]
        return [*args[:split], "--", *for_ninja]
    if not _OTHER_MODES.isdisjoint(args):
        return list(args)
    kept: list[str] = []
    generator = None
    rest = iter(args)
    for arg in rest:
        if arg.startswith(("-G", "-A", "-T")):
            value = arg[2:] or next(rest, "")
            if arg[1] == "G":
                is_multi_config = value.startswith("Visual Studio") or "Multi-Config" in value
                generator = "Ninja Multi-Config" if is_multi_config else "Ninja"
            else:
                generator = generator or "Ninja Multi-Config"
        elif _VISUAL_STUDIO_VARIABLE.fullmatch(arg):
            generator = generator or "Ninja Multi-Config"
        elif not _CL.fullmatch(arg):
            kept.append(arg)
    return [*kept, "-G", generator] if generator else kept
