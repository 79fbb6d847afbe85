"""Split a call of gfortran into compiles, which GCC does, and a link, which clang does."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

_SOURCE = re.compile(r"(?i)[^-].*\.(f|for|ftn|fpp|f77|f90|f95|f03|f08)")
_NO_LINK = frozenset({"-c", "-E", "-S", "-M", "-MM", "-fsyntax-only"})
_COMPILER_PAIRS = ("-I", "-J", "-D", "-U", "-MF", "-MT", "-MQ", "-x", "-isystem", "-include")
_LINKER_PAIRS = ("-o", "-L", "-l", "-Xlinker", "-u")
_FOR_LINKER = re.compile(r"-[lLo].*|-Wl,.*|-(shared|static|s|v|mwindows|mconsole|rdynamic)")
# How the runtimes are linked is fixed, and GCC's intermediate code is of no use to lld.
_DROPPED = re.compile(r"-static-lib\w+|-flto.*|-fuse-l.*|-f(no-)?fat-lto-objects")
_NATIVE = re.compile(r"-m(arch|cpu|tune)=native")


@dataclass(frozen=True)
class FortranSteps:
    """What one call of gfortran comes to."""

    compiles: list[list[str]]
    link: list[str] | None = None
    """clang's arguments, without the Fortran runtime."""
    openmp: bool = False
    dropped: Sequence[str] = ()


def split_gfortran(args: Sequence[str], scratch: str) -> FortranSteps:
    """Plan a call. Objects that are needed only for its link go into the folder `scratch`."""
    kept = [arg for arg in args if not (_DROPPED.fullmatch(arg) or _NATIVE.fullmatch(arg))]
    dropped = [arg for arg in args if arg not in kept]
    options: list[str] = []
    link: list[str] = []
    objects: dict[str, str] = {}
    has_input = False
    rest = iter(kept)
    for arg in rest:
        if arg in _COMPILER_PAIRS:
            options += [arg, next(rest, "")]
        elif arg in _LINKER_PAIRS:
            link += [arg, next(rest, "")]
        elif _SOURCE.fullmatch(arg):
            objects[arg] = os.path.join(scratch, f"{len(objects)}.o")  # noqa: PTH118
            link.append(objects[arg])
            has_input = True
        elif _FOR_LINKER.fullmatch(arg) or not arg.startswith("-"):
            link.append(arg)
            has_input |= not arg.startswith("-") or arg.startswith("-Wl,")
        else:
            options.append(arg)
    if not has_input or not _NO_LINK.isdisjoint(options):
        return FortranSteps([kept], dropped=dropped)
    compiles = [[*options, "-c", source, "-o", output] for source, output in objects.items()]
    return FortranSteps(compiles, link, "-fopenmp" in options, dropped)
