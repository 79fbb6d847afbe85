"""Keeping text from packages and tools from acting on the terminal."""

from __future__ import annotations

import re

# Control characters but tab and newline, direction overrides, and undecodable bytes.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def size(count: int) -> str:
    return f"{count / 10**6:,.0f} MB" if count >= 10**6 else f"{count / 10**3:,.0f} kB"
