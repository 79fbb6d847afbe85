"""Which versions of pip support which wheel tags."""

from __future__ import annotations

import re

from packaging.tags import Tag

from portwright.model.target import Python

PipVersion = tuple[int, ...]
"""A version of pip."""
# A pattern of platform tags, the first pip to support them, and their name. From pip's releases.
_PLATFORM_TAGS = (
    (r"manylinux1_", (8, 1), "manylinux1"),
    (r"manylinux2010_", (19, 0), "manylinux2010"),
    (r"manylinux2014_", (19, 3), "manylinux2014"),
    (r"manylinux_", (20, 3), "manylinux_x_y"),
    (r"musllinux_", (21, 2), "musllinux"),
    (r"macosx_(1[1-9]|[2-9]\d)_|macosx_.*_(arm64|universal2)", (20, 3), "macOS 11"),
)


def minimum_pip(tag: Tag, python: Python, arch: str | None = None) -> tuple[PipVersion, str]:
    """Return the oldest pip that accepts a tag, and the feature that older ones don't support."""
    minimums: list[tuple[PipVersion, str]] = [
        (pip, name) for pattern, pip, name in _PLATFORM_TAGS if re.match(pattern, tag.platform)
    ]
    if arch == "arm64" and re.fullmatch(r"macosx_10_\d+_universal2", tag.platform):
        minimums.append(((21, 0, 1), "macOS 10's universal2"))
    if tag.abi == "abi3t":
        minimums.append(((26, 1), "abi3t"))
    elif tag.abi.endswith("t"):
        minimums.append(((24, 1), "free-threaded"))
    if tag.abi == "abi3" and tag.interpreter != f"cp3{python.minor}":
        minimums.append(((9, 0), "older Pythons' abi3"))
    return max(minimums, default=((0,), ""))
