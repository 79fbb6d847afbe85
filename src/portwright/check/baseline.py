"""The findings that a project has agreed to live with for now."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from portwright.host.textfile import decode, write_whole
from portwright.model.findings import Failure, Finding

FORMAT = 1
MAX_BYTES = 256 * 10**6
_FIELDS = ("path", "code", "source")
_Key = tuple[str, str, str]


def key_of(path: str | None, code: str, source: str | None) -> _Key:
    """The line's text stands for its number, so that the entry survives edits around it."""
    return path or "", code, " ".join((source or "").split())


def read_baseline(path: Path) -> Counter[_Key]:
    again = "Write it with --write-baseline."
    if not path.is_file():
        raise Failure("missing-file", f"There is no baseline {path}.", again)
    if path.stat().st_size > MAX_BYTES:
        raise Failure("too-large", f"{path} is larger than {MAX_BYTES // 10**6} MB.", again)
    try:
        document = json.loads(decode(path.read_bytes()))
        if (version := document["format"]) != FORMAT:
            message = f"{path.name} has format {version!r}, and this Portwright reads {FORMAT}."
            newer = isinstance(version, int) and version > FORMAT
            raise Failure(
                "bad-baseline", message, "Upgrade Portwright." if newer else f"Delete it. {again}"
            )
        known = Counter[_Key]()
        for entry in document["findings"]:
            known[key_of(*(entry[name] for name in _FIELDS))] += int(entry["count"])
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        message = f"{path} is not a baseline: {type(error).__name__}: {error}."
        raise Failure("bad-baseline", message, f"Mend it, or delete it. {again}") from error
    return known


def write_baseline(path: Path, findings: Iterable[Finding]) -> None:
    if not path.parent.is_dir():
        raise Failure("missing-file", f"There is no folder {path.parent}.", "Check --baseline.")
    if path.exists():
        read_baseline(path)  # never replace a file of another kind
    counts = Counter(key_of(f.path, f.code, f.excerpt) for f in findings)
    # An entry a line keeps a change to it easy to review.
    rows = (
        {**dict(zip(_FIELDS, key, strict=True)), "count": n} for key, n in sorted(counts.items())
    )
    listed = ",".join(f"\n  {json.dumps(row)}" for row in rows)
    write_whole(path, f'{{"format": {FORMAT}, "findings": [{listed}\n]}}\n')
