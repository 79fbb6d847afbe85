"""The baseline file, which lists known findings so that only new ones are reported."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from portwright.host.textfile import decode, write_atomically
from portwright.model.findings import Failure, Finding

FORMAT = 1
MAX_BYTES = 256 * 10**6
BaselineKey = tuple[str, str, str]
"""A finding's path, code and source line. Its message is not a part, so it can be reworded."""
_REWRITE_HINT = "Create it with --write-baseline."


def _key(path: str | None, code: str, source: str | None) -> BaselineKey:
    """Identify a finding by its line's text, not its number, so that it survives nearby edits."""
    return path or "", code, " ".join((source or "").split())


def _ascii_key(key: BaselineKey) -> BaselineKey:
    """Reduce a key's source line to its visible ASCII characters."""
    path, code, source = key
    return path, code, re.sub(r"[^!-~]", "", source)


def new_findings(findings: Iterable[Finding], baseline: Counter[BaselineKey]) -> Iterator[Finding]:
    """Yield the findings that the baseline does not account for."""
    remaining = baseline.copy()
    by_ascii = defaultdict(list)
    for key in baseline:
        by_ascii[_ascii_key(key)].append(key)
    for finding in findings:
        key = _key(finding.path, finding.code, finding.excerpt)
        candidates = [key]
        if "\N{REPLACEMENT CHARACTER}" in key[2]:
            # The file is not UTF-8. Existing baselines have other characters for these bytes.
            candidates += by_ascii[_ascii_key(key)]
        known = next((candidate for candidate in candidates if remaining[candidate] > 0), None)
        if known:
            remaining[known] -= 1
        else:
            yield finding


def _check_format(path: Path, version: object) -> None:
    if version == FORMAT:
        return
    message = f"{path.name} has format {version!r}, but this Portwright reads format {FORMAT}."
    is_newer = isinstance(version, int) and version > FORMAT
    hint = "Upgrade Portwright." if is_newer else f"Delete it. {_REWRITE_HINT}"
    raise Failure("bad-baseline", message, hint)


def read_baseline(path: Path) -> Counter[BaselineKey]:
    """Read a baseline, and return how many findings it allows for each key."""
    if not path.is_file():
        raise Failure("missing-file", f"The baseline {path} does not exist.", _REWRITE_HINT)
    if path.stat().st_size > MAX_BYTES:
        message = f"{path} is larger than {MAX_BYTES // 10**6} MB."
        raise Failure("too-large", message, _REWRITE_HINT)
    try:
        document = json.loads(decode(path.read_bytes()))
        _check_format(path, document["format"])
        known = Counter[BaselineKey]()
        for entry in document["findings"]:
            known[_key(entry["path"], entry["code"], entry["source"])] += int(entry["count"])
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        message = f"{path} is not a valid baseline: {type(error).__name__}: {error}."
        raise Failure("bad-baseline", message, f"Fix it, or delete it. {_REWRITE_HINT}") from error
    return known


def save_baseline(path: Path, findings: Iterable[Finding]) -> None:
    """Write the findings as a baseline. An existing file is replaced only if it is a baseline."""
    if not path.parent.is_dir():
        message = f"The folder {path.parent} does not exist."
        raise Failure("missing-file", message, "Check the path in --baseline.")
    if path.exists():
        read_baseline(path)
    counts = Counter(_key(finding.path, finding.code, finding.excerpt) for finding in findings)
    entries = (
        {"path": file, "code": code, "source": source, "count": count}
        for (file, code, source), count in sorted(counts.items())
    )
    # One entry to a line keeps changes easy to review.
    lines = ",".join(f"\n  {json.dumps(entry)}" for entry in entries)
    write_atomically(path, f'{{"format": {FORMAT}, "findings": [{lines}\n]}}\n')
