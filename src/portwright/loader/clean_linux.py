"""What every Linux of a manylinux or musllinux tag has."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from portwright.formats.binary import Binary
from portwright.loader.tables import facts, names

Libc = Literal["glibc", "musl"]
Release = tuple[int, ...]


def release(text: str) -> Release:
    return tuple(map(int, re.findall(r"\d{1,9}", text)))


def is_libc(name: str, libc: Libc) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in facts("linux")[libc])


def libc_of(binary: Binary) -> Libc | None:
    """None for a static program, and for a library that calls nothing."""
    linked = [need.name for need in binary.needs] + [(binary.interpreter or "").split("/")[-1]]
    kinds: tuple[Libc, ...] = ("musl", "glibc")
    return next((kind for kind in kinds if any(is_libc(name, kind) for name in linked)), None)


def _others(libc: Libc) -> dict[str, str]:
    return dict(facts("linux")["manylinux" if libc == "glibc" else "musllinux"])


def is_part_of_linux(name: str, libc: Libc) -> bool:
    return is_libc(name, libc) or name in _others(libc)


def may_define(libraries: Iterable[str], symbol: str, libc: Libc) -> bool:
    """Whether libc, or one of these libraries of the system, may have a symbol."""
    if symbol in names("glibc_symbols") or re.match(r"_ZGV[a-e]", symbol):  # or a vector function
        return True
    if libc == "musl" and any(fnmatchcase(symbol, p) for p in facts("linux")["musl-symbols"]):
        return True
    patterns = _others("glibc")
    return any(re.match(patterns[name], symbol) for name in libraries if name in patterns)


def first_glibc(version: str) -> Release | None:
    """The oldest manylinux that has a symbol version. None if none has, or the name is unknown."""
    table = facts("linux")
    if version in table["named-versions"]:
        return release(table["named-versions"][version])
    # ARM and POWER have families of their own, such as CXXABI_ARM_1.3.3, that keep in step.
    if not (match := re.fullmatch(r"([A-Z]+)_(?:[A-Z]\w*_)?([\d.]+)", version)):
        return None
    family, wanted = match[1], release(match[2])
    if family == "GLIBC":
        return wanted[:2]
    ceilings = ((glibc, row[family]) for glibc, row in table["ceilings"].items() if family in row)
    return next((release(glibc) for glibc, newest in ceilings if wanted <= release(newest)), None)


def is_policed(version: str) -> bool:
    return version.partition("_")[0] in ("GLIBC", *facts("linux")["ceilings"]["2.5"])
