"""The exact version of an unpacked CPython."""

from __future__ import annotations

import re
from pathlib import Path


def installed_version(cpython: Path) -> str | None:
    """Return the version that the headers of an unpacked CPython give, such as 3.15.1."""
    for header in (*cpython.glob("include/patchlevel.h"), *cpython.glob("include/*/patchlevel.h")):
        if match := re.search(rb'define PY_VERSION\s+"(3\.\d+\.\d+)', header.read_bytes()):
            return match[1].decode()
    return None
