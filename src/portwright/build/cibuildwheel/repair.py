"""Read a `repair-wheel-command`. Portwright repairs wheels itself, and takes only its excludes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

_REPAIR = re.compile(
    r"(?s)(.*?)\b((?:auditwheel|delvewheel)(?:\s+-v+)?\s+repair|delocate-wheel)\s(.*)"
)
_LAUNCHER = re.compile(r"(python[\d.]* -m|pipx run|uvx|uv run)?")
_EXCLUDES = ("--exclude", "--no-dll")
_WITH_UNUSED_VALUE = ("-w", "--wheel-dir", "--require-archs")
_WITHOUT_EFFECT = ("{wheel}", "-v", "-vv", "--strip")  # Portwright strips what it links


def _words(text: str) -> list[str]:
    """Split arguments, keeping the backslashes of Windows' paths, and --name=value as two."""
    lexer = shlex.shlex(text.replace("\\\n", " "), posix=True)
    lexer.whitespace_split = True
    lexer.escape = lexer.commenters = ""
    return [part for word in lexer for part in (word.split("=", 1) if word[:2] == "--" else [word])]


def read_repair_command(commands: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the libraries that are excluded, and the steps and options that are left out."""
    excluded: list[str] = []
    left_out: list[str] = []
    steps = (step.strip() for text in commands for step in re.split(r"&&|(?<!\\)\n", text))
    for step in filter(None, steps):
        repair = _REPAIR.fullmatch(step)
        if not repair:
            left_out.append(step)
            continue
        others = [] if _LAUNCHER.fullmatch(repair[1].strip()) else [repair[1].strip()]
        words = iter(_words(repair[3]))
        for word in words:
            if word in _EXCLUDES:
                value = next(words, "")
                if re.search(r"[$%`]", value):
                    others += [word, value]
                else:
                    excluded += filter(None, re.split(r"[;:]", value))
            elif word in _WITH_UNUSED_VALUE:
                next(words, "")
            elif word not in _WITHOUT_EFFECT:
                others.append(word)
        if others:
            left_out.append(" ".join(others))
    return excluded, left_out
