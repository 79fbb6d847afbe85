"""Checks for file names that can't be created on Windows."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from portwright.model.findings import Finding, Severity
from portwright.model.wording import truncated_list

_RESERVED = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?", re.IGNORECASE
)
_ILLEGAL = re.compile(r'[<>:"|?*\\\x00-\x1f]|[. ]$')
_MAX_PATH = 259  # Windows' 260 counts the final NUL
_MAX_NAME = 255
# The length of site-packages in the Microsoft Store's Python, for a user name of eight letters.
_LONG_PREFIX = 142
RENAME = "Rename it."


def _length(text: str) -> int:
    """Count UTF-16 code units, as Windows does."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def folders_of(names: Iterable[str]) -> set[str]:
    """Return every folder above any of the paths."""
    found = set[str]()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in found:
            found.add(name)
    return found


def _collisions(names: list[str], folders: set[str]) -> Iterator[Finding]:
    """Report the names in one folder that differ only in case."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(name.lower(), []).append(name)
    for same in spellings.values():
        if len(same) > 1 and len({posixpath.dirname(name) for name in same}) == 1:
            merged = folders.issuperset(same)
            outcome = "become one folder" if merged else "overwrite each other"
            message = f"{' and '.join(same[:3])} differ only in case, and {outcome} on Windows."
            yield Finding(
                "case-collision", "warning" if merged else "error", message, RENAME, same[0]
            )


def _too_long(places: Mapping[str, str]) -> Iterator[Finding]:
    """Report the longest path, if it may exceed Windows' limit once installed."""
    lengths = {name: _length(place) for name, place in places.items()}
    over = [name for name, length in lengths.items() if length + _LONG_PREFIX > _MAX_PATH]
    if not over:
        return
    longest = max(over, key=lengths.__getitem__)
    room = _MAX_PATH - lengths[longest]
    hopeless = any(_length(part) > _MAX_NAME for name in over for part in name.split("/"))
    severity: Severity = "error" if hopeless or room < len("C:\\") else "warning"
    outcome = (
        "That exceeds Windows' limit of 260 wherever it is installed."
        if severity == "error"
        else f"In a folder whose path is longer than {room}, it exceeds Windows' limit of 260. "
        f"The site-packages of the Microsoft Store's Python has about {_LONG_PREFIX}."
    )
    others = ""
    if len(over) > 1:
        others = f", and {len(over) - 1} more have over {_MAX_PATH - _LONG_PREFIX}"
    message = f"A path has {lengths[longest]} characters{others}. {outcome}"
    hint = "Shorten it. Users can turn on LongPathsEnabled, or install nearer the top of a drive."
    yield Finding("path-too-long", severity, message, hint, longest)


def check_windows_names(places: Mapping[str, str]) -> Iterator[Finding]:
    """Report the names that Windows can't unpack. `places` maps each to its installed path."""
    folders = folders_of(places)
    everything = sorted({*places, *folders})
    for name in everything:
        if _RESERVED.fullmatch(last := name.rpartition("/")[2]):
            message = f"{last} is a device name on Windows, so the file can't be created there."
            yield Finding("reserved-name", "error", message, RENAME, name)
    if illegal := [name for name in everything if _ILLEGAL.search(name.rpartition("/")[2])]:
        message = f"Windows does not allow the name {truncated_list(illegal)}."
        hint = 'Use none of < > : " | ? * \\ in a name, and no dot or space at its end.'
        yield Finding("illegal-name", "error", message, hint, illegal[0])
    yield from _collisions(everything, folders)
    yield from _too_long(places)
