"""Wine prefixes: one template in the cache, and a light private copy for each build or test.

A private prefix gives every build the same paths on drive C:, and lets all that it started be
stopped through its own server without touching anyone else's.
"""

from __future__ import annotations

import filecmp
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.host.os_errors import disk_full
from portwright.host.process import last_lines, wait_for
from portwright.model.findings import Failure
from portwright.runners.wine.affinity import starting_on
from portwright.runners.wine.install import Wine
from portwright.toolchain.mingw.install import compile_helper

CACHE_VERSION = "4"
"""Raise this when a change here alters the template."""
BOOT_SECONDS = 600
TEMPLATE_BYTES = 800 * 2**20
"""The least room that making a template takes."""
_NEARLY_FULL_BYTES = 2**24
SYSTEM32 = Path("drive_c/windows/system32")
# No debugger window after a crash, no offers to install Mono or Gecko, no menu entries,
# and our own desktop.
OVERRIDES = "winedbg.exe,winemenubuilder.exe,mscoree,mshtml=;explorer.exe=n"
_ON_TARGET = Path(__file__).with_name("on_target")
# Waits until its input closes, which happens however Portwright ends, even by kill -9.
_WATCHDOG = 'read _; "$0" -k; "$0" -w'


def wine_variables(wine: Wine, prefix: Path) -> dict[str, str]:
    """Return the whole environment for Wine's own processes.

    TMPDIR is left out on purpose: Debian's Wine 10 aborts if it is set.
    """
    return {
        **wine.env,
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(prefix),
        "USER": "user",
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(prefix),
        "WINESERVER": str(wine.server),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": OVERRIDES,
    }


@contextmanager
def _start_in_background(
    wine: Wine, prefix: Path, *command: str | Path, **variables: str
) -> Iterator[Callable[[], None]]:
    """Start a command of Wine's own, and yield a function that waits for it."""
    # Wine's services inherit these streams and never close them, so they can't be pipes.
    log = prefix.with_name("wine.log")
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            env=wine_variables(wine, prefix) | variables,
            cwd=prefix,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def wait() -> None:
        if wait_for(process, BOOT_SECONDS) == 0:
            return
        if shutil.disk_usage(prefix).free < _NEARLY_FULL_BYTES:
            raise disk_full(prefix)
        raise Failure(
            "wine-failed",
            f"Wine {wine.version} at {wine.loader} does not start.",
            "Run `portwright cache clear wine`, or set PORTWRIGHT_WINE to another 64-bit Wine.",
            excerpt=last_lines(log.read_text(errors="replace")),
        )

    with process:
        try:
            yield wait
        finally:
            process.kill()


def _run_wine(wine: Wine, prefix: Path, *command: str | Path) -> None:
    with _start_in_background(wine, prefix, *command) as wait:
        wait()


def _remove_socket_folder(prefix: Path) -> None:
    """Remove the server's socket folder, which Wine never does. Its location varies by build."""
    identity = prefix.stat()
    user = os.getuid()
    server = f"server-{identity.st_dev:x}-{identity.st_ino:x}"
    for parent in (f"/tmp/.wine-{user}", f"/run/user/{user}/wine"):
        shutil.rmtree(Path(parent, server), ignore_errors=True)
    with suppress(OSError):
        name = (prefix / "wineserver").read_text()
        if re.fullmatch(r"wine-\w{6}", name):
            shutil.rmtree(Path("/tmp", name))


def _kill_processes(prefix: Path, *, but: int) -> None:
    """Kill every process of a prefix except `but`, including any that start meanwhile.

    Wine's server would take most of a second to end them and save the registry.
    """
    marker = b"\0WINEPREFIX=" + os.fsencode(prefix) + b"\0"
    killed = {but}
    while True:
        before = len(killed)
        for pid in {int(path.name) for path in Path("/proc").glob("[0-9]*")} - killed:
            with suppress(OSError):
                if marker in b"\0" + Path(f"/proc/{pid}/environ").read_bytes():
                    os.kill(pid, signal.SIGKILL)
                    killed.add(pid)
        if len(killed) == before:
            return


@contextmanager
def _serving(wine: Wine, prefix: Path, cpu: int | None, *, keep_registry: bool) -> Iterator[None]:
    """Keep a prefix's server up, and end every process of the prefix on leaving."""
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, wine.server],
        env=wine_variables(wine, prefix),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        with starting_on(cpu):
            _run_wine(wine, prefix, wine.server, "-p")
        yield
    finally:
        if not keep_registry:
            _kill_processes(prefix, but=watchdog.pid)
        watchdog.communicate()
        _remove_socket_folder(prefix)


def _wine_dlls(wine: Wine) -> list[Path]:
    return [path for folder in wine.dll_folders for path in folder.iterdir() if path.is_file()]


