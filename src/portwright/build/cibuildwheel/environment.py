"""Evaluate cibuildwheel's `environment`: a shell's assignments, with their substitutions."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

PROJECT = "{project}"
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_ASSIGNMENT = re.compile(rf"\s*({_NAME})=")
_VARIABLE = re.compile(rf"\$({_NAME})|\$\{{({_NAME})\}}")
_BACKTICKS = re.compile(r"`([^`]*)`")
_IN_COMMAND = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[()]""", re.DOTALL)
_INHERITED_PATH = "\0"
"""Stands for $PATH, which each runner makes for itself. No real value has this character."""

Run = Callable[[str, Mapping[str, str]], str]
"""Runs a command with some variables, and returns its output or raises UnknownValueError."""


class UnknownValueError(Exception):
    """A variable's value can't be worked out. The argument is a sentence that says why."""


@dataclass(frozen=True)
class _Part:
    """A piece of a value."""

    kind: Literal["text", "variable", "command", "unsupported"]
    text: str


def _closing_parenthesis(text: str, start: int) -> int:
    depth = 0
    for token in _IN_COMMAND.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.start()
    raise ValueError("a $( is not closed")


def _substitution(text: str, at: int) -> tuple[_Part, int] | None:
    """Read the substitution that starts at an offset, if one does, and return where it ends."""
    if found := _VARIABLE.match(text, at):
        return _Part("variable", found[1] or found[2]), found.end()
    if found := _BACKTICKS.match(text, at):
        return _Part("command", found[1]), found.end()
    if text.startswith("$(", at):
        end = _closing_parenthesis(text, at + 1)
        return _Part("command", text[at + 2 : end]), end + 1
    if text.startswith("${", at):
        end = text.find("}", at) + 1 or len(text)
        return _Part("unsupported", text[at:end]), end
    return None


def _read_value(text: str, at: int) -> tuple[list[_Part], int]:
    """Read one word of a shell, and return where it ends."""
    parts = []
    quote = ""
    while at < len(text) and (quote or not text[at].isspace()):
        character, following = text[at], text[at + 1 : at + 2]
        if quote != "'" and (found := _substitution(text, at)):
            parts.append(found[0])
            at = found[1]
            continue
        if character == quote or (not quote and character in "'\""):
            quote = "" if quote else character
        elif character == "\\" and following and quote != "'":
            # Unlike a shell, cibuildwheel drops any backslash in double quotes too.
            parts.append(_Part("text", following.strip("\n")))
            at += 1
        else:
            parts.append(_Part("text", character))
        at += 1
    if quote:
        raise ValueError(f"a {quote} is not closed")
    return parts, at


def _assignments(text: str) -> Iterator[tuple[str, list[_Part]]]:
    text = re.sub(r"(?<=\s)\\\r?\n", "", text).rstrip()
    at = 0
    while at < len(text):
        found = _ASSIGNMENT.match(text, at)
        if not found:
            raise ValueError(f"{text[at:].split()[0]!r} is not NAME=VALUE")
        parts, at = _read_value(text, found.end())
        yield found[1], parts


@dataclass
class Evaluation:
    """The variables of one build, as its assignments have left them so far."""

    inherited: Mapping[str, str]
    run: Run
    values: dict[str, str] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    """The variables that were left out, each with the reason."""

    def _variable(self, name: str) -> str:
        if name in self.unknown:
            raise UnknownValueError(f"It depends on {name}, which is left out.")
        standing = {"PATH": _INHERITED_PATH, "PWD": PROJECT}
        return {**self.inherited, **standing, **self.values}.get(name, "")

    def _text(self, part: _Part) -> str:
        if part.kind == "variable":
            return self._variable(part.text)
        if part.kind == "unsupported":
            raise UnknownValueError(f"{part.text} is not expanded. Write $NAME or ${{NAME}}.")
        if part.kind == "text":
            return part.text
        if part.text.strip() == "pwd":
            return PROJECT
        return self.run(part.text, {**self.inherited, **_with_real_path(self.values)})

    def assign(self, texts: Sequence[str]) -> dict[str, str]:
        """Carry out some assignments, and return what they set. Raise ValueError if malformed."""
        names = []
        for name, parts in (each for text in texts for each in _assignments(text)):
            try:
                self.values[name] = "".join(map(self._text, parts))
                self.unknown.pop(name, None)
                names.append(name)
            except UnknownValueError as error:
                self.values.pop(name, None)
                self.unknown[name] = str(error)
        assigned = {name: self.values[name] for name in names if name in self.values}
        return _with_real_path(assigned) | {n: v for n, v in assigned.items() if n == "PATH"}


def _with_real_path(values: Mapping[str, str]) -> dict[str, str]:
    path = os.environ.get("PATH", os.defpath)
    return {name: text.replace(_INHERITED_PATH, path) for name, text in values.items()}


def split_path(value: str, *, windows: bool) -> tuple[str, list[str]]:
    """Split a PATH from `assign` into what to put in front, and the folders that are left out.

    Portwright can only add in front, where a folder of this machine might hide its compilers.
    """
    # People write both separators for Windows, where a colon may also follow a drive's letter.
    folders = re.split(r";|(?<!^[A-Za-z])(?<![;:][A-Za-z]):" if windows else ":", value)
    already = os.environ.get("PATH", os.defpath).split(os.pathsep)
    kept, left_out = [], []
    is_behind = False
    for folder in filter(None, folders):
        if folder == _INHERITED_PATH:
            is_behind = True
        elif PROJECT in folder or not (is_behind or ".cargo" in folder or folder in already):
            kept.append(folder)
        else:
            left_out.append(folder)
    joined = (";" if windows else ":").join(kept)
    return joined.replace(_INHERITED_PATH, ""), [f.replace(_INHERITED_PATH, "") for f in left_out]
