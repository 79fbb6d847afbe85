"""The cache: folders that appear whole or not at all, shared between concurrent calls."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from portwright.host.manifest import compare, make_manifest
from portwright.model.findings import Failure

KINDS = (
    *("tools", "python", "wine", "conda", "cuda", "packages", "index", "git", "logs"),
    *("environments", "compiled"),
)
LOGS_KEPT = 300
_MANIFESTS, _USED = "manifests", "used"


def digest(*parts: str | bytes) -> str:
    """A short key that changes when any part does."""
    encoded = (part if isinstance(part, bytes) else os.fsencode(part) for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:16]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_tree(path: Path) -> None:
    """Remove a folder even where a build has made parts of it read-only."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for folder, children, _ in os.walk(path):
            for child in (Path(folder, name) for name in children):
                with suppress(OSError):
                    if not child.is_symlink():
                        child.chmod(stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)


def link_tree(source: Path, copy: Path, *, but: str, deep: bool = True) -> None:
    """Copy a folder, but for one child, in next to no space: by hard links, or if not `deep` by a
    symbolic link to each child.
    """
    copy.mkdir(exist_ok=True)
    for child in (child for child in source.iterdir() if child.name != but):
        if not deep:
            (copy / child.name).symlink_to(child)
        elif child.is_dir():
            shutil.copytree(child, copy / child.name, symlinks=True, copy_function=os.link)
        else:
            os.link(child, copy / child.name)