def _link_duplicates(wine: Wine, prefix: Path) -> None:
    """Replace a prefix's copies of Wine's DLLs by links.

    Unstripped they take 700 MB, and as much again in syswow64 if Wine runs 32-bit programs.
    """
    system32 = prefix / SYSTEM32
    for original in _wine_dlls(wine):
        for folder in (system32, system32.with_name("syswow64")):
            copy = folder / original.name
            if copy.is_file() and filecmp.cmp(original, copy, shallow=False):
                copy.unlink()
                copy.symlink_to(original)


def _check_booted(wine: Wine, prefix: Path) -> None:
    """Fail if wineboot, though it succeeded, did not fill this prefix."""
    if not (prefix / SYSTEM32 / "kernel32.dll").exists():
        raise Failure(
            "wine-failed",
            f"Wine {wine.version} at {wine.command[-1]} left the prefix that it was given empty.",
            "If that is a script, let it pass WINEPREFIX on unchanged. Otherwise set "
            "PORTWRIGHT_WINE to another 64-bit Wine.",
            excerpt=last_lines(prefix.with_name("wine.log").read_text(errors="replace")) or None,
        )


def _make_template(context: Context, wine: Wine, prefix: Path) -> None:
    """Boot a new prefix as Windows 10, and add the files that Wine is missing."""
    copied = sum(path.stat().st_size for path in _wine_dlls(wine))
    # The tenth is for what Wine writes besides: the registry, and second copies in winsxs.
    if shutil.disk_usage(prefix).free < max(TEMPLATE_BYTES, copied + copied // 10):
        raise disk_full(context.cache.home)  # Wine itself would leave files out in silence
    context.step(f"Preparing Wine {wine.version}")
    system32 = prefix / SYSTEM32
    system32.mkdir(parents=True)
    desktop = compile_helper(
        context, _ON_TARGET / "explorer.c", "explorer.exe", platform=wine.platform
    )
    for file in (*wine.extra_dlls, desktop):
        shutil.copy(file, system32)
    with _serving(wine, prefix, None, keep_registry=True):
        _run_wine(wine, prefix, *wine.command, "wineboot", "--init")
        _check_booted(wine, prefix)
        _run_wine(wine, prefix, *wine.command, "winecfg", "-v", "win10")
    (prefix / ".update-timestamp").write_text("disable\n")
    _link_duplicates(wine, prefix)
    if not (system32 / "bcryptprimitives.dll").exists():
        source = _ON_TARGET / "bcryptprimitives.c"
        shutil.copy(compile_helper(context, source, "bcryptprimitives.dll", "-shared"), system32)


def fetch_template(context: Context, wine: Wine) -> Path:
    """Return the cached prefix from which private ones are made."""
    key = digest(str(wine.loader), wine.version, str(wine.server.stat().st_mtime), CACHE_VERSION)
    return context.cache.ensure(
        "wine", f"prefix-{key}", lambda to: _make_template(context, wine, to)
    )


def _link_entry(original: os.DirEntry[str], link: str) -> None:
    try:  # a hard link needs no inode of its own, so it is quicker to make and to remove
        os.link(original, link, follow_symlinks=False)
    except OSError:
        Path(link).symlink_to(original.path)


@contextmanager
def private_prefix(
    context: Context, wine: Wine, cpu: int | None, overrides: str, hidden: Collection[str]
) -> Iterator[tuple[Path, Callable[[], None]]]:
    """Yield a new prefix, and a function that waits until Wine has booted in it.

    `hidden` are the files of system32 to leave out.
    """
    template = fetch_template(context, wine)
    source = _ON_TARGET / "boot.c"
    first_program = compile_helper(context, source, "boot.exe", "-lntdll", platform=wine.platform)
    with context.cache.scratch(context.home_name) as scratch:
        prefix = scratch / "prefix"
        (prefix / "dosdevices").mkdir(parents=True)
        (prefix / "dosdevices/c:").symlink_to("../drive_c")
        (prefix / "dosdevices/z:").symlink_to("/")
        for path in (*template.glob("*.reg"), template / ".update-timestamp"):
            shutil.copy(path, prefix)
        for name in ("users", "ProgramData"):
            shutil.copytree(template / "drive_c" / name, prefix / "drive_c" / name, symlinks=True)
        for name in ("Program Files", "Program Files (x86)", "temp", "windows", "windows/temp"):
            (prefix / "drive_c" / name).mkdir()
        (prefix / SYSTEM32).mkdir()
        for folder, left_out in ((SYSTEM32.parent, ("temp", SYSTEM32.name)), (SYSTEM32, hidden)):
            for entry in list(os.scandir(template / folder)):
                if entry.name not in left_out:
                    _link_entry(entry, f"{prefix}/{folder}/{entry.name}")
        shutil.copy(first_program, prefix / SYSTEM32)
        with _serving(wine, prefix, cpu, keep_registry=False), ExitStack() as stack:
            with starting_on(cpu):
                boot = _start_in_background(
                    wine, prefix, *wine.command, first_program.name, WINEDLLOVERRIDES=overrides
                )
                wait = stack.enter_context(boot)
            yield prefix, wait
