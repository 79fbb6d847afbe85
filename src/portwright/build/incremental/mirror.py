"""A private copy of a project's folder that follows the user's edits."""

from __future__ import annotations

import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from portwright.build.copy_project import copy_project
from portwright.build.git import tracked_in
from portwright.build.ignored import is_clutter
from portwright.build.incremental.replacing import remove_with_empty_folders, replace_file
from portwright.host.folders import remove_tree
from portwright.host.hashes import sha256_of
from portwright.host.watching import output_files

# What Vim, Emacs, Kate, JetBrains' editors, gedit and `sed -i` write beside the file being saved.
_EDITORS_FILE = re.compile(
    r"4913|\..*\.sw[a-px]|\.#.*|#.*#|.*\.kate-swp|.*___jb_\w+___|\.goutputstream-\w+"
    r"|sed[A-Za-z0-9]{6}|.*\.(tmp|crswap)([.\d]*|\.\w+)"
)
# A file system's clock is coarse, so a file that is this new may change again and keep its times.
_UNSETTLED_NS = 50_000_000
# Some editors move a file away before they write it again.
_REPLACING_SECONDS = 0.05
_COPY_ATTEMPTS = 5
_Stamp = tuple[int, int, int, int]
"""A file's time of change, time of modification, size and inode."""
_NOT_FOLLOWED = (0, 0, 0, 0)


@dataclass(frozen=True)
class SourceChanges:
    """What has changed in a tree. Paths are relative to it, with forward slashes."""

    modified: Mapping[str, str] = field(default_factory=dict)
    """Each path, with the `fingerprint` that it had before."""
    added: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    saved: bool = False
    """Whether a file was written, even if with the same contents."""

    @property
    def paths(self) -> set[str]:
        return {*self.modified, *self.added, *self.removed}

    def __bool__(self) -> bool:
        return self.saved or bool(self.paths)


def fingerprint(path: Path) -> str:
    """Describe a file's contents and mode, or a link's target. A missing file gives ''."""
    if path.is_symlink():
        return f"link {path.readlink()}"
    if not path.is_file():
        return ""
    return f"{sha256_of(path)} {path.stat().st_mode & stat.S_IXUSR}"


def _is_ignored(folder: str, name: str) -> bool:
    """Return whether a file is some tool's own. A log in a subfolder may be a test's data."""
    is_data = name.endswith(".log") and folder != "."
    return (is_clutter(name) and not is_data) or bool(_EDITORS_FILE.fullmatch(name))


def _list_tree(tree: Path, root: Path) -> tuple[set[str], set[str]]:
    """List the folders, and the files and links, to follow in a copy of `root`."""
    folders, files, ignored = set(), set(), set()
    for folder, children, names in os.walk(tree):
        relative = Path(folder).relative_to(tree)
        folders.add(relative.as_posix())
        children[:] = [name for name in children if name != ".git" and not is_clutter(name)]
        links = [name for name in children if Path(folder, name).is_symlink()]
        for name in (*names, *links):
            if _EDITORS_FILE.fullmatch(name) and name.startswith((".#", "#")):
                Path(folder, name).unlink()  # a glob in the build would take it for a source
            elif _is_ignored(relative.as_posix(), name):
                ignored.add((relative / name).as_posix())
            else:
                files.add((relative / name).as_posix())
    if ignored:  # whatever its name, a tracked file is no tool's own
        files |= ignored & tracked_in(root)
    return folders, files


