"""What a site records of a file, read from that file."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.tags import Tag
from packaging.utils import InvalidSdistFilename, canonicalize_name, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from portwright.cuda.variants import OTHER, toolkit_in
from portwright.formats.metadata import inspect_sdist
from portwright.formats.wheel import Wheel
from portwright.host.cache import sha256_of
from portwright.model.pips import first_pip
from portwright.model.platform import Platform
from portwright.model.target import Python
from portwright.model.wording import dotted
from portwright.publish.record import CPU, Entry

_PROGRAMS = re.compile(
    r"(\w[\w.+-]*?)(?:-(\d[\w.+-]*?))?-(win_amd64|win_arm64|manylinux_\w+?)(?:-(cu\d+))?(?:-debug)?"
    r"\.(?:zip|tar\.gz)"
)
_PLAIN_NAME = re.compile(r"\w[\w.+!-]*", re.ASCII)


def is_publishable(path: Path) -> bool:
    return bool(_PLAIN_NAME.fullmatch(path.name)) and path.name.endswith(
        (".whl", ".zip", ".tar.gz")
    )


def _variant(version: Version) -> str:
    toolkit = toolkit_in(version.local or "")
    if toolkit == OTHER:
        return re.sub(r"\W", "", version.local or "")
    return "".join(map(str, ["cu", *toolkit])) if toolkit else CPU


def pythons_of(tags: Iterable[Tag]) -> list[str]:
    found = set()
    for tag in tags:
        if match := re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter):
            later = tag.abi.startswith("abi3") or match[1] == "py"
            found.add(f"3.{match[2] or 0}" + ("+" if later else "t" * tag.abi.endswith("t")))
    return sorted(found)


def _platform(wheel: Wheel) -> str:
    """Of several tags, the one that asks least."""
    known = [p for tag in wheel.tags if (p := Platform.of_tag(tag.platform))]
    oldest = min(known, key=lambda p: (p.version or (), p.arch), default=None)
    return str(oldest or min(tag.platform for tag in wheel.tags))


def _driver(needs: Mapping[str, Any]) -> str | None:
    return (needs.get("cuda") or {}).get("oldest_driver")


def wheel_entry(wheel: Wheel, needs: Mapping[str, Any]) -> Entry:
    """`needs` are the audit's."""
    pip = min(first_pip(tag, Python(0))[0] for tag in wheel.tags)
    fields = HeaderParser().parsestr(wheel.raw_metadata[: 2**16].decode(errors="replace"))
    pins = (r for r in wheel.requires if any(s.operator in ("==", "===") for s in r.specifier))
    return Entry(
        f"files/{wheel.name}/{wheel.path.name}",
        "wheel",
        wheel.name,
        str(wheel.version),
        sha256_of(wheel.path),
        wheel.path.stat().st_size,
        _variant(wheel.version),
        _platform(wheel),
        pythons_of(wheel.tags),
        wheel.requires_python,
        hashlib.sha256(wheel.raw_metadata).hexdigest(),
        str(fields["Summary"] or "")[:300],
        _driver(needs),
        dotted(pip) if pip > (0,) else None,
        list(map(str, pins)),
    )


def archive_entry(path: Path, needs: Mapping[str, Any]) -> Entry | None:
    """For programs or an sdist. None if its name is that of neither."""
    facts = sha256_of(path), path.stat().st_size
    if named := _PROGRAMS.fullmatch(path.name):
        try:
            version = Version(named[2] or "0")
        except InvalidVersion:
            version = Version("0+" + re.sub(r"[\W_]+", ".", named[2]).strip("."))
        name = canonicalize_name(named[1])
        place, variant = f"files/{name}/{path.name}", named[4] or CPU
        entry = Entry(place, "programs", name, str(version), *facts, variant, named[3])
        entry.oldest_driver = _driver(needs)
        return entry
    try:
        name, version = parse_sdist_filename(path.name)
    except InvalidSdistFilename:
        return None
    entry = Entry(f"files/{name}/{path.name}", "sdist", name, str(version), *facts)
    entry.requires_python = inspect_sdist(path)[0].requires_python
    return entry
