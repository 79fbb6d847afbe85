"""Command lines in settings. No shell runs them, so only what we can honour is accepted."""

from __future__ import annotations

import re
import shlex

_OPERATORS = "&|;<>\n"


def split_commands(text: str) -> list[list[str]]:
    """Split at && and line ends, then into words. Backslashes are left to Windows."""
    lexer = shlex.shlex(re.sub(r"\s\\\r?\n", " ", text), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split = " \t\r\N{NO-BREAK SPACE}", True
    lexer.escape = lexer.commenters = ""
    commands: list[list[str]] = [[]]
    for word in lexer:
        if not word or word.strip(_OPERATORS):
            commands[-1].append(word)
        elif word.strip() in ("&&", ""):
            commands.append([])
        else:
            raise ValueError(f"{word.strip()} needs a shell; join commands with && or line ends")
    return list(filter(None, commands))
