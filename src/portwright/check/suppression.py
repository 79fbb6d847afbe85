"""`portwright: ignore` comments, which suppress findings."""

from __future__ import annotations

import re

from portwright.check.document import Document
from portwright.check.rule import Diagnostic

_STRING = rb"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
# Any code, then a comment of any language with `portwright: ignore[-file][[CODES]]`.
_COMMENT = re.compile(
    rb"(?P<code>.*?)(?:#(?!include|define|if)|//|/\*).*?"
    rb"portwright: *ignore(?P<file>-file)?(?: *\[(?P<codes>[^]\n]*)\]|(?![\w=-]))"
)
_WHOLE_FILE = 0
_EVERY_CODE = ""
_MAX_LINE_BYTES = 2000


class Suppressions:
    """The ignore comments of one file."""

    def __init__(self, doc: Document) -> None:
        self._doc = doc
        self._lines: dict[int, set[str]] = {}
        for marker in re.finditer(rb"portwright:", doc.data):
            start = doc.line_start(marker.start())
            line = doc.data[start : doc.line_end(marker.start())][:_MAX_LINE_BYTES]
            comment = _COMMENT.match(re.sub(_STRING, b'""', line))
            if not comment:
                continue
            if comment["file"]:
                number = _WHOLE_FILE
            elif comment["code"].strip():
                number = doc.line_of(start)
            else:
                number = doc.line_of(start) + 1  # a comment on its own line covers the next
            codes = re.findall(r"[\w-]+", (comment["codes"] or b"").decode(errors="replace"))
            self._lines.setdefault(number, set()).update(codes or [_EVERY_CODE])

    @property
    def codes(self) -> set[str]:
        """Every code that a comment names."""
        return set[str]().union(*self._lines.values()) - {_EVERY_CODE}

    def covers(self, code: str, line: int) -> bool:
        """Return whether a code is suppressed on a line."""
        return any({code, _EVERY_CODE} & self._lines.get(n, set()) for n in (_WHOLE_FILE, line))

    def without_conflicting_fix(self, diagnostic: Diagnostic) -> Diagnostic:
        """Remove a diagnostic's fix if it would change a line on which its code is suppressed."""
        if not diagnostic.fix or not self._lines:
            return diagnostic
        for edit in diagnostic.fix.edits:
            is_replacement = edit.start < edit.end
            if is_replacement and self.covers(diagnostic.code, self._doc.line_of(edit.start)):
                return diagnostic.with_fix(None)
        return diagnostic
