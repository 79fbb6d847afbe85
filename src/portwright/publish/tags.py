"""A site's summary of wheel tags: platform families, and labels for Pythons.

A label is 3.12 or 3.14t for one ABI, 3.10+ for that version and later, and 3.0+ for any Python 3.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from packaging.tags import Tag

from portwright.model.platform_table import PLATFORM_TABLE

ANY_PYTHON = "3.0+"


def platform_family(platform: str) -> str:
    """Remove the system's version from a platform tag, as in manylinux_x86_64."""
    return re.sub(r"_\d+_\d+", "", platform)


SPECS_BY_FAMILY = {platform_family(spec.tags[0]): spec for spec in PLATFORM_TABLE.values()}


def python_labels(tags: Iterable[Tag]) -> list[str]:
    """Return the labels of the CPython versions that a wheel's tags name."""
    labels = set()
    for tag in tags:
        match = re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)
        if not match:
            continue
        version = f"3.{match[2] or 0}"
        if tag.abi.startswith("abi3") or match[1] == "py":
            labels.add(f"{version}+")
        elif tag.abi.endswith("t"):
            labels.add(f"{version}t")
        else:
            labels.add(version)
    return sorted(labels)


def minor_version(label: str) -> int:
    return int(label.rstrip("t+").partition(".")[2])


def supports_python(labels: Iterable[str], python: str) -> bool:
    """Return whether a wheel with these labels installs on every Python that `python` names."""
    for label in labels:
        if label in (python, ANY_PYTHON):
            return True
        # Free-threaded Python doesn't have the stable ABI.
        is_stable_abi_match = label.endswith("+") and not python.endswith("t")
        if is_stable_abi_match and minor_version(label) <= minor_version(python):
            return True
    return False
