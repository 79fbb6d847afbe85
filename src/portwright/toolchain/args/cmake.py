"""CMake's arguments for Visual Studio, as arguments for Ninja."""

from __future__ import annotations

import re
from collections.abc import Sequence

_MSBUILD_OPTION = re.compile(r"/\w.*|-(m|maxcpucount|p|v|verbosity|property):.*|-m")
_VISUAL_STUDIO_VARIABLE = re.compile(r"-DCMAKE_(GENERATOR_(PLATFORM|TOOLSET)|VS_\w+)(:\w+)?=.*")
_CL = re.compile(r"-DCMAKE_(C|CXX)_COMPILER(:\w+)?=(.*[\\/])?(clang-)?cl(\.exe)?", re.IGNORECASE)


def translate_cmake(args: Sequence[str]) -> list[str]:
    """Use Ninja whatever the project asks for, with outputs where it expects them."""
    if args[:1] == ["--build"] and "--" in args:
        split = args.index("--")
        return [
            *args[:split],
            "--",
            *(a for a in args[split + 1 :] if not _MSBUILD_OPTION.fullmatch(a)),
        ]
    if any(arg in ("-E", "-P", "--build", "--install") for arg in args):
        return list(args)
    kept: list[str] = []
    generator, rest = None, iter(args)
    for arg in rest:
        if arg.startswith(("-G", "-A", "-T")):
            value = arg[2:] or next(rest, "")
            if arg[1] == "G":
                several = value.startswith("Visual Studio") or "Multi-Config" in value
                generator = "Ninja Multi-Config" if several else "Ninja"
            else:
                generator = generator or "Ninja Multi-Config"
        elif _VISUAL_STUDIO_VARIABLE.fullmatch(arg):
            generator = generator or "Ninja Multi-Config"
        elif not _CL.fullmatch(arg):
            kept.append(arg)
    return [*kept, "-G", generator] if generator else kept
