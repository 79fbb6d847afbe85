"""Unpacking tar and zip files that nobody has vouched for."""

from __future__ import annotations

import lzma
import re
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
    except tarfile.FilterError as error:
        raise _unsafe(archive, error.tarinfo.name) from error
    except _CORRUPT as error:
        raise Failure(
            "bad-archive",
            f"{archive.name} is damaged or is not an archive ({str(error).splitlines()[0]}).",
            "Download or build it again.",
        ) from error


def unpack(archive: Path, folder: Path) -> None:
    with reading(archive):
        if archive.suffix.lower() in (".zip", ".whl"):
            with zipfile.ZipFile(archive) as zip_:
                check_members(archive, ((i.filename, i.file_size) for i in zip_.infolist()))
                zip_.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                check_members(archive, ((member.name, member.size) for member in tar))
                tar.extractall(folder, filter="data")
