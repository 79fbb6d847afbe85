"""Reading wheels, editing their metadata, and writing them reproducibly."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import re
import shutil
import stat
import time
import zipfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, NormalizedName, parse_wheel_filename
from packaging.version import Version

from portwright.formats.archive import archive_errors, open_zip, unpack
from portwright.formats.library_hook import is_library_hook
from portwright.model.findings import Failure, no_such

if TYPE_CHECKING:
    from packaging.requirements import Requirement

    from portwright.formats.metadata import Metadata

ZIP_EPOCH = 315532800
"""1980-01-01, the earliest time that a zip file can hold."""
_VERSION = re.compile(rb"(?im)^Version:[^\r\n]*")


def epoch_from(*environments: Mapping[str, str]) -> int:
    """Return the first SOURCE_DATE_EPOCH that is set, or ZIP_EPOCH if archives can't hold it."""
    text = next(filter(None, (each.get("SOURCE_DATE_EPOCH") for each in environments)), "")
    # The length comes first, because int() raises on thousands of digits.
    is_time = text.isdecimal() and len(text) <= 10 and ZIP_EPOCH < int(text) < 2**32
    return int(text) if is_time else ZIP_EPOCH


def installed_path(member: str, *, on_windows: bool) -> str:
    """Return where a member is installed, relative to site-packages."""
    match = re.fullmatch(r"[^/]+\.data/(\w+)/(.*)", member, re.DOTALL)
    if not match:
        return member
    prefix = "../../" if on_windows else "../../../"
    scripts = "Scripts/" if on_windows else "bin/"
    folders = {"purelib": "", "platlib": "", "data": prefix, "scripts": prefix + scripts}
    return folders.get(match[1], f"{prefix}include/") + match[2]


@dataclass(frozen=True)
class Wheel:
    """A wheel's name, tags, list of members and METADATA."""

    path: Path
    name: NormalizedName
    version: Version
    tags: frozenset[Tag]
    members: tuple[str, ...]
    raw_metadata: bytes = field(repr=False)

    @cached_property
    def metadata(self) -> Metadata:
        from portwright.formats.metadata import parse_metadata  # an audit seldom needs it

        return parse_metadata(self.raw_metadata)

    @property
    def requires(self) -> tuple[Requirement, ...]:
        return self.metadata.requires

    @property
    def requires_python(self) -> str | None:
        return self.metadata.requires_python

    @property
    def installed(self) -> list[str]:
        """The members that are installed into site-packages, by their paths there."""
        paths = (installed_path(member, on_windows=True) for member in self.members)
        return [path for path in paths if not re.match(r"\.\./|[^/]+\.dist-info/", path)]

    @property
    def top_level(self) -> list[str]:
        """The names of the packages and modules that it adds, other than Portwright's own."""
        own = (path for path in self.installed if not is_library_hook(path))
        modules = [path for path in own if path.endswith((".py", ".pyd", ".so"))]
        tops = {p.partition("/")[0] if "/" in p else p.partition(".")[0] for p in modules}
        return sorted(filter(str.isidentifier, tops))

    @property
    def is_native(self) -> bool:
        """Whether any member is named like a binary."""
        return any(re.search(r"(?i)\.(pyd|dll|exe|dylib|so[.\d]*)$", name) for name in self.members)


def _bad(path: Path, cause: str) -> Failure:
    return Failure(
        "bad-wheel", f"{path.name} is not a valid wheel: {cause}.", "Download or build it again."
    )


def _parse_name(path: Path) -> tuple[NormalizedName, Version, frozenset[Tag]]:
    try:
        name, version, _, tags = parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise _bad(path, "its name is not NAME-VERSION-PYTHON-ABI-PLATFORM.whl") from error
    return name, version, tags


def metadata_of(path: Path, zip_: zipfile.ZipFile) -> bytes:
    """Return the METADATA of an open wheel."""
    found = [m for m in zip_.namelist() if m.count("/") == 1 and m.endswith(".dist-info/METADATA")]
    if len(found) != 1:
        raise _bad(path, "it needs exactly one .dist-info/METADATA")
    with zip_.open(found[0]) as file:
        return file.read(2**24)


def wheel_from_zip(path: Path, zip_: zipfile.ZipFile) -> Wheel:
    """Describe an open wheel, without checking its requirements."""
    name, version, tags = _parse_name(path)
    members = tuple(member for member in zip_.namelist() if not member.endswith("/"))
    return Wheel(path, name, version, tags, members, metadata_of(path, zip_))


