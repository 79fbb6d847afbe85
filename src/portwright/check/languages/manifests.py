"""Declarative files: pyproject.toml, Cargo.toml, setup.cfg, requirements.txt and .bazelrc."""

from __future__ import annotations

import configparser
import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from portwright.check.document import Document, StringLiteral, UnreadableFileError

# A line's content, without indentation or a trailing comment.
_LINE = re.compile(rb"(?m)^[ \t]*([^\s#].*?)[ \t]*(?:[ \t]#.*)?\r?$")


def _leaves(value: object, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each string in nested tables and lists, with the keys that lead to it."""
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, list):
        yield from (leaf for item in value for leaf in _leaves(item, keys))
    elif isinstance(value, dict):
        yield from (leaf for key, item in value.items() for leaf in _leaves(item, (*keys, key)))


class Manifest(Document):
    """A declarative file. Each value is a literal, whose role is the dotted path of its keys."""

    @cached_property
    def table(self) -> dict[str, Any]:
        """The parsed content. A file with no sections has its lines under `lines`."""
        try:
            if self.language == "toml":
                return tomllib.loads(self.text)
            if self.name == "setup.cfg":
                config = configparser.RawConfigParser(strict=False)
                config.read_string(self.text)
                sections = ((name, config[name].items()) for name in config.sections())
                return {
                    name: {k: v.strip().splitlines() for k, v in items} for name, items in sections
                }
        except (ValueError, configparser.Error) as error:
            raise UnreadableFileError(
                f"It could not be parsed: {str(error).splitlines()[0]}"
            ) from error
        return {"lines": [match[1].decode() for match in _LINE.finditer(self.data)]}

    def find(self, text: str, after: int = 0) -> int:
        """Return the offset of a key or a value outside comments, or -1.

        The standard parsers keep no positions, so the text has to be searched for.
        """
        pattern = re.compile(rb"(?<![\w.-])" + re.escape(text.encode()) + rb"(?![\w.-])")
        places = (match.start() for match in pattern.finditer(self.data, after))
        live = (p for p in places if not re.search(rb"(^|\s)#", self.data[self.line_start(p) : p]))
        return next(live, -1)

    @cached_property
    def _values(self) -> list[StringLiteral]:
        found = []
        places: dict[tuple[str, ...], int] = {(): 0}
        for keys, value in _leaves(self.table, ()):
            for length in range(1, len(keys) + 1):
                if keys[:length] not in places:
                    outer = places[keys[: length - 1]]
                    places[keys[:length]] = max(self.find(keys[length - 1], outer), outer)
            start = self.find(value, places[keys])
            if start >= 0:
                end = start + len(value.encode())
            else:  # it is written with escapes, or over several lines
                start = end = places[keys]
            found.append(StringLiteral(value, start, end, role=".".join(keys)))
            places[keys] = end
        return found

    def literals(self, pattern: re.Pattern[str]) -> Iterator[StringLiteral]:
        # Tables for other systems, and for tools that are configured per platform, do not apply.
        others = re.compile(r"(?i)linux|macos|darwin|unix|posix|apple|tool\.(cibuildwheel|tox)")
        return (v for v in self._values if pattern.search(v.text) and not others.search(v.role))
