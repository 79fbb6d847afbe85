"""Reading a wheel, archive, folder or binary for an audit, in one pass."""

from __future__ import annotations

import hashlib
import json
import mmap
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path

from portwright.audit.dll_setup import is_about_loading
from portwright.audit.package import AuditedPackage
from portwright.formats.archive import archive_errors, open_zip
from portwright.formats.binary import Data
from portwright.formats.macho_image import is_mach_o
from portwright.formats.members import (
    MAX_IN_MEMORY,
    ArchiveMember,
    conda_members,
    folder_members,
    tar_members,
    with_archive_errors,
    zip_members,
)
from portwright.formats.native import map_file, may_be_binary
from portwright.formats.wheel import wheel_from_zip
from portwright.formats.x86 import read_cpu_use
from portwright.loader.files import BinaryFile, DiskFiles
from portwright.model.findings import Failure, no_such

LIBRARY_NAME = re.compile(r"\.(pyd|dll|exe|dylib|so(\.\d+)*)$", re.IGNORECASE)
_PLAIN_LIBRARY = re.compile(r"(?i)\.(dll|dylib|so[.\d]*)$")
ARCHIVE_NAME = re.compile(r"\.(whl|conda|zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)
_SOURCE_BYTES = 2**20
_MAX_SOURCES = 200
_RECORD_BYTES = 2**26


@contextmanager
def _whole(chunks: Iterable[bytes], size: int) -> Iterator[Data]:
    """Yield a member's whole content, from a mapped temporary file if it is large."""
    if size <= MAX_IN_MEMORY:
        yield b"".join(chunks)
        return
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        file.flush()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


def _add_binary(package: AuditedPackage, path: str, data: Data, *, cpu: bool) -> None:
    """Parse a file that looks or is named like a binary, and add it to the package."""
    file = BinaryFile.read(path, data, contents=True)
    if not file.binary and not file.damage:
        # A linker script or a flattened link is short text, and harms nothing until it is needed.
        is_text = re.fullmatch(rb"[\t\n\r -~]{1,4096}", data[:4097])
        is_linker_script = is_text and re.search(r"(^|/)lib[^/]*\.(so|dylib)", path)
        # Object files, debug information, GPU code and WebAssembly are valid, though no loader
        # takes them.
        harmless = is_linker_script or data[:4] in (b"\x7fELF", b"\0asm") or is_mach_o(data[:8])
        if not LIBRARY_NAME.search(path) and package.kind != "binary":
            return
        if not harmless:
            file = BinaryFile(path, None, "it has no header" if len(data) else "it is empty")
    package.files.append(file)
    for each, binary in file.slices if cpu else ():
        if use := read_cpu_use(data, binary):
            package.cpu_use[each] = use


def _add_member(
    package: AuditedPackage, member: ArchiveMember, *, cpu: bool, sources: bool
) -> None:
    """Read one member, and keep what the checks need of it."""
    name = member.name
    size = member.size
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in member.chunks:
            digest.update(chunk)
            yield chunk

    rest = hashed() if package.wheel else iter(member.chunks)
    first = next(rest, b"")
    chunks = chain([first], rest)
    if may_be_binary(first[:8]) or LIBRARY_NAME.search(name):
        with nullcontext(first) if len(first) == size else _whole(chunks, size) as data:
            _add_binary(package, package.install_path(name), data, cpu=cpu)
    elif sources and name.endswith((".py", ".pth")) and size <= _SOURCE_BYTES:
        text = b"".join(chunks)
        if len(package.sources) < _MAX_SOURCES and is_about_loading(name, text):
            package.sources[package.install_path(name)] = text
    elif re.fullmatch(r"[^/]+\.dist-info/RECORD", name) and size <= _RECORD_BYTES:
        package.record = b"".join(chunks)
    elif name == "info/index.json" and package.kind != "wheel" and size <= _SOURCE_BYTES:
        with suppress(ValueError, TypeError, RecursionError):
            package.conda_index = dict(json.loads(b"".join(chunks)))
    if package.kind != "folder":
        for _ in rest:  # read to the end, so that the checksum is verified
            pass
    if package.wheel:
        package.digests[name] = digest.digest(), size


def _open(path: Path, stack: ExitStack) -> tuple[AuditedPackage, Iterator[ArchiveMember]] | None:
    """Recognise an archive or folder, and start reading it. Return None for a single binary."""
    if path.is_dir():
        return AuditedPackage(path, "folder"), folder_members(path)
    with path.open("rb") as file:
        start = file.read(262)
    name = path.name.lower()
    if name.endswith(".whl"):
        with archive_errors(path):
            zip_ = stack.enter_context(open_zip(path))
            package = AuditedPackage(path, "wheel", wheel_from_zip(path, zip_))
        return package, zip_members(path, zip_, links=False)
    if name.endswith(".conda"):
        return AuditedPackage(path, "conda package"), conda_members(path)
    if may_be_binary(start[:8]) or LIBRARY_NAME.search(name):
        return None
    if name.endswith(".zip") or start.startswith(b"PK\3\4"):
        return AuditedPackage(path, "archive"), zip_members(path, links=True)
    # The magic numbers of gzip, bzip2 and xz.
    if ARCHIVE_NAME.search(name) or start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")):
        return AuditedPackage(path, "archive"), tar_members(path)
    raise Failure(
        "unknown-file",
        f"{path.name} is not a kind of file that can be audited.",
        "Pass a wheel, an sdist, a conda package, a zip or tar archive, a folder or a binary.",
    )


def read_package(path: Path, *, cpu: bool = False) -> AuditedPackage:
    """Read a file or folder for an audit. With `cpu`, also decode its x86 code."""
    if not (path.is_file() or path.is_dir()):
        raise no_such("file or folder", path)
    with ExitStack() as stack:
        opened = _open(path, stack)
        if not opened:
            package = AuditedPackage(
                path, "binary", neighbours=DiskFiles(path.parent, contents=True)
            )
            _add_binary(package, path.name, stack.enter_context(map_file(path)), cpu=cpu)
            return package
        package, listed = opened
        # Python code can set up the search only for libraries that are there.
        sources = not package.wheel or any(map(_PLAIN_LIBRARY.search, package.wheel.members))
        for member in listed if package.kind == "folder" else with_archive_errors(path, listed):
            package.names.append(member.name)
            if member.link is None:
                _add_member(package, member, cpu=cpu, sources=sources)
            else:
                package.symlinks[member.name] = member.link
    if package.kind == "archive" and any(re.fullmatch(r"[^/]+/PKG-INFO", n) for n in package.names):
        package.kind = "sdist"
    elif package.conda_index:
        package.kind = "conda package"
    return package
