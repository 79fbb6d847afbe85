"""Where a well-known library comes from, and what to do when it is missing."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from portwright.cuda.toolkits import cuda_library, is_driver_library
from portwright.loader.clean_linux import is_libc
from portwright.loader.clean_macos import PYTHON_LIBRARY
from portwright.loader.clean_windows import PYTHON_DLL, absent_group, api_set_family

OriginKind = Literal[
    "debug",
    "visual-studio",
    "vc-redist",
    "nvidia-driver",
    "graphics-driver",
    "cuda",
    "python",
    "system",
    "other",
]
BUNDLED_HASH = re.compile(r"-[0-9a-f]{8,32}(?=\.)")
"""What delvewheel and auditwheel add to the name of a library that they bundle."""
# The release of Visual C++ for each runtime version, such as the 10 in msvcr100.dll.
_YEARS = {"7": "2003", "8": "2005", "9": "2008", "10": "2010", "11": "2012", "12": "2013"}
_GCC_RUNTIME = re.compile(r"lib(gcc_s|stdc\+\+|winpthread|gomp|gfortran|quadmath|ssp|atomic)[-_.]")


@dataclass(frozen=True)
class LibraryOrigin:
    """The product that a library is part of."""

    kind: OriginKind
    source: str
    """The product's name, to follow "it comes from"."""
    user_hint: str
    """What the user of a package can do when the library is missing."""
    maintainer_hint: str | None = None
    """What the package's maintainer can do, or None if that is to ship the library."""
    alternative: str | None = None
    """What the maintainer can do instead of shipping it, to follow "or"."""

    @property
    def may_bundle(self) -> bool:
        return self.kind in ("vc-redist", "cuda", "other")

    @property
    def is_driver(self) -> bool:
        return self.kind in ("nvidia-driver", "graphics-driver")

    @property
    def is_redistributable(self) -> bool:
        """Whether its licence may allow shipping it."""
        return self.kind not in ("debug", "visual-studio", "nvidia-driver")


def _visual_studio(dll: str) -> LibraryOrigin | None:
    group = absent_group(dll)
    python = PYTHON_DLL.fullmatch(dll)
    if group == "debug" or (python and python[4]):
        return LibraryOrigin(
            "debug",
            "a debug build of Python" if python else "Visual Studio's debug runtime",
            "This is a debug build. Use a release build.",
            "Build in release mode (/MD, not /MDd). Debug runtimes may not be redistributed.",
        )
    if dll.startswith("libomp140"):
        return LibraryOrigin(
            "visual-studio",
            "Visual Studio",
            "Ask for a build that doesn't need it.",
            "It may not be redistributed. Build with /openmp, or with LLVM's own libomp.dll.",
        )
    if group != "vc-redist":
        return None
    number = re.search(r"(\d+)\d", dll)
    if number and number[1] in _YEARS:
        source = f"the Visual C++ {_YEARS[number[1]]} Redistributable"
        install = f"Install {source}."
    else:
        source = "the Visual C++ Redistributable"
        install = f"Install {source} (`winget install Microsoft.VCRedist.2015+.x64`)."
    return LibraryOrigin("vc-redist", source, install, alternative="link the runtime statically")


def _driver(kind: OriginKind, source: str) -> LibraryOrigin:
    return LibraryOrigin(
        kind,
        source,
        f"Install {source}, or use a build for the CPU.",
        "Never bundle it. To start without a GPU, load it at run time or delay-load it.",
    )


def _gpu(name: str) -> LibraryOrigin | None:
    if is_driver_library(name):
        return _driver("nvidia-driver", "NVIDIA's driver")
    if absent_group(name) == "graphics-driver":
        return _driver("graphics-driver", "a graphics driver")
    library = cuda_library(name)
    if not library:
        return None
    source = library.product if library.cudnn else f"the {library.product} toolkit"
    wheel = f'"{library.wheel}=={library.cudnn}.*"' if library.cudnn else library.wheel
    # cuDNN has wheels from 8 on.
    has_wheel = library.wheel and (library.cudnn or 8) >= 8
    pip = f" (or `pip install {wheel}`)" if has_wheel else ""
    return LibraryOrigin(
        "cuda",
        source,
        f"Install {source}{pip} and put it on the search path, or use a build for the CPU.",
        alternative=f"require {library.wheel} and load it from there" if library.wheel else None,
    )


def origin_of(name: str) -> LibraryOrigin | None:
    """Identify a library by its file name. Return None if it is not a well-known one."""
    name = name.lower()
    if origin := _visual_studio(name) or _gpu(name):
        return origin
    if PYTHON_DLL.fullmatch(name) or PYTHON_LIBRARY.search(name):
        return LibraryOrigin(
            "python",
            "Python",
            "Use the Python that it was built for.",
            "Ship Python with the program."
            if name.endswith(".dll")
            else "Don't link to libpython.",
        )
    if api_set_family(name):
        return LibraryOrigin(
            "system",
            "another edition of Windows",
            "Update Windows.",
            "Link against the desktop SDK, for the oldest Windows that you support.",
        )
    if is_libc(name, "glibc") or is_libc(name, "musl"):
        libc = "glibc" if is_libc(name, "glibc") else "musl"
        hint = f"It runs only on a Linux with {libc}. Use a build for the other C library."
        return LibraryOrigin("system", libc, hint, hint)
    if absent_group(name) == "directx":
        source = "the DirectX End-User Runtime"
        hint = "Use the DirectX that Windows includes."
        return LibraryOrigin("other", source, f"Install {source}.", hint)
    if _GCC_RUNTIME.match(name.rpartition("/")[2]):
        hint = "Install it, or ask for a build that includes it."
        return LibraryOrigin("other", "GCC's runtime", hint, alternative="link it statically")
    return None
