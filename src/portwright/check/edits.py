"""Apply fixes to the text of one file."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from dataclasses import replace

from portwright.check.document import SourceText
from portwright.check.rule import Edit, Fix


def _overlaps(edit: Edit, accepted: Sequence[Edit]) -> bool:
    """Return whether an edit overlaps any in a sorted list.

    Insertions at the same offset, or at either end of a replacement, do not overlap.
    """
    index = bisect_left(accepted, edit)
    # Accepted edits do not overlap each other, so only the nearest on each side matters.
    for position in range(index - 1, -1, -1):
        earlier = accepted[position]
        if earlier.start < earlier.end:
            if earlier.end > edit.start:
                return True
            break
    for position in range(index, len(accepted)):
        later = accepted[position]
        if later.end > edit.start:
            return later.start < edit.end
    return False


def _usual_line_ending(data: bytes) -> bytes:
    crlf = data.count(b"\r\n")
    counts = {b"\n": data.count(b"\n") - crlf, b"\r\n": crlf, b"\r": data.count(b"\r") - crlf}
    return max(counts, key=counts.__getitem__)


def _order(edit: Edit) -> tuple[int, int, bool, str]:
    """Sort by position. Among insertions at one offset, whole lines such as imports come first."""
    return edit.start, edit.end, not edit.text.endswith("\n"), edit.text


def apply_fixes(text: SourceText, fixes: Iterable[Fix]) -> tuple[SourceText, list[Fix]]:
    """Apply the fixes that do not overlap, and return the new text and the fixes applied.

    A fix is applied whole or not at all. An edit that several fixes share is made once.
    """
    accepted: list[Edit] = []
    known: set[Edit] = set()
    applied = []
    for fix in fixes:
        new = [edit for edit in dict.fromkeys(fix.edits) if edit not in known]
        if not any(_overlaps(edit, accepted) for edit in new):
            applied.append(fix)
            known.update(new)
            for edit in new:
                insort(accepted, edit)
    line_ending = _usual_line_ending(text.utf8)
    pieces = []
    position = 0
    for edit in sorted(accepted, key=_order):
        pieces.append(text.utf8[position : edit.start])
        pieces.append(edit.text.encode().replace(b"\r\n", b"\n").replace(b"\n", line_ending))
        position = edit.end
    pieces.append(text.utf8[position:])
    return replace(text, utf8=b"".join(pieces)), applied
