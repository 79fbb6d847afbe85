"""The cache of downloads and tools. Entries appear atomically, and concurrent calls share them."""

from __future__ import annotations

import os
import re
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from portwright.host.folders import remove_tree
from portwright.host.manifest import Integrity, check_manifest, make_manifest
from portwright.model.findings import Failure

KINDS = (
    "tools",
    "python",
    "wine",
    "conda",
    "libraries",
    "cuda",
    "packages",
    "index",
    "git",
    "logs",
    "environments",
    "compiled",
)
"""The folders of the cache that users can list and clear."""
LOGS_KEPT = 300
_MANIFESTS = "manifests"
_USED = "used"
"""The folder of stamp files, whose times say when each entry was last used."""


class Cache:
    """The cache folder. An entry is a file or folder, identified by a kind and a name."""

    def __init__(self) -> None:
        chosen = os.environ.get("PORTWRIGHT_CACHE") or platformdirs.user_cache_dir("portwright")
        self.home = Path(chosen).expanduser().resolve()
        # Everything lives one level down, so clearing is safe whatever folder the user chose.
        self.root = self.home / "layout-1"
        self.has_grown = False
        """Whether this call has added an entry."""
        self._verified: set[Path] = set()
        self._used: set[Path] = set()

    def _folder(self, kind: str) -> Path:
        folder = self.root / kind
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def lock(self, kind: str, name: str) -> FileLock:
        """Return a lock for an entry, which other processes honour too."""
        return FileLock(self._folder("locks") / f"{kind}-{name}")

    def path(self, kind: str, name: str) -> Path:
        """Return an entry's path, whether or not it exists. If it does, mark it as used."""
        entry = self._folder(kind) / name
        # Index pages need no stamp: there are many, and using a stale one rewrites it.
        if kind in KINDS and kind != "index" and entry not in self._used and entry.exists():
            self._used.add(entry)
            with suppress(OSError):
                (self._folder(_USED) / f"{kind}-{name}").touch()
        return entry

    def last_use(self, entry: Path) -> float:
        """Return when an entry was last used, or else when it was created."""
        times = [0.0]
        for path in (entry, self.root / _USED / f"{entry.parent.name}-{entry.name}"):
            with suppress(FileNotFoundError):
                times.append(path.lstat().st_mtime)
        return max(times)

    def ensure(self, kind: str, name: str, fill: Callable[[Path], None]) -> Path:
        """Return an entry, first calling `fill` on an empty folder if it is absent or damaged."""
        entry = self.path(kind, name)
        if entry not in self._verified and not self._is_intact(kind, name):
            with self.lock(kind, name):
                if not self._is_intact(kind, name):  # another call may have filled it meanwhile
                    self._create(kind, name, fill)
        self._verified.add(entry)
        return entry

    def _create(self, kind: str, name: str, fill: Callable[[Path], None]) -> None:
        """Fill a scratch folder, and rename it into place. A damaged entry is moved away first."""
        entry = self.path(kind, name)
        with self.scratch() as scratch:
            with suppress(FileNotFoundError):
                entry.rename(scratch / "damaged")
            staged = scratch / "entry"
            staged.mkdir()
            fill(staged)
            self.write(_MANIFESTS, f"{kind}-{name}", make_manifest(staged))
            staged.rename(entry)

    def _is_intact(self, kind: str, name: str) -> bool:
        """Return whether an entry exists and matches its manifest."""
        entry = self.path(kind, name)
        manifest = self.path(_MANIFESTS, f"{kind}-{name}")
        if not entry.is_dir():
            return False
        if manifest.exists():
            integrity = check_manifest(entry, manifest.read_bytes())
        else:  # an entry from a release that wrote no manifests is trusted
            integrity = Integrity.TOUCHED
        if integrity is Integrity.TOUCHED:
            self.record_manifest(kind, name)  # so that the next check reads no files
        return integrity is not Integrity.DAMAGED

    def record_manifest(self, kind: str, name: str) -> None:
        """Record an entry's current contents as correct."""
        self.write(_MANIFESTS, f"{kind}-{name}", make_manifest(self.path(kind, name)))

    def write(self, kind: str, name: str, content: bytes) -> None:
        """Write an entry that is a single file, atomically."""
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
    def scratch(self, name: str = "") -> Iterator[Path]:
        """Yield a temporary folder. Its lock tells other calls that its owner is still running.

        With a `name` it has the same path each time, unless another call has that path now.
        """
        with ExitStack() as stack:
            with self.lock("work", "list"):
                owner = self._folder("work") / name
                if name and not owner.exists():
                    owner.mkdir(mode=0o700)
                else:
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
        """Raise Failure if programs can't be run from the cache, as on a noexec mount."""
        probe = scratch / "program"
        probe.touch()
        with suppress(PermissionError):  # a file system that has no modes
            probe.chmod(stat.S_IRWXU)
        if not os.access(probe, os.X_OK):
            raise Failure(
                "file-error",
                f"Programs can't be run from the cache at {self.home}: its file system is mounted "
                "noexec, or does not allow execution. The compilers are stored there.",
                "Set PORTWRIGHT_CACHE to a folder on another file system.",
            )

    def sweep(self) -> int:
        """Remove the scratch folders of killed calls, and return how many are still in use."""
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
        """Return the path for a new log, in a folder of its own, and remove the oldest logs."""
        folder = self._folder("logs")
        for old in sorted(folder.iterdir())[:-LOGS_KEPT]:
            remove_tree(old)
        prefix = time.strftime("%Y%m%d-%H%M%S-") + re.sub(r"[^\w.]+", "-", label)[:80] + "-"
        return Path(tempfile.mkdtemp(prefix=prefix, dir=folder)) / "log.txt"

    def entries(self, kind: str) -> list[Path]:
        """List the entries of one kind."""
        return sorted((self.root / kind).glob("*"))

    @contextmanager
    def exclusive(self) -> Iterator[Path]:
        """Block other calls from starting, and yield a trash folder for `discard`.

        Raises Failure if another call is running, since it may use any entry at any time.
        """
        with self.scratch() as trash, self.lock("work", "list"):
            if self._sweep() > 1:  # one is the trash
                raise Failure(
                    "cache-in-use",
                    f"Another Portwright process is using the cache at {self.home}.",
                    "Try again when it has finished.",
                )
            yield trash

    def discard(self, entry: Path, trash: Path) -> None:
        """Move an entry to the trash atomically, so that an interruption leaves no part of it."""
        name = f"{entry.parent.name}-{entry.name}"
        with suppress(FileNotFoundError):
            entry.rename(trash / name)
        for folder in (_MANIFESTS, _USED, "locks"):
            (self.root / folder / name).unlink(missing_ok=True)
        self._verified.discard(entry)

    def clear(self, kinds: tuple[str, ...]) -> None:
        """Remove every entry of some kinds."""
        with self.exclusive() as trash:
            for kind in kinds:
                for entry in self.entries(kind):
                    self.discard(entry, trash)