class SourceMirror:
    """Keeps `tree` as `copy_project` would make it now. The user's folder is only read."""

    def __init__(
        self, folder: Path, scratch: Path, excluded: Collection[Path], copy_ignored: Sequence[str]
    ) -> None:
        self.tree = scratch / "mirror"
        self.copy_ignored = copy_ignored
        self.project = "."
        """The project's folder within `tree`."""
        self.left_out: list[str] = []
        self._folder = folder.resolve()
        self._root = self._folder
        self._excluded = set(excluded)
        self._own_output = output_files()  # which would never stop changing
        self._stamps: dict[str, _Stamp | None] = {}
        self._unsettled: set[str] = set()
        self._listings: dict[str, frozenset[str] | None] = {}
        self._copy()

    @property
    def folders(self) -> list[Path]:
        """The user's folders in which a change may matter."""
        return [self._root / name for name in self._listings]

    @property
    def files(self) -> Collection[str]:
        return self._stamps.keys()

    def paths_in_tree(self, path: Path) -> set[Path]:
        """Return a path of the user's relative to `tree`, also through any link. It may be none."""
        spellings = (path.parent.resolve() / path.name, path.resolve())
        return {p.relative_to(self._root) for p in spellings if p.is_relative_to(self._root)}

    def _stamp(self, name: str) -> _Stamp | None:
        try:
            status = os.stat(f"{self._root}/{name}")  # noqa: PTH116 - this runs for every file
        except OSError:
            return None
        if (status.st_dev, status.st_ino) in self._own_output:
            return _NOT_FOLLOWED
        if stat.S_ISDIR(status.st_mode):  # behind a link
            return 0, 0, 0, status.st_ino
        return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino

    def _listing(self, name: str) -> frozenset[str]:
        try:
            return frozenset(os.listdir(f"{self._root}/{name}"))  # noqa: PTH208
        except OSError:
            return frozenset()

    def _copy_project(self) -> None:
        for attempts_left in reversed(range(_COPY_ATTEMPTS)):
            remove_tree(self.tree)
            try:
                self.project, self.left_out = copy_project(
                    self._folder, self.tree, self._excluded, self.copy_ignored
                )
                return
            except FileNotFoundError:  # it was removed while its folder was being copied
                if not attempts_left:
                    raise

    def _copy(self) -> None:
        """Copy the whole project, and note which of its files may have changed meanwhile."""
        settled = time.time_ns() - _UNSETTLED_NS
        self._copy_project()
        self._root = (self._folder / "_").parents[len(PurePosixPath(self.project).parts)]
        folders, files = _list_tree(self.tree, self._root)
        self._stamps = {name: self._stamp(name) for name in files}
        self._unsettled = {n for n, stamp in self._stamps.items() if stamp and stamp[0] >= settled}
        self._listings = {}
        for name in folders:
            listing = self._listing(name)
            folder = self._root / name
            is_settled = folder.is_dir() and folder.stat().st_ctime_ns < settled
            self._listings[name] = listing if is_settled else None

    def _has_other_files(self) -> bool:
        """Return whether a file may have been added or removed."""
        for name, before in self._listings.items():
            if before is None:
                return True
            for child in before ^ self._listing(name):
                path = PurePosixPath(name, child).as_posix()
                if path in self._stamps or not _is_ignored(name, child):
                    return True
        return False

    def _copy_again(self, touched: Iterable[str]) -> SourceChanges:
        """Make a new copy, since only `copy_project` knows which new files belong in it."""
        old_tree, old_files = self.tree.rename(self.tree.with_name("earlier")), set(self.files)
        try:
            self._copy()
        except BaseException:
            remove_tree(self.tree)
            old_tree.rename(self.tree)
            raise
        new_files = set(self.files)
        modified = {}
        # A file that changed since `touched` was made has times that differ between the copies.
        kept = old_files & new_files
        links = {name for name in kept if (self.tree / name).is_symlink()}
        files = {name for name in kept - links if self._stamps[name] != _NOT_FOLLOWED}
        written = {n for n in files if not _has_same_times(old_tree / n, self.tree / n)}
        for name in links | written | files.intersection(touched):
            if (before := fingerprint(old_tree / name)) != fingerprint(self.tree / name):
                modified[name] = before
        remove_tree(old_tree)
        added, removed = frozenset(new_files - old_files), frozenset(old_files - new_files)
        return SourceChanges(modified, added, removed, saved=bool(written))

    def _copy_files(self, stamps: Mapping[str, _Stamp | None], settled: int) -> SourceChanges:
        """Copy the files whose contents have changed, or none if one can't be read."""
        fetched = {}
        for number, (name, stamp) in enumerate(stamps.items()):
            if not stamp or not stamp[0] or (self.tree / name).is_symlink():
                self._stamps[name] = stamp  # a link's target is followed itself
                continue
            with suppress(FileNotFoundError):  # the next look finds it replaced or removed
                staged = self.tree.with_name(f"staged-{number}")
                shutil.copy2(self._root / name, staged)
                fetched[name] = stamp, staged
        modified = {}
        saved = False
        for name, (stamp, staged) in fetched.items():
            copy, earlier = self.tree / name, self._stamps[name]
            staged.chmod(staged.stat().st_mode | stat.S_IWUSR)
            saved |= not earlier or earlier[1] != stamp[1]
            if (before := fingerprint(copy)) != fingerprint(staged):
                modified[name] = before
            staged.replace(copy)
            self._stamps[name] = stamp
            self._unsettled.discard(name)
            if stamp[0] >= settled:
                self._unsettled.add(name)
        return SourceChanges(modified, saved=saved)

    def update(self) -> SourceChanges:
        """Bring the copy up to date, and return what has changed since the last call."""
        if self._has_other_files():
            time.sleep(_REPLACING_SECONDS)
        settled = time.time_ns() - _UNSETTLED_NS
        stamps = {name: self._stamp(name) for name in self._stamps}
        touched = {n: s for n, s in stamps.items() if s != self._stamps[n] or n in self._unsettled}
        changes_the_choice = any(
            name.endswith(".gitignore") or self._is_other_kind(name)
            for name, stamp in touched.items()
            if stamp != self._stamps[name]
        )
        if changes_the_choice or self._has_other_files():
            return self._copy_again(touched)
        return self._copy_files(touched, settled)

    def _is_other_kind(self, name: str) -> bool:
        """Return whether a file has become something else, or a link now leads elsewhere."""
        copy, original = self.tree / name, self._root / name
        if not copy.is_symlink():
            return os.path.lexists(original) and not original.is_file()
        target = os.path.relpath(os.path.realpath(original), self._root)
        return os.path.relpath(os.path.realpath(copy), self.tree) != target

    def apply(self, changes: SourceChanges, tree: Path) -> None:
        """Make the same changes in another copy of the tree."""
        for name in changes.removed:
            remove_with_empty_folders(tree / name, tree / self.project)
        for name in (*changes.modified, *changes.added):
            replace_file(self.tree / name, tree / name)


def _has_same_times(one: Path, other: Path) -> bool:
    first, second = one.lstat(), other.lstat()
    return (first.st_mtime_ns, first.st_size) == (second.st_mtime_ns, second.st_size)
