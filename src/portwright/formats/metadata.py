"""Core metadata: a wheel's METADATA, or what an sdist shows without being built."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from email.parser import HeaderParser
from functools import lru_cache
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from portwright.formats.members import tar_members, with_archive_errors, zip_members

_COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|pyx|rs|cu|f|f90|go|zig)$|(^|/)CMakeLists\.txt$", re.IGNORECASE
)
_NOT_BUILT = re.compile(r"/(tests?|testing|docs?|examples?|benchmarks?)/", re.IGNORECASE)
_TEXT_BYTES = 2**22


@dataclass(frozen=True)
class Metadata:
    """The fields of a release's metadata that affect installing it."""

    name: str = ""
    version: str = ""
    requires: tuple[Requirement, ...] = ()
    extras: frozenset[str] = frozenset()
    requires_python: str | None = None
    malformed: tuple[str, ...] = ()
    """Requirements that only old versions of pip accept. `requires` has them as pip read them."""
    complete: bool = True
    """False if only a build would tell its requirements."""


@lru_cache(8192)
def _requirement(text: str) -> tuple[Requirement | None, bool]:
    """Parse a requirement leniently. Return it, and whether it was valid as written."""
    spec, _, marker = text.partition(";")
    name = re.match(r"\s*[\w.-]*(\[[^\]]*\])?", spec)
    # As written; without the wildcard in a specifier such as ">=1.*"; and the name alone.
    tries = (spec, re.sub(r"([<>~]=?\s*[\d.]+?)\.?\*", r"\1", spec), name[0] if name else "")
    for number, attempt in enumerate(tries):
        try:
            return Requirement(f"{attempt};{marker}" if marker else attempt), not number
        except InvalidRequirement:
            continue
    return None, False


def parse_metadata(content: bytes) -> Metadata:
    """Parse METADATA or PKG-INFO, tolerating malformed requirements."""
    # The description is most of the text, and the parser would go through each of its lines.
    head = re.split(rb"\r?\n\r?\n", content, maxsplit=1)[0]
    fields = HeaderParser().parsestr(head.decode(errors="replace"))
    texts = [" ".join(str(text).split()) for text in fields.get_all("Requires-Dist", [])]
    parsed = list(map(_requirement, texts))
    extras = [*fields.get_all("Provides-Extra", [])]
    return Metadata(
        canonicalize_name(str(fields["Name"] or "").strip()),
        str(fields["Version"] or "").strip(),
        tuple(requirement for requirement, _ in parsed if requirement),
        frozenset(canonicalize_name(str(extra).strip()) for extra in extras),
        None if fields["Requires-Python"] is None else str(fields["Requires-Python"]),
        tuple(text for text, (_, valid) in zip(texts, parsed, strict=True) if not valid),
    )


def _from_egg_info(text: str) -> bytes:
    """Convert requires.txt, whose sections are [extra:marker], to Requires-Dist lines."""
    lines = []
    condition = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            parts = [f"({marker})"] if marker else []
            if extra:
                parts.append(f"extra == '{extra}'")
            condition = "; " + " and ".join(parts) if parts else ""
        else:
            lines.append(f"Requires-Dist: {line}{condition}\n")
    return "".join(lines).encode()


def inspect_sdist(path: Path) -> tuple[Metadata, bool]:
    """Return an sdist's metadata, and whether it has source files that need a compiler."""
    listed = zip_members(path, links=True) if path.suffix == ".zip" else tar_members(path)
    info = b""
    requires = None
    has_egg_info = native = False
    for member in with_archive_errors(path, listed):
        native |= bool(_COMPILED.search(member.name) and not _NOT_BUILT.search(member.name))
        if member.size <= _TEXT_BYTES and re.fullmatch(r"[^/]+/PKG-INFO", member.name):
            info = b"".join(member.chunks)
        elif re.fullmatch(r"[^/]+/(\w+/)?[^/]+\.egg-info/.*", member.name):
            has_egg_info = True
            if member.name.endswith("/requires.txt") and member.size <= _TEXT_BYTES:
                requires = _from_egg_info(b"".join(member.chunks).decode(errors="replace"))
    metadata = parse_metadata(info)
    if requires and not metadata.requires:
        metadata = parse_metadata(requires + info)
    # From version 2.2 on, fields that are not marked as dynamic can be trusted (PEP 643).
    dynamic = re.search(rb"(?im)^Dynamic: *Requires-Dist", info)
    static = re.match(rb"Metadata-Version: 2\.[2-9]", info) and not dynamic
    return replace(metadata, complete=bool(metadata.requires or has_egg_info or static)), native
