"""Debian's Wine for ARM64, to run under QEMU."""

from __future__ import annotations

import re
from pathlib import Path

from portwright.formats.archive import unpack
from portwright.host.cache import digest
from portwright.host.context import Host
from portwright.host.credentials import redact
from portwright.host.network import offline_failure
from portwright.host.process import capture, last_lines
from portwright.model.findings import Failure
from portwright.runners import wine_debian
from portwright.runners.apt import Apt, AptError, has_apt
from portwright.runners.qemu import STARTER, fetch_qemu, write_starter
from portwright.runners.wine_install import Wine
from portwright.runners.wine_layout import dll_folders_beside, parse_version
from portwright.toolchain.scripts import write_script

SUITE = "trixie"
"""Wine 10. Older ones don't run ARM64 CPython."""
_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def _unavailable(cause: str, output: str = "") -> Failure:
    return Failure(
        "no-emulator",
        f"Wine for ARM64 is not available: {cause}.",
        "It comes from the Debian mirror that apt uses. A Debian container has one.",
        excerpt=redact(last_lines(output)) or None,
    )


def _debian_mirror(folder: Path) -> str:
    own = Apt(folder)
    update = own.run("apt-get", "update")
    listed = own.run("apt-get", "indextargets", "--format", "$(LABEL) $(REPO_URI)").text
    if not (mirror := re.search(r"(?m)^Debian (\S+)$", listed)):
        raise AptError("none of apt's sources is Debian's", update.text)
    return mirror[1]


def _fetch(host: Host, root: Path) -> None:
    if not has_apt() or not _KEYS.is_file():
        raise _unavailable("this machine is not Debian")
    if host.network.offline:
        raise offline_failure("Wine for ARM64")
    host.step("Fetching Wine for ARM64 through apt")
    try:
        line = f"[signed-by={_KEYS}] {_debian_mirror(root.with_name('own'))} {SUITE} main\n"
        apt = Apt(root.with_name("apt"), f"deb {line}deb-src {line}", "arm64")
        if (update := apt.run("apt-get", "update")).code:
            raise AptError(f"the index of Debian {SUITE} can't be read", update.text)
        wine_debian.unpack_wine(host, apt, root, "aarch64", with_libc=True)
        # CPython for ARM64 needs zlib, which conda-forge's mirrors may lack for it.
        if (source := apt.run("apt-get", "source", "--download-only", "--tar-only", "zlib")).code:
            raise AptError("zlib's source could not be downloaded", source.text)
    except AptError as error:
        raise _unavailable(*error.args) from error
    (root / "zlib").mkdir()
    unpack(next(apt.folder.glob("zlib_*.orig.tar.*z")), root / "zlib")
    (root / "lib").symlink_to("usr/lib")


def _root(host: Host) -> Path:
    name = f"arm64-{SUITE}-{wine_debian.LAYOUT}"
    return host.cache.ensure("wine", name, lambda folder: _fetch(host, folder))


def zlib_source(host: Host) -> Path:
    return next((_root(host) / "zlib").iterdir())


def find_arm64_wine(host: Host) -> Wine:
    """Fetch Debian's Wine for ARM64, and describe how to start it under QEMU."""
    root = _root(host)
    loader = wine_debian.find_loader(root, "aarch64")
    if not loader:
        raise _unavailable(f"the copy in {root} has no loader")
    name = f"arm64-start-{digest(str(root), str(fetch_qemu(host)), STARTER.read_bytes())}"
    start = host.cache.path("wine", name) / "start"

    def fill(folder: Path) -> None:
        write_starter(host, folder / "start", root)
        server = loader.with_name("wineserver")
        write_script(
            folder / "wineserver",
            'exec "$start" "$server" "$@"\n',
            {"start": start, "server": server},
        )

    host.cache.ensure("wine", name, fill)
    answer = capture([start, loader, "--version"])
    version = parse_version(answer.text)
    if not version:
        raise _unavailable("it does not start under QEMU on this kernel", answer.text)
    return Wine(
        loader,
        (str(start), str(loader)),
        start.with_name("wineserver"),
        version,
        {"FONTCONFIG_FILE": str(Path(__file__).with_name("fonts.conf"))},
        platform="win_arm64",
        dll_folders=dll_folders_beside(root / "usr/lib/aarch64-linux-gnu/wine/aarch64-unix"),
    )
