"""Running programs on musl's own dynamic loader, which is also its C library."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from portwright.host.apt import SUITE, AptError, is_debian, open_debian
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.process import last_lines
from portwright.model.findings import Failure
from portwright.model.platform import Platform
from portwright.model.platform_table import spec_of
from portwright.runners.qemu import write_starter
from portwright.toolchain.wrappers.script_file import write_script

LOADER_PREFIX = "/lib/ld-musl-"
"""Starts the path of the interpreter that a musl program names."""
# Takes the same arguments as the script for QEMU. This machine has no such interpreter.
_THROUGH_LOADER = f"""\
name=$1
if [ "$1" = --as ]; then name=$2; shift 2; fi
if head -c 4096 "$1" | grep -aq {LOADER_PREFIX} && [ "$(head -c 2 "$1")" != '#!' ]; then
    exec "$loader" --argv0 "$name" -- "$@"
fi
exec "$@"
"""


def loader_name(platform: Platform) -> str:
    return f"ld-musl-{platform.arch}.so.1"


def _no_loader(platform: Platform, cause: str, output: str = "") -> Failure:
    return Failure(
        "no-emulator",
        f"musl's loader for {platform.arch} is not at hand: {cause}.",
        f"Install your distribution's musl as /lib/{loader_name(platform)}, or supply a CPython "
        "whose folder has that file with --musl-python.",
        excerpt=redact(last_lines(output)) or None,
    )


def fetch_loader(context: Context, platform: Platform) -> Path:
    """Return musl's loader: Debian's, or on another distribution the one that is installed."""
    name = loader_name(platform)
    if not is_debian():
        if (installed := Path("/lib", name)).is_file():
            return installed
        raise _no_loader(platform, "Portwright gets it through Debian's apt")
    emulator = spec_of(platform).emulator

    def fill(folder: Path) -> None:
        if context.network.offline:
            raise _no_loader(platform, "it is not in the cache, and --offline is set")
        context.step(f"Fetching musl for {platform.arch} through apt")
        root = folder.with_name("root")
        try:
            apt = open_debian(
                folder.with_name("apt"), emulator.debian_arch if emulator else "amd64"
            )
            apt.unpack(context, "musl", ["musl"], root)
        except AptError as error:
            raise _no_loader(platform, *error.args) from error
        shutil.copy(next(root.glob("usr/lib/*/libc.so")), folder / name)

    return context.cache.ensure("tools", f"musl-{SUITE}-{platform.arch}", fill) / name


def write_musl_starter(
    context: Context, platform: Platform, loader: Path, path: Path, libraries: Sequence[Path] = ()
) -> Path:
    """Write a script that starts programs on a system of only `loader` and `libraries`.

    That system's root is a folder beside the script, with the loader in lib/.
    """
    root = path.with_name("musl")
    for folder in ("lib", "etc"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    linked = root / "lib" / loader_name(platform)
    linked.unlink(missing_ok=True)
    linked.symlink_to(loader)
    # Without this file, the loader would search this machine's /lib and /usr/lib.
    search = b"".join(os.fsencode(f"{folder}\n") for folder in libraries)
    (root / f"etc/ld-musl-{platform.arch}.path").write_bytes(search)
    if emulator := spec_of(platform).emulator:
        return write_starter(context, emulator, path, root)
    return write_script(path, _THROUGH_LOADER, {"loader": linked})
