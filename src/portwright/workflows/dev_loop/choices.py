"""Choosing the least work after which what is installed is what a new build would give."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from portwright.build.incremental.kept_build import KeptBuild
from portwright.build.incremental.mirror import SourceChanges
from portwright.workflows.dev_loop.installed_wheel import InstalledWheel

_BESIDE_THE_PACKAGE = re.compile(
    r"(tests?|testing|docs?|examples?|bench(marks?)?|\.github)/.*|(conftest|test_\w*|\w*_test)\.py"
)
_PYTHON_SUFFIXES = (".py", ".pyi")


def _is_beside_the_package(file: Path, kept: KeptBuild, installed: InstalledWheel) -> bool:
    """Return whether a file is among the tests or the like, and none of those is in the wheel."""
    project = kept.env.source.project
    if not file.is_relative_to(project):
        return False
    relative = file.relative_to(project)
    if not _BESIDE_THE_PACKAGE.fullmatch(relative.as_posix()):
        return False
    top = project / relative.parts[0]
    is_packaged = any(copied.is_relative_to(top) for copied in installed.copies)
    # Rust's and CMake's examples may be what is built.
    return not is_packaged and (file.suffix in _PYTHON_SUFFIXES or not _is_code(file))


def _is_code(file: Path) -> bool:
    return bool(re.fullmatch(r"(?i)\.([ch](pp|xx|c|h)?|cuh?|rs|f\d*|pyx|px[di])", file.suffix))


def _needs_backend(file: Path, is_edit: bool, kept: KeptBuild, installed: InstalledWheel) -> bool:
    if kept.has_other_uses(file):
        return True
    if kept.graph.users_of(file):
        # A header may also be installed, and too small to tell where.
        may_be_installed = file not in installed.copies and installed.has_namesake(file)
        return not is_edit or not kept.can_replay(file) or may_be_installed
    if is_edit and file.suffix in _PYTHON_SUFFIXES and file in installed.copies:
        return False
    if _is_beside_the_package(file, kept, installed):
        return False
    # What is left of Python's files are scripts, unless the backend changes them on the way.
    return not is_edit or file.suffix not in _PYTHON_SUFFIXES or installed.has_namesake(file)


def files_for_the_backend(
    kept: KeptBuild, installed: InstalledWheel | None, changes: SourceChanges
) -> Iterator[Path]:
    """Yield the changed files that only the build system can deal with."""
    for name in changes.paths:
        file = kept.env.source.tree / name
        is_edit = name in changes.modified and not file.is_symlink()
        if not installed or _needs_backend(file, is_edit, kept, installed):
            yield file
