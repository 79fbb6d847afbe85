"""Unpacking untrusted tar and zip files, and packing reproducible ones."""

from __future__ import annotations

import errno
import gzip
import lzma
import os
import re
import shutil
import stat
import struct
import sys
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from portwright.host.os_errors import unencodable
from portwright.model.findings import Failure

if sys.version_info >= (3, 11, 5):
    import tarfile as tar_filters
else:  # such as Debian 12's Python 3.11.2, whose tarfile has no extraction filters
    from backports import tarfile as tar_filters  # type: ignore[no-redef]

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
# Errors that the members' names cause: names that clash, loop or are too long.
_BAD_NAMES = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


def _unsafe(archive: Path, member: str) -> Failure:
    return Failure(
        "unsafe-archive",
        f"{archive.name} has the member {member!r}, which points outside the archive or is not "
        "a regular file.",
        "None of it was used. Download the archive again from a source that you trust.",
    )


def check_size(archive: Path, count: int, total: int) -> None:
    """Raise Failure if the number of members or their total size exceeds the limit."""
    if count > MAX_MEMBERS or total > MAX_BYTES:
        raise Failure(
            "too-large",
            f"{archive.name} exceeds the limit of {MAX_MEMBERS:,} files or "
            f"{MAX_BYTES // 2**30} GB unpacked.",
            "If you trust it, unpack it yourself and pass the folder.",
        )


def check_name(archive: Path, name: str) -> None:
    """Raise Failure if a member's name is absolute or has "..", on Linux or on Windows."""
    if re.match(r"[\\/]|[A-Za-z]:", name) or ".." in re.split(r"[\\/]", name):
        raise _unsafe(archive, name)


def check_members(archive: Path, members: Iterable[tuple[str, int]]) -> None:
    """Check the names and sizes of all members, before any is read."""
    total = 0
    for count, (name, size) in enumerate(members, 1):
        check_name(archive, name)
        total += size
        check_size(archive, count, total)


def open_zip(archive: Path) -> zipfile.ZipFile:
    """Open a zip file that is within the limits. Call it inside `archive_errors`."""
    # zipfile would first spend seconds and gigabytes on listing millions of members.
    with archive.open("rb") as file:
        file.seek(max(archive.stat().st_size - 2**17, 0))
        tail = file.read()
    # The ZIP64 end record, its locator and the plain end record. The group is the member count.
    zip64 = re.search(rb"PK\x06\x06.{28}(.{8}).{16}PK\x06\x07.{16}PK\x05\x06", tail, re.DOTALL)
    if zip64:
        check_size(archive, int.from_bytes(zip64[1], "little"), 0)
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
def archive_errors(archive: Path) -> Iterator[None]:
    """Turn the errors of a damaged archive into a Failure that names it."""
    try:
        yield
    except Exception as error:
        if not _is_damage(error):
            raise
        cause = str(error).partition("\n")[0].rstrip(":") or "it is truncated"
        raise Failure(
            "bad-archive",
            f"{archive.name} is damaged or is not an archive ({cause}).",
            "Download or build it again.",
        ) from error


def _apply_data_filter(archive: Path, member: tarfile.TarInfo, folder: Path) -> str:
    """Raise Failure for a special file, or a member or link that leads out of `folder`.

    Return the link target that was approved, which newer filters normalise.
    """
    # The filter takes only its own module's TarInfo, which may be the backport's.
    info = tar_filters.TarInfo(Path(member.name).as_posix())
    info.type = member.type
    info.linkname = member.linkname
    try:
        return str(tar_filters.data_filter(info, str(folder)).linkname)
    except tar_filters.FilterError as error:
        raise _unsafe(archive, member.name) from error


