"""Translate CMake's arguments for Visual Studio into arguments for Ninja."""

from __future__ import annotations

import re
from collections.abc import Sequence

_MSBUILD_OPTION = re.compile(r"/\w.*|-(m|maxcpucount|p|v|verbosity|property):.*|-m")
_VISUAL_STUDIO_VARIABLE = re.compile(r"-DCMAKE_(GENERATOR_(PLATFORM|TOOLSET)|VS_\w+)(:\w+)?=.*")
_CL = re.compile(r"-DCMAKE_(C|CXX)_COMPILER(:\w+)?=(.*[\\/])?(clang-)?cl(\.exe)?", re.IGNORECASE)


def translate_cmake(args: Sequence[str]) -> list[str]:
    """Replace the generator by Ninja, and drop the options that only Visual Studio has.

    Visual Studio becomes Ninja Multi-Config, which also puts its outputs into Release/.
    """
    if args[:1] == ["--build"] and "--" in args:
        split = args.index("--")
        for_ninja = [arg for arg in args[split + 1 :] if not _MSBUILD_OPTION.fullmatch(arg)]
        return [*args[:split], "--", *for_ninja]
    if any(arg in ("-E", "-P", "--build", "--install") for arg in args):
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
