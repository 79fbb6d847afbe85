"""Whether a wheel's RECORD tells the truth about its files."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator

from portwright.audit.subject import Subject
from portwright.audit.verdict import Verdict
from portwright.model.wording import listing

_UNLISTED = re.compile(r"[^/]+\.dist-info/RECORD(\.jws|\.p7s)?")
_STRONG = {"sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s"}
_NO_HASH = "has no strong hash for"
_HINT = "Files were changed after the wheel was made. Pack it again, as `wheel pack` does."


def _digest(subject: Subject, name: str, algorithm: str) -> bytes | None:
    if algorithm == "sha256":
        return subject.digests[name][0]
    if algorithm not in _STRONG:
        return None
    with zipfile.ZipFile(subject.path) as zip_, zip_.open(name) as file:
        digest = hashlib.new(algorithm)
        while chunk := file.read(2**20):
            digest.update(chunk)
        return digest.digest()


def _faults(subject: Subject, rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    listed = {name.replace("\\", "/"): (hash_, size) for name, hash_, size in rows}
    for name, count in Counter(subject.names).items():
        if count > 1:
            yield "can't cover the several members named", name
        if _UNLISTED.fullmatch(name):
            continue
        if name not in listed:
            yield "leaves out", name
            continue
        (algorithm, _, value), size = listed[name][0].partition("="), listed[name][1]
        if not (digest := _digest(subject, name, algorithm)):
            yield _NO_HASH, name
        elif value.rstrip("=") != base64.urlsafe_b64encode(digest).rstrip(b"=").decode():
            yield "has the wrong hash for", name
        elif size and size.strip() != str(subject.digests[name][1]):
            yield "has the wrong size for", name
    absent = (name for name in listed if name not in subject.digests and not name.endswith("/"))
    yield from (("lists what the wheel lacks:", name) for name in absent)


def check_record(subject: Subject, verdict: Verdict) -> None:
    if not subject.wheel:
        return
    if subject.record is None:
        verdict.add("bad-record", "error", "The wheel has no RECORD.", _HINT)
        return
    groups: dict[str, list[str]] = {}
    try:
        rows = [row for row in csv.reader(io.StringIO(subject.record.decode(), newline="")) if row]
        for fault, name in _faults(subject, rows):
            groups.setdefault(fault, []).append(name)
    except (ValueError, csv.Error):
        message = "RECORD is not UTF-8 text with three columns."
        verdict.add("bad-record", "error", message, _HINT)
    for fault, names in groups.items():
        message = f"RECORD {fault} {listing(names)}."
        verdict.add(
            "bad-record", "warning" if fault == _NO_HASH else "error", message, _HINT, names[0]
        )
