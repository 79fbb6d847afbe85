"""What every Linux system that accepts a manylinux or musllinux tag provides."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from portwright.formats.binary import Binary
from portwright.loader.tables import read_names, read_table

Libc = Literal["glibc", "musl"]
VersionTuple = tuple[int, ...]


def parse_version(text: str) -> VersionTuple:
    """Return the numbers in a string such as "GLIBCXX_3.4.19"."""
    return tuple(map(int, re.findall(r"\d{1,9}", text)))


def is_libc(name: str, libc: Libc) -> bool:
    """Return whether a library is part of a C library, as libm and the loader are."""
    return any(fnmatchcase(name, pattern) for pattern in read_table("linux")[libc])


def libc_of(binary: Binary) -> Libc | None:
    """Return the C library that a binary links, or None if it links none."""
    linked = [need.name for need in binary.needs] + [(binary.interpreter or "").split("/")[-1]]
    kinds: tuple[Libc, ...] = ("musl", "glibc")
    return next((kind for kind in kinds if any(is_libc(name, kind) for name in linked)), None)


def _others(libc: Libc) -> dict[str, str]:
    """Return the policy's libraries besides libc, each with a pattern for its symbols."""
    return dict(read_table("linux")["manylinux" if libc == "glibc" else "musllinux"])


def is_part_of_linux(name: str, libc: Libc) -> bool:
    """Return whether the wheel policy lets a binary take a library from the system."""
    return is_libc(name, libc) or name in _others(libc)


def may_define(libraries: Iterable[str], symbol: str, libc: Libc) -> bool:
    """Return whether libc, or one of these system libraries, may define a symbol."""
    is_vector_function = re.match(r"_ZGV[a-e]", symbol)  # from libmvec
    if symbol in read_names("glibc_symbols") or is_vector_function:
        return True
    if libc == "musl" and any(fnmatchcase(symbol, p) for p in read_table("linux")["musl-symbols"]):
        return True
    patterns = _others("glibc")
    return any(re.match(patterns[name], symbol) for name in libraries if name in patterns)


def first_glibc(version: str) -> VersionTuple | None:
    """Return the glibc of the oldest manylinux that allows a symbol version, or None."""
    table = read_table("linux")
    if version in table["named-versions"]:
        return parse_version(table["named-versions"][version])
    # ARM and POWER have families of their own, such as CXXABI_ARM_1.3.3, that keep in step.
    if not (match := re.fullmatch(r"([A-Z]+)_(?:[A-Z]\w*_)?([\d.]+)", version)):
        return None
    family = match[1]
    wanted = parse_version(match[2])
    if family == "GLIBC":
        return wanted[:2]
    ceilings = ((glibc, row[family]) for glibc, row in table["ceilings"].items() if family in row)
    return next(
        (parse_version(glibc) for glibc, newest in ceilings if wanted <= parse_version(newest)),
        None,
    )


def is_limited_by_policy(version: str) -> bool:
    """Return whether manylinux sets a ceiling for a symbol version's family."""
    return version.partition("_")[0] in ("GLIBC", *read_table("linux")["ceilings"]["2.5"])
