"""What a clean installation of Windows provides, and what its error codes mean."""

from __future__ import annotations

import re
import signal
from collections.abc import Mapping
from fnmatch import translate
from functools import cache, lru_cache

from portwright.formats.binary import Binary
from portwright.loader.exports import CRT_SET, outside_crt_set
from portwright.loader.tables import read_names, read_table

# The groups are the major and minor version, "t" if free-threaded, and "_d" for a debug build.
PYTHON_DLL = re.compile(r"(?:lib)?python(\d)\.?(\d*)(t?)(_d)?\.dll", re.IGNORECASE)
NEW_MUTEX = (14, 40)
"""From this toolset on, a std::mutex is constructed in a way that crashes an older msvcp140.dll."""
_WITH_PYTHON_SINCE = {"vcruntime140.dll": 5, "vcruntime140_1.dll": 8}
# The version of Windows that each subsystem version in a program's header asks for.
_SUBSYSTEMS = {(6, 1): "7", (6, 2): "8", (6, 3): "8.1", (10, 0): "10"}


@cache
def _patterns(table: str) -> Mapping[str, tuple[frozenset[str], re.Pattern[str]]]:
    """Return, for each group of a table, its plain names and one regex for its wildcards."""
    groups: Mapping[str, list[str]] = read_table("windows")[table]
    wild = {name: [p for p in group if re.search(r"[*?[]", p)] for name, group in groups.items()}
    joined = {name: "|".join(map(translate, own)) or "$" for name, own in wild.items()}
    return {name: (frozenset(groups[name]), re.compile(joined[name])) for name in groups}


@lru_cache(2**14)
def _group(table: str, name: str) -> str | None:
    """Return the group of a table in windows.toml that a name belongs to."""
    groups = _patterns(table).items()
    return next((g for g, (plain, wild) in groups if name in plain or wild.match(name)), None)


def absent_group(dll: str) -> str | None:
    """Return the group in windows.toml of a well-known DLL that Windows doesn't include."""
    return _group("not-on-windows", dll.lower())


def optional_feature(dll: str) -> str | None:
    """Return the optional feature of Windows that provides a DLL, if one does."""
    return _group("optional", dll.lower())


@lru_cache(2**12)
def api_set_family(dll: str) -> str | None:
    """Return the name of an API set without its version, or None for an ordinary DLL."""
    match = re.fullmatch(r"((?:api|ext)-ms-.+)-l\d+-\d+-\d+\.dll", dll.lower())
    return match[1] if match else None


def is_known_dll(dll: str) -> bool:
    """Return whether a DLL is one of the KnownDLLs, which always come from System32."""
    return dll.lower().removesuffix(".dll") in read_table("windows")["core"]["known"]


def is_part_of_windows(dll: str) -> bool:
    """Return whether Windows, or an optional feature of it, includes a DLL."""
    name = api_set_family(dll) or dll.lower().removesuffix(".dll")
    return (
        name in read_names("windows_dlls")
        or name.startswith("ext-ms-")
        or bool(optional_feature(dll))
    )


def comes_with_python(dll: str, minor: int | None) -> bool:
    """Return whether python.org's installer includes a runtime DLL. None is any recent Python."""
    since = _WITH_PYTHON_SINCE.get(dll.lower())
    return since is not None and (minor is None or minor >= since)


def is_old_msvcp(dll: str, binary: Binary) -> bool:
    """Return whether a DLL is a msvcp140.dll that is older than NEW_MUTEX."""
    return dll.lower() == "msvcp140.dll" and () < binary.file_version < NEW_MUTEX


def oldest_windows(binary: Binary) -> tuple[str, list[str]] | None:
    """Return the oldest Windows that a binary can run on, and the imports that require it."""
    causes: dict[str, list[str]] = {}
    for need in binary.needs:
        if need.delayed or not is_part_of_windows(need.name):
            continue
        names = [need.name.lower()]
        if not need.name.lower().startswith(CRT_SET):
            names = [*sorted(need.symbols), *names]
        elif strays := outside_crt_set(need, binary.machine):
            causes.setdefault("10", []).extend(f"{s} from {need.name}" for s in sorted(strays))
        for name in names:
            if version := _group("since", name):
                causes.setdefault(version, []).append(name)
    if binary.is_program and (version := _SUBSYSTEMS.get(binary.subsystem_version)):
        causes.setdefault(version, []).append("the version in its header")
    return max(causes.items(), key=lambda item: float(item[0]), default=None)


def decode_status(code: int) -> tuple[str, str] | None:
    """Return the meaning and the usual cause of an NTSTATUS or a WinError."""
    table = read_table("windows")
    entry = table["status"].get(table["winerror"].get(str(code), f"{code % 2**32:08x}"))
    return (entry[0], entry[1]) if entry else None


def describe_exit(code: int) -> str:
    """Describe how a process ended: by a signal, an exit code or an NTSTATUS."""
    if code < 0:
        return f"signal {-code} ({signal.strsignal(-code)})"
    if code < 2**16:
        return f"exit code {code}"
    decoded = decode_status(code)
    return f"status {code:#010x}" + (f" ({decoded[0]})" if decoded else "")
