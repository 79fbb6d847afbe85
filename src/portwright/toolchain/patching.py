"""Patching a downloaded file, and failing at once if it is not as expected."""

from __future__ import annotations

import re
from pathlib import Path

from portwright.model.findings import Failure


def patch_mismatch(path: Path, purpose: str) -> Failure:
    """Make the error for a file that does not have what a patch expects."""
    return Failure(
        "broken-toolchain",
        f"{path.name} could not be patched to {purpose}: it is not as Portwright expects.",
        "If you changed pins.toml, adapt the patch to the new version. Otherwise run "
        "`portwright cache clear` and try again.",
    )


def patch_file(
    path: Path, pattern: bytes, replacement: bytes, purpose: str, *, once: bool = False
) -> None:
    """Replace every match of a regular expression. With `once`, there must be exactly one."""
    patched, count = re.subn(pattern, replacement, path.read_bytes())
    if count == 0 or (once and count > 1):
        raise patch_mismatch(path, purpose)
    path.write_bytes(patched)
