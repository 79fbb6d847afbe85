"""ccache, set up so that builds in different private folders share their objects."""

from __future__ import annotations

import os
import re
import threading
import uuid
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.toolchain.args.gnu import ClangCommand
from portwright.toolchain.pins import entry_name, unpack_pinned
from portwright.toolchain.wrappers.known_failures import KnownFailures

MAX_SIZE = "2G"
_PLAIN_SOURCE = re.compile(r"(?i).*\.(c|cc|cpp|cxx)")
_USES_PYTHON = re.compile(rb"Py[A-Z_]|Python\.h|pybind|nanobind")
_NEVER_INCLUDED = (".obj", ".o", ".d", ".py", ".pyc", ".pyd", ".dll", ".lib", ".a", ".exe", ".tmp")
_MAX_LISTED = 50_000
_source_locks: dict[str, threading.Lock] = {}


@dataclass(frozen=True)
class Ccache:
    """The ccache program, and its settings for one build."""

    program: Path
    variables: dict[str, str]
    home: Path
    """The build's private folder."""
    tree: Path
    """The build's copy of the source."""
    failures: KnownFailures

    @staticmethod
    def can_cache(command: ClangCommand) -> bool:
        """Return whether a command compiles exactly one C or C++ file to a named object."""
        if len(command.sources) != 1 or "cuda" in command.args:
            return False
        is_plain = _PLAIN_SOURCE.fullmatch(command.sources[0])
        return bool(is_plain and "-c" in command.args and command.output)

    def search_path_flag(self, folders: Iterable[Path]) -> str:
        """Make an argument that changes with the names of the files that a compile could include.

        In its direct mode ccache checks only the headers that were read last time, so it misses a
        new one that hides another, or that `__has_include` asks for. It hashes -U in that mode
        alone. After a change it therefore runs the preprocessor, and reuses an object only if the
        result is the same.
        """
        normal = {Path(os.path.normpath(folder)) for folder in folders}
        roots = [self.tree, *sorted(f for f in normal if not f.is_relative_to(self.tree))]
        names: list[str] = []
        visited = 0
        for root in roots:
            for folder, children, files in os.walk(root, followlinks=True):
                children[:] = [name for name in children if name not in (".git", "__pycache__")]
                relative = folder.removeprefix(str(self.home))
                names += (
                    f"{relative}/{name}" for name in files if not name.endswith(_NEVER_INCLUDED)
                )
                visited += 1 + len(files)
                if visited > _MAX_LISTED:  # preprocessing is quicker than listing them all
                    return f"-UPORTWRIGHT_{uuid.uuid4().hex}"
        return f"-UPORTWRIGHT_{digest(*sorted(names))}"


def lock_for_source(source: Path) -> AbstractContextManager[object]:
    """Return the lock to hold while compiling a source.

    A file that doesn't use Python compiles to the same object for every Python. With the lock, one
    of several parallel builds compiles it, and the others find it in the cache.
    """
    with suppress(OSError):
        text = source.read_bytes()
        if not _USES_PYTHON.search(text):
            return _source_locks.setdefault(digest(text), threading.Lock())
    return nullcontext()


def _path_in_entry(member: str) -> str | None:
    return member if re.fullmatch(r"bin/ccache|lib/[^/]+\.so[\d.]*", member) else None


def fetch_ccache(context: Context, home: Path, compiler: str, tree: Path) -> Ccache:
    """Fetch ccache, and set it up for a build in the private folder `home`."""
    folder = context.cache.ensure(
        "tools",
        entry_name("ccache"),
        lambda to: unpack_pinned(context, "ccache", to, _path_in_entry),
    )
    variables = {
        "HOME": str(home),  # it fails with no home, as in a container whose user has no name
        "CCACHE_DIR": str(context.cache.path("compiled", "ccache")),
        "CCACHE_TEMPDIR": str(home / "portwright/ccache"),
        "CCACHE_BASEDIR": str(home),
        "CCACHE_COMPILERCHECK": f"string:{compiler} {context.compile_namespace}",
        # It knows that this option names the private folder, but not in clang-cl's spelling.
        "CCACHE_IGNOREOPTIONS": "-clang:-ffile-prefix-map=*",
        "CCACHE_MAXSIZE": MAX_SIZE,
        "CCACHE_NOINODECACHE": "1",
        "CCACHE_SLOPPINESS": "ivfsoverlay",
    }
    failures = KnownFailures(context.cache, home, variables["CCACHE_COMPILERCHECK"])
    return Ccache(folder / "bin/ccache", variables, home, tree, failures)
