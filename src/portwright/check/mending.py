"""Applying fixes in memory until none is left, then writing them as files or as a patch."""

from __future__ import annotations

import difflib
import os
import posixpath
import shutil
import sys
import tempfile
import warnings
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from portwright.check.document import Text
from portwright.check.engine import Checker, CheckResult, Hazard
from portwright.check.rule import Edit, Fix
from portwright.model.findings import Skipped

MAX_ROUNDS = 20
_SHIMS = Path(__file__).with_name("shims")


def _clashes(edit: Edit, taken: Sequence[Edit]) -> bool:
    """Insertions at one place, or at the ends of a replacement, don't."""
    index = bisect_left(taken, edit)
    before = (taken[i] for i in range(index - 1, -1, -1))
    reaches_in = next(
        (other.end > edit.start for other in before if other.start < other.end), False
    )
    after = (taken[i] for i in range(index, len(taken)))
    return reaches_in or next(
        (other.start < edit.end for other in after if other.end > edit.start), False
    )


def apply_fixes(text: Text, fixes: Iterable[Fix]) -> tuple[Text, list[Fix]]:
    """Each fix is applied whole, or left for the next round. Equal edits are made once."""
    taken: list[Edit] = []
    known, applied = set[Edit](), []
    for fix in fixes:
        new = [edit for edit in dict.fromkeys(fix.edits) if edit not in known]
        if not any(_clashes(edit, taken) for edit in new):
            applied.append(fix)
            known.update(new)
            for edit in new:
                insort(taken, edit)
    data, pieces, position = text.utf8, [], 0
    pairs = data.count(b"\r\n")
    counts = {b"\n": data.count(b"\n") - pairs, b"\r\n": pairs, b"\r": data.count(b"\r") - pairs}
    line_end = max(counts, key=counts.__getitem__)
    # Of insertions at one place, whole lines such as an import come first.
    for start, end, new_text in sorted(taken, key=lambda e: (*e[:2], not e.text.endswith("\n"), e)):
        lines = new_text.encode().replace(b"\r\n", b"\n").replace(b"\n", line_end)
        pieces += [data[position:start], lines]
        position = end
    return Text(b"".join([*pieces, data[position:]]), text.encoding, text.mark), applied


def _compiles(text: Text) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text.parsable.decode(), "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _identity(hazard: Hazard) -> object:
    return hazard.path, hazard.spot.code, hazard.spot.source, hazard.spot.column


@dataclass
class Mending:
    root: Path
    originals: dict[str, bytes | None] = field(default_factory=dict)
    """None for a new file."""
    contents: dict[str, bytes] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """How many fixes of each code each file got."""
    skipped: list[Skipped] = field(default_factory=list)
    _tried: set[object] = field(default_factory=set)
    """A hazard that its fix left as it was does not get that fix again."""

    def _mend_file(self, path: str, hazards: Sequence[Hazard]) -> None:
        if path not in self.contents:
            self.contents[path] = self.originals[path] = (self.root / path).read_bytes()
        codes = {spot.fix: spot.code for _, spot in hazards if spot.fix}
        before = Text.decode(self.contents[path])
        text, applied = apply_fixes(before, codes)
        if path.endswith(".py") and not _compiles(text) and _compiles(before):
            sound = [fix for fix in codes if _compiles(apply_fixes(before, [fix])[0])]
            self._tried.update(_identity(h) for h in hazards if h.spot.fix not in sound)
            text, applied = apply_fixes(before, sound)
        made = set(applied)
        self._tried.update(_identity(hazard) for hazard in hazards if hazard.spot.fix in made)
        self.contents[path] = text.encode()
        self.counts.setdefault(path, Counter()).update(codes[fix] for fix in applied)
        for name in filter(None, (fix.shim for fix in applied)):
            shim = posixpath.join(posixpath.dirname(path), name)
            if shim not in self.contents and not os.path.lexists(self.root / shim):
                self.originals[shim], self.contents[shim] = None, (_SHIMS / name).read_bytes()

    def run(
        self, checker: Checker, outcome: CheckResult, chosen: Callable[[CheckResult], list[Hazard]]
    ) -> CheckResult:
        """One fix brings others to light, as a new type does in the formats that print it."""
        for _ in range(MAX_ROUNDS):
            if not (hazards := [h for h in chosen(outcome) if _identity(h) not in self._tried]):
                return outcome
            for path, same in groupby(hazards, lambda hazard: hazard.path):
                self._mend_file(path, list(same))
            outcome = checker.check(self.contents)
        for path in sorted({hazard.path for hazard in chosen(outcome)}):
            reason = f"It was still changing after {MAX_ROUNDS} rounds. Run the command again."
            self.skipped.append(Skipped(f"Mending {path}", reason))
        return outcome

    def _changed(self) -> list[str]:
        return [path for path, content in self.contents.items() if content != self.originals[path]]

    def _write(self, path: str) -> None:
        file, original = self.root / path, self.originals[path]
        if original is not None and file.read_bytes() != original:
            raise OSError(0, "It changed while it was being checked")
        if original is not None and not file.stat().st_mode & 0o200:
            raise OSError(0, "It is read-only")
        handle, name = tempfile.mkstemp(dir=file.parent, prefix=".portwright-")
        try:
            with os.fdopen(handle, "wb") as staged:
                staged.write(self.contents[path])
                staged.flush()
                os.fsync(handle)
            shutil.copymode(_SHIMS / file.name if original is None else file, name)
            if sys.platform != "win32" and original is not None:
                with suppress(PermissionError):
                    os.chown(name, file.stat().st_uid, file.stat().st_gid)
            Path(name).replace(file)
        finally:
            Path(name).unlink(missing_ok=True)

    def write(self) -> bool:
        """Replace each file atomically. One that can't be is left as it was, and forgotten here."""
        before = len(self.contents)
        for path in sorted(self._changed(), key=lambda path: self.originals[path] is not None):
            try:
                self._write(path)
            except OSError as error:
                self.skipped.append(Skipped(f"Mending {path}", f"{error.strerror}."))
                del self.contents[path]
                self.counts.pop(path, None)
        return len(self.contents) == before

    def _file_patch(self, path: str) -> Iterator[bytes]:
        old, new = self.originals[path], self.contents[path]
        names = [_quoted(f"{side}/{path}") for side in "ab"]
        yield b"diff --git %s %s\n" % tuple(names) + b"new file mode 100644\n" * (old is None)
        sides = ((data or b"").replace(b"\n", b"\n\0").removesuffix(b"\0") for data in (old, new))
        before, after = (side.split(b"\0") if side else [] for side in sides)
        source = b"/dev/null" if old is None else names[0]
        for line in difflib.diff_bytes(difflib.unified_diff, before, after, source, names[1]):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"

    def patch(self) -> bytes:
        """A unified diff, with each file's own bytes."""
        lines: list[bytes] = []
        for path in sorted(self._changed()):
            if b"\0" in self.contents[path]:
                reason = "A patch can't carry UTF-16. Use --fix, or save it as UTF-8."
                self.skipped.append(Skipped(f"Mending {path}", reason))
                del self.counts[path]
            else:
                lines += self._file_patch(path)
        return b"".join(lines)


def _quoted(name: str) -> bytes:
    """As git writes a name that has a space or worse."""
    data = os.fsencode(name)
    escaped = b"".join(
        b"%c" % c if 32 <= c < 127 and c not in b'"\\' else b"\\%03o" % c for c in data
    )
    return data if escaped == data and b" " not in data else b'"%s"' % escaped
