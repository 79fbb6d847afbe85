"""Keeping text from packages and tools from acting on the terminal."""

from __future__ import annotations

import re

# Control characters but tab and newline, direction overrides, and undecodable bytes.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    escaped = _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))
    return escaped.replace("##[", "## [")  # GitHub's runner takes that for a command anywhere


def one_line(text: object) -> str:
    """For names: a line end in one could start a line that a CI runner takes for a command."""
    return plain(text).replace("\n", "\\n")


def size(count: int) -> str:
    return f"{count / 10**6:,.0f} MB" if count >= 10**6 else f"{count / 10**3:,.0f} kB"
