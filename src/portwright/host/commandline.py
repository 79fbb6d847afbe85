"""Parse the command lines in settings. No shell runs them, so shell syntax is rejected."""

from __future__ import annotations

import re
import shlex

_OPERATORS = "&|;<>\n"


def split_commands(text: str) -> list[list[str]]:
    """Split at && and newlines, and then into words. Backslashes are kept, for Windows paths."""
    joined = re.sub(r"\s\\\r?\n", " ", text)  # a backslash at the end continues a line
    lexer = shlex.shlex(joined, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace = " \t\r\N{NO-BREAK SPACE}"  # commands copied from web pages have the last
    lexer.whitespace_split = True
    lexer.escape = ""
    lexer.commenters = ""
    commands: list[list[str]] = [[]]
    for word in lexer:
        is_operator = bool(word) and not word.strip(_OPERATORS)
        if not is_operator:
            commands[-1].append(word)
        elif word.strip() in ("&&", ""):
            commands.append([])
        else:
            raise ValueError(f"{word.strip()} needs a shell; join commands with && or newlines")
    return list(filter(None, commands))
