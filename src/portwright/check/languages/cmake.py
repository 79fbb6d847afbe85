"""CMake files: their commands, and the conditions that those run under."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from portwright.check.document import Document, StringLiteral
from portwright.check.platform_names import compiler_truth, flag_truth, system_truth
from portwright.check.project_index import ProjectIndex
from portwright.check.visibility import (
    ALWAYS,
    ANOTHER_SYSTEM,
    FEATURE_TEST,
    NEVER,
    UNKNOWN,
    Truth,
    Visibility,
    any_of,
)

# A bracket comment, a comment, a bracket argument, a quoted argument, a parenthesis, or an unquoted
# argument.
_TOKEN = re.compile(
    rb'#\[(?P<a>=*)\[.*?\](?P=a)\]|#[^\n]*|\[(?P<b>=*)\[.*?\](?P=b)\]|"(?:[^"\\]++|\\.)*+"|[()]'
    rb'|(?:[^\s()#"\\]++|\\.)(?:[^\s()"\\]++|\\.|"[^"\n]*")*+',
    re.DOTALL,
)
_FEATURE = re.compile(r"(?i)(^|_)(HAVE|HAS|SUPPORTS?|FOUND|WORKS|COMPILER|PROCESSOR|ARCH|SYSTEM)")
_COMPARING = re.compile(r"MATCHES|IN_LIST|(STR|VERSION_|PATH_)?(EQUAL|(LESS|GREATER)(_EQUAL)?)")
_UNARY = ("DEFINED", "EXISTS", "COMMAND", "TARGET", "POLICY", "IS_DIRECTORY", "IS_ABSOLUTE")
_FILE = re.compile(r"\.(c|cc|cpp|cxx|cu|h|hpp|cmake)$")
# A generator expression that tests the platform, the compiler or a variable.
_CONDITIONAL_EXPRESSION = re.compile(r"\$<.*(PLATFORM_ID|COMPILER_ID|LANG_AND_ID|BOOL):")


class CMakeArgument(NamedTuple):
    """One argument of a command, without its quotes."""

    text: str
    start: int
    end: int


class CMakeCommand(NamedTuple):
    """One call of a command."""

    name: str
    """In lower case."""
    arguments: list[CMakeArgument]
    start: int
    end: int

    @property
    def words(self) -> list[str]:
        return [argument.text for argument in self.arguments]


class CMakeSource(Document):
    """A CMakeLists.txt or a .cmake file."""

    def __init__(self, path: str, language: str, data: bytes, project: ProjectIndex) -> None:
        super().__init__(path, language, data, project)
        self.commands = list(self._parse())
        self.windows_errors: list[CMakeCommand] = []
        """The fatal errors that Windows reaches and other systems do not."""
        self._flags: dict[str, Truth] = {}
        self._mark_branches()
        for command in self.commands:
            first = command.words[0] if command.arguments else ""
            if command.name == "add_subdirectory":
                self.add_reference(f"{first}/CMakeLists.txt", command.start)
            elif command.name in ("include", "find_package") and not first.endswith(".cmake"):
                module = first if command.name == "include" else f"Find{first}"
                self.add_reference(f"{module}.cmake", command.start)
        for literal in self.literals(_FILE):
            self.add_reference(literal.text, literal.start)

    def _parse(self) -> Iterator[CMakeCommand]:
        name: CMakeArgument | None = None
        arguments: list[CMakeArgument] = []
        depth = 0
        for match in _TOKEN.finditer(self.data):
            text = match[0].decode()
            if text[0] == "#":
                continue
            token = CMakeArgument(text[1:-1] if text[0] == '"' else text, *match.span())
            if text == "(":
                depth += 1
            elif text == ")":
                depth -= 1
            if depth == 0 and text == ")" and name:
                # The first token is the opening parenthesis.
                yield CMakeCommand(name.text.lower(), arguments[1:], name.start, token.end)
                name = None
                arguments = []
            elif depth > 0:
                arguments.append(token)
            else:
                if name or depth < 0:
                    stray = name or token
                    self.unparsed.append((stray.start, stray.end))
                name = token if depth == 0 else None
                depth = 0
        if name or depth:
            self.unparsed.append((name.start if name else 0, len(self.data)))

    def _variable(self, name: str) -> Truth:
        name = name.strip("${}")
        if name.upper() in ("TRUE", "ON", "YES", "1", "FALSE", "OFF", "NO", "0"):
            return ALWAYS if name.upper() in ("TRUE", "ON", "YES", "1") else NEVER
        known = self._flags.get(name) or flag_truth(name, msvc=self.msvc)
        return known or (FEATURE_TEST if _FEATURE.search(name) else UNKNOWN)

    def _comparison(self, subject: str, operator: str, value: str) -> Truth:
        # A pattern such as `[Cc]lang` is read as `Clang`.
        words = re.findall(r"[A-Za-z][\w+]+", re.sub(r"\[(\w)\w\]", r"\1", value))
        if operator in ("MATCHES", "STREQUAL") and words:
            if re.search("COMPILER_ID|FRONTEND", subject) or {"GNU", "Clang", "MSVC"} & {*words}:
                return any_of(compiler_truth(word, msvc=self.msvc) or NEVER for word in words)
            if "SYSTEM_NAME" in subject or {"Linux", "Darwin", "Windows"} & {*words}:
                return any_of(system_truth(word) or ANOTHER_SYSTEM for word in words)
            if "COMPILER_ID" in value or "SYSTEM_NAME" in value:
                return self._comparison(value, operator, subject)
        return FEATURE_TEST if _FEATURE.search(subject) else UNKNOWN

    def _term(self, words: list[str]) -> Truth:
        """Evaluate and remove one term. `words` is reversed, so the next word is the last."""
        word = words.pop() if words else ""
        if word == "NOT":
            return ~self._term(words)
        if word == "(":
            truth = self._condition(words)
            del words[-1:]
            return truth
        if word in _UNARY and words:
            name = words.pop()
            return FEATURE_TEST if word == "EXISTS" else flag_truth(name, msvc=self.msvc) or UNKNOWN
        if len(words) > 1 and _COMPARING.fullmatch(words[-1]):
            return self._comparison(word, words.pop(), words.pop())
        return self._variable(word)

    def _condition(self, words: list[str]) -> Truth:
        truth = self._term(words)
        while words and words[-1] in ("AND", "OR"):  # CMake gives the two the same precedence
            if words.pop() == "AND":
                truth &= self._term(words)
            else:
                truth |= self._term(words)
        return truth

    def _mark_branches(self) -> None:
        current = alive = ALWAYS  # `alive` means that no return() has been reached
        stack: list[tuple[Truth, Truth]] = []
        outer_alive: list[Truth] = []
        for command in self.commands:
            name, words = command.name, command.words
            self.mark(command.start, command.end, (current & alive).visibility)
            for argument in command.arguments:
                if _CONDITIONAL_EXPRESSION.match(argument.text):
                    self.mark(argument.start, command.end, Visibility.FEATURE_TESTED)
            if name == "if":
                truth = self._condition(words[::-1])
                stack.append((current, truth))
                current &= truth
            elif name in ("elseif", "else") and stack:
                outside, earlier = stack[-1]
                truth = self._condition(words[::-1]) if name == "elseif" else ALWAYS
                stack[-1] = outside, earlier | truth
                current = outside & ~earlier & truth
            elif name == "endif" and stack:
                current = stack.pop()[0]
            elif name in ("function", "macro"):
                outer_alive.append(alive)
            elif name in ("endfunction", "endmacro") and outer_alive:
                alive = outer_alive.pop()
            elif name == "return" and (~current).visibility >= Visibility.FEATURE_TESTED:
                alive &= ~current
            elif name == "message" and "FATAL_ERROR" in words[:1]:
                if current.windows and not current.elsewhere:
                    self.windows_errors.append(command)
            elif name == "set" and words[1:] and current.windows != current.elsewhere:
                is_set = self._variable(words[1]) == ALWAYS and words[0] not in self._flags
                self._flags[words[0]] = current if is_set else FEATURE_TEST

    def literals(self, pattern: re.Pattern[str]) -> Iterator[StringLiteral]:
        """Yield matching arguments. The role is the last keyword, or the first argument."""
        for command in self.commands:
            # Tests, messages and searches may mention paths and names that Windows does not have.
            if re.fullmatch(r"(else|end)?if|else|message|option|find_\w+", command.name) or (
                command.name == "string" and "PEND" not in "".join(command.words[:1])
            ):
                continue
            role = ""
            for index, argument in enumerate(command.arguments):
                if pattern.search(argument.text):
                    text, start, end = argument
                    yield StringLiteral(text, start, end, command.name, role, node=(command, index))
                if not index or re.fullmatch(r"[A-Z][A-Z_]+", argument.text):
                    role = argument.text
