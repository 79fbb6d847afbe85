"""Unpacking tar and zip files that nobody has vouched for."""

from __future__ import annotations

import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path

from portwright.model.findings import Failure

MAX_MEMBERS = 500_000
MAX_BYTES = 16 * 2**30
SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_CORRUPT = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    BadGzipFile,
    EOFError,
    NotImplementedError,
)


def _unsafe(archive: Path, member: str) -> Failure:
    return Failure(
        "unsafe-archive",
        f"{archive.name} has the member {member!r}, which points outside the archive or is not "
        "an ordinary file.",
        "Nothing of it was used. Get the archive again from a source that you trust.",
    )


def check_members(archive: Path, members: Iterable[tuple[str, int]]) -> None:
    """Refuse, from names and sizes alone, an archive that escapes or is too large."""
    total = 0
    for count, (name, size) in enumerate(members, 1):
        if re.match(r"[\\/]|[A-Za-z]:", name) or ".." in re.split(r"[\\/]", name):
            raise _unsafe(archive, name)
        total += size
        if count > MAX_MEMBERS or total > MAX_BYTES:
            raise Failure(
                "too-large",
                f"{archive.name} is past the limit of {MAX_MEMBERS:,} files or "
                f"{MAX_BYTES // 2**30} GB unpacked.",
                "If you trust it, unpack it yourself and build the folder.",
            )


@contextmanager
def reading(archive: Path) -> Iterator[None]:
    """Report damage that shows while an archive is read."""
    try:
        yield
    except _CORRUPT as error:
        raise Failure(
            "bad-archive",
            f"{archive.name} is damaged or is not an archive ({str(error).splitlines()[0]}).",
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
    if member.issym():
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


def unpack(archive: Path, folder: Path) -> None:
    with reading(archive):
        if archive.suffix.lower() in (".zip", ".whl"):
            with zipfile.ZipFile(archive) as zip_:
                check_members(archive, ((i.filename, i.file_size) for i in zip_.infolist()))
                zip_.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                check_members(archive, ((member.name, member.size) for member in tar))
                for member in tar:
                    extract_member(archive, tar, member, folder)
                for link in (member for member in tar if member.issym()):
                    _inside(archive, link, folder, folder / link.name)
