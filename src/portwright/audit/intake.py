"""Reading a wheel, archive, folder or binary in one pass."""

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
from portwright.audit.subject import Subject
from portwright.formats import members
from portwright.formats.archive import open_zip, reading
from portwright.formats.binary import Data
from portwright.formats.native import mapped, may_be_binary
from portwright.formats.wheel import wheel_from_zip
from portwright.formats.x86 import read_cpu_use
from portwright.loader.files import File, OnDisk
from portwright.model.findings import Failure, no_such

LIBRARY_NAME = re.compile(r"\.(pyd|dll|exe|so(\.\d+)*)$", re.IGNORECASE)
_PLAIN_LIBRARY = re.compile(r"(?i)\.(dll|so[.\d]*)$")
ARCHIVE_NAME = re.compile(r"\.(whl|conda|zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)
_IN_MEMORY = 2**24
_SOURCE_BYTES, _MAX_SOURCES = 2**20, 200
_RECORD_BYTES = 2**26


@contextmanager
def _whole(chunks: Iterable[members.Chunk], size: int) -> Iterator[Data]:
    if size <= _IN_MEMORY:
        yield b"".join(chunks)
        return
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        file.flush()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


def _add_binary(subject: Subject, path: str, data: Data, *, cpu: bool) -> None:
    file = File.read(path, data, contents=True)
    if not file.binary and not file.damage:
        # A linker script or a flattened link is short text, and harms nothing until it is needed.
        is_text = re.fullmatch(rb"[\t\n\r -~]{1,4096}", data[:4097])
        harmless = data[:4] in (b"\x7fELF", b"\0asm") or (
            is_text and re.search(r"(^|/)lib[^/]*\.so", path)
        )
        if not LIBRARY_NAME.search(path) and subject.kind != "binary":
            return
        if not harmless:
            file = File(path, None, "it has no header" if len(data) else "it is empty")
    subject.files.append(file)
    if cpu and file.binary and (use := read_cpu_use(data, file.binary)):
        subject.cpu_use[path] = use


def _take(subject: Subject, member: members.Member, *, cpu: bool, sources: bool) -> None:
    name, size, digest = member.name, member.size, hashlib.sha256()

    def hashed() -> Iterator[members.Chunk]:
        for chunk in member.chunks:
            digest.update(chunk)
            yield chunk

    rest = hashed() if subject.wheel else iter(member.chunks)
    first = next(rest, b"")
    chunks = chain([first], rest)
    if may_be_binary(first[:8]) or LIBRARY_NAME.search(name):
        with nullcontext(first) if len(first) == size else _whole(chunks, size) as data:
            _add_binary(subject, subject.place(name), data, cpu=cpu)
    elif sources and name.endswith((".py", ".pth")) and size <= _SOURCE_BYTES:
        text = b"".join(chunks)
        if len(subject.sources) < _MAX_SOURCES and is_about_loading(name, text):
            subject.sources[subject.place(name)] = text
    elif re.fullmatch(r"[^/]+\.dist-info/RECORD", name) and size <= _RECORD_BYTES:
        subject.record = b"".join(chunks)
    elif name == "info/index.json" and subject.kind != "wheel" and size <= _SOURCE_BYTES:
        with suppress(ValueError, TypeError, RecursionError):
            subject.conda_index = dict(json.loads(b"".join(chunks)))
    if subject.kind != "folder":
        for _ in rest:  # so that damage shows
            pass
    if subject.wheel:
        subject.digests[name] = digest.digest(), size


def _open(path: Path, stack: ExitStack) -> tuple[Subject, Iterator[members.Member]] | None:
    if path.is_dir():
        return Subject(path, "folder"), members.folder_members(path)
    with path.open("rb") as file:
        start = file.read(262)
    name = path.name.lower()
    if name.endswith(".whl"):
        with reading(path):
            zip_ = stack.enter_context(open_zip(path))
            subject = Subject(path, "wheel", wheel_from_zip(path, zip_))
        return subject, members.zip_members(path, zip_, links=False)
    if name.endswith(".conda"):
        return Subject(path, "conda package"), members.conda_members(path)
    if may_be_binary(start[:8]) or LIBRARY_NAME.search(name):
        return None
    if name.endswith(".zip") or start.startswith(b"PK\3\4"):
        return Subject(path, "archive"), members.zip_members(path, links=True)
    if ARCHIVE_NAME.search(name) or start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")):
        return Subject(path, "archive"), members.tar_members(path)
    raise Failure(
        "unknown-file",
        f"{path.name} is not a kind of file that can be audited.",
        "Give a wheel, an sdist, a conda package, a zip or tar archive, a folder or a binary.",
    )


def read_subject(path: Path, *, cpu: bool = False) -> Subject:
    if not (path.is_file() or path.is_dir()):
        raise no_such("file or folder", path)
    with ExitStack() as stack:
        if not (opened := _open(path, stack)):
            subject = Subject(path, "binary", surroundings=OnDisk(path.parent, contents=True))
            _add_binary(subject, path.name, stack.enter_context(mapped(path)), cpu=cpu)
            return subject
        subject, listed = opened
        # Python code can set up the search only for libraries that are there.
        sources = not subject.wheel or any(map(_PLAIN_LIBRARY.search, subject.wheel.members))
        for member in listed if subject.kind == "folder" else members.checked(path, listed):
            subject.names.append(member.name)
            if member.link is None:
                _take(subject, member, cpu=cpu, sources=sources)
            else:
                subject.links[member.name] = member.link
    if subject.kind == "archive" and any(re.fullmatch(r"[^/]+/PKG-INFO", n) for n in subject.names):
        subject.kind = "sdist"
    elif subject.conda_index:
        subject.kind = "conda package"
    return subject
