"""Keeping passwords and tokens out of what is shown."""

from __future__ import annotations

import re

_SECRETS = (
    (re.compile(r"://(?:[^/\s:@]+:(?!\d+/)\S*|[^/\s]+)@"), "://****@"),
    (re.compile(r"(://[^/\s]+/t/)[^/\s]+"), r"\1****"),  # conda's tokens
    (re.compile(r"(://[^\s?#]+\?)[^\s#\"']*=[^\s#\"']*[^\s#\"'.,:)]"), r"\1****"),
)


def redact(text: str) -> str:
    for pattern, replacement in _SECRETS:
        text = pattern.sub(replacement, text)
    return text
