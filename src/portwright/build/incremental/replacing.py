"""Replacing and removing files so that neither a build system nor Python misses the change."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from portwright.host.folders import remove_tree


def replace_file(source: Path, copy: Path) -> None:
    """Make `copy` a new file or link like `source`, dated now, and drop its bytecode."""
    remove_file(copy)
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, copy, follow_symlinks=False)


def remove_file(file: Path) -> None:
    """Remove a file, and its bytecode, which would pass for that of an edit in the same second."""
    if file.is_dir() and not file.is_symlink():
        remove_tree(file)
    with suppress(FileNotFoundError, NotADirectoryError):
        file.unlink()
    if file.suffix == ".py":
        for compiled in file.with_name("__pycache__").glob("*.pyc"):
            if compiled.name.startswith(f"{file.stem}."):
                compiled.unlink()


def remove_with_empty_folders(file: Path, root: Path) -> None:
    """Remove a file, and the folders below `root` that it leaves with only bytecode."""
    remove_file(file)
    for folder in file.parents:
        is_inside = folder != root and folder.is_relative_to(root) and folder.is_dir()
        if not is_inside or any(child.name != "__pycache__" for child in folder.iterdir()):
            return
        remove_tree(folder)
