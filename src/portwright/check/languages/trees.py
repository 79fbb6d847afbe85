"""Parse with tree-sitter, and navigate its trees. Most functions here accept None for a node."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from portwright.check.document import UnreadableFileError

if TYPE_CHECKING:
    from tree_sitter import Language, Node


_MAX_QUOTE_LENGTH = 40


@cache
def _language(grammar: str) -> Language:
    from tree_sitter import Language

    return Language(import_module(f"tree_sitter_{grammar}").language())


def parse(grammar: str, data: bytes) -> Node:
    """Parse with the `c`, `cuda` or `rust` grammar. The CUDA grammar also covers C++."""
    try:
        from tree_sitter import Parser

        return Parser(_language(grammar)).parse(data).root_node
    except ImportError as error:
        raise UnreadableFileError(
            "Its parser is not installed. It is in Portwright's `check` extra: pip install .[check]"
        ) from error


def text(node: Node | None) -> str:
    """Return a node's source text."""
    return (node.text or b"").decode(errors="replace") if node else ""


def field_of(node: Node | None, field: str) -> Node | None:
    """Return the child in one of a node's named fields."""
    return node.child_by_field_name(field) if node else None


def kind(node: Node | None) -> str:
    """Return a node's type in the grammar."""
    return node.type if node else ""


def find_ancestor(node: Node | None, *kinds: str, stop: tuple[str, ...] = ()) -> Node | None:
    """Find the nearest ancestor of one of these kinds, giving up at any kind in `stop`."""
    while node and (node := node.parent) and node.type not in stop:
        if node.type in kinds:
            return node
    return None


def find_descendants(node: Node | None, *kinds: str) -> Iterator[Node]:
    """Yield the node and its descendants that are of these kinds, in source order."""
    pending = [node] if node else []
    while pending:
        node = pending.pop()
        if node.type in kinds:
            yield node
        pending += node.named_children[::-1]


def arguments(call: Node | None) -> list[Node]:
    """Return the arguments of a call or a template, without comments."""
    listed = field_of(call, "arguments")
    return [node for node in listed.named_children if not node.is_extra] if listed else []


def error_ranges(root: Node) -> Iterator[tuple[int, int]]:
    """Yield the ranges that did not parse. Complete constructs inside an error do not count."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.is_error:
            loose = [child for child in node.children if not child.child_count] or [node]
            yield from (child.byte_range for child in loose)
        pending += (child for child in node.children if child.has_error and child.child_count)


def nth_argument(call: Node | None, index: int) -> Node | None:
    """Return one argument of a call, or None if it has too few."""
    found = arguments(call)
    return found[index] if index < len(found) else None


def operator_of(node: Node | None) -> str:
    """Return the operator of an expression, or an empty string if it has none."""
    return text(field_of(node, "operator"))


def quote_code(node: Node | None) -> str:
    """Quote a node's source for a message, on one short line."""
    source = " ".join(text(node).split())
    if len(source) > _MAX_QUOTE_LENGTH:
        source = source[: _MAX_QUOTE_LENGTH - 3] + "..."
    return f"`{source}`"
