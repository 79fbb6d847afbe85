"""Streaming the members of an archive or a folder, without writing them to disk."""

from __future__ import annotations

import bz2
import os
import posixpath
import stat
import struct
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from portwright.formats.archive import archive_errors, check_name, check_size, open_zip
from portwright.model.findings import Failure

try:
    from isal import isal_zlib as zlib
except ImportError:  # isal is twice as fast, but has no wheel for some machines
    import zlib  # type: ignore[no-redef]

_INFLATE_ERRORS = cast("tuple[type[Exception]]", (zlib.error,))
_CHUNK = 2**18
"""Small enough to stay in the processor's cache from inflating to hashing."""
MAX_IN_MEMORY = 2**24
"""The size of the largest member that callers hold in memory whole."""
_MAX_LINK = 4096


@dataclass(frozen=True)
class ArchiveMember:
    """A file or a link in an archive or folder."""

    name: str
    size: int = 0
    chunks: Iterable[bytes] = ()
    """The content. It can be read only until the next member is requested."""
    link: str | None = None
    """For a link, the member that it points to."""


def _read(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK), b"")


def _link_target(name: str, target: str) -> str:
    """Return the member that a link at `name` points to."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), target))


def _seek_content(file: IO[bytes], info: zipfile.ZipInfo) -> None:
    """Move past a zip member's local header, whose name and extra field vary in length."""
    file.seek(info.header_offset)
    signature, *lengths = struct.unpack("<4s22xHH", file.read(30))
    if signature != b"PK\3\4":
        raise zipfile.BadZipFile("its header is missing")
    file.seek(sum(lengths), os.SEEK_CUR)


