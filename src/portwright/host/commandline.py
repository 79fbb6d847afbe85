"""Parse a test command into steps.

People write these for sh or for cmd, and each has ways to hide a step's failure. So Portwright
runs the steps itself. It takes the simple syntax of both shells, and rejects the rest.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from portwright.host.command_words import (
    NAME,
    Part,
    Text,
    Word,
    bash_word,
    expand,
    needs_a_shell,
    read_parts,
    with_forward_slashes,
)

_SPACE = " \t\r\N{NO-BREAK SPACE}"  # commands copied from web pages have the last
_BETWEEN_STEPS = re.compile(rf"(?:[{_SPACE}\n;]|&&)*")
_COMMENT = re.compile(r"#(?!\{).*")
# The two streams are kept together anyway, and a failure ends the command anyway.
_WITHOUT_EFFECT = re.compile(
    r"2>&1|\|\| *exit(?: +/[bB])?(?: +(?:[1-9]\d?|\$\?))?(?= *(?:$|[\r\n;&]))"
)
_OPERATOR = re.compile(r"[&|<>]+")
# cmd's `set` takes the rest of the step as the value, with any spaces and semicolons.
_SET = re.compile(
    rf'(?i)@?set +(?:"({NAME})=([^"\n]*)"|({NAME})=((?:"[^"\n]*"|;(?![ \t])|[^&|<>;\n])*))'
)
_SHELL_OPTIONS = re.compile(r"set( +-[euxvE]*o +\w+| +[-+][xv]+| +-[euxvE]+)+|(?i:@?echo +o(ff|n))")
_ASSIGNMENT = re.compile(rf"({NAME})=(.*)", re.DOTALL)
_NEEDS_A_SHELL = re.compile(
    r"if|for|while|until|case|source|\.|eval|exit|trap|set|alias|ulimit|umask|[!{]|\[\[|\(.*"
)


@dataclass(frozen=True)
class CommandStep:
    """One command. If it has no words, its variables are set for the later steps."""

    variables: Sequence[tuple[str, Word]] = ()
    words: Sequence[Word] = ()


def _unsupported(syntax: str) -> ValueError:
    if syntax in ("||", "|", "&"):
        return ValueError(
            f"{syntax} needs a shell, and could hide a step's failure; join steps with &&"
        )
    shown = "$(...)" if syntax in ("$(", "`") else syntax
    return ValueError(f"{shown} needs a shell; put it in a script, and run `bash SCRIPT`")


def _piece_pattern(text: str) -> re.Pattern[str]:
    """Return the pattern of a word's quoted and unquoted pieces."""
    # \" is a quote in "print(\"a\")", but ends the path in "C:\folder\".
    has_escapes = re.search(r'\\"[^\s&;]', text)
    in_quotes = r'(?:\\"|[^"])*+' if has_escapes else r'[^"]*'
    return re.compile(rf"""'[^']*'|"{in_quotes}"|[^{_SPACE}\n&|;<>'"]+""")


def _reject_substitutions(parts: Iterable[Part]) -> None:
    if syntax := needs_a_shell(tuple(parts)):
        raise _unsupported(syntax)


def _word(pieces: Sequence[str], *, is_value: bool = False) -> Word:
    parts: list[Part] = []
    for piece in pieces:
        if piece.startswith('"'):
            # Within an argument's longer text, it may be meant for the program, as by `sh -c`.
            if is_value or piece.startswith('"$('):
                _reject_substitutions(read_parts(piece[1:-1], ""))
            parts += read_parts(piece[1:-1].replace('\\"', '"'), '"', is_value=is_value)
        elif piece.startswith("'"):
            parts += read_parts(piece[1:-1], "'")
        else:
            parts += read_parts(piece, "", is_value=is_value)
    _reject_substitutions(parts)
    return tuple(parts) if is_value else with_forward_slashes(tuple(parts))


