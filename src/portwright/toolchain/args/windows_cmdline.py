"""Windows command lines and response files."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from portwright.host.textfile import decode

# A quote with the backslashes before it, white space, plain characters, or other backslashes.
_PIECE = re.compile(r'(\\*)"|\s+|[^\\"\s]+|\\+', re.ASCII)


def split_command_line(text: str) -> list[str]:
    """Split a command line by the rules of Microsoft's C runtime."""
    words: list[str] = []
    word: str | None = None
    quoted = just_closed = False
    for piece in _PIECE.finditer(text):
        closed = False
        if piece[1] is not None:
            pairs, escaped = divmod(len(piece[1]), 2)
            word = (word or "") + "\\" * pairs
            if escaped:
                word += '"'
            else:
                if just_closed and not pairs:  # "" inside quotes is one quote
                    word += '"'
                closed = quoted
                quoted = not quoted
        elif piece[0][0] in " \t\r\n" and not quoted:
            if word is not None:
                words.append(word)
            word = None
        else:
            word = (word or "") + piece[0]
        just_closed = closed
    return words if word is None else [*words, word]


def expand_response_files(args: Sequence[str], locate: Callable[[str], Path]) -> list[str]:
    """Replace each @FILE by the arguments in that file. `locate` turns FILE into a path."""
    expanded: list[str] = []
    for arg in args:
        if arg.startswith("@") and (path := locate(arg[1:])).is_file():
            expanded += split_command_line(decode(path.read_bytes(), errors="replace"))
        else:
            expanded.append(arg)
    return expanded
