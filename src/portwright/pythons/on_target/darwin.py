"""Have this Linux Python say that it runs on macOS. crossenv.py calls it."""

import platform
import sys
from importlib.machinery import PathFinder
from typing import Any

# On macOS, these would import or call what only a Mac has.
_TOLD_THE_TRUTH = {"ctypes.util", "multiprocessing.context", "urllib.request"}


class _LinuxWhileImporting:
    """A finder that shows some modules of the standard library the real system."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = PathFinder.find_spec(name, path) if name in _TOLD_THE_TRUTH else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                told, vars(sys)["platform"] = sys.platform, "linux"
                try:
                    execute(module)
                finally:
                    vars(sys)["platform"] = told

            vars(spec.loader)["exec_module"] = exec_module
        return spec


def describe_macos(version: str, machine: str) -> None:
    """Patch the places, other than sysconfig and uname, that tell the system."""
    sys.meta_path.insert(0, _LinuxWhileImporting())
    vars(sys)["platform"] = "darwin"
    vars(platform)["mac_ver"] = lambda *_, **__: (version, ("", "", ""), machine)
