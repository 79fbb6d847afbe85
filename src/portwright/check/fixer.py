"""Apply fixes in memory until none is left, and then write them to disk or as a patch."""

from __future__ import annotations

import os
import posixpath
import shutil
import stat
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from portwright.check.document import SourceText
from portwright.check.edits import apply_fixes
from portwright.check.engine import Checker, CheckResult, FileDiagnostic
from portwright.check.patch import file_patch
from portwright.model.findings import Skipped

MAX_ROUNDS = 20
_SHIMS = Path(__file__).with_name("shims")


def _compiles(text: SourceText) -> bool:
    """Return whether the text is valid Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text.parsable.decode(), "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _identity(found: FileDiagnostic) -> object:
    """Identify a diagnostic across rounds, in which its line number may change."""
    path, diagnostic = found
    return path, diagnostic.code, diagnostic.source, diagnostic.column


@dataclass
class Fixer:
    """The fixed contents of a tree's files, held in memory."""

    root: Path
    originals: dict[str, bytes | None] = field(default_factory=dict)
    """The contents on disk, or None for a new file."""
    contents: dict[str, bytes] = field(default_factory=dict)
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """How many fixes of each code each file got."""
    skipped: list[Skipped] = field(default_factory=list)
    _tried: set[object] = field(default_factory=set)
    """A diagnostic that is still there after its fix does not get that fix again."""

    def _skip(self, path: str, reason: str) -> None:
        self.skipped.append(Skipped(f"Fixing {path}", reason))

    def _fix_file(self, path: str, found: Sequence[FileDiagnostic]) -> None:
        if path not in self.contents:
            self.contents[path] = self.originals[path] = (self.root / path).read_bytes()
        codes = {diagnostic.fix: diagnostic.code for _, diagnostic in found if diagnostic.fix}
        before = SourceText.decode(self.contents[path])
        after, applied = apply_fixes(before, codes)
        if path.endswith(".py") and not _compiles(after) and _compiles(before):
            # Some fix caused a syntax error. Keep those that are valid by themselves.
            valid = [fix for fix in codes if _compiles(apply_fixes(before, [fix])[0])]
            self._tried.update(
                _identity(each) for each in found if each.diagnostic.fix not in valid
            )
            after, applied = apply_fixes(before, valid)
        done = set(applied)
        self._tried.update(_identity(each) for each in found if each.diagnostic.fix in done)
        self.contents[path] = after.encode()
        self.counts.setdefault(path, Counter()).update(codes[fix] for fix in applied)
        for fix in applied:
            if fix.shim:
                self._add_shim(posixpath.dirname(path), fix.shim)

    def _add_shim(self, folder: str, name: str) -> None:
        path = posixpath.join(folder, name)
        if path not in self.contents and not os.path.lexists(self.root / path):
            self.originals[path] = None
            self.contents[path] = (_SHIMS / name).read_bytes()

    def run(
        self,
        checker: Checker,
        result: CheckResult,
        select: Callable[[CheckResult], list[FileDiagnostic]],
    ) -> CheckResult:
        """Fix the diagnostics that `select` picks, and return the result of the last check.

        This takes several rounds, since one fix reveals others: a variable's new type changes the
        format strings that print it.
        """
        for _ in range(MAX_ROUNDS):
            pending = [each for each in select(result) if _identity(each) not in self._tried]
            if not pending:
                return result
            for path, in_file in groupby(pending, lambda each: each.path):
                self._fix_file(path, list(in_file))
            result = checker.check(self.contents)
        reason = f"It was still changing after {MAX_ROUNDS} rounds. Run the command again."
        for path in sorted({each.path for each in select(result)}):
            self._skip(path, reason)
        return result

    def _changed(self) -> list[str]:
        return [path for path, content in self.contents.items() if content != self.originals[path]]

    def _write(self, path: str) -> None:
        """Replace one file atomically, keeping its mode and, where permitted, its owner."""
        file = self.root / path
        original = self.originals[path]
        if original is not None and file.read_bytes() != original:
            raise OSError(0, "It changed while it was being checked")
        if original is not None and not file.stat().st_mode & stat.S_IWUSR:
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
        """Write the changed files, and return whether all were written.

        A file that cannot be replaced is left unchanged, and its fixes are discarded.
        """
        all_written = True
        new_files_first = sorted(self._changed(), key=lambda path: self.originals[path] is not None)
        for path in new_files_first:
            try:
                self._write(path)
            except OSError as error:
                self._skip(path, f"{error.strerror}.")
                del self.contents[path]
                self.counts.pop(path, None)
                all_written = False
        return all_written

    def patch(self) -> bytes:
        """Return the changes as a unified diff, in each file's own encoding."""
        lines: list[bytes] = []
        for path in sorted(self._changed()):
            if b"\0" in self.contents[path]:
                self._skip(path, "A patch cannot contain UTF-16. Use --fix, or save it as UTF-8.")
                del self.counts[path]
            else:
                lines += file_patch(path, self.originals[path], self.contents[path])
        return b"".join(lines)