def extract_member(
    archive: Path, tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path
) -> None:
    """Write one member, never outside `folder`.

    TarFile.extract is not used: it leaves modes to the archive and the umask, and answers a link
    that it can't create by extracting another member in its place.
    """
    check_name(archive, member.name)  # the filter would make an absolute name relative
    target = _apply_data_filter(archive, member, folder)
    path = folder / member.name
    # mkdir fails on a symbolic link to a folder that doesn't exist yet, unless it is resolved.
    directory = os.path.realpath(path if member.isdir() else path.parent)
    Path(directory).mkdir(parents=True, exist_ok=True)
    if member.issym() and member.linkname:
        path.symlink_to(target)
    elif member.islnk() and (folder / target).is_file():
        shutil.copy2(folder / target, path)
    elif member.isfile() and (source := tar.extractfile(member)):
        with source, path.open("wb") as file:
            shutil.copyfileobj(source, file, 2**20)
        path.chmod(0o755 if member.mode & stat.S_IXUSR else 0o644)
        mtime = min(max(member.mtime, 0), 2**32)  # utime overflows on what a header can hold
        os.utime(path, (mtime, mtime))
    elif not member.isdir():
        raise _unsafe(archive, member.name)


@contextmanager
def _writing_members() -> Iterator[None]:
    """Blame the archive for names that clash or are invalid, but not for a full disk."""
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
        raise tarfile.ExtractError(f"{name} could not be written: {error.strerror}") from error


def _unpack_tar(archive: Path, folder: Path, *, is_image: bool) -> None:
    with tarfile.open(archive) as tar:
        check_members(archive, ((member.name, member.size) for member in tar))
        for member in tar:
            if is_image and member.isdev():
                continue
            if is_image and member.issym() and member.linkname.startswith("/"):
                above = Path("/", member.name).parent
                member.linkname = os.path.relpath(member.linkname, above)
            extract_member(archive, tar, member, folder)
        # A later link can change where an earlier one leads.
        for member in tar:
            if member.issym():
                _apply_data_filter(archive, member, folder)


def unpack(archive: Path, folder: Path, *, is_image: bool = False) -> None:
    """Unpack a zip file, wheel or tar file. Raise Failure if it is damaged, unsafe or too large.

    An image has a system's files. Its devices are left out, and its absolute links stay inside.
    """
    with archive_errors(archive), _writing_members():
        if archive.suffix.lower() in (".zip", ".whl"):
            with open_zip(archive) as zip_:
                zip_.extractall(folder)
        else:
            _unpack_tar(archive, folder, is_image=is_image)


def _pack_zip(files: Mapping[str, Path], archive: Path, epoch: int) -> None:
    with zipfile.ZipFile(archive, "w") as zip_:
        for name, path in files.items():
            if not path.is_file():
                continue
            info = zipfile.ZipInfo(name, time.gmtime(epoch)[:6])
            info.compress_type = zipfile.ZIP_DEFLATED
            info.file_size = path.stat().st_size
            with path.open("rb") as source, zip_.open(info, "w") as member:
                shutil.copyfileobj(source, member)


def _pack_tar_gz(files: Mapping[str, Path], archive: Path, epoch: int) -> None:
    def normalise(info: tarfile.TarInfo) -> tarfile.TarInfo:
        info.mtime = epoch
        info.uid = info.gid = 0
        info.uname = info.gname = ""
        info.mode = 0o755 if info.mode & stat.S_IXUSR else 0o644
        return info

    with (
        gzip.GzipFile(archive, "wb", compresslevel=6, mtime=epoch) as compressed,
        tarfile.open(mode="w", fileobj=compressed) as tar,
    ):
        for name, path in files.items():
            tar.add(path, name, recursive=False, filter=normalise)


def pack(folder: Path, top: str, archive: Path, epoch: int) -> None:
    """Write a reproducible .zip or .tar.gz that has the folder under the name `top`."""
    files = {f"{top}/{p.relative_to(folder).as_posix()}": p for p in sorted(folder.rglob("*"))}
    if archive.suffix == ".zip":
        _pack_zip(files, archive, epoch)
    else:
        _pack_tar_gz(files, archive, epoch)
