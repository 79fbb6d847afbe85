"""Read the commands of `before-all`, `before-build` and `before-test`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from portwright.host.command_words import NAME
from portwright.host.credentials import redact
from portwright.host.placeholders import fill_placeholders
from portwright.host.process import last_lines
from portwright.model.findings import Finding

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*+\""""
# A line of plain commands, up to its end or a semicolon. It goes on after && and |.
_PLAIN_LINE = re.compile(
    rf"""\s*+(?P<line>(?:{_QUOTED}|\\.|(?:&&|\|)\s*|>&|<(?!<)|(?<=\S)#|[^'"\\\n;()`&<#])*+)"""
    r"(?:#[^\n]*)?(?:[\n;]|\Z)",
    re.DOTALL,
)
# A block, or a condition whose failure is no error.
_NOT_PLAIN = re.compile(
    r"(?:^|&&|\|)\s*(?:if|for|while|until|case|function|select|[{!]|\[\[?|test|command -v)(?:\s|$)"
)
_CMD_SET = re.compile(rf'(?i)\s*set +(?:"({NAME})=([^"\n]*)"|({NAME})=((?:;(?! )|[^&;\n])*))')
# `bash -e` goes on after `a && b` has failed at a.
_STOP_IF_FAILED = "\nstatus=$?; if [ $status != 0 ]; then exit $status; fi\n"
_WINDOWS_PATH = re.compile(
    r"""(?<!\S)(?:"\{(?:project|package|prefix)\}\\[^"]*"|[\w.{}-]+(?:\\[\w.-]+)+)(?!\S)"""
)


def split_steps(text: str) -> Iterator[str]:
    """Split a script into commands that must each succeed. From its first block on, it is one."""
    while text.strip():
        if assignment := _CMD_SET.match(text):
            value = assignment[2] if assignment[1] else assignment[4].strip()
            escaped = re.sub(r'(["`\\])', r"\\\1", value)
            yield f'export {assignment[1] or assignment[3]}="{escaped}"'
            text = re.sub(r"^\s*(&&|;)", "", text[assignment.end() :])
            continue
        plain = _PLAIN_LINE.match(text)
        syntax = re.sub(_QUOTED, "", plain["line"]) if plain else ""
        if not plain or _NOT_PLAIN.search(syntax):
            yield text.strip()
            return
        first = re.match(rf"((?:{_QUOTED}|\\.|>&|[^&])*+)&&", plain["line"], re.DOTALL)
        if first and "||" not in syntax:
            step, text = first[1], text[plain.start("line") + first.end() :]
        else:
            step, text = plain["line"], text[plain.end() :]
        if step := re.sub(r"^(\s|\\\n)+|(\s|\\\n)+$", "", step):
            yield step


def _from_cmd(step: str) -> str:
    """Rewrite what only cmd would understand, and would mean nothing to bash."""

    def variable(match: re.Match[str]) -> str:
        return "${PWD}" if match[1] == "CD" else f"${{{match[1]}-{match[0]}}}"

    def variables(match: re.Match[str]) -> str:
        is_literal = match[0].startswith("'")
        return match[0] if is_literal else re.sub(r"%([A-Z_][A-Z\d_]+)%", variable, match[0])

    if "\n" in step:  # it may hold another language
        return step
    step = re.sub(r"^cd /[dD] (?=\S)", "cd ", step)
    paths = rf"({_WINDOWS_PATH.pattern})|{_QUOTED}"
    step = re.sub(paths, lambda match: match[0].replace("\\", "/") if match[1] else match[0], step)
    return re.sub(rf"{_QUOTED}|[^'\"]+", variables, step)


def _fill(script: str, placeholders: Mapping[str, str]) -> str:
    """Fill in placeholders, so that a path with spaces is one word, in quotes or not."""

    def fill_piece(piece: re.Match[str]) -> str:
        is_quoted = piece[0].startswith(("'", '"'))
        return fill_placeholders(piece[0], placeholders, str if is_quoted else shlex.quote)

    return re.sub(rf"{_QUOTED}|[^'\"]+", fill_piece, script)


@dataclass(frozen=True)
class Hook:
    """One of those settings."""

    name: str
    commands: Sequence[str]
    """For this machine's shell."""
    requirements: Sequence[str] = ()
    """What it asked `pip install` for. Portwright installs that first."""
    optional: Sequence[Sequence[str]] = ()
    """The requirements of each `pip install ... || true`."""

    def command(self, placeholders: Mapping[str, str]) -> list[str]:
        """Return the command that runs it in one shell, and stops at the first failure."""
        steps = (step for command in self.commands for step in split_steps(command))
        script = _STOP_IF_FAILED.join(_fill(_from_cmd(step), placeholders) for step in steps)
        return ["bash", "-eo", "pipefail", "-c", script]

    def failure(self, code: int, output: str) -> Finding:
        """Report that it ended with an exit code."""
        return Finding(
            "hook-failed",
            "error",
            redact(f"{self.name} ended with exit code {code}: `{'; '.join(self.commands)[:200]}`."),
            "Its last output is above. It runs in this machine's bash, in the project's folder.",
            excerpt=last_lines(output) or None,
        )
