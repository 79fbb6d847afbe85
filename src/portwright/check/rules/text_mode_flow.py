"""A text mode that reaches `fopen` through a variable, or whose file is used in another function.

These are its facts, where a SLOT is a parameter, as FUNCTION:INDEX:

    binary-field:NAME, text-field:NAME   raw data, or text, goes through a FILE in this field
    mode-opens:SLOT:FIELD                the mode opens a file that is kept in this field
    mode-goes-to:SLOT:SLOT               the first is passed on as the second
    binary-file:NAME                     only raw data goes through this field
    binary-mode:SLOT                     the mode opens a file for raw data
    returns-file:SLOT                    the mode opens a file that the function returns
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Set
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource, callee_name, receiving_call
from portwright.check.languages.c_types import declarator, enclosing_function, type_resolver
from portwright.check.languages.trees import field_of, kind, nth_argument, text
from portwright.check.rule import Diagnostic, Edit, Fix, checks, deduces, facts_of
from portwright.check.rules.text_mode import (
    TEXT_MODE,
    assigned_variable,
    carries_binary_data,
    is_binary_transfer,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_OPENERS = ("fopen", "fdopen", "freopen")
_TEXT_MODE = re.compile(rb'"[rwa]\+?"')
_BINARY_MODE = re.compile(r'"[rwa]\+?b\+?"')
_MODE_PARAMETER = re.compile(rb"\*\s*(?:const\s+)?(\w*[mM]ode\w*)\s*[,)]")
# A field that is the first argument of fprintf or fscanf, or the last of fputs or fgets.
_TEXT_FIELD = re.compile(
    rb"f(?:(?:print|scan)f\s*\([^,;]*(?:->|\.)(\w+)\s*,|(?:put|get)s\s*\([^;]*(?:->|\.)(\w+)\s*\))"
)


def _field_name(node: Node | None) -> str:
    return text(field_of(node, "field")) if kind(node) == "field_expression" else ""


def _parameter_slot(doc: CSource, name: Node | None) -> str | None:
    """Return the slot of the parameter that a name is, unless its function assigns to it."""
    found = type_resolver(doc).look_up(name) if name and name.type == "identifier" else None
    function = enclosing_function(name) if name else None
    if not found or not function or found[0].type != "parameter_declaration":
        return None
    parameters = found[0].parent
    uses = doc.uses(text(name), function)
    if not parameters or any(_is_assigned(use) for use in uses):
        return None
    owner = text(declarator(field_of(function, "declarator")).name).rpartition(":")[2]
    return f"{owner}:{parameters.named_children.index(found[0])}"


def _is_assigned(use: Node) -> bool:
    return kind(use.parent) == "assignment_expression" and field_of(use.parent, "left") == use


def _is_returned(doc: CSource, call: Node, file: Node | None) -> bool:
    uses = doc.uses(text(file), enclosing_function(call)) if kind(file) == "identifier" else ()
    return any(kind(node.parent) == "return_statement" for node in (call, *uses))


@checks("c")
def record_modes_and_files(doc: CSource) -> Iterable[Diagnostic]:
    """Record where modes go, and what goes through the files in fields. This reports nothing."""
    for _, call in doc.calls(("fread", "fwrite")):
        if (name := _field_name(nth_argument(call, 3))) and is_binary_transfer(doc, call):
            doc.facts.add(f"binary-field:{name}")
    if "FILE" in doc.words or not doc.words.isdisjoint(("fprintf", "fscanf", "fputs", "fgets")):
        names = (match[1] or match[2] for match in doc.search(_TEXT_FIELD))
        doc.facts.update(f"text-field:{name.decode()}" for name in names)
    for _, call in doc.calls(_OPENERS):
        if slot := _parameter_slot(doc, nth_argument(call, 1)):
            file = assigned_variable(call)
            if carries_binary_data(doc, file):
                doc.facts.add(f"binary-mode:{slot}")
            elif _field_name(file):
                doc.facts.add(f"mode-opens:{slot}:{_field_name(file)}")
            elif _is_returned(doc, call, file):
                doc.facts.add(f"returns-file:{slot}")
    modes = {match[1].decode() for match in doc.search(_MODE_PARAMETER)}
    for _, use in doc.tokens(modes):
        if (passed := receiving_call(use)) and (slot := _parameter_slot(doc, use)):
            callee = callee_name(passed[0])
            if callee.isidentifier():
                doc.facts.add(f"mode-goes-to:{slot}:{callee}:{passed[1]}")
    return ()


@deduces
def binary_modes(facts: Set[str]) -> Iterator[str]:
    """Find the fields and the parameters through which a file for raw data is opened."""
    fields = {name for (name,) in facts_of(facts, "binary-field", 1)}
    fields -= {name for (name,) in facts_of(facts, "text-field", 1)}
    yield from (f"binary-file:{name}" for name in fields)
    slots = {(function, index) for function, index in facts_of(facts, "binary-mode", 2)}
    slots |= {(f, index) for f, index, name in facts_of(facts, "mode-opens", 3) if name in fields}
    passed = [((f, i), (g, j)) for f, i, g, j in facts_of(facts, "mode-goes-to", 4)]
    while more := {outer for outer, inner in passed if inner in slots} - slots:
        slots |= more
    yield from (f"binary-mode:{function}:{index}" for function, index in slots)


def _receiving_calls(doc: CSource, literal: Node) -> list[tuple[Node, int]]:
    """Find the calls that get a mode, unless the code chooses between it and a binary one."""
    value = literal
    while value.parent and kind(value.parent) in (
        "conditional_expression",
        "parenthesized_expression",
    ):
        value = value.parent
    uses = [value]
    variable = assigned_variable(value)
    if kind(variable) == "identifier":
        uses = list(doc.uses(text(variable), enclosing_function(value)))
    choices = (
        use.parent for use in uses if _is_assigned(use) or kind(use.parent).endswith("declarator")
    )
    statements = [text(value), *(doc.line_at(each.start_byte) for each in choices if each)]
    if any(map(_BINARY_MODE.search, statements)):
        return []
    return list(filter(None, map(receiving_call, uses)))


@checks("c")
def passed_text_modes(doc: CSource) -> Iterator[Diagnostic]:
    """Report a text mode for raw data, if the two are not in the same call and function."""
    for match, quote in doc.matches(_TEXT_MODE):
        literal = quote.parent
        if not literal or literal.byte_range != match.span():
            continue
        edits = (Edit.insert(match.end() - 1, "b"),)
        for call, index in _receiving_calls(doc, literal):
            name = callee_name(call)
            is_direct = nth_argument(call, index) == literal
            diagnostic = TEXT_MODE.at(
                match.start(),
                f"This text mode is passed to {name}(), and binary data goes through its file.",
                # Other code may compare the mode with a string.
                fix=Fix(edits, safe=is_direct and name in _OPENERS),
            )
            file = assigned_variable(call)
            is_binary_here = carries_binary_data(doc, file)
            if name not in _OPENERS:
                yield diagnostic.with_condition(f"binary-mode:{name}:{index}")
                if is_binary_here:
                    yield diagnostic.with_condition(f"returns-file:{name}:{index}")
            elif index == 1 and not is_binary_here:
                yield diagnostic.with_condition(f"binary-file:{_field_name(file)}")
            elif index == 1 and not is_direct:
                yield diagnostic
