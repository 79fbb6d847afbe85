"""Turn the arguments of `check` into a tree on disk, and the parts of it to report on."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from portwright.build.git import tracked_in
from portwright.check.file_types import is_auxiliary
from portwright.formats.archive import SUFFIXES
from portwright.host.credentials import redact
from portwright.model.events import Progress
from portwright.model.findings import Failure
from portwright.workflows.shared.context import Access, open_context

_PROJECT_MARKERS = ("portwright.toml", ".git", "pyproject.toml", "setup.py", "Cargo.toml")


@dataclass(frozen=True)
class CheckedPaths:
    """A project to read, and the parts of it that the user named."""

    name: str
    root: Path
    tracked: Collection[str] | None
    """What git tracks there. None for an sdist, of which nothing is ignored."""
    parts: frozenset[str] = frozenset()
    """The files and folders to report on. If empty, the whole project."""
    prefix: str = ""
    """The folder that was named, which the paths in findings are relative to."""
    is_copy: bool = False
    """Whether `root` is a temporary copy of an sdist, a repository or a requirement."""

    def includes(self, path: str | None) -> bool:
        """Return whether a path in the project is one to report on."""
        if not self.parts:
            return True
        file = Path(path or "")
        return any(outer.as_posix() in self.parts for outer in (file, *file.parents))


def _tracked(folder: Path) -> set[str] | None:
    """List what git tracks in a folder, or return None for an unpacked sdist."""
    tracked = tracked_in(folder)
    return None if not tracked and (folder / "PKG-INFO").is_file() else tracked


def _project_around(folder: Path) -> Path | None:
    """Find the nearest folder, at or above this one, that is the root of a project."""
    for candidate in (folder, *folder.parents):
        if any((candidate / name).exists() for name in _PROJECT_MARKERS):
            return candidate
    return None


def _on_disk(paths: Sequence[Path]) -> CheckedPaths:
    """Find the project of some paths, whose headers and build files are needed to check them."""
    places = [p.resolve() if p.is_dir() else p.parent.resolve() / p.name for p in paths]
    common = Path(os.path.commonpath([p if p.is_dir() else p.parent for p in places]))
    root = _project_around(common) or common
    if places == [common]:
        # An example or a test's data is a tree of its own, as is a folder that git ignores.
        inner = common.relative_to(root).as_posix()
        if root == common or is_auxiliary(f"{inner}/") or not _is_part(inner, root):
            return CheckedPaths(str(paths[0]), common, _tracked(common))
        return CheckedPaths(
            str(paths[0]), root, _tracked(root), parts=frozenset([inner]), prefix=f"{inner}/"
        )
    # pre-commit names files from the top of the repository, which may hold nested projects.
    current = Path.cwd()
    if _project_around(current) == current and root.is_relative_to(current):
        root = current
    parts = frozenset(place.relative_to(root).as_posix() for place in places)
    tracked = _tracked(root)
    if tracked is not None:
        tracked |= parts  # a named file is checked even if git ignores it
    return CheckedPaths(str(root), root, tracked, parts)


def _is_part(folder: str, root: Path) -> bool:
    """Return whether a folder is source of the project at `root`, and not just inside it."""
    tracked = tracked_in(root)
    has_build_file = any((root / name).exists() for name in _PROJECT_MARKERS if name != ".git")
    return has_build_file and (
        not tracked or any(name.startswith(f"{folder}/") for name in tracked)
    )


@contextmanager
def open_checked_paths(
    arguments: Sequence[str], access: Access | None, progress: Progress | None
) -> Iterator[CheckedPaths]:
    """Open local paths, or fetch an sdist, repository or requirement temporarily."""
    paths = [Path(argument) for argument in arguments or ["."]]
    to_fetch = [
        str(path)
        for path in paths
        if not os.path.lexists(path) or (path.name.endswith((*SUFFIXES, ".whl")) and path.is_file())
    ]
    if not to_fetch:
        yield _on_disk(paths)
        return
    if arguments[1:]:
        message = f"{redact(to_fetch[0])} is not a folder or source file."
        raise Failure("missing-file", message, "Check an sdist or a requirement by itself.")
    # These are slow to import, and local paths do not need them.
    from portwright.build.fetch_source import fetch_tree
    from portwright.index.client import Index

    with (
        open_context(access, progress, builds=False) as context,
        context.cache.scratch() as scratch,
    ):
        context.step(f"Reading {redact(arguments[0])}")
        _, folder = fetch_tree(context, Index(context), arguments[0], scratch / "tree", pythons=())
        yield CheckedPaths(redact(arguments[0]), scratch / "tree" / folder, None, is_copy=True)
