"""Rust files, and the `cfg` conditions that their items are compiled under."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from portwright.check.document import Document, StringLiteral
from portwright.check.languages.trees import (
    error_ranges,
    field_of,
    find_ancestor,
    find_descendants,
    kind,
    parse,
    text,
)
from portwright.check.platform_names import compiler_truth, flag_truth, system_truth
from portwright.check.project_index import ProjectIndex
from portwright.check.rule import Diagnostic
from portwright.check.visibility import (
    ALWAYS,
    ANOTHER_SYSTEM,
    FEATURE_TEST,
    UNKNOWN,
    WINDOWS,
    Truth,
    Visibility,
    all_of,
    any_of,
)

if TYPE_CHECKING:
    from tree_sitter import Node


_CALLS = ("call_expression", "macro_invocation")
_JUMPS = re.compile(r"(return|continue|break|panic!|unimplemented!)")


def _predicate(tokens: list[str], msvc: bool) -> Truth:
    """Evaluate and remove one predicate. `tokens` is reversed, so the next is the last."""
    word = tokens.pop() if tokens else ""
    if tokens[-1:] == ["("]:
        tokens.pop()
        inner = []
        while tokens and tokens[-1] != ")":
            inner.append(_predicate(tokens, msvc))
        del tokens[-1:]
        if word == "any":
            return any_of(inner)
        return ~all_of(inner) if word == "not" else all_of(inner)
    if tokens[-1:] != ["="]:
        return system_truth(word) or UNKNOWN
    value = tokens[-2].strip('"') if tokens[1:] else ""
    del tokens[-2:]
    if word in ("target_os", "target_family", "target_vendor"):
        return system_truth(value) or (WINDOWS if value == "pc" else ANOTHER_SYSTEM)
    if word == "target_env":
        return compiler_truth(value, msvc=msvc) or ANOTHER_SYSTEM
    return FEATURE_TEST if word.startswith("target") else UNKNOWN


def cfg_truth(condition: str, *, msvc: bool) -> Truth:
    """Evaluate `cfg(...)`, as written in an attribute or in Cargo.toml."""
    return _predicate(re.findall(r'\w+|"[^"]*"|[()=]', condition)[::-1], msvc)


class RustSource(Document):
    """A Rust file."""

    def __init__(self, path: str, language: str, data: bytes, project: ProjectIndex) -> None:
        super().__init__(path, language, data, project)
        self.root = parse("rust", data)
        self.unparsed += error_ranges(self.root)
        self._mark_attributes()
        self._compile_visibility = bytes(self._visibility)
        self._mark_branches()
        stem = self.name.removesuffix(".rs")
        folder = "./" if stem in ("lib", "main", "mod", "build") else f"./{stem}/"
        for node in self.nodes(rb"\bmod \w+;"):
            if name := text(field_of(node.parent, "name")):
                self.add_reference(f"{folder}{name}.rs", node.start_byte)
                self.add_reference(f"{folder}{name}/mod.rs", node.start_byte)

    def visibility_of(self, diagnostic: Diagnostic) -> Visibility:
        """Return the visibility. A branch that is never taken must still compile."""
        must_compile = diagnostic.code == "unix-only-rust"
        return (
            Visibility(self._compile_visibility[diagnostic.start])
            if must_compile
            else self.visibility_at(diagnostic.start)
        )

    def nodes(self, pattern: bytes) -> Iterator[Node]:
        """Yield the token at the start of each match, outside comments and strings."""
        for match in re.finditer(pattern, self.data):
            node = self.root.descendant_for_byte_range(match.start(), match.start() + 1)
            if node and not re.search("comment|string", node.type):
                yield node

    def _mark_attributes(self) -> None:
        """Mark the items that have `#[cfg(...)]` or `#![cfg(...)]`."""
        for node in self.nodes(rb"cfg\s*\("):
            item = find_ancestor(node, "attribute_item", "inner_attribute_item", "token_tree")
            if not item or not (condition := node.next_sibling):
                continue
            truth = cfg_truth(f"cfg{text(condition)}", msvc=self.msvc)
            following = item.parent if item.type == "inner_attribute_item" else item.next_sibling
            if item.type == "token_tree":
                self._mark_in_macro(item, truth)
                continue
            while following and re.search("attribute_item|comment", following.type):
                following = following.next_sibling
            if item.parent and item.parent.type in ("match_arm", "field_initializer"):
                following = item.parent
            if following:
                self.mark(*following.byte_range, truth.visibility)

    def _mark_in_macro(self, attribute: Node, truth: Truth) -> None:
        """Mark a branch of `cfg_if!` or a similar macro, and its `else` branches."""
        block = attribute.next_sibling
        while block and block.next_sibling and text(block)[:1] not in ("{", ";"):
            block = block.next_sibling
        if block:
            self.mark(attribute.start_byte, block.end_byte, truth.visibility)
        while block and text(block.next_sibling) == "else":
            block = block.next_sibling
            while block and not text(block).startswith("{"):
                block = block.next_sibling
            if block:
                self.mark(*block.byte_range, (~truth).visibility)

    def _truth(self, node: Node | None) -> Truth:
        """Evaluate a condition that is tested at run time."""
        inner = node.named_children if node else []
        match kind(node):
            case "macro_invocation" if text(inner[0]) == "cfg":
                return cfg_truth(f"cfg{text(inner[-1])}", msvc=self.msvc)
            case "unary_expression":
                return ~self._truth(inner[0])
            case "parenthesized_expression":
                return self._truth(inner[0])
            case "binary_expression" if (sign := text(field_of(node, "operator"))) in ("&&", "||"):
                return (all_of if sign == "&&" else any_of)(map(self._truth, inner))
            case "identifier":
                return flag_truth(text(node), msvc=self.msvc) or UNKNOWN
        # A build script compares the target's name: `target.contains("windows")`.
        source = text(node)
        if variable := re.search(r"CARGO_CFG_(WINDOWS|UNIX)", source):
            is_set = self._word_truth(variable[1])
            return ~is_set if re.search(r"is_(none|err)", source) else is_set
        truth = self._word_truth("msvc") if "is_like_msvc" in source else self._strings_truth(node)
        if truth:
            return ~truth if "!=" in source else truth
        return FEATURE_TEST if re.search(r"exists\(|is_(dir|file)\(", source) else UNKNOWN

    def _word_truth(self, word: str) -> Truth:
        return system_truth(word) or compiler_truth(word, msvc=self.msvc) or UNKNOWN

    def _strings_truth(self, node: Node | None) -> Truth | None:
        """Evaluate the names of systems or compilers among a node's strings."""
        words = (text(literal).strip('"-') for literal in find_descendants(node, "string_literal"))
        truths = [truth for word in words if (truth := self._word_truth(word)) != UNKNOWN]
        return any_of(truths) if truths else None

    def _mark_match(self, node: Node) -> None:
        body = field_of(node, "body")
        unmatched = ALWAYS
        for arm in body.named_children if body else ():
            truth = self._strings_truth(field_of(arm, "pattern"))
            self.mark(*arm.byte_range, (unmatched & truth if truth else unmatched).visibility)
            if truth:
                unmatched &= ~truth

    def _mark_if(self, node: Node, body: Node) -> None:
        truth = self._truth(field_of(node, "condition"))
        otherwise = (~truth).visibility
        self.mark(*body.byte_range, truth.visibility)
        if alternative := field_of(node, "alternative"):
            self.mark(*alternative.byte_range, otherwise)
        statements = body.named_children
        exits_early = statements and _JUMPS.match(text(statements[-1]))
        is_guard = exits_early and otherwise >= Visibility.FEATURE_TESTED
        if is_guard and (block := find_ancestor(node, "block")):
            self.mark(node.end_byte, block.end_byte, otherwise)

    def _mark_branches(self) -> None:
        for keyword in self.nodes(rb"\b(if|match)\b"):
            node = keyword.parent
            if node and node.type == "match_expression":
                self._mark_match(node)
            elif node and (body := field_of(node, "consequence")):
                self._mark_if(node, body)

    @property
    def is_build_file(self) -> bool:
        return self.name == "build.rs" or "/build/" in f"/{self.path}"

    @cached_property
    def _strings(self) -> list[Node]:
        places = (match.start() for match in re.finditer(rb'"', self.data))
        nodes = (self.root.descendant_for_byte_range(start + 1, start + 2) for start in places)
        return [node for node in nodes if node and node.type == "string_content"]

    def literals(self, pattern: re.Pattern[str]) -> Iterator[StringLiteral]:
        for node in self._strings:
            if pattern.search(text(node)) and node.parent:
                call = find_ancestor(node, *_CALLS, stop=("block",))
                function = field_of(call, "function") or field_of(call, "macro")
                name = text(field_of(function, "field") or function)
                # Inside a macro there are only tokens.
                tokens = node.parent.parent
                if (
                    tokens
                    and tokens.type == "token_tree"
                    and kind(tokens.prev_sibling) == "identifier"
                ):
                    before = self.source(self.line_start(tokens.start_byte), tokens.start_byte)
                    name = re.split(r"[^\w:]", before)[-1]
                yield StringLiteral(text(node), *node.parent.byte_range, name, node=call)
