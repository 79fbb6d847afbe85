"""Work out which files Windows builds or imports, from their names and the references to them."""

from __future__ import annotations

import heapq
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache

from portwright.check.document import FileReference
from portwright.check.file_types import is_auxiliary
from portwright.check.platform_names import platform_alternatives, split_words, system_truth
from portwright.check.visibility import ANOTHER_SYSTEM, Visibility

_FOLDER_FILES = ("CMakeLists.txt", "meson.build")
_UNIX_APIS = ("kqueue", "inotify", "fsevents")
_MAX_SAME_NAME = 200


class FileResolver:
    """Resolves an include, an import or a build's source name to files of the project."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = set(paths)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            folder, name = posixpath.split(path)
            self._by_name[name].append(path)
            self._by_folder[folder].append(path)
        self.find = cache(self._find)

    def _at(self, path: str) -> list[str]:
        """Match a path as a glob, or as a file, its Python package or its `.in` template."""
        path = posixpath.normpath(path)
        if "*" in path:
            listed = self._by_folder.get(posixpath.dirname(path), ())
            return [other for other in listed if fnmatchcase(other, path)]
        package = f"{path[:-3]}/__init__.py" if path.endswith(".py") else f"{path}.in"
        return [other for other in (path, package) if other in self._paths]

    def _find(self, folder: str, target: str) -> list[str]:
        """Search `folder`, then its parents, and then take the nearest files of that name."""
        if re.search("[}@%]", target):
            # Drop a leading variable, such as ${SOURCE_DIR}/, @ROOT@/ or %s/.
            target = re.sub(r"^.*[}@%]\w?/?", "", target)
        parent = folder
        found = self._at(posixpath.join(parent, target))
        while not found and parent:
            if target.startswith("./"):
                return []
            parent = posixpath.dirname(parent)
            found = self._at(posixpath.join(parent, target))
        is_top_level_import = target.endswith(".py") and "/" not in target
        if found or is_top_level_import:
            return found
        same_name = self._by_name.get(posixpath.basename(target), ())[:_MAX_SAME_NAME]
        nearness = {
            path: len(posixpath.commonpath([path, folder]))
            for path in same_name
            if path.endswith(f"/{target}")
        }
        best = max(nearness.values(), default=0)
        return [path for path, length in nearness.items() if length == best]


def _edges(
    references: Mapping[str, Sequence[FileReference]],
) -> Iterator[tuple[str, str, Visibility]]:
    """Yield each file, a file that it refers to, and the visibility of the reference."""
    resolver = FileResolver(references)
    auxiliary = {path for path in references if is_auxiliary(path)}
    for path, outgoing in references.items():
        for target, visibility in outgoing:
            for other in resolver.find(posixpath.dirname(path), target):
                # Tests use every platform's files, so their references prove nothing.
                if other == path or (path in auxiliary and other not in auxiliary):
                    continue
                # A module that is imported under an option is installed all the same.
                if other.endswith(".py") and visibility == Visibility.OPTIONAL:
                    yield path, other, Visibility.VISIBLE
                else:
                    yield path, other, visibility


def reached_from(
    starts: Collection[str], references: Mapping[str, Sequence[FileReference]]
) -> set[str]:
    """Return the files that these lead to, under any condition."""
    outgoing = defaultdict(list)
    for path, other, _ in _edges(references):
        outgoing[path].append(other)
    reached = set(starts)
    pending = list(starts)
    while pending:
        found = set(outgoing[pending.pop()]) - reached
        reached |= found
        pending += found
    return reached


def _visibilities_by_name(paths: Collection[str]) -> dict[str, Visibility]:
    """Judge each file by the platforms in its name and in those of its folders."""
    children = defaultdict(set)
    for path in paths:
        while path:
            path, name = posixpath.split(path)
            children[path].add(name.partition(".")[0])
    alternatives = {folder: platform_alternatives(names) for folder, names in children.items()}
    visibilities = dict.fromkeys(paths, Visibility.VISIBLE)
    for path in paths:
        folder = path
        while folder:
            folder, name = posixpath.split(folder)
            stem = name.partition(".")[0]
            # With no counterpart for Windows, such a name is only a hint.
            hinted = ANOTHER_SYSTEM in map(system_truth, split_words(stem)) or stem in _UNIX_APIS
            visibility = alternatives[folder].get(
                stem, Visibility.OPTIONAL if hinted else Visibility.VISIBLE
            )
            visibilities[path] = max(visibilities[path], visibility)
    return visibilities


def _nearest_build_file(path: str, referenced: Collection[str]) -> str | None:
    folder = path
    while folder := posixpath.dirname(folder):
        for name in _FOLDER_FILES:
            if f"{folder}/{name}" in referenced:
                return f"{folder}/{name}"
    return None


def file_visibilities(references: Mapping[str, Sequence[FileReference]]) -> dict[str, Visibility]:
    """Give each file the visibility of the most visible chain of references that leads to it.

    A file that nothing refers to is judged by its name. The search is Dijkstra's algorithm, where a
    chain costs as much as its least visible link.
    """
    outgoing = defaultdict(list)
    referenced = set()
    for path, other, visibility in _edges(references):
        outgoing[path].append((other, visibility))
        referenced.add(other)
    # A file that nothing refers to is built, if at all, by the nearest build file above it.
    unreferenced = references.keys() - referenced
    for path in unreferenced:
        if owner := _nearest_build_file(path, referenced):
            outgoing[owner].append((path, Visibility.VISIBLE))
            referenced.add(path)
    visibilities: dict[str, Visibility] = {}
    by_name = _visibilities_by_name(references)
    roots = [p for p in references if p not in referenced or _is_top_package(p, references)]
    for starts in (roots, references):  # the second round covers cycles that no root leads to
        heap = sorted((by_name[path], path) for path in starts if path not in visibilities)
        while heap:
            visibility, path = heapq.heappop(heap)
            if path in visibilities:
                continue
            visibilities[path] = visibility
            for other, link in outgoing[path]:
                floor = by_name[other]
                # A build that certainly compiles a file overrides what the file's name suggests.
                is_certain = link in (Visibility.VISIBLE, Visibility.WINDOWS_ONLY)
                if is_certain and other not in unreferenced and floor > Visibility.OPTIONAL:
                    floor = Visibility.VISIBLE
                heapq.heappush(heap, (max(visibility, link, floor), other))
    return visibilities


def _is_top_package(path: str, paths: Collection[str]) -> bool:
    """Return whether a file is a top-level package, which users import directly."""
    outer = posixpath.normpath(f"{path}/../../__init__.py")
    return path.endswith("/__init__.py") and outer not in paths
