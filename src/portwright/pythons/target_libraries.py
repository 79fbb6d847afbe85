"""Giving a cross build the target's own headers and static libraries, such as NumPy's."""

from __future__ import annotations

import re
from pathlib import Path

from packaging.tags import Tag

from portwright.formats.archive import open_zip
from portwright.formats.wheel import Wheel
from portwright.index.client import Index
from portwright.model.platform import Platform
from portwright.model.platform_table import find_spec
from portwright.model.target import Target

# Headers, static libraries and their configuration, outside the wheel's .data folder.
_FOR_COMPILERS = re.compile(r"^(?![^/]*\.data/).*\.(a|lib|h|hpp|pc|ini)$")


def overlay_target_libraries(
    index: Index, wheel: Wheel, target: Target, site_packages: Path
) -> None:
    """Replace an installed wheel's headers and static libraries by those of the target's wheel."""
    has_static_libraries = any(name.endswith((".a", ".lib")) for name in wheel.members)
    if target.accepts(wheel.tags) or not has_static_libraries:
        return
    pythons = {(tag.interpreter, tag.abi) for tag in wheel.tags}

    def is_for_target(tag: Tag) -> bool:
        platform = Platform.of_tag(tag.platform)
        is_same_platform = platform is not None and find_spec(platform) is target.spec
        return is_same_platform and (tag.interpreter, tag.abi) in pythons

    for file in index.available_files(wheel.name):
        if file.version == wheel.version and any(map(is_for_target, file.tags)):
            with open_zip(index.fetch(file)) as archive:
                for name in filter(_FOR_COMPILERS.search, archive.namelist()):
                    # It may be a hard link into the cache, which must not be overwritten.
                    (site_packages / name).unlink(missing_ok=True)
                    archive.extract(name, site_packages)
            return
