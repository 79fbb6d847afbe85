"""Collecting this machine's details for a bug report."""

from __future__ import annotations

import ctypes
import os
import platform
import sys
from contextlib import suppress
from importlib.metadata import version

from portwright.cuda.detect import detect_nvidia
from portwright.diagnose.interpreter import Interpreter
from portwright.host.cpu import cpu_features
from portwright.loader.files import DiskFiles
from portwright.loader.search_paths import windows_folders
from portwright.model.wording import dotted

_VARIABLES = ("CUDA_PATH", "CUDA_HOME", "CUDA_VISIBLE_DEVICES", "PYTHONPATH", "LD_PRELOAD")


def wine_version() -> str | None:
    """Return Wine's version if Portwright itself is running under Wine."""
    if sys.platform == "win32":
        with suppress(AttributeError):
            ask = ctypes.CDLL("ntdll").wine_get_version
            ask.restype = ctypes.c_char_p
            return str(ask().decode())
    return None


def _system() -> str:
    name = platform.platform()
    with suppress(OSError, KeyError):
        name = f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}"
    wine = wine_version()
    return f"{name}, under Wine {wine}" if wine else name


def _runtime(python: Interpreter) -> dict[str, object]:
    """Return the version of the C library, or of the Visual C++ Redistributable."""
    if sys.platform != "win32":
        return {"c_library": python.glibc or ("musl" if sys.platform == "linux" else None)}
    folder = windows_folders("x86" if python.bits == 32 else "x86_64")[0]
    file = DiskFiles().find(f"{folder}/msvcp140.dll", any_case=True)
    if not file or not file.binary:
        return {"vc_redistributable": None}
    return {"vc_redistributable": dotted(file.binary.file_version) or "of no known version"}


def machine_facts(python: Interpreter) -> dict[str, object]:
    """Return what `portwright doctor` prints when it is given no argument."""
    nvidia = detect_nvidia()
    sets = cpu_features()
    search = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"
    return {
        "portwright": version("portwright"),
        "system": _system(),
        "architecture": platform.machine(),
        **_runtime(python),
        "cpu": "not known" if sets is None else " ".join(sets),
        "python": f"{python} for {python.platform}",
        "executable": python.executable,
        "pip": python.installed.get("pip"),
        "numpy": python.installed.get("numpy"),
        "nvidia_driver": nvidia.driver if nvidia else None,
        "gpus": [
            gpu.name + (f", compute capability {dotted(gpu.capability)}" if gpu.capability else "")
            for gpu in (nvidia.gpus if nvidia else ())
        ],
        "variables": [f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ],
        "search_path": list(filter(None, os.environ.get(search, "").split(os.pathsep))),
    }
