"""Names that can't be unpacked where the package is meant to go."""

from __future__ import annotations

from portwright.audit.subject import Subject
from portwright.audit.verdict import Verdict
from portwright.loader.windows_names import RENAME, folders_of, name_faults
from portwright.model.wording import listing


def check_names(subject: Subject, verdict: Verdict) -> None:
    systems = {platform.system for platform in subject.platforms}
    libraries = {binary.format for _, binary in subject.binaries() if not binary.is_program}
    formats = libraries or {binary.format for _, binary in subject.binaries()}
    released = subject.kind in ("archive", "folder") and formats and "PE" not in formats
    if both := sorted(folders_of(subject.names).intersection(subject.names) - subject.links.keys()):
        message = f"{listing(both)} is both a file and a folder, so it can't be unpacked anywhere."
        verdict.add("illegal-name", "error", message, RENAME, both[0])
    if not released and (not systems or "Windows" in systems):
        verdict.findings += name_faults({name: subject.place(name) for name in subject.names})