def read_wheel(path: Path) -> Wheel:
    """Read a wheel's name and metadata. Raise Failure if it is invalid."""
    if not path.is_file():
        raise no_such("file", path)
    _parse_name(path)
    with archive_errors(path), open_zip(path) as zip_:
        wheel = wheel_from_zip(path, zip_)
    if malformed := wheel.metadata.malformed:
        raise _bad(path, f"the requirement {malformed[0]!r} is malformed")
    return wheel


def unpack_wheel(wheel: Wheel, folder: Path) -> set[str]:
    """Unpack a wheel, and return the members that are marked as executable."""
    unpack(wheel.path, folder)
    with open_zip(wheel.path) as zip_:
        return {
            info.filename for info in zip_.infolist() if info.external_attr >> 16 & stat.S_IXUSR
        }


def _is_script(name: str, programs: Collection[str]) -> bool:
    """Return whether a member was executable before NAME-VERSION.data was renamed."""
    inner = name.partition(".data/")[2]
    return bool(inner) and any(other.endswith(f".data/{inner}") for other in programs)


def write_wheel(folder: Path, path: Path, epoch: int, programs: Collection[str] = ()) -> None:
    """Zip an unpacked wheel reproducibly, with a new RECORD.

    `programs` are the members to mark as executable.
    """
    (dist_info,) = folder.glob("*.dist-info")
    record = f"{dist_info.name}/RECORD"
    names = {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}
    moment = time.gmtime(max(epoch, ZIP_EPOCH))[:6]

    def entry(name: str) -> zipfile.ZipInfo:
        info = zipfile.ZipInfo(name, moment)
        mode = 0o100755 if name in programs or _is_script(name, programs) else 0o100644
        info.compress_type = zipfile.ZIP_DEFLATED
        info.external_attr = mode << 16
        return info

    rows = io.StringIO()
    writer = csv.writer(rows, lineterminator="\n")
    with zipfile.ZipFile(path, "w") as zip_:
        # The wheel specification recommends putting .dist-info last.
        for name in sorted(names - {record}, key=lambda n: (n.startswith(dist_info.name), n)):
            info = entry(name)
            info.file_size = (folder / name).stat().st_size
            with (folder / name).open("rb") as source, zip_.open(info, "w") as member:
                digest = hashlib.file_digest(source, "sha256").digest()
                source.seek(0)
                shutil.copyfileobj(source, member)
            encoded = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
            writer.writerow([name, f"sha256={encoded}", info.file_size])
        writer.writerow([record, "", ""])
        zip_.writestr(entry(record), rows.getvalue())


def with_platform_tags(filename: str, platforms: Iterable[str]) -> str:
    """Return a wheel's file name with other platform tags."""
    return f"{filename.rpartition('-')[0]}-{'.'.join(sorted(platforms))}.whl"


def rewrite_tags(content: bytes, filename: str) -> bytes:
    """Return the content of a WHEEL file with the tags that a wheel's file name has."""
    *_, tags = parse_wheel_filename(filename)
    lines = [line for line in content.splitlines() if line and not line.startswith(b"Tag:")]
    lines += sorted(f"Tag: {tag}".encode() for tag in tags)
    return b"".join(line + b"\n" for line in lines)


def retag(folder: Path, wheel: Wheel, platforms: Iterable[str]) -> str:
    """Give an unpacked wheel other platform tags, and return its new file name."""
    filename = with_platform_tags(wheel.path.name, platforms)
    (file,) = folder.glob("*.dist-info/WHEEL")
    file.write_bytes(rewrite_tags(file.read_bytes(), filename))
    return filename


def relabel(folder: Path, wheel: Wheel, version: Version, fields: Sequence[str]) -> str:
    """Give an unpacked wheel a new version and more lines of METADATA. Return its new file name."""
    (file,) = folder.glob("*.dist-info/METADATA")
    lines = [f"Version: {version}", *fields]
    # A function is the replacement, so that backslashes in it stay as they are.
    file.write_bytes(_VERSION.sub(lambda _: "\n".join(lines).encode(), file.read_bytes(), count=1))
    for child in (*folder.glob("*-*.dist-info"), *folder.glob("*-*.data")):
        child.rename(folder / f"{child.stem.rpartition('-')[0]}-{version}{child.suffix}")
    name, _, tags = wheel.path.name.split("-", 2)
    return f"{name}-{version}-{tags}"
