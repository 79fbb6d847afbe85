"""ccache, set up so that builds in different private folders share their objects."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from portwright.host.cache import digest
from portwright.host.context import Host
from portwright.toolchain.gnu_args import Command
from portwright.toolchain.pins import entry_name, unpack_pinned

MAX_SIZE = "2G"
_PLAIN_SOURCE = re.compile(r"(?i).*\.(c|cc|cpp|cxx)")
_USES_PYTHON = re.compile(rb"Py[A-Z_]|Python\.h|pybind|nanobind")
_turns: dict[str, threading.Lock] = {}


@dataclass(frozen=True)
class Ccache:
    program: Path
    variables: dict[str, str]

    @staticmethod
    def suits(command: Command) -> bool:
        (source, *others) = command.sources or [""]
        is_plain = _PLAIN_SOURCE.fullmatch(source) and "cuda" not in command.args
        return bool(is_plain and "-c" in command.args and command.output and not others)


def turn_for(source: Path) -> AbstractContextManager[object]:
    """Builds for several Pythons take turns at a library's file, so that only one compiles it."""
    with suppress(OSError):
        if not _USES_PYTHON.search(text := source.read_bytes()):
            return _turns.setdefault(digest(text), threading.Lock())
    return nullcontext()


def _place(member: str) -> str | None:
    return member if re.fullmatch(r"bin/ccache|lib/[^/]+\.so[\d.]*", member) else None


def fetch_ccache(host: Host, home: Path, compiler: str, files: Iterable[Path]) -> Ccache:
    """`home` is the build's private folder, in which lie the project's `files`."""
    folder = host.cache.ensure(
        "tools", entry_name("ccache"), lambda to: unpack_pinned(host, "ccache", to, _place)
    )
    # ccache doesn't notice a new header that hides another, so a new file starts afresh.
    listing = digest(*sorted(str(file.relative_to(home)) for file in files))
    variables = {
        "CCACHE_DIR": str(host.cache.path("compiled", "ccache")),
        "CCACHE_TEMPDIR": str(home / "portwright/ccache"),
        "CCACHE_BASEDIR": str(home),
        "CCACHE_COMPILERCHECK": f"string:{compiler} {listing}",
        "CCACHE_COMPILERTYPE": "clang",
        "CCACHE_MAXSIZE": MAX_SIZE,
        "CCACHE_NOINODECACHE": "1",
        "CCACHE_SLOPPINESS": "ivfsoverlay",
    }
    return Ccache(folder / "bin/ccache", variables)
