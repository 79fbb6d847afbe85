"""Parse code that is nearly Python, one statement at a time: Cython, Python 2 and newer syntax."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

# What decides where a logical line ends: comments, strings, continuations and brackets.
_TOKEN = re.compile(
    r"""#[^\n]*|\"\"\"(?:[^\\]|\\.)*?\"\"\"|'''(?:[^\\]|\\.)*?'''|"(?:[^"\\\n]|\\.)*+\""""
    r"""|'(?:[^'\\\n]|\\.)*+'|\\\r?\n|[][(){}\n]""",
    re.DOTALL,
)
# What must come before and after a statement for it to be parsed alone.
_CONTEXTS = {
    "elif": ("if 1: pass\n", ""),
    "else": ("if 1: pass\n", ""),
    "except": ("try: pass\n", ""),
    "finally": ("try: pass\n", ""),
    "try": ("", "\nfinally: pass"),
    "case": ("match 1:\n ", ""),
}
# What replaces the header of a block that cannot be parsed.
_PLACEHOLDERS = {"def": "def _():", "class": "class _:", "except": "except:", "elif": "elif _:"}
_PRINT = re.compile(r"(print|exec)\b(?!\s*\()\s*(>>)?(.*)", re.DOTALL)
Rewrite = Callable[[str], str | None]
"""Takes a statement and returns its Python equivalent, or None to keep it."""


def statements(text: str) -> Iterator[tuple[int, str]]:
    """Yield each logical line with its line number, without comments."""
    depth = start = 0
    line = 1
    pieces = []
    for match in _TOKEN.finditer(text + "\n"):
        token = match[0]
        if token[0] == "#":
            pieces.append(text[start : match.start()])
            start = match.end()
        elif token in "([{":
            depth += 1
        elif token in ")]}":
            depth = max(0, depth - 1)
        elif token == "\n" and not depth:
            whole = "".join([*pieces, text[start : match.start()]])
            yield line, whole
            line += whole.count("\n") + 1
            start = match.end()
            pieces = []
    if rest := "".join([*pieces, text[start:]]):
        yield line, rest


def _first_word(statement: str) -> str:
    return re.split(r"\W", statement, maxsplit=1)[0]


def _parses(statement: str) -> bool:
    """Return whether a statement, or the header of a block, is valid Python."""
    word = _first_word(statement)
    opens_block = statement.endswith(":")
    is_plain_name = word == "case" and not opens_block  # `case` is a soft keyword
    before, after = ("", "") if is_plain_name else _CONTEXTS.get(word, ("", ""))
    source = before + statement
    if opens_block:
        source += "\n case _: pass" if word == "match" else " pass"
    source += after
    if statement.startswith("@"):
        source += "\ndef _(): pass"
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _placeholder(statement: str) -> str:
    """Return a valid statement that has the same effect on the structure of blocks."""
    if statement.startswith("@"):
        return "@_"
    if statement.endswith(":"):
        return _PLACEHOLDERS.get(_first_word(statement.removeprefix("async ")), "if _:")
    return "pass"


def from_python_2(statement: str) -> str | None:
    """Rewrite Python 2's `print`, `exec` and `except Error, name` as Python 3."""
    if printed := _PRINT.fullmatch(statement):
        return f"{printed[1]}({printed[3]})"
    if caught := re.fullmatch(r"(except\s+(?:[\w.]+|\(.*\)))\s*,\s*(\w+\s*:.*)", statement, re.S):
        return f"{caught[1]} as {caught[2]}"
    return None


def parse_leniently(text: str, rewrite: Rewrite) -> tuple[ast.Module, set[int], list[int]]:
    """Parse, rewriting each statement and replacing those that still fail. Line numbers are kept.

    Return the tree, the lines that were rewritten, and the lines that had to be dropped.
    """
    pieces = []
    rewritten: set[int] = set()
    dropped = []
    for line, whole in statements(text):
        statement = whole.strip()
        newlines = whole.count("\n")
        indent = whole[: len(whole) - len(whole.lstrip())].replace("\t", " " * 8)
        new = ""
        if statement:
            new = rewrite(statement) or statement
            if not _parses(new):
                new = _placeholder(statement)
                dropped.append(line)
        if indent + new != whole.rstrip():
            rewritten.update(range(line, line + newlines + 1))
        pieces.append(indent + new + "\n" * (newlines - new.count("\n")))
    return ast.parse("\n".join(pieces)), rewritten, dropped
