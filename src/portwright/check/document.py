"""A source file being checked: its bytes, and the base class of each language's parser."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from portwright.check.project_index import ProjectIndex
from portwright.check.rule import Diagnostic
from portwright.check.visibility import Visibility
from portwright.host.textfile import byte_order_mark, decode

# A file that is not UTF-8 has an unknown encoding, and the parsers accept only valid UTF-8. So each
# byte above 127 is parsed as a placeholder: one of the 128 letters from U+0100, which are valid in
# identifiers too. Fixes that copy source text copy the placeholders, which `encode` turns back.
_TO_PLACEHOLDER = {0xDC80 + index: 0x100 + index for index in range(128)}
_FROM_PLACEHOLDER = {placeholder: escape for escape, placeholder in _TO_PLACEHOLDER.items()}
_HIDE_PLACEHOLDER = dict.fromkeys(_FROM_PLACEHOLDER, "\N{REPLACEMENT CHARACTER}")
# For each visibility, a `bytes.translate` table that raises lower levels to it.
_AT_LEAST = [bytes(max(level, byte) for byte in range(256)) for level in Visibility]
_KNOWS_WINDOWS = re.compile(
    rb"""win32|WIN32|["']windows["']|Windows|WINDOWS|["']nt["']"""
    rb"""|(has|get)attr\(_?(os|signal|socket|select), *["']"""
)
_UNDER_OPTION = (Visibility.OPTIONAL, Visibility.FEATURE_TESTED)
BLANKS = bytes(byte if byte in b"\r\n" else ord(" ") for byte in range(256))
"""A `bytes.translate` table that turns everything but line endings into spaces."""


class UnreadableFileError(Exception):
    """The file cannot be checked. The message says why."""


@dataclass(frozen=True)
class SourceText:
    """A file's content as valid UTF-8, with what is needed to restore its original bytes."""

    utf8: bytes
    encoding: str = "utf-8"
    mark: bytes = b""
    """The byte order mark, if any."""
    has_placeholders: bool = False
    """Whether the file's non-ASCII bytes could not be decoded."""

    @classmethod
    def decode(cls, content: bytes) -> SourceText:
        """Decode a file by its byte order mark, keeping any bytes that are not UTF-8."""
        mark, encoding = byte_order_mark(content)
        has_placeholders = False
        try:
            text = decode(content)
        except UnicodeDecodeError as error:
            if encoding != "utf-8":
                reason = f"It is not valid {encoding.upper()}, which its byte order mark declares."
                raise UnreadableFileError(reason) from error
            escaped = content[len(mark) :].decode("ascii", errors="surrogateescape")
            text = escaped.translate(_TO_PLACEHOLDER)
            has_placeholders = True
        if "\0" in text:
            reason = "It contains NUL bytes, so it is binary, or UTF-16 without a byte order mark."
            raise UnreadableFileError(reason)
        return cls(text.encode(), encoding, mark, has_placeholders)

    def encode(self) -> bytes:
        """Return the content in the file's original encoding."""
        text = self.utf8.decode()
        if self.has_placeholders:
            text = text.translate(_FROM_PLACEHOLDER)
        return self.mark + text.encode(self.encoding, errors="surrogateescape")

    def for_display(self, quotation: str) -> str:
        """Show each undecodable byte in a quotation from this file as U+FFFD."""
        return quotation.translate(_HIDE_PLACEHOLDER) if self.has_placeholders else quotation

    @property
    def parsable(self) -> bytes:
        """The content with each lone carriage return as a newline. Offsets are unchanged."""
        return re.sub(rb"\r(?!\n)", b"\n", self.utf8) if b"\r" in self.utf8 else self.utf8


class StringLiteral(NamedTuple):
    """A string in the source, and where it is used."""

    text: str
    start: int
    end: int
    call: str = ""
    """The function or command that it is an argument of."""
    role: str = ""
    """The keyword, key or variable that it is a value of."""
    node: Any = None
    """Its node in the language's syntax tree."""

    @property
    def context(self) -> str:
        """The call and the role together, for patterns that may match either."""
        return f"{self.call} {self.role}"


class FileReference(NamedTuple):
    """An include, import or build of another file, whose path ends with `target`."""

    target: str
    visibility: Visibility


class Document:
    """A parsed file. Subclasses record how visible each byte is to a Windows build."""

    def __init__(self, path: str, language: str, data: bytes, project: ProjectIndex) -> None:
        self.path = path
        self.name = path.rpartition("/")[2]
        self.language = language
        self.data = data
        self.project = project
        self.msvc = project.msvc
        self.facts: set[str] = set()
        """What this file tells the others. See `Diagnostic.only_if` and `Diagnostic.unless`."""
        self.references: list[FileReference] = []
        self.unparsed: list[tuple[int, int]] = []
        """The byte ranges that could not be parsed."""
        self._visibility = bytearray(len(data) + 1)

    def mark(self, start: int, end: int, visibility: Visibility) -> None:
        """Record the visibility of a range. Bytes that are already less visible stay so."""
        if visibility:
            self._visibility[start:end] = self._visibility[start:end].translate(
                _AT_LEAST[visibility]
            )

    def visibility_at(self, offset: int) -> Visibility:
        return Visibility(self._visibility[min(offset, len(self.data))])

    def visibility_of(self, diagnostic: Diagnostic) -> Visibility:
        """Return the visibility that decides how a diagnostic is reported."""
        return self.visibility_at(diagnostic.start)

    def is_under_option(self, offset: int) -> bool:
        """Return whether code is left out unless a condition holds, which Windows may not meet.

        In code that is run, and not configured, most conditions are just on its input.
        """
        return self.is_configured and self.visibility_at(offset) in _UNDER_OPTION

    @property
    def is_configured(self) -> bool:
        """Whether its conditions are settled when the project is built."""
        return self.is_build_file

    def add_reference(
        self, target: str, offset: int, at_least: Visibility = Visibility.VISIBLE
    ) -> None:
        """Record that the code at `offset` includes, imports or builds another file."""
        self.references.append(FileReference(target, max(self.visibility_at(offset), at_least)))

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(rb"\n", self.data))]

    def line_of(self, offset: int) -> int:
        """Return the number of the line at an offset, counting from 1."""
        return bisect_right(self.line_starts, offset)

    def line_start(self, offset: int) -> int:
        return self.data.rfind(b"\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        """Return the offset at which the next line starts."""
        return self.data.find(b"\n", offset) + 1 or len(self.data)

    def line_at(self, offset: int) -> str:
        """Return the whole line that contains an offset."""
        return self.source(self.line_start(offset), self.line_end(offset))

    def indent_at(self, offset: int) -> str:
        line = self.data[self.line_start(offset) : self.line_end(offset)]
        return line[: len(line) - len(line.lstrip(b" \t"))].decode()

    def source(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="replace")

    def literals(self, pattern: re.Pattern[str]) -> Iterator[StringLiteral]:
        """Yield the string literals in which the pattern is found."""
        raise NotImplementedError

    @property
    def is_build_file(self) -> bool:
        """Whether the file is part of the build system."""
        return True

    @cached_property
    def knows_windows(self) -> bool:
        """Whether it is a script or a build file that names Windows, or tests for Unix features."""
        return self.language not in ("c", "rust") and bool(_KNOWS_WINDOWS.search(self.data))

    @cached_property
    def text(self) -> str:
        return self.data.decode()
