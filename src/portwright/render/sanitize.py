"""Escape untrusted text from packages and tools, so that it can't control a terminal or CI log."""

from __future__ import annotations

import re

# Control characters except tab and newline, line separators, direction overrides, and the
# surrogates that stand for undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize(text: object) -> str:
    """Replace unsafe characters by their escape sequences."""
    escaped = _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))
    return escaped.replace("##[", "## [")  # GitHub's runner reads this as a command anywhere


def one_line(text: object) -> str:
    """Escape newlines too, since a CI runner may read the start of a line as a command."""
    return sanitize(text).replace("\n", "\\n")
