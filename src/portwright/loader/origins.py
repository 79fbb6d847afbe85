"""Where a library that is missing comes from, and what to do about it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from portwright.cuda.toolkits import cuda_library, is_driver
from portwright.loader.clean_linux import is_libc
from portwright.loader.clean_windows import PYTHON_DLL, absent_group, api_set_family

Kind = Literal["debug", "vc-redist", "driver", "cuda", "python", "system", "other"]
RENAMED = re.compile(r"-[0-9a-f]{8,32}(?=\.)")
"""What delvewheel and auditwheel add to the name of a library that they bundle."""
_YEARS = {"7": "2003", "8": "2005", "9": "2008", "10": "2010", "11": "2012", "12": "2013"}
_GCC_RUNTIME = re.compile(r"lib(gcc_s|stdc\+\+|winpthread|gomp|gfortran|quadmath|ssp|atomic)[-_.]")
_NEVER_BUNDLED: tuple[Kind, ...] = ("debug", "driver", "python", "system")


@dataclass(frozen=True)
class Origin:
    kind: Kind
    source: str
    """To follow "it comes from"."""
    to_ship: str
    """What the package's maintainer can do."""
    to_get: str
    """What its user can do."""

    @property
    def may_bundle(self) -> bool:
        return self.kind not in _NEVER_BUNDLED


def _visual_studio(dll: str) -> Origin | None:
    group, python = absent_group(dll), PYTHON_DLL.fullmatch(dll)
    if group == "debug" or (python and python[4]):
        source = "a debug build of Python" if python else "Visual Studio's debug runtime"
        ship = "Build in release mode (/MD, not /MDd). Debug runtimes may not be redistributed."
        return Origin("debug", source, ship, "Get a release build: this is a debug build.")
    if dll.startswith("libomp140"):
        ship = "It may not be redistributed. Build with /openmp, or with LLVM's own libomp.dll."
        return Origin("debug", "Visual Studio", ship, "Ask for a build that doesn't need it.")
    if group == "vc-redist":
        number = re.search(r"(\d+)\d", dll)
        year = _YEARS.get(number[1]) if number else None
        source = f"the Visual C++ {year + ' ' if year else ''}Redistributable"
        ship = (
            "Bundle it with `portwright repair --add-path DIR`, or link the runtime statically. "
            "Pass --vc-redist if your users are sure to have it."
        )
        latest = "" if year else " (`winget install Microsoft.VCRedist.2015+.x64`)"
        return Origin("vc-redist", source, ship, f"Install {source}{latest}.")
    return None


def _nvidia(name: str) -> Origin | None:
    if is_driver(name) or absent_group(name) == "graphics-driver":
        source = "NVIDIA's driver" if is_driver(name) else "a graphics driver"
        ship = "Never bundle it. To start without a GPU, load it at run time or delay-load it."
        return Origin("driver", source, ship, f"Install {source}, or use a build for the CPU.")
    if not (library := cuda_library(name)):
        return None
    source = library.product if library.cudnn else f"the {library.product} toolkit"
    ship = "Bundle it with `portwright repair --add-path DIR`"
    ship += f", or require {library.wheel} and load it from there." if library.wheel else "."
    wheel = f" (or `pip install {library.wheel}`)" if library.wheel else ""
    get = f"Install {source}{wheel} and put it on the search path, or use a build for the CPU."
    return Origin("cuda", source, ship, get)


def origin_of(name: str) -> Origin | None:
    name = name.lower()
    if origin := _visual_studio(name) or _nvidia(name):
        return origin
    if PYTHON_DLL.fullmatch(name) or re.match(r"libpython\d", name):
        ship = (
            "Ship Python with the program." if name.endswith(".dll") else "Don't link to libpython."
        )
        return Origin("python", "Python", ship, "Use the Python that it was built for.")
    if api_set_family(name):
        ship = "Link against the desktop SDK, for the oldest Windows that you support."
        return Origin("system", "another edition of Windows", ship, "Update Windows.")
    if is_libc(name, "glibc") or is_libc(name, "musl"):
        libc = "glibc" if is_libc(name, "glibc") else "musl"
        advice = f"It runs only on a Linux with {libc}. Use a build for the other C library."
        return Origin("system", libc, advice, advice)
    if absent_group(name) == "directx":
        source = "the DirectX End-User Runtime"
        return Origin("other", source, "Use the DirectX that Windows has.", f"Install {source}.")
    if _GCC_RUNTIME.match(name):
        ship = "Bundle it with `portwright repair --add-path DIR`, or link it statically."
        return Origin("other", "GCC's runtime", ship, "Install it, or ask for a build that has it.")
    return None
