"""Find which of a wheel's dependencies ship which shared libraries, without downloading them."""

from __future__ import annotations

import posixpath
import re
import zipfile
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from portwright.formats.archive import archive_errors
from portwright.formats.wheel import Wheel, wheel_from_zip
from portwright.index.client import Index
from portwright.index.pages import allows_python
from portwright.index.resolve import matching_files
from portwright.model.target import Target

_MAX_WHEELS_READ = 60
# A library in a macOS framework is named like the framework, with no suffix.
_LIBRARY = re.compile(
    r".*\.(dll|pyd|dylib|so(\.\d+)*)|(.*/)?(?P<name>[^/]+)\.framework/(.*/)?(?P=name)",
    re.IGNORECASE,
)


def _newest_wheel(index: Index, requirement: Requirement, target: Target) -> Wheel | None:
    compatible = [
        file
        for file in index.files(requirement.name)
        if target.accepts(file.tags)
        and allows_python(file.link.requires_python, target.python.version)
    ]
    files = matching_files(compatible, requirement.specifier)
    if not files:
        return None
    path = Path(files[0].filename)
    with archive_errors(path), index.open(files[0]) as stream, zipfile.ZipFile(stream) as zip_:
        return wheel_from_zip(path, zip_)


def _applies(requirement: Requirement, markers: Mapping[str, str], extras: Iterable[str]) -> bool:
    if not requirement.marker:
        return True
    environments = ({**markers, "extra": extra} for extra in ("", *extras))
    try:
        return any(map(requirement.marker.evaluate, environments))
    except (ValueError, KeyError):
        return False


def find_dependency_libraries(
    index: Index, requires: Iterable[Requirement], target: Target, wanted: Collection[str]
) -> dict[str, str]:
    """Map the lower-case file name of each library to the release that ships it.

    The search goes through dependencies breadth first, and stops once all `wanted` are found.
    """
    markers = target.markers(f"{target.python.version}.0")
    pending = deque(each for each in requires if _applies(each, markers, ()))
    seen: set[tuple[str, frozenset[str]]] = set()
    found: dict[str, str] = {}
    while pending and len(seen) < _MAX_WHEELS_READ and not all(name in found for name in wanted):
        requirement = pending.popleft()
        key = canonicalize_name(requirement.name), frozenset(requirement.extras)
        if key in seen or requirement.url:
            continue
        seen.add(key)
        wheel = _newest_wheel(index, requirement, target)
        if not wheel:
            continue
        # What delocate bundles has an install name that no other wheel's binary asks for.
        shared = (member for member in wheel.members if ".dylibs/" not in member)
        for name in map(posixpath.basename, filter(_LIBRARY.fullmatch, shared)):
            found.setdefault(name.lower(), f"{wheel.name} {wheel.version}")
        pending += (each for each in wheel.requires if _applies(each, markers, requirement.extras))
    return found
