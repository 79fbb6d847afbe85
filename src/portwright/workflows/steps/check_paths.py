"""Turning what `check` is given into a tree to read."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from portwright.build.git import tracked_in
from portwright.check.files import is_auxiliary
from portwright.formats.archive import SUFFIXES
from portwright.host.credentials import redact
from portwright.model.events import Progress
from portwright.model.findings import Failure
from portwright.workflows.steps.access import Access, open_context

_TOPS = ("portwright.toml", ".git", "pyproject.toml", "setup.py", "Cargo.toml")


@dataclass(frozen=True)
class CheckedPaths:
    name: str
    root: Path
    tracked: Collection[str] | None
    """What git tracks there. None for an sdist, of which nothing is ignored."""
    parts: frozenset[str] = frozenset()
    """The files and folders to report on. With none, all."""
    prefix: str = ""
    """The folder that was named, which the paths in findings are relative to."""
    is_copy: bool = False

    def has(self, place: str | None) -> bool:
        if not self.parts:
            return True
        path = Path(re.sub(r":\d[\d,]*( and .*)?$", "", place or ""))
        return any(outer.as_posix() in self.parts for outer in (path, *path.parents))


def _tracked(folder: Path) -> set[str] | None:
    tracked = tracked_in(folder)
    return None if not tracked and (folder / "PKG-INFO").is_file() else tracked


def _project_around(folder: Path) -> Path | None:
    return next(
        (f for f in (folder, *folder.parents) if any((f / n).exists() for n in _TOPS)), None
    )


def _on_disk(paths: Sequence[Path]) -> CheckedPaths:
    """Parts are read with their whole project, whose headers and build tell what they mean."""
    places = [p.resolve() if p.is_dir() else p.parent.resolve() / p.name for p in paths]
    common = Path(os.path.commonpath([p if p.is_dir() else p.parent for p in places]))
    root = _project_around(common) or common
    if places == [common]:
        # An example or a test's data is a tree of its own, as is a folder that git ignores.
        inner = common.relative_to(root).as_posix()
        if root == common or is_auxiliary(f"{inner}/") or not _is_part(inner, root):
            return CheckedPaths(str(paths[0]), common, _tracked(common))
        return CheckedPaths(str(paths[0]), root, _tracked(root), frozenset([inner]), f"{inner}/")
    root = (
        Path.cwd()
        if _project_around(Path.cwd()) == Path.cwd() and root.is_relative_to(Path.cwd())
        else root
    )
    parts = frozenset(place.relative_to(root).as_posix() for place in places)
    tracked = _tracked(root)
    return CheckedPaths(str(root), root, tracked if tracked is None else tracked | parts, parts)


def _is_part(folder: str, root: Path) -> bool:
    tracked = tracked_in(root)
    builds = any((root / name).exists() for name in _TOPS if name != ".git")
    return builds and (not tracked or any(name.startswith(f"{folder}/") for name in tracked))


@contextmanager
def open_checked_paths(
    texts: Sequence[str], access: Access | None, progress: Progress | None
) -> Iterator[CheckedPaths]:
    paths = [Path(text) for text in texts or ["."]]
    absent = [
        str(path)
        for path in paths
        if not os.path.lexists(path) or (path.name.endswith((*SUFFIXES, ".whl")) and path.is_file())
    ]
    if not absent:
        yield _on_disk(paths)
        return
    if texts[1:]:
        message = f"{redact(absent[0])} is not a folder or source file."
        raise Failure("missing-file", message, "Check an sdist or a requirement by itself.")
    from portwright.build.source import fetch_tree
    from portwright.index.client import Index

    with (
        open_context(access, progress, builds=False) as context,
        context.cache.scratch() as scratch,
    ):
        context.step(f"Reading {redact(texts[0])}")
        _, folder = fetch_tree(context, Index(context), texts[0], scratch / "tree", pythons=())
        yield CheckedPaths(redact(texts[0]), scratch / "tree" / folder, None, is_copy=True)
