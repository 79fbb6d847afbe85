"""Which of a wheel's requirements bring which libraries, read from the index's file lists."""

from __future__ import annotations

import posixpath
import re
import zipfile
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from portwright.formats.archive import reading
from portwright.formats.wheel import Wheel, wheel_from_zip
from portwright.index.client import Index
from portwright.index.pages import allows_python
from portwright.index.resolve import matching
from portwright.model.target import Target

MAX_WHEELS = 60
_LIBRARY = re.compile(r".*\.(dll|pyd|so(\.\d+)*)", re.IGNORECASE)


def _newest(index: Index, requirement: Requirement, target: Target) -> Wheel | None:
    files = (file for file in index.files(requirement.name) if target.accepts(file.tags))
    usable = (
        file for file in files if allows_python(file.link.requires_python, target.python.version)
    )
    for file in matching(usable, requirement.specifier)[:1]:
        path = Path(file.filename)
        with reading(path), index.open(file) as stream, zipfile.ZipFile(stream) as zip_:
            return wheel_from_zip(path, zip_)
    return None


def find_providers(
    index: Index, requires: Iterable[Requirement], target: Target, wanted: Collection[str]
) -> dict[str, str]:
    """By lower-case file name, the release that has it. Stops when all `wanted` are found."""
    markers = target.markers(f"{target.python.version}.0")
    pending = deque((requirement, {""}) for requirement in requires)
    seen, found = set[tuple[str, frozenset[str]]](), dict[str, str]()
    while pending and len(seen) < MAX_WHEELS and not all(name in found for name in wanted):
        requirement, extras = pending.popleft()
        key, applies = (canonicalize_name(requirement.name), frozenset(requirement.extras)), False
        with suppress(ValueError, KeyError):
            marker = requirement.marker
            applies = not marker or any(marker.evaluate({**markers, "extra": e}) for e in extras)
        if applies and key not in seen and not requirement.url:
            seen.add(key)
            if wheel := _newest(index, requirement, target):
                for name in filter(_LIBRARY.fullmatch, map(posixpath.basename, wheel.members)):
                    found.setdefault(name.lower(), f"{wheel.name} {wheel.version}")
                pending.extend((inner, {"", *requirement.extras}) for inner in wheel.requires)
    return found
