"""Walk a source tree to find the files to check."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from portwright.check.file_types import (
    is_suffixless_header,
    is_test_folder,
    is_unsupported_source,
    is_vendor_folder,
    language_of,
)
from portwright.check.gitignore import IgnoreFile, is_ignored, outer_ignore_files, read_patterns
from portwright.model.findings import Failure, Skipped

MAX_FILES = 1_000_000
_TOOL_FOLDERS = {".git", ".hg", ".svn", ".tox", ".nox", ".eggs", "__pycache__", "node_modules"}
# A folder with one of these is an environment, a cache or a build directory.
_GENERATED_FOLDER_MARKERS = {
    "pyvenv.cfg",
    "conda-meta",
    "CACHEDIR.TAG",
    "CMakeCache.txt",
    "meson-private",
}
_LICENCE = re.compile(r"(?i)([\w-]*licen[cs]e|copying|copyright)(\.(txt|md|rst))?")
_RELEASE = re.compile(r"([^/]*/)*?[A-Za-z][\w+-]*-\d+(\.\d+)+/")
_BUILD_FILES = ("BUILD", "BUILD.bazel", "CMakeLists.txt", "meson.build")


@dataclass
class SourceTree:
    """The files of a project."""

    root: Path
    names: list[str] = field(default_factory=list)
    """The relative path of every file, with forward slashes."""
    sources: dict[str, int] = field(default_factory=dict)
    """The size of each file that is in a known language."""
    links: list[str] = field(default_factory=list)
    vendored: set[str] = field(default_factory=set)
    skipped: list[Skipped] = field(default_factory=list)

    @cached_property
    def other_projects(self) -> tuple[str, ...]:
        """The folders of bundled projects, each with a trailing slash.

        Such a folder has a licence that is not the project's own, or a version in its name.
        """
        sizes = {
            path: (self.root / path).lstat().st_size
            for path in self.names
            if _LICENCE.fullmatch(path.rpartition("/")[2])
        }
        own = {size for path, size in sizes.items() if "/" not in path}
        others = (path for path, size in sizes.items() if own and size not in own)
        licensed = {path.rpartition("/")[0] + "/" for path in others if path not in self.links}
        releases = {match[0] for path in self.names if (match := _RELEASE.match(path))}
        # A tree that is all one release is that project, as an unpacked archive is.
        has_own_build = any("/" not in path for path in self.sources)
        return tuple(licensed | releases if has_own_build else licensed)


class _Folder(NamedTuple):
    """A folder to read, with what it inherits from its parents."""

    path: str
    """Relative to the root, with a trailing slash. Empty for the root itself."""
    ignore_files: Sequence[IgnoreFile]
    is_vendored: bool


@dataclass
class TreeWalker:
    """Lists a tree's files, applying .gitignore and the `exclude` and `vendored` settings."""

    root: Path
    exclude: GitIgnoreSpec
    vendored: GitIgnoreSpec
    tracked: Collection[str] | None
    """What git tracks, ignored or not. None turns .gitignore off, as for an sdist."""

    def __post_init__(self) -> None:
        self._tree = SourceTree(self.root)
        self._tracked_paths = set(self.tracked or ())
        for path in self.tracked or ():
            folder = path.rpartition("/")[0]
            while folder and folder not in self._tracked_paths:
                self._tracked_paths.add(folder)
                folder = folder.rpartition("/")[0]

    def walk(self) -> SourceTree:
        """List the whole tree. A folder that cannot be read is recorded as skipped."""
        ignore_files = outer_ignore_files(self.root) if self.tracked is not None else []
        pending = [_Folder("", ignore_files, is_vendored=False)]
        while pending:
            folder = pending.pop()
            try:
                pending += self._read_folder(folder)
            except OSError as error:
                if not folder.path:
                    raise
                self._skip(folder.path, f"It could not be read: {error.strerror}.")
            if len(self._tree.names) > MAX_FILES:
                message = f"{self.root} has more than {MAX_FILES:,} files."
                hint = "Check a subfolder, or use the `exclude` setting."
                raise Failure("too-large", message, hint)
        self._tree.names.sort()
        return self._tree

    def _overrides_gitignore(self, path: str) -> bool:
        """Return whether git tracks a path or, with no repository, a folder has a build file."""
        if self.tracked or not path.endswith("/"):
            return path.rstrip("/") in self._tracked_paths
        return any(os.path.lexists(self.root / path / name) for name in _BUILD_FILES)

    def _skip(self, path: str, reason: str) -> None:
        self._tree.skipped.append(Skipped(path, reason))

    def _ignore_files(self, folder: _Folder, own: os.DirEntry[str] | None) -> Sequence[IgnoreFile]:
        """Add a folder's own .gitignore to those that it inherits."""
        if self.tracked is not None and own and own.is_file():
            try:
                patterns = read_patterns(Path(own))
                return [*folder.ignore_files, IgnoreFile(patterns, strip_prefix=folder.path)]
            except OSError as error:
                self._skip(f"{folder.path}.gitignore", f"It could not be read: {error.strerror}.")
        return folder.ignore_files

    def _read_folder(self, folder: _Folder) -> Iterator[_Folder]:
        """Add a folder's files to the tree, and yield its subfolders."""
        entries = {entry.name: entry for entry in os.scandir(self.root / folder.path)}
        if folder.path and _GENERATED_FOLDER_MARKERS.intersection(entries):
            self._skip(folder.path, "It is an environment, a cache or a build directory.")
            return
        ignore_files = self._ignore_files(folder, entries.get(".gitignore"))
        is_submodule = bool(folder.path) and ".git" in entries and entries[".git"].is_file()
        is_vendored = folder.is_vendored or is_submodule
        for name, entry in sorted(entries.items()):
            if name in _TOOL_FOLDERS:
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            path = f"{folder.path}{name}/" if is_folder else folder.path + name
            if self.exclude.match_file(path):
                self._skip(path, "It matches the `exclude` setting.")
            elif is_ignored(path, ignore_files) and not self._overrides_gitignore(path):
                if is_folder or language_of(name):
                    self._skip(path, "Git ignores it.")
            elif not is_folder:
                self._add_file(path, entry, in_vendored_folder=is_vendored)
            elif is_vendored and is_test_folder(name):
                self._skip(path, "It contains the tests or examples of vendored code.")
            else:
                yield _Folder(path, ignore_files, is_vendored or is_vendor_folder(name))

    def _add_file(self, path: str, entry: os.DirEntry[str], *, in_vendored_folder: bool) -> None:
        tree = self._tree
        tree.names.append(path)
        by_setting = self.vendored.check_file(path).include  # None if no pattern matches
        if by_setting or (by_setting is None and in_vendored_folder):
            tree.vendored.add(path)
        if entry.is_symlink():
            tree.links.append(path)
            if language_of(entry.name) or not os.path.isfile(entry):  # noqa: PTH113
                self._skip(path, "It is a symbolic link, which is not followed.")
        elif not language_of(entry.name) and not is_suffixless_header(entry):
            if is_unsupported_source(entry.name):
                self._skip(path, "It is a template, or its language is not supported.")
        elif entry.is_file():
            tree.sources[path] = entry.stat().st_size
        else:
            self._skip(path, "It is not a regular file.")
