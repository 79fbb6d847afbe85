"""The library that is preloaded into tested Linux processes, to report their crashes."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.model.platform import Platform
from portwright.toolchain.glibc import fetch_glibc_toolchain
from portwright.toolchain.llvm import run_tool

_SOURCE = Path(__file__).parent / "on_target/crash_reporter.c"
_NAME = "libportwright_crashes.so"


def _compile(context: Context, platform: Platform) -> Path:
    def fill(folder: Path) -> None:
        toolchain = fetch_glibc_toolchain(context, platform)
        flags = toolchain.flags
        args = [*flags.target, *flags.link, "-O2", "-w", "-s", "-shared", str(_SOURCE), "-o", _NAME]
        run_tool(context, toolchain.llvm / "bin/clang", [*args, *flags.libraries], folder)

    name = f"{_SOURCE.stem}-{digest(_SOURCE.read_bytes(), str(platform))}"
    return context.cache.ensure("tools", name, fill) / _NAME


@contextmanager
def open_crash_reporter(context: Context, platform: Platform) -> Iterator[Path]:
    """Yield the library for a platform, at a path that LD_PRELOAD and QEMU_SET_ENV can hold."""
    library = _compile(context, platform)
    if not re.search(r"[\s:,$]", str(library)):
        yield library
        return
    with tempfile.TemporaryDirectory(prefix="portwright-") as folder:
        yield Path(shutil.copy(library, folder))
