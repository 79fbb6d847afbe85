"""Debian's Wine for another processor, to run under QEMU."""

from __future__ import annotations

from pathlib import Path

from portwright.formats.archive import unpack
from portwright.host.apt import SUITE, AptError, is_debian, open_debian
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.hashes import digest
from portwright.host.network import offline_failure
from portwright.host.process import capture, last_lines
from portwright.model.findings import Failure
from portwright.model.platform_table import Emulator, PlatformSpec
from portwright.runners.qemu import STARTER, fetch_qemu, write_starter
from portwright.runners.wine import debian
from portwright.runners.wine.install import Wine
from portwright.runners.wine.layout import dll_folders_beside, parse_version
from portwright.toolchain.wrappers.script_file import write_script


def _unavailable(cause: str, output: str = "") -> Failure:
    return Failure(
        "no-emulator",
        f"Wine for this processor could not be downloaded: {cause}.",
        "Run Portwright on Debian, or in a Debian container, where apt has a Debian mirror.",
        excerpt=redact(last_lines(output)) or None,
    )


def _fetch(context: Context, emulator: Emulator, root: Path) -> None:
    """Unpack Debian's Wine for the emulated processor, and zlib's source, into `root`."""
    if not is_debian():
        raise _unavailable("this machine is not Debian")
    if context.network.offline:
        raise offline_failure(f"Wine for {emulator.debian_arch}")
    context.step(f"Fetching Wine for {emulator.debian_arch} through apt")
    try:
        apt = open_debian(root.with_name("apt"), emulator.debian_arch)
        debian.unpack_wine(context, apt, root, emulator.arch, with_libc=True)
        # CPython for ARM64 needs zlib, which conda-forge's mirrors may lack for it.
        source = apt.run("apt-get", "source", "--download-only", "--tar-only", "zlib")
        if source.code:
            raise AptError("zlib's source could not be downloaded", source.text)
    except AptError as error:
        raise _unavailable(*error.args) from error
    (root / "zlib").mkdir()
    unpack(next(apt.folder.glob("zlib_*.orig.tar.*z")), root / "zlib")
    (root / "lib").symlink_to("usr/lib")


def _emulator(spec: PlatformSpec) -> Emulator:
    if not spec.emulator:
        raise _unavailable("Portwright has no emulator for it")
    return spec.emulator


def _wine_root(context: Context, emulator: Emulator) -> Path:
    name = f"{emulator.debian_arch}-{SUITE}-{debian.CACHE_VERSION}"
    return context.cache.ensure("wine", name, lambda folder: _fetch(context, emulator, folder))


def zlib_source(context: Context, spec: PlatformSpec) -> Path:
    """Return the folder of zlib's source, which is downloaded along with Wine."""
    return next((_wine_root(context, _emulator(spec)) / "zlib").iterdir())


def find_emulated_wine(context: Context, spec: PlatformSpec) -> Wine:
    """Fetch Debian's Wine for a platform, and describe how to start it under QEMU."""
    emulator = _emulator(spec)
    root = _wine_root(context, emulator)
    qemu = fetch_qemu(context, emulator)
    loader = debian.find_loader(root, emulator.arch)
    if not loader:
        raise _unavailable(f"the copy in {root} has no loader")
    key = digest(str(root), str(qemu), emulator.cpu, STARTER.read_bytes())
    name = f"{emulator.debian_arch}-start-{key}"
    start = context.cache.path("wine", name) / "start"

    def fill(folder: Path) -> None:
        write_starter(context, emulator, folder / "start", root)
        server = loader.with_name("wineserver")
        write_script(
            folder / "wineserver",
            'exec "$start" "$server" "$@"\n',
            {"start": start, "server": server},
        )

    context.cache.ensure("wine", name, fill)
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
        platform=spec.name,
        dll_folders=dll_folders_beside(
            root / f"usr/lib/{emulator.arch}-linux-gnu/wine/{emulator.arch}-unix"
        ),
    )