def disk_usage(path: Path) -> int:
    if not path.is_dir():
        return path.lstat().st_size
    total, pending = 0, [str(path)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as children:
            for child in children:
                if child.is_dir(follow_symlinks=False):
                    pending.append(child.path)
                else:
                    total += child.stat(follow_symlinks=False).st_size
    return total


class Cache:
    def __init__(self) -> None:
        chosen = os.environ.get("PORTWRIGHT_CACHE") or platformdirs.user_cache_dir("portwright")
        self.home = Path(chosen).expanduser().resolve()
        # Everything lives one level down, so clearing is safe wherever the user points us.
        self.root = self.home / "layout-1"
        self.has_grown = False
        """Whether this call has added an entry."""
        self._whole: set[Path] = set()
        self._used: set[Path] = set()

    def _folder(self, kind: str) -> Path:
        folder = self.root / kind
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def lock(self, kind: str, name: str) -> FileLock:
        return FileLock(self._folder("locks") / f"{kind}-{name}")

    def path(self, kind: str, name: str) -> Path:
        """Return where an entry is or would be. One that is there counts as used."""
        entry = self._folder(kind) / name
        # Index pages are many, and are written again whenever they are used after a while.
        if kind in KINDS and kind != "index" and entry not in self._used and entry.exists():
            self._used.add(entry)
            with suppress(OSError):
                (self._folder(_USED) / f"{kind}-{name}").touch()
        return entry

    def last_use(self, entry: Path) -> float:
        """Return when an entry was last asked for, or else when it was made."""
        times = [0.0]
        for path in (entry, self.root / _USED / f"{entry.parent.name}-{entry.name}"):
            with suppress(FileNotFoundError):
                times.append(path.lstat().st_mtime)
        return max(times)

    def ensure(self, kind: str, name: str, fill: Callable[[Path], None]) -> Path:
        """Return an entry, first calling `fill` on an empty folder if it is absent or damaged."""
        entry = self.path(kind, name)
        if entry not in self._whole and not self._is_whole(kind, name):
            with self.lock(kind, name):
                if not self._is_whole(kind, name):
                    with self.scratch() as scratch:
                        with suppress(FileNotFoundError):
                            entry.rename(scratch / "damaged")
                        (staged := scratch / "entry").mkdir()
                        fill(staged)
                        self.write(_MANIFESTS, f"{kind}-{name}", make_manifest(staged))
                        staged.rename(entry)
        self._whole.add(entry)
        return entry

    def _is_whole(self, kind: str, name: str) -> bool:
        entry, manifest = self.path(kind, name), self.path(_MANIFESTS, f"{kind}-{name}")
        if not entry.is_dir():
            return False
        # An entry from a release that kept no manifest is taken as it is.
        whole, touched = (
            compare(entry, manifest.read_bytes()) if manifest.exists() else (True, True)
        )
        if whole and touched:
            self.accept(kind, name)
        return whole

    def accept(self, kind: str, name: str) -> None:
        """Take what an entry holds now to be right."""
        self.write(_MANIFESTS, f"{kind}-{name}", make_manifest(self.path(kind, name)))

    def write(self, kind: str, name: str, content: bytes) -> None:
        """Replace a single file in one step."""
        self.has_grown |= not (self.root / kind / name).exists()
        handle, staged = tempfile.mkstemp(dir=self._folder(kind), prefix=".")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(content)
            with suppress(PermissionError):  # on Windows, while another call reads the same
                Path(staged).replace(self.path(kind, name))
        finally:
            Path(staged).unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private folder. Its lock tells other calls that its owner still lives."""
        with ExitStack() as stack:
            with self.lock("work", "list"):
                owner = Path(tempfile.mkdtemp(prefix="", dir=self._folder("work")))
                stack.enter_context(FileLock(owner / "lock"))
            stack.callback(self._release, owner)
            (owner / "w").mkdir()
            yield owner / "w"

    def _release(self, owner: Path) -> None:
        # The lock goes last: without it, another call would start sweeping the same folder.
        remove_tree(owner / "w")
        with self.lock("work", "list"):
            remove_tree(owner)

    def check_executable(self, scratch: Path) -> None:
        """Refuse a cache from which the system won't run programs, as on a noexec mount."""
        (probe := scratch / "program").touch()
        with suppress(PermissionError):  # a file system that has no modes
            probe.chmod(stat.S_IRWXU)
        if not os.access(probe, os.X_OK):
            raise Failure(
                "file-error",
                f"Programs can't be run from the cache at {self.home}: its file system is mounted "
                "noexec, or has no permission to execute. The compilers are kept there.",
                "Set PORTWRIGHT_CACHE to a folder on another file system.",
            )

    def sweep(self) -> int:
        """Remove what killed calls left behind. Return how many folders are still in use."""
        with self.lock("work", "list"):
            return self._sweep()

    def _sweep(self) -> int:
        in_use = 0
        for owner in self._folder("work").iterdir():
            try:
                with suppress(FileNotFoundError), FileLock(owner / "lock", blocking=False):
                    remove_tree(owner)
            except Timeout:
                in_use += 1
        return in_use

    def new_log(self, label: str) -> Path:
        folder = self._folder("logs")
        for old in sorted(folder.iterdir())[:-LOGS_KEPT]:
            remove_tree(old)
        prefix = time.strftime("%Y%m%d-%H%M%S-") + re.sub(r"[^\w.]+", "-", label)[:80] + "-"
        return Path(tempfile.mkdtemp(prefix=prefix, dir=folder)) / "log.txt"

    def entries(self, kind: str) -> list[Path]:
        return sorted((self.root / kind).glob("*"))

    @contextmanager
    def alone(self) -> Iterator[Path]:
        """Keep other calls from starting, and give a folder for `discard`. Fail if one is running.

        Any entry may be in use by a running call, or be about to be.
        """
        with self.scratch() as bin_, self.lock("work", "list"):
            if self._sweep() > 1:  # one is the bin
                raise Failure(
                    "cache-in-use",
                    f"Another Portwright call is using the cache at {self.home}.",
                    "Try again when that call has ended.",
                )
            yield bin_

    def discard(self, entry: Path, bin_: Path) -> None:
        """Move an entry away in one step, so that an interruption leaves no half of it."""
        name = f"{entry.parent.name}-{entry.name}"
        with suppress(FileNotFoundError):
            entry.rename(bin_ / name)
        for folder in (_MANIFESTS, _USED, "locks"):
            (self.root / folder / name).unlink(missing_ok=True)
        self._whole.discard(entry)

    def clear(self, kinds: tuple[str, ...]) -> None:
        with self.alone() as bin_:
            for kind in kinds:
                for entry in self.entries(kind):
                    self.discard(entry, bin_)
