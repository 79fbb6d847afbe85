"""Find the file of a project that a compiler named, in a build whose folder is gone."""

from __future__ import annotations

import os
import posixpath
import re
from functools import cached_property
from pathlib import Path

# Every build's copy of the source is the folder src, in its private folder or on drive C:.
_BUILD_COPY = re.compile(r"(?:C:|.*?/drive_c|.*?\bwork/[^/]+/w|)/src/(.+)")


class SourceFiles:
    """The files of a source tree, and of the project in one of its folders."""

    def __init__(self, tree: Path, project: str = "") -> None:
        self._tree = tree
        self._project = project or "."

    @cached_property
    def _names(self) -> list[str]:
        names: list[str] = []
        for folder, children, files in os.walk(self._tree):
            children[:] = [name for name in children if not name.startswith(".")]
            names += (Path(folder, name).relative_to(self._tree).as_posix() for name in files)
        return names

    def _in_tree(self, path: str) -> str | None:
        if in_copy := _BUILD_COPY.fullmatch(path):
            return in_copy[1] if (self._tree / in_copy[1]).is_file() else None
        if re.match(r"/|\w:", path):
            return None
        from_project = posixpath.normpath(posixpath.join(self._project, path))
        if not from_project.startswith("../") and (self._tree / from_project).is_file():
            return from_project
        # It is relative to a build folder that isn't known.
        ending = "/" + re.sub(r"^(\.\./)+", "", path)
        beside_the_copy = ending.removeprefix("/src") if path.startswith("../") else ending
        for name in (ending[1:], beside_the_copy[1:]):
            if name in self._names:
                return name
        matches = [name for name in self._names if name.endswith(ending)]
        return matches[0] if len(matches) == 1 else None

    def find(self, compiled_as: str) -> str | None:
        """Return a file's path from the project's folder, or None if it isn't the project's."""
        name = self._in_tree(posixpath.normpath(compiled_as.replace("\\", "/")))
        return posixpath.relpath(f"/{name}", f"/{self._project}") if name else None

    def shorten(self, compiled_as: str) -> str:
        """Return a path to show for any file: a generated one, or a header of another package."""
        path = posixpath.normpath(compiled_as.replace("\\", "/"))
        in_copy = _BUILD_COPY.fullmatch(path)
        elsewhere = re.sub(r".*/(site-packages|include)/", "", path)
        return self.find(path) or (in_copy[1] if in_copy else elsewhere)
