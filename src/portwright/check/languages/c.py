"""C, C++ and CUDA files, as the preprocessor would leave them on Windows."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from portwright.check.document import BLANKS, Document, FileReference, StringLiteral
from portwright.check.languages.c_directives import (
    CONTINUING,
    OPENING,
    Directive,
    DirectiveState,
    defined_name,
    is_compiled,
    lex,
    preprocess,
)
from portwright.check.languages.trees import (
    error_ranges,
    field_of,
    find_ancestor,
    kind,
    nth_argument,
    parse,
    text,
)
from portwright.check.project_index import ProjectIndex
from portwright.check.rule import Diagnostic, Edit
from portwright.check.visibility import Visibility

if TYPE_CHECKING:
    from tree_sitter import Node


# A `bytes.translate` table that turns everything but identifiers into spaces.
_ONLY_WORDS = bytes(
    c if c < 128 and (chr(c).isalnum() or chr(c) == "_") else ord(" ") for c in range(256)
)
_MACRO_HEAD = re.compile(rb"\s*#\s*define\s+\w+(\([^)]*\))?")
INCLUDED = re.compile(r'[<"](.+?)[>"]')
# Macro bodies are parsed separately. Each becomes the body of a function, by overwriting `#define`
# with this, which is as long and also closes the function before.
_WRAPPER = b";}T f(){"
# In `PREFIX(name)(arguments)` a macro makes the function's name. The first pattern is a fast search
# for candidates.
_NAME_MAKER = re.compile(rb"\)\s*\(")
_MADE_NAME = re.compile(rb"\b(\w+)\(\w+\)$")
_FORMAT_MACRO = re.compile(rb"(?:PRI|SCN)[diouxX]\w+")
_MAIN = re.compile(rb"\bmain\s*\([^()]*\)\s*\{")
_CXX_WORDS = (b"class", b"namespace", b"template", b"std")


def callee_name(call: Node | None) -> str:
    """Return the last name of the called function: `size` for `a.size()` or `std::size<T>(a)`."""
    node = field_of(call, "function")
    while inner := field_of(node, "field") or field_of(node, "name"):
        node = inner
    return text(node)


def unwrap(node: Node | None, *, casts: bool = False) -> Node | None:
    """Strip the parentheses around an expression, and with `casts` its casts too."""
    while node:
        if node.type == "parenthesized_expression" and node.named_child_count == 1:
            node = node.named_children[0]
        elif casts and node.type == "cast_expression":
            node = field_of(node, "value")
        elif casts and node.type == "call_expression" and callee_name(node).endswith("_cast"):
            node = nth_argument(node, 0)
        else:
            break
    return node


def receiving_call(node: Node) -> tuple[Node, int] | None:
    """Return the call that has this expression as an argument, and the argument's index."""
    argument_list = node.parent
    if not argument_list or argument_list.type != "argument_list":
        return None
    call = argument_list.parent
    if not call or call.type != "call_expression":
        return None
    return call, argument_list.named_children.index(node) if node.is_named else 0


def makes_a_string(call: Node) -> bool:
    """Return whether a call with a format keeps its result, as `sprintf` does."""
    return bool(re.search("s[a-z]*printf|FromFormat", callee_name(call)))


def is_only_printed(value: Node) -> bool:
    """Return whether a value is an argument for the format of a message."""
    call = find_ancestor(value, "call_expression", stop=("compound_statement",))
    if not call or makes_a_string(call):
        return False
    before = text(call).encode()[: value.start_byte - call.start_byte]
    return bool(re.search(rb'"[^"]*%[-#0-9.]*l[diuxX]', before))


