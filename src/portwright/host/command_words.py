"""The words of a test command: their quotes, variables and placeholders."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from portwright.host.placeholders import PLACEHOLDER

NAME = r"[A-Za-z_]\w*"
_SPECIAL = re.compile(
    rf"{PLACEHOLDER}|%(?P<cmd>{NAME})%|(?P<pwd>\$\(pwd\)|`pwd`)"
    rf"|(?<!\\)\$(?:(?P<sh>{NAME})|\{{(?P<braced>{NAME})(?::-(?P<default>[^{{}}$]*))?\}})"
)
_SUBSTITUTION = re.compile(r"\$[({?]|`")


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Placeholder:
    name: str


@dataclass(frozen=True)
class Variable:
    name: str
    if_unset: str = ""
    if_empty: str = ""
    splits: bool = False
    """Whether spaces in its value separate arguments."""

    def value(self, look_up: LookUp) -> str:
        value = look_up(self.name)
        return self.if_unset if value is None else value or self.if_empty


Part = Text | Placeholder | Variable
Word = tuple[Part, ...]
LookUp = Callable[[str], str | None]
"""Gives a variable's value, or None if it is not set."""


def _special_part(match: re.Match[str], *, quoted: bool, is_value: bool) -> Part:
    if match["placeholder"]:
        return Text(match[0][1:], quoted) if match["escaped"] else Placeholder(match["placeholder"])
    name = match["cmd"] or match["sh"] or match["braced"]
    if match["pwd"] or name == "PWD" or match[0].upper() == "%CD%":
        return Variable("PWD")
    splits = not quoted and not is_value
    if match["default"] is not None:
        return Variable(name, match["default"], match["default"], splits)
    # cmd leaves %UNSET% alone. Within longer quoted text, $unset is likely another language's.
    is_embedded = quoted and not is_value and match[0] != match.string
    return Variable(name, match[0] if match["cmd"] or is_embedded else "", "", splits)


def read_parts(text: str, quote: str, *, is_value: bool = False) -> Iterator[Part]:
    """Read text that stood in `quote`, or in none. `is_value` if it is assigned to a variable."""
    quoted = bool(quote)
    position = 0
    for match in re.finditer(PLACEHOLDER if quote == "'" else _SPECIAL, text):
        if match.start() > position:
            yield Text(text[position : match.start()], quoted)
        yield _special_part(match, quoted=quoted, is_value=is_value)
        position = match.end()
    if position < len(text) or not text:
        yield Text(text[position:], quoted)


def needs_a_shell(word: Word) -> str | None:
    """Return the start of an unquoted substitution that is not understood, if there is one."""
    unquoted = (part.text for part in word if isinstance(part, Text) and not part.quoted)
    return next((match[0] for text in unquoted if (match := _SUBSTITUTION.search(text))), None)


def with_forward_slashes(word: Word) -> Word:
    """Make a path such as {project}\\tests one that every system accepts."""
    if not isinstance(word[0], Placeholder):
        return word
    return tuple(
        Text(part.text.replace("\\", "/"), part.quoted) if isinstance(part, Text) else part
        for part in word
    )


def is_pattern(word: Word) -> bool:
    """Return whether a shell would match a word against the names of files."""
    return any(isinstance(part, Text) and not part.quoted and "*" in part.text for part in word)


def expand(word: Word, look_up: LookUp, placeholders: Mapping[str, str]) -> list[str]:
    """Return the arguments that a word stands for. An unquoted variable gives any number."""
    fields: list[str | None] = [None]
    for part in word:
        if isinstance(part, Text):
            pieces: list[str | None] = [part.text]
        elif isinstance(part, Placeholder):
            pieces = [placeholders.get(part.name, f"{{{part.name}}}")]
        elif part.splits:
            pieces = [piece or None for piece in re.split(r"\s+", part.value(look_up))]
        else:
            pieces = [part.value(look_up)]
        if pieces[0] is not None:
            fields[-1] = (fields[-1] or "") + pieces[0]
        fields += pieces[1:]
    return [field for field in fields if field is not None]


def _bash_part(part: Part, placeholders: Mapping[str, str]) -> str:
    if isinstance(part, Placeholder):
        return placeholders.get(part.name, f"{{{part.name}}}")
    if isinstance(part, Text):
        if part.quoted or "*" not in part.text:
            return shlex.quote(part.text)
        return "*".join(shlex.quote(piece) if piece else "" for piece in part.text.split("*"))
    fallback = re.sub(r'([$`"\\}])', r"\\\1", part.if_unset)
    text = f"${{{part.name}{':' if part.if_empty else ''}-{fallback}}}"
    return text if part.splits else f'"{text}"'


def bash_word(word: Word, placeholders: Mapping[str, str]) -> str:
    """Write a word for bash. The values of `placeholders` are inserted as they are."""
    return "".join(_bash_part(part, placeholders) for part in word)