def _decompress(file: IO[bytes], info: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield the content of a deflate or bzip2 member, and stop once it exceeds its stated size."""
    _seek_content(file, info)
    deflated = info.compress_type == zipfile.ZIP_DEFLATED
    # A negative window size selects raw deflate, with no zlib header.
    decompressor: Any = zlib.decompressobj(-15) if deflated else bz2.BZ2Decompressor()
    unread = info.compress_size
    size = crc = 0
    while not decompressor.eof and size <= info.file_size:
        compressed = decompressor.unconsumed_tail if deflated else b""
        if not compressed and (deflated or decompressor.needs_input):
            compressed = file.read(min(unread, _CHUNK // 4))
            unread -= len(compressed)
        chunk = decompressor.decompress(compressed, _CHUNK)
        if chunk:
            size += len(chunk)
            crc = zlib.crc32(chunk, crc)
            yield chunk
        elif not compressed:
            break
    if (size, crc) != (info.file_size, info.CRC):
        raise zipfile.BadZipFile("its size or checksum is wrong")


def _zip_content(zip_: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    try:
        if info.compress_type in (zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2) and zip_.fp:
            yield from _decompress(zip_.fp, info)
        else:
            # zipfile puts no limit on what one read of LZMA data expands to, so reads are small.
            size = _CHUNK if info.compress_type == zipfile.ZIP_STORED else 4096
            with zip_.open(info) as file:
                yield from iter(partial(file.read, size), b"")
    except (
        zipfile.BadZipFile,
        struct.error,
        OSError,
        ValueError,
        EOFError,
        *_INFLATE_ERRORS,
    ) as error:
        raise zipfile.BadZipFile(f"{info.filename}: {error}") from error


def zip_members(
    path: Path, opened: zipfile.ZipFile | None = None, *, links: bool
) -> Iterator[ArchiveMember]:
    """Yield the members of a zip file.

    Pass `links=False` for a wheel, since installers write its symbolic links as small files.
    """
    # Once glibc has freed a block this large, it reuses memory instead of mapping it anew.
    bytes(MAX_IN_MEMORY + _CHUNK)
    with opened or open_zip(path) as zip_:
        for info in zip_.infolist():
            name = info.filename
            chunks = _zip_content(zip_, info)
            if links and stat.S_ISLNK(info.external_attr >> 16) and info.file_size < _MAX_LINK:
                yield ArchiveMember(name, link=_link_target(name, os.fsdecode(b"".join(chunks))))
            elif not name.endswith("/"):
                yield ArchiveMember(
                    name.replace("\\", "/") if links else name, info.file_size, chunks
                )


def _tar_entries(
    path: Path, stream: Iterable[tuple[tarfile.TarFile, tarfile.TarInfo]]
) -> Iterator[ArchiveMember]:
    """Yield the files and links of a stream of tar entries, within the size limits."""
    total = 0
    for count, (tar, info) in enumerate(stream, 1):
        check_name(path, info.name)
        total += max(info.size, 0)
        check_size(path, count, total)
        name = posixpath.normpath(info.name)
        if info.issym() or info.islnk():
            yield ArchiveMember(
                name, link=_link_target(name if info.issym() else "", info.linkname)
            )
        elif info.isfile() and (file := tar.extractfile(info)):
            yield ArchiveMember(name, info.size, _read(file))


class _StrictTarInfo(tarfile.TarInfo):
    """Raises on a damaged or missing header, which tarfile takes for the end of the archive."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> _StrictTarInfo:
        try:
            return super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if len(buf) == tarfile.BLOCKSIZE and not any(buf):
                raise
            raise tarfile.ReadError("a member's header is damaged or truncated") from error


def tar_members(path: Path) -> Iterator[ArchiveMember]:
    """Yield the members of a tar file, compressed or not."""
    try:
        with tarfile.open(path, tarinfo=_StrictTarInfo) as tar:
            yield from _tar_entries(path, ((tar, info) for info in tar))
            # The checksum of the compression comes after the padding.
            assert tar.fileobj
            tar.fileobj.read(64 * _CHUNK)
    except (ValueError, MemoryError) as error:  # tarfile and lzma trust the numbers in a header
        raise tarfile.ReadError("a member's header is damaged") from error


def conda_members(path: Path) -> Iterator[ArchiveMember]:
    """Yield the members of both parts of a .conda package."""
    try:
        from conda_package_streaming.package_streaming import stream_conda_component
    except ImportError as error:
        raise Failure(
            "missing-program",
            f"{path.name} can't be read without the conda-package-streaming package.",
            "Install that into Portwright's environment.",
        ) from error
    open_zip(path).close()
    parts = (stream_conda_component(path, component=part) for part in ("info", "pkg"))
    try:
        yield from _tar_entries(path, (entry for part in parts for entry in part))
    except LookupError as error:
        raise zipfile.BadZipFile("one of the two parts of a conda package is missing") from error


def _file_content(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from _read(file)


def _raise(error: OSError) -> None:
    raise error


def folder_members(folder: Path) -> Iterator[ArchiveMember]:
    """Yield the files and links in a folder, without version control's folders.

    Symbolic links are not followed.
    """
    root = folder.resolve()
    count = 0
    for parent, children, names in os.walk(root, onerror=_raise):
        children[:] = sorted(set(children) - {".git", ".hg", ".svn"})
        linked = [name for name in children if Path(parent, name).is_symlink()]
        for path in (Path(parent, name) for name in sorted(names + linked)):
            count += 1
            check_size(folder, count, 0)
            name = path.relative_to(root).as_posix()
            if path.is_symlink():
                real = Path(os.path.realpath(path))
                inside = real.is_relative_to(root)
                yield ArchiveMember(
                    name, link=(real.relative_to(root) if inside else real).as_posix()
                )
            elif path.is_file():
                yield ArchiveMember(name, path.stat().st_size, _file_content(path))


def _checked_content(path: Path, items: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a member's content, raising Failure for damage."""
    with archive_errors(path):
        yield from items


def with_archive_errors(path: Path, members: Iterator[ArchiveMember]) -> Iterator[ArchiveMember]:
    """Yield the same members, raising Failure for any damage that is found while they are read."""
    with archive_errors(path):
        for member in members:
            yield ArchiveMember(
                member.name, member.size, _checked_content(path, member.chunks), member.link
            )
