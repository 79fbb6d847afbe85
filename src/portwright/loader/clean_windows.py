"""What a new Windows has, and what its error numbers mean."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterable, Mapping
from fnmatch import translate
from functools import cache, lru_cache

from portwright.formats.binary import Binary
from portwright.loader.exports import CRT_SET, outside_crt_set
from portwright.loader.tables import facts, names

PYTHON_DLL = re.compile(r"(?:lib)?python(\d)\.?(\d*)(t?)(_d)?\.dll", re.IGNORECASE)
NEW_MUTEX = (14, 40)
"""From this toolset on, a std::mutex is made in a way that an older msvcp140.dll crashes on."""
_SUBSYSTEMS = {(6, 1): "7", (6, 2): "8", (6, 3): "8.1", (10, 0): "10"}


@cache
def _patterns(table: str) -> Mapping[str, tuple[frozenset[str], re.Pattern[str]]]:
    """By group: the plain names, and one pattern for the others."""
    groups: Mapping[str, list[str]] = facts("windows")[table]
    wild = {name: [p for p in group if re.search(r"[*?[]", p)] for name, group in groups.items()}
    joined = {name: "|".join(map(translate, own)) or "$" for name, own in wild.items()}
    return {name: (frozenset(groups[name]), re.compile(joined[name])) for name in groups}


@lru_cache(2**14)
def _group(table: str, name: str) -> str | None:
    groups = _patterns(table).items()
    return next((g for g, (plain, wild) in groups if name in plain or wild.match(name)), None)


def absent_group(dll: str) -> str | None:
    """The group in windows.toml of a well-known DLL that Windows lacks, or None."""
    return _group("not-on-windows", dll.lower())


def optional_feature(dll: str) -> str | None:
    """The part of Windows, absent from some editions, that has this DLL."""
    return _group("optional", dll.lower())


@lru_cache(2**12)
def api_set_family(dll: str) -> str | None:
    match = re.fullmatch(r"((?:api|ext)-ms-.+)-l\d+-\d+-\d+\.dll", dll.lower())
    return match[1] if match else None


def is_known_dll(dll: str) -> bool:
    return dll.lower().removesuffix(".dll") in facts("windows")["core"]["known"]


def is_part_of_windows(dll: str) -> bool:
    name = api_set_family(dll) or dll.lower().removesuffix(".dll")
    return (
        name in names("windows_dlls") or name.startswith("ext-ms-") or bool(optional_feature(dll))
    )


def comes_with_python(dll: str, minor: int | None) -> bool:
    """Whether python.org's installer brings a runtime DLL. None stands for any recent Python."""
    with_all = {"vcruntime140.dll"} if minor is None or minor >= 5 else set()
    since_3_8 = {"vcruntime140_1.dll"} if minor is None or minor >= 8 else set()
    return dll.lower() in with_all | since_3_8


def is_old_msvcp(dll: str, binary: Binary) -> bool:
    return dll.lower() == "msvcp140.dll" and () < binary.file_version < NEW_MUTEX


def oldest_windows(binary: Binary) -> tuple[str, list[str]] | None:
    """The newest Windows that a binary shows a need for, and the imports that show it."""
    found: dict[str, list[str]] = {}
    for need in binary.needs:
        if not need.delayed and is_part_of_windows(need.name):
            runtime = need.name.lower().startswith(CRT_SET)
            if runtime and (strays := outside_crt_set(need, binary.machine)):
                found.setdefault("10", []).extend(f"{s} from {need.name}" for s in sorted(strays))
            imports: Iterable[str] = () if runtime else sorted(need.symbols)
            for name in (*imports, need.name.lower()):
                if version := _group("since", name):
                    found.setdefault(version, []).append(name)
    if binary.is_program and (version := _SUBSYSTEMS.get(binary.subsystem_version)):
        found.setdefault(version, []).append("the version in its header")
    return max(found.items(), key=lambda item: float(item[0]), default=None)


def decode_status(code: int) -> tuple[str, str] | None:
    """The meaning and usual cause of a status that a program ends with, or of a WinError."""
    table = facts("windows")
    entry = table["status"].get(table["winerror"].get(str(code), f"{code % 2**32:08x}"))
    return (entry[0], entry[1]) if entry else None


def describe_exit(code: int) -> str:
    if code < 0:
        return f"signal {-code} ({signal.strsignal(-code)})"
    if code < 2**16:
        return f"exit code {code}"
    decoded = decode_status(code)
    return f"status {code:#010x}" + (f" ({decoded[0]})" if decoded else "")