def _step(words: list[list[str]]) -> CommandStep:
    """Make a step of its words, each of which is a list of pieces."""
    is_export = words[0] == ["export"]
    has_prefix = words[0] in (["env"], ["exec"], ["call"])
    if is_export or (has_prefix and len(words) > 1 and not words[1][0].startswith("-")):
        words = words[1:]
    if is_export:  # every variable is exported
        words = [word for word in words if not re.fullmatch(NAME, "".join(word))]
    variables = []
    while words and (assignment := _ASSIGNMENT.fullmatch(words[0][0])):
        variables.append((assignment[1], _word([assignment[2], *words[0][1:]], is_value=True)))
        words = words[1:]
    if is_export and words:
        raise ValueError(f"export takes NAME=VALUE, and not {''.join(words[0])}")
    if words and _NEEDS_A_SHELL.fullmatch(words[0][0]):
        raise _unsupported("(" if words[0][0].startswith("(") else words[0][0])
    # In cmd, /d lets `cd` change the drive too.
    if len(words) > 2 and words[0] == ["cd"] and words[1] in (["/d"], ["/D"]):
        words = [words[0], *words[2:]]
    return CommandStep(variables, [_word(word) for word in words])


def _set_step(match: re.Match[str]) -> CommandStep:
    name = match[1] or match[3]
    value = match[2] if match[1] else match[4].rstrip(_SPACE)
    if not value:
        return CommandStep(words=[(Text("unset"),), (Text(name),)])
    return CommandStep([(name, tuple(read_parts(value, '"', is_value=True)))])


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = re.sub(r"\s[\\^]\r?\n", " ", text)  # sh's and cmd's way to continue a line
        self._position = 0
        self._piece = _piece_pattern(self._text)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._position):
            self._position = match.end()
        return match

    def _is_at(self, *texts: str) -> bool:
        return self._text.startswith(texts, self._position)

    def _skip_comment(self) -> None:
        # A list of commands is joined with &&, so its later items would be lost.
        if (comment := self._take(_COMMENT)) and "&&" in comment[0]:
            raise ValueError("a # comment would hide the steps after it; remove the comment")

    def _words(self) -> Iterator[list[str]]:
        """Read to the end of a step."""
        while self._position < len(self._text) and not self._is_at("&&", ";", "\n"):
            if self._is_at(*_SPACE):
                self._position += 1
            elif self._is_at("# "):
                self._skip_comment()
            elif self._take(_WITHOUT_EFFECT):
                continue
            elif operator := self._take(_OPERATOR):
                raise _unsupported(operator[0])
            elif pieces := [match[0] for match in iter(lambda: self._take(self._piece), None)]:
                yield pieces
            else:
                raise ValueError("No closing quotation")

    def steps(self) -> Iterator[CommandStep]:
        while self._take(_BETWEEN_STEPS) and self._position < len(self._text):
            self._skip_comment()
            if assignment := self._take(_SET):
                yield _set_step(assignment)
            words = list(self._words())
            if words and assignment:
                raise ValueError(f"{assignment[0]} is followed by more; join steps with &&")
            if words and not _SHELL_OPTIONS.fullmatch(" ".join(map("".join, words))):
                yield _step(words)


def parse_steps(text: str) -> list[CommandStep]:
    """Split a command at &&, semicolons and newlines. Raise ValueError if it needs a shell."""
    return list(_Parser(text).steps())


def split_commands(text: str) -> list[list[str]]:
    """Return each step's arguments, as they are if no variable is set."""
    return [
        [field for word in step.words for field in expand(word, lambda _: None, {})]
        for step in parse_steps(text)
    ]


def as_bash(text: str, placeholders: Mapping[str, str]) -> list[str]:
    """Return a line of bash for each step. The values of `placeholders` are words of bash."""
    lines = []
    for step in parse_steps(text):
        variables = [f"{name}={bash_word(value, placeholders)}" for name, value in step.variables]
        words = [bash_word(word, placeholders) for word in step.words]
        if words:
            lines.append(" ".join([*variables, *words]))
        else:
            lines += [f"export {variable}" for variable in variables]
    return lines
