"""Windows' CMake and Ninja, and calls that were written for Visual Studio."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from portwright.formats.archive import unpack
from portwright.host.context import Host
from portwright.index.client import Index
from portwright.model.findings import Failure
from portwright.toolchain.pins import entry_name, pinned

GROUP = "cmake-win_amd64"
TOOLCHAIN_FILE = Path(__file__).parent / "on_target/toolchain.cmake"
_MSBUILD_OPTION = re.compile(r"/\w.*|-(m|maxcpucount|p|v|verbosity|property):.*|-m")
_VISUAL_STUDIO_VARIABLE = re.compile(r"-DCMAKE_(GENERATOR_(PLATFORM|TOOLSET)|VS_\w+)(:\w+)?=.*")
_CL = re.compile(r"-DCMAKE_(C|CXX)_COMPILER(:\w+)?=(.*[\\/])?(clang-)?cl(\.exe)?", re.IGNORECASE)


def fetch_cmake(host: Host) -> Path:
    """A folder whose bin/ has cmake.exe and ninja.exe."""

    def fill(folder: Path) -> None:
        host.step("Fetching CMake and Ninja")
        index, unpacked = Index(host), folder.with_name("unpacked")
        for filename, sha256 in pinned(GROUP).items():
            listed = index.files(filename.partition("-")[0])
            file = next((file for file in listed if file.filename == filename), None)
            if file is None:
                raise Failure(
                    "unmet-requirement",
                    f"This project needs {filename}, which is not on {index}.",
                    "Add an index or a --find-links folder that has it.",
                )
            host.network.download(file.link.url, folder.with_name(filename), sha256)
            unpack(folder.with_name(filename), unpacked)
        (folder / "cmake").mkdir()
        for part in ("bin", "share"):
            shutil.move(unpacked / "cmake/data" / part, folder / "cmake" / part)
        shutil.move(next(unpacked.rglob("ninja.exe")), folder / "cmake/bin")
        (folder / "cmake/bin/cmake-gui.exe").unlink(missing_ok=True)

    return host.cache.ensure("tools", entry_name(GROUP, "cmake"), fill) / "cmake"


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