class CSource(Document):
    """A C, C++ or CUDA file.

    `code` and `macros` have the same offsets as `data`. `code` keeps only what Windows compiles,
    and `macros` only the bodies of macros. Each is parsed on first use, so a rule should test
    `words` or search with a pattern before it asks for a node.
    """

    def __init__(self, path: str, language: str, data: bytes, project: ProjectIndex) -> None:
        super().__init__(path, language, data, project)
        suffix = self.name.removesuffix(".in").rpartition(".")[2]
        self.is_header = suffix.lower() not in ("c", "cc", "cpp", "cxx", "c++", "cu")
        self.is_cuda = suffix in ("cu", "cuh")
        self.is_fragment = suffix in ("inc", "inl")
        directives, comments = lex(data)
        self.directive_states = list(
            preprocess(directives, project.macros, msvc=self.msvc, cxx=suffix != "c")
        )
        self.includes: dict[str, DirectiveState] = {}
        self.defines: set[str] = set()
        self._macro_ranges: list[tuple[int, int]] = []
        code = bytearray(data)
        macros = bytearray(data.translate(BLANKS))
        for start, end in comments:
            code[start:end] = macros[start:end]
        self._preprocess(code, macros)
        self._first_code = len(code) - len(code.lstrip())
        both = code.copy()
        for start, end in self._macro_ranges:
            both[start + len(_WRAPPER) : end] = macros[start + len(_WRAPPER) : end]
        self._only_words = bytes(both).translate(_ONLY_WORDS)
        self.words = set(self._only_words.decode().split())
        self._offsets: dict[str, list[int]] = {}
        self.is_cuda |= not self.words.isdisjoint(("__device__", "__global__"))
        self.is_cxx = suffix != "c" and (suffix != "h" or any(w in code for w in _CXX_WORDS))
        self.code = bytes(code)
        self.macros = bytes(macros)

    def _move_macro_body(self, directive: Directive, code: bytearray, macros: bytearray) -> None:
        start, end = directive.start, directive.end
        head = _MACRO_HEAD.match(code, start, end)
        if head and code[head.end() : end].strip():
            # Line continuations and token pasting are not in the grammar.
            body = re.sub(rb"\\(?=\r?\n)", b" ", code[head.end() : end]).replace(b"##", b"__")
            macros[head.end() : end] = body
            macros[start : start + len(_WRAPPER)] = _WRAPPER
            self._macro_ranges.append((start, end))

    def _preprocess(self, code: bytearray, macros: bytearray) -> None:
        """Leave in `code` what Windows compiles, and move the bodies of macros to `macros`."""
        next_starts = [*(state.directive.start for state in self.directive_states[1:]), len(code)]
        # If each branch of an #if opens the same bracket, the parser can be given only the first.
        # For each open #if, this says whether an earlier branch had unbalanced brackets.
        unbalanced_ifs: list[bool] = []
        is_unbalanced = False
        previous = Visibility.VISIBLE
        for state, next_start in zip(self.directive_states, next_starts, strict=False):
            start, end, keyword, rest = state.directive
            visibility = state.truth.visibility
            compiled = is_compiled(state)
            self.mark(end, next_start, visibility)
            self.mark(start, end, previous if keyword in OPENING else visibility)
            previous = visibility
            if keyword == "include" and (included := INCLUDED.match(rest)):
                self.references.append(FileReference(included[1], visibility))
                if compiled:
                    self.includes.setdefault(included[1], state)
            elif keyword == "define" and compiled:
                self.defines.add(defined_name(state.directive))
                self._move_macro_body(state.directive, code, macros)
            elif keyword in OPENING:
                unbalanced_ifs.append(False)
            elif keyword in CONTINUING and unbalanced_ifs:
                unbalanced_ifs[-1] |= is_unbalanced
            elif keyword == "endif" and unbalanced_ifs:
                unbalanced_ifs.pop()
            dropped = compiled and any(unbalanced_ifs)
            if dropped and code[end:next_start].strip():
                self.unparsed.append((end + 1, next_start - 1))
            stop = end if compiled and not dropped else next_start
            code[start:stop] = code[start:stop].translate(BLANKS)
            counts = [code.count(bracket, end, next_start) for bracket in b"{}()"]
            is_unbalanced = counts[0] != counts[1] or counts[2] != counts[3]

    def visibility_at(self, offset: int) -> Visibility:
        """Return the visibility, trusting the options of a file that has Windows-only code."""
        visibility = super().visibility_at(offset)
        return (
            Visibility.FEATURE_TESTED
            if visibility == Visibility.OPTIONAL and self._has_windows_code
            else visibility
        )

    def visibility_of(self, diagnostic: Diagnostic) -> Visibility:
        """Return the visibility, which is at most optional in a macro that may never be used."""
        visibility = self.visibility_at(diagnostic.start)
        if self.in_macro(diagnostic.start):
            return max(visibility, Visibility.OPTIONAL)
        return visibility

    @property
    def is_configured(self) -> bool:
        return True

    @property
    def has_main(self) -> bool:
        """Whether it always defines `main`."""
        found = _MAIN.finditer(self.code) if "main" in self.words else ()
        return any(self.visibility_at(match.start()) == Visibility.VISIBLE for match in found)

    @cached_property
    def _has_windows_code(self) -> bool:
        return any(
            state.truth.visibility == Visibility.WINDOWS_ONLY for state in self.directive_states
        )

    def _parse(self, data: bytes) -> Node:
        """Parse, after rewriting the macros that the grammar cannot know. Offsets are kept."""
        code = bytearray(data)
        for name in self.words & self.project.attribute_macros:
            for start in self.offsets(name):
                code[start : start + len(name)] = b" " * len(name)
        for match in _NAME_MAKER.finditer(data):
            made = _MADE_NAME.search(data, max(0, match.start() - 80), match.start() + 1)
            if made and made[1].decode() in self.project.function_macros:
                code[made.end(1)] = code[match.start()] = ord("_")
        for match in _FORMAT_MACRO.finditer(data):
            code[match.start() : match.end()] = b'"d"'.ljust(len(match[0]))
        return parse("cuda" if self.is_cxx or self.is_cuda else "c", bytes(code))

    @cached_property
    def root(self) -> Node:
        root = self._parse(self.code)
        self.unparsed += error_ranges(root)
        return root

    @cached_property
    def _macro_root(self) -> Node:
        return self._parse(self.macros.replace(b";}", b"  ", 1).rstrip() + b";}")

    def in_macro(self, offset: int) -> bool:
        """Return whether an offset is in the definition of a macro."""
        index = bisect_right(self._macro_ranges, (offset, len(self.data)))
        return bool(index) and offset < self._macro_ranges[index - 1][1]

    def node_at(self, start: int, length: int = 1) -> Node:
        """Return the smallest node that covers a range, in the code or in a macro."""
        root = self._macro_root if self.in_macro(start) else self.root
        return root.descendant_for_byte_range(start, start + length) or root

    def _find_word(self, word: bytes) -> list[int]:
        plain = self._only_words
        found = []
        start = plain.find(word)
        while start >= 0:
            end = start + len(word)
            if not plain[start - 1 : start].strip() and not plain[end : end + 1].strip():
                found.append(start)
            start = plain.find(word, end)
        return found

    def offsets(self, name: str, scope: Node | None = None) -> list[int]:
        """Return the offsets of a word, in the whole file or within a node."""
        if name not in self._offsets:
            self._offsets[name] = self._find_word(name.encode()) if name in self.words else []
        offsets = self._offsets[name]
        if not scope:
            return offsets
        first = bisect_left(offsets, scope.start_byte)
        return offsets[first : bisect_left(offsets, scope.end_byte)]

    def uses(self, name: str, scope: Node | None = None) -> Iterator[Node]:
        """Yield the tokens that are this word, outside strings."""
        for start in self.offsets(name, scope):
            node = self.node_at(start, len(name))
            if node.byte_range == (start, start + len(name)) and "string" not in node.type:
                yield node

    def tokens(self, names: Iterable[str]) -> Iterator[tuple[str, Node]]:
        """Yield each use of any of these words, with the word."""
        for name in sorted(self.words.intersection(names)):
            yield from ((name, node) for node in self.uses(name))

    def calls(self, names: Iterable[str], *, methods: bool = False) -> Iterator[tuple[str, Node]]:
        """Yield the calls of these free functions, and with `methods` of members so named."""
        for name, node in self.tokens(names):
            outer = node.parent
            is_qualified = kind(outer) == "qualified_identifier"
            is_global = is_qualified and text(field_of(outer, "scope")) in ("", "std")
            is_member = methods and (is_qualified or kind(outer) == "field_expression")
            if outer and (is_global or is_member):
                outer = outer.parent
            if outer and outer.type == "call_expression" and callee_name(outer) == name:
                yield name, outer

    def search(self, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
        """Search the code and the macros. Confirm each match in the syntax tree."""
        yield from pattern.finditer(self.code)
        for start, end in self._macro_ranges:
            yield from pattern.finditer(self.macros, start, end)

    def matches(self, pattern: re.Pattern[bytes]) -> Iterator[tuple[re.Match[bytes], Node]]:
        """Like `search`, but also yield the node at the start of each match."""
        return ((match, self.node_at(match.start())) for match in self.search(pattern))

    def literals(self, pattern: re.Pattern[str]) -> Iterator[StringLiteral]:
        for start, content in self._strings:
            node = self.node_at(start).parent if pattern.search(content) else None
            if node and node.type == "string_literal":
                call = find_ancestor(node, "call_expression", stop=("compound_statement",))
                yield StringLiteral(content, *node.byte_range, callee_name(call), node=node)

    @cached_property
    def _strings(self) -> list[tuple[int, str]]:
        pattern = re.compile(rb'"((?:[^"\\\n]++|\\.)*+)"')
        return [(m.start(), m[1].decode(errors="replace")) for m in self.search(pattern)]

    @property
    def is_build_file(self) -> bool:
        return False

    @cached_property
    def _preamble(self) -> list[DirectiveState]:
        """The unconditional directives that come before all code."""
        return [
            s for s in self.directive_states if s.directive.end <= self._first_code and not s.depth
        ]

    def insert_at_top(self, lines: str) -> Edit:
        """Insert lines before all code and directives, but after any opening comment."""
        start = self._first_code
        if self.directive_states:
            start = min(start, self.directive_states[0].directive.start)
        return Edit.insert(self.line_start(start), lines + "\n")

    def insert_after_includes(self, lines: str, needed_at: int) -> Edit:
        """Insert lines after the file's first includes, and before the offset that needs them."""
        before = [state.directive for state in self._preamble if state.directive.end < needed_at]
        anchors = [each for each in before if each.keyword in ("include", "endif")] or before
        # A macro such as _GNU_SOURCE must come before every system header.
        anchors = [*anchors, *(each for each in before if re.match(r"_\w+_SOURCE", each.rest))]
        if not anchors:
            return self.insert_at_top(lines)
        return Edit.insert(self.line_end(max(anchors).end), lines + "\n")

    def add_include(self, header: str, needed_at: int) -> tuple[Edit, ...]:
        """Return the edit that includes a standard header, unless it is already included."""
        equivalents = [header, "c" + header.removesuffix(".h")]
        if header == "stdint.h":
            equivalents.append("inttypes.h")
        states = (self.includes[name] for name in equivalents if name in self.includes)
        if any(state.directive.start < needed_at and not state.depth for state in states):
            return ()
        return (self.insert_after_includes(f"#include <{header}>", needed_at),)
