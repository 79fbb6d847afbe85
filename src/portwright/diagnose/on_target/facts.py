"""Print an interpreter's facts as JSON. This runs on Python 3.6 and later."""

import json
import os
import platform
import re
import struct
import sys
import sysconfig
from contextlib import suppress


def installed() -> "dict[str, str]":
    """List distributions by their folders' names, since importlib.metadata needs Python 3.8."""
    found: dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        with suppress(OSError):
            for entry in sorted(os.listdir(folder)):  # noqa: PTH208
                match = re.match(r"([^-]+)-(\d[^-]*).*\.(dist|egg)-info$", entry)
                if match:
                    found.setdefault(match.group(1), match.group(2))
    return found


def glibc() -> "str | None":
    with suppress(AttributeError, OSError, ValueError):
        return os.confstr("CS_GNU_LIBC_VERSION")
    return None


facts = {
    "executable": sys.executable,
    "base_executable": getattr(sys, "_base_executable", sys.executable),
    "prefix": sys.prefix,
    "version": list(sys.version_info[:3]),
    "implementation": sys.implementation.name,
    "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "bits": struct.calcsize("P") * 8,
    "platform": sysconfig.get_platform(),
    "machine": platform.machine(),
    "glibc": glibc(),
    "macos": platform.mac_ver()[0],
    "installed": installed(),
}
sys.stdout.write("\n" + json.dumps(facts) + "\n")
