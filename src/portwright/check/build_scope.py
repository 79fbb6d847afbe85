"""Judge how likely it is that a project's own build for Windows uses a file."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property

from portwright.check.file_types import is_c_source
from portwright.check.files import SourceTree
from portwright.check.reachability import reached_from
from portwright.check.scanner import FileResult

_PYTHON_BUILD_FILES = ("setup.py", "pyproject.toml")
_NATIVE_BUILD_FILES = ("CMakeLists.txt", "meson.build")
_BUILD_FILES = (*_PYTHON_BUILD_FILES, *_NATIVE_BUILD_FILES)


class BuildScope:
    """What the build files of a tree say about its other files."""

    def __init__(self, tree: SourceTree, results: Mapping[str, FileResult]) -> None:
        self._tree = tree
        self._results = results
        self._is_package = not results.keys().isdisjoint(_PYTHON_BUILD_FILES)

    def _build_files(self, folder: str) -> list[str]:
        return [folder + name for name in _BUILD_FILES if folder + name in self._results]

    def _provides_for_windows(self, folder: str) -> bool:
        files = [self._results[path] for path in self._build_files(folder)]
        refuses = any(each.code == "refuses-windows" for file in files for each in file.diagnostics)
        return not refuses and any(file.knows_windows for file in files)

    def _is_in_ported_library(self, path: str) -> bool:
        owners = (folder for folder in self._tree.other_projects if path.startswith(folder))
        return any(map(self._provides_for_windows, owners))

    def is_ported(self, path: str) -> bool:
        """Return whether the top build file, or that of a bundled project, provides for Windows."""
        return self._provides_for_windows("") or self._is_in_ported_library(path)

    @cached_property
    def _named(self) -> set[str]:
        """The files that the top build files lead to, by name or by pattern."""
        references = {path: each.references for path, each in self._results.items()}
        return reached_from(self._build_files(""), references)

    @cached_property
    def _listed_folders(self) -> set[str]:
        return {posixpath.dirname(path) for path in self._named if is_c_source(path)}

    @cached_property
    def _patterns(self) -> set[str]:
        """The build's wildcards, without their folders, which scripts often compute."""
        references = (each for path in self._named for each in self._results[path].references)
        return {posixpath.basename(each.target) for each in references if "*" in each.target}

    def _is_passed_over(self, path: str) -> bool:
        """Return whether the build lists sources of this file's folder, but not this one."""
        folder, name = posixpath.split(path)
        is_matched = any(fnmatchcase(name, pattern) for pattern in self._patterns)
        return is_c_source(path) and folder in self._listed_folders and not is_matched

    def is_left_out(self, path: str) -> bool:
        """Return whether there is evidence that a C file is not compiled for Windows."""
        if self._results[path].language != "c" or path in self._named:
            return False
        if self._is_package and self._results[path].has_main:
            return True
        if self._is_in_ported_library(path):
            return True
        return self.is_ported(path) and self._is_passed_over(path)

    def may_be_unused(self, path: str) -> bool:
        """Return whether a file is third-party, a CMake module, or a program in a package."""
        is_bundled = path in self._tree.vendored or path.startswith(self._tree.other_projects)
        if is_bundled or path.endswith(".cmake"):
            return True
        return self._is_package and self._results[path].has_main
