"""Unpacking tar and zip files that nobody has vouched for."""

from __future__ import annotations

import errno
import gzip
import lzma
import os
import re
import shutil
import struct
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from portwright.host.context import unencodable
from portwright.model.findings import Failure

MAX_MEMBERS = 500_000
MAX_BYTES = 16 * 2**30
SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_CORRUPT = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    UnicodeDecodeError,
    EOFError,
    NotImplementedError,
)
_BAD_NAMES = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def _unsafe(archive: Path, member: str) -> Failure:
    return Failure(
        "unsafe-archive",
        f"{archive.name} has the member {member!r}, which points outside the archive or is not "
        "an ordinary file.",
        "Nothing of it was used. Get the archive again from a source that you trust.",
    )


def check_size(archive: Path, count: int, total: int) -> None:
    if count > MAX_MEMBERS or total > MAX_BYTES:
        raise Failure(
            "too-large",
            f"{archive.name} is past the limit of {MAX_MEMBERS:,} files or "
            f"{MAX_BYTES // 2**30} GB unpacked.",
            "If you trust it, unpack it yourself and give the folder.",
        )


def check_name(archive: Path, name: str) -> None:
    if re.match(r"[\\/]|[A-Za-z]:", name) or ".." in re.split(r"[\\/]", name):
        raise _unsafe(archive, name)


def check_members(archive: Path, members: Iterable[tuple[str, int]]) -> None:
    """Refuse, from names and sizes alone, an archive that escapes or is too large."""
    total = 0
    for count, (name, size) in enumerate(members, 1):
        check_name(archive, name)
        total += size
        check_size(archive, count, total)


def open_zip(archive: Path) -> zipfile.ZipFile:
    """Open a zip file that is within the limits. Call it inside `reading`."""
    # zipfile would first spend seconds and gigabytes on listing millions of members.
    with archive.open("rb") as file:
        file.seek(max(archive.stat().st_size - 2**17, 0))
        tail = file.read()
    if large := re.search(rb"PK\x06\x06.{28}(.{8}).{16}PK\x06\x07.{16}PK\x05\x06", tail, re.DOTALL):
        check_size(archive, int.from_bytes(large[1], "little"), 0)
    try:
        zip_ = zipfile.ZipFile(archive)
    except (ValueError, OSError, struct.error) as error:
        raise zipfile.BadZipFile(error) from error
    try:
        check_members(archive, ((info.filename, info.file_size) for info in zip_.infolist()))
        if locked := [info.filename for info in zip_.infolist() if info.flag_bits & 1]:
            raise zipfile.BadZipFile(f"{locked[0]} is encrypted")
    except BaseException:
        zip_.close()
        raise
    return zip_


def _is_damage(error: Exception) -> bool:
    # gzip and bz2 raise an OSError with no number, and each zstd library has its own class.
    unnumbered = isinstance(error, OSError) and error.errno is None
    return unnumbered or isinstance(error, _CORRUPT) or type(error).__name__ == "ZstdError"


@contextmanager
def reading(archive: Path) -> Iterator[None]:
    """Report damage that shows while an archive is read."""
    try:
        yield
    except Exception as error:
        if not _is_damage(error):
            raise
        cause = str(error).partition("\n")[0].rstrip(":") or "it ends too soon"
        raise Failure(
            "bad-archive",
            f"{archive.name} is damaged or is not an archive ({cause}).",
            "Download or build it again.",
        ) from error


def _inside(archive: Path, member: tarfile.TarInfo, folder: Path, path: Path) -> Path:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(os.path.realpath(folder)):
        raise _unsafe(archive, member.name)
    return real


def extract_member(
    archive: Path, tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path
) -> None:
    """Write one member, never outside `folder`. tarfile's own filters need Python 3.11.4."""
    path = _inside(archive, member, folder, folder / member.name)
    (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
    if member.issym() and member.linkname:
        _inside(archive, member, folder, path.parent / member.linkname)
        path.symlink_to(member.linkname)
    elif member.islnk() and (folder / member.linkname).is_file():
        shutil.copy2(_inside(archive, member, folder, folder / member.linkname), path)
    elif member.isfile() and (source := tar.extractfile(member)):
        with source, path.open("wb") as file:
            shutil.copyfileobj(source, file, 2**20)
        path.chmod(0o755 if member.mode & 0o100 else 0o644)
        moment = min(max(member.mtime, 0), 2**32)
        os.utime(path, (moment, moment))
    elif not member.isdir():
        raise _unsafe(archive, member.name)


@contextmanager
def _writing_members() -> Iterator[None]:
    """Names that clash or that no file can have are the archive's fault. A full disk is not."""
    try:
        yield
    except UnicodeEncodeError as error:
        raise unencodable(error) from error
    except ValueError as error:
        raise tarfile.ReadError(f"a member's header is damaged: {error}") from error
    except OSError as error:
        if error.errno not in _BAD_NAMES:
            raise
        name = Path(error.filename2 or error.filename or "").name[:80]
        raise tarfile.ExtractError(f"{name} can't be written: {error.strerror}") from error


def unpack(archive: Path, folder: Path) -> None:
    with reading(archive), _writing_members():
        if archive.suffix.lower() in (".zip", ".whl"):
            with open_zip(archive) as zip_:
                zip_.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                check_members(archive, ((member.name, member.size) for member in tar))
                for member in tar:
                    extract_member(archive, tar, member, folder)
                for link in (member for member in tar if member.issym()):
                    _inside(archive, link, folder, folder / link.name)


def pack(folder: Path, top: str, archive: Path, epoch: int) -> None:
    """Write a .zip or .tar.gz with the folder under the name `top`, the same on every machine."""
    files = {f"{top}/{p.relative_to(folder).as_posix()}": p for p in sorted(folder.rglob("*"))}
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive, "w") as zip_:
            for name, path in ((n, p) for n, p in files.items() if p.is_file()):
                info = zipfile.ZipInfo(name, time.gmtime(epoch)[:6])
                info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, path.stat().st_size
                with path.open("rb") as source, zip_.open(info, "w") as member:
                    shutil.copyfileobj(source, member)
        return

    def plain(info: tarfile.TarInfo) -> tarfile.TarInfo:
        info.mtime, info.uid, info.gid, info.uname, info.gname = epoch, 0, 0, "", ""
        info.mode = 0o755 if info.mode & 0o100 else 0o644
        return info

    with (
        gzip.GzipFile(archive, "wb", 6, mtime=epoch) as packed,
        tarfile.open(None, "w", packed) as tar,
    ):
        for name, path in files.items():
            tar.add(path, name, recursive=False, filter=plain)
