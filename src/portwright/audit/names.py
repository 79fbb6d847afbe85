"""Names that Windows can't unpack."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from portwright.audit.subject import Subject
from portwright.audit.verdict import Verdict
from portwright.loader.faults import listing
from portwright.model.findings import Severity

_RESERVED = re.compile(
    r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?", re.IGNORECASE
)
_ILLEGAL = re.compile(r'[<>:"|?*\\\x00-\x1f]|[. ]$')
_MAX_PATH, _MAX_NAME = 259, 255
# The length of site-packages in the Microsoft Store's Python, for a user name of eight letters.
_LONG_PREFIX = 142
_RENAME = "Rename it."


def _length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _folders(names: Iterable[str]) -> set[str]:
    found = set[str]()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in found:
            found.add(name)
    return found


def _check_case(names: list[str], folders: set[str], verdict: Verdict) -> None:
    spellings: dict[str, list[str]] = {}
    for name in sorted({*names, *folders}):
        spellings.setdefault(name.lower(), []).append(name)
    for same in spellings.values():
        if len(same) > 1 and len({posixpath.dirname(name) for name in same}) == 1:
            merged = folders.issuperset(same)
            outcome = "become one folder" if merged else "overwrite each other"
            message = f"{' and '.join(same[:3])} differ only in case, and {outcome} on Windows."
            verdict.add(
                "case-collision", "warning" if merged else "error", message, _RENAME, same[0]
            )


def _check_length(subject: Subject, verdict: Verdict) -> None:
    lengths = {name: _length(subject.place(name)) for name in subject.names}
    over = [name for name, length in lengths.items() if length + _LONG_PREFIX > _MAX_PATH]
    if not over:
        return
    longest = max(over, key=lengths.__getitem__)
    room = _MAX_PATH - lengths[longest]
    hopeless = any(_length(part) > _MAX_NAME for name in over for part in name.split("/"))
    severity: Severity = "error" if hopeless or room < len("C:\\") else "warning"
    outcome = (
        "That is past Windows' limit of 260 wherever it is put."
        if severity == "error"
        else f"In a folder whose path is longer than {room}, it passes Windows' limit of 260. "
        f"The site-packages of the Microsoft Store's Python has about {_LONG_PREFIX}."
    )
    others = f", and {len(over) - 1} more have over {_MAX_PATH - _LONG_PREFIX}" * (len(over) > 1)
    message = f"A path has {lengths[longest]} characters{others}. {outcome}"
    hint = "Shorten it. Users can turn on LongPathsEnabled, or install nearer the top of a drive."
    verdict.add("path-too-long", severity, message, hint, longest)


def check_names(subject: Subject, verdict: Verdict) -> None:
    systems = {platform.system for platform in subject.platforms}
    libraries = {binary.format for _, binary in subject.binaries() if not binary.is_program}
    formats = libraries or {binary.format for _, binary in subject.binaries()}
    released = subject.kind in ("archive", "folder") and formats and "PE" not in formats
    folders = _folders(subject.names)
    if both := sorted(folders.intersection(subject.names) - subject.links.keys()):
        message = f"{listing(both)} is both a file and a folder, so it can't be unpacked anywhere."
        verdict.add("illegal-name", "error", message, _RENAME, both[0])
    if released or (systems and "Windows" not in systems):
        return
    everything = sorted({*subject.names, *folders})
    for name in everything:
        if _RESERVED.fullmatch(last := name.rpartition("/")[2]):
            message = f"{last} is the name of a device on Windows, so the file can't be made there."
            verdict.add("reserved-name", "error", message, _RENAME, name)
    if illegal := [name for name in everything if _ILLEGAL.search(name.rpartition("/")[2])]:
        message = f"Windows does not allow the name of {listing(illegal)}."
        hint = 'Use none of < > : " | ? * \\ in a name, and no dot or space at its end.'
        verdict.add("illegal-name", "error", message, hint, illegal[0])
    _check_case(subject.names, folders, verdict)
    _check_length(subject, verdict)
