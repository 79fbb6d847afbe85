"""Checks a wheel's RECORD against its files."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from enum import Enum

from portwright.audit.package import AuditedPackage
from portwright.audit.results import AuditResults
from portwright.model.wording import truncated_list

_UNLISTED = re.compile(r"[^/]+\.dist-info/RECORD(\.jws|\.p7s)?")
_STRONG = {"sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s"}
_HINT = "Files were changed after the wheel was built. Pack it again, as `wheel pack` does."


class _RecordProblem(Enum):
    """What can be wrong with RECORD. Each value goes between "RECORD" and the files' names."""

    DUPLICATE = "can't cover the several members named"
    UNLISTED = "leaves out"
    WEAK_HASH = "has no strong hash for"
    WRONG_HASH = "has the wrong hash for"
    WRONG_SIZE = "has the wrong size for"
    MISSING_FILE = "lists missing files:"


def _digest(package: AuditedPackage, name: str, algorithm: str) -> bytes | None:
    """Hash a member, or return None if the algorithm is too weak or unknown."""
    if algorithm == "sha256":
        return package.digests[name][0]
    if algorithm not in _STRONG:
        return None
    with zipfile.ZipFile(package.path) as zip_, zip_.open(name) as file:
        digest = hashlib.new(algorithm)
        while chunk := file.read(2**20):
            digest.update(chunk)
        return digest.digest()


def _problems(
    package: AuditedPackage, rows: list[list[str]]
) -> Iterator[tuple[_RecordProblem, str]]:
    """Yield each problem with the name of its file."""
    listed = {name.replace("\\", "/"): (hash_, size) for name, hash_, size in rows}
    for name, count in Counter(package.names).items():
        if count > 1:
            yield _RecordProblem.DUPLICATE, name
        if _UNLISTED.fullmatch(name):
            continue
        if name not in listed:
            yield _RecordProblem.UNLISTED, name
            continue
        hash_, size = listed[name]
        algorithm, _, value = hash_.partition("=")
        digest = _digest(package, name, algorithm)
        if not digest:
            yield _RecordProblem.WEAK_HASH, name
        elif value.rstrip("=") != base64.urlsafe_b64encode(digest).rstrip(b"=").decode():
            yield _RecordProblem.WRONG_HASH, name
        elif size and size.strip() != str(package.digests[name][1]):
            yield _RecordProblem.WRONG_SIZE, name
    for name in listed:
        if name not in package.digests and not name.endswith("/"):
            yield _RecordProblem.MISSING_FILE, name


def check_record(package: AuditedPackage, results: AuditResults) -> None:
    """Report a RECORD that is missing, malformed, or disagrees with the wheel's files."""
    if not package.wheel:
        return
    if package.record is None:
        results.add("bad-record", "error", "The wheel has no RECORD.", _HINT)
        return
    groups: dict[_RecordProblem, list[str]] = {}
    try:
        rows = [row for row in csv.reader(io.StringIO(package.record.decode(), newline="")) if row]
        for problem, name in _problems(package, rows):
            groups.setdefault(problem, []).append(name)
    except (ValueError, csv.Error):
        message = "RECORD is not UTF-8 text with three columns."
        results.add("bad-record", "error", message, _HINT)
    for problem, names in groups.items():
        message = f"RECORD {problem.value} {truncated_list(names)}."
        results.add(
            "bad-record",
            "warning" if problem is _RecordProblem.WEAK_HASH else "error",
            message,
            _HINT,
            names[0],
        )
