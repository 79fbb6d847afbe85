"""Writing a shell script."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path


def write_script(path: Path, body: str, values: Mapping[str, object]) -> Path:
    """Write a shell script that starts by setting `values` as variables."""
    settings = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    path.write_text(f"#!/bin/sh\n{settings}{body}", encoding="utf-8")
    path.chmod(0o755)
    return path
