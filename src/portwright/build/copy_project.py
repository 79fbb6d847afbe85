"""Copying a project's folder without what earlier builds and tools left in it."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from portwright.build.git import repository_of, share_history, tracked_files
from portwright.build.ignored import ignored_to_skip

_SKIPPED_NAMES = {".git", ".hg", ".tox", ".nox", ".eggs", "__pycache__"}
# A folder that has one of these is an environment, a cache or a configured build.
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt", "meson-private")
_LEFT_BY_SETUPTOOLS = re.compile(
    r"build/(lib|(lib|temp|bdist)\.[^/]+)|.*\.(cpython-[^/]+|abi3)\.so"
)


def _copy_file(source: Path, copy: Path, copies: Mapping[Path, Path]) -> None:
    """Copy a file or a link. `copies` maps each folder that is being copied to its copy.

    A link into one of those folders stays a link, within the copy. Others are followed.
    """
    copy.parent.mkdir(parents=True, exist_ok=True)
    real = Path(os.path.realpath(source)) if source.is_symlink() else None
    if real and (root := next(filter(real.is_relative_to, copies), None)):
        copy.symlink_to(os.path.relpath(copies[root] / real.relative_to(root), copy.parent))
    elif real and real.is_dir() and not any(root.is_relative_to(real) for root in copies):
        # A link out of the tree would let the build write there.
        _copy_folder(real, copy, {**copies, real: copy}, set())
    elif source.is_file():
        shutil.copy2(source, copy)
        copy.chmod(stat.S_IMODE(copy.stat().st_mode) | stat.S_IWUSR)


def _is_wanted(folder: Path, excluded: set[Path], path: Path) -> bool:
    """Return whether to copy a path. Version control data, caches and build output stay behind."""
    return not (
        path.name in _SKIPPED_NAMES
        or path in excluded
        or _LEFT_BY_SETUPTOOLS.fullmatch(path.relative_to(folder).as_posix())
        or (path.is_dir() and any(os.path.lexists(path / marker) for marker in _MARKERS))
    )


def _copy_folder(
    folder: Path, copy: Path, copies: Mapping[Path, Path], excluded: set[Path]
) -> list[Path]:
    """Copy a folder, and return the targets of the symbolic links in it."""
    pending = [folder]
    targets = []
    while pending:
        current = pending.pop()
        (copy / current.relative_to(folder)).mkdir(parents=True, exist_ok=True)
        for path in filter(partial(_is_wanted, folder, excluded), current.iterdir()):
            if path.is_symlink():
                targets.append(Path(os.path.realpath(path)))
            if path.is_dir() and not path.is_symlink():
                pending.append(path)
            else:
                _copy_file(path, copy / path.relative_to(folder), copies)
    return targets


def _copy_linked(
    targets: list[Path], left_out: set[Path], root: Path, tree: Path, excluded: set[Path]
) -> None:
    """Copy the ignored paths that links lead to, such as a package's static -> ../web/dist.

    They are removed from `left_out`.
    """
    for target in targets:  # the loop adds the links that it finds
        for path in [p for p in left_out if p.is_relative_to(target) or target.is_relative_to(p)]:
            left_out.remove(path)
            if path.is_dir() and not path.is_symlink():
                targets += _copy_folder(path, tree / path.relative_to(root), {root: tree}, excluded)
            else:
                _copy_file(path, tree / path.relative_to(root), {root: tree})


def copy_project(
    folder: Path, tree: Path, excluded: set[Path], copy_ignored: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """Copy a project to `tree`. Return its folder there, and the ignored paths that were left out.

    A project inside a git repository may reach for `../src`, so the tracked files around it
    come along, as do any of its own that look like leftovers but are tracked. Where git tracks
    none of its files, as in an unpacked sdist, what git ignores says nothing about it.
    """
    folder = folder.resolve()
    left_out: set[Path] = set()
    repository = repository_of(folder)
    root = repository or folder
    if repository:
        share_history(repository, tree)
        left_out = ignored_to_skip(folder, copy_ignored, partial(_is_wanted, folder, excluded))
    copy = tree / folder.relative_to(root)
    targets = _copy_folder(folder, copy, {root: tree}, excluded | left_out)
    _copy_linked(targets, left_out, root, tree, excluded)
    for name in tracked_files(repository) if repository else ():
        if not os.path.lexists(tree / name):
            _copy_file(root / name, tree / name, {root: tree})
    names = [p.relative_to(folder).as_posix() + ("/" if p.is_dir() else "") for p in left_out]
    return folder.relative_to(root).as_posix(), sorted(names)
