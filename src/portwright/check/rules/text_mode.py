"""Binary data in files that are opened in text mode."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource, callee_name
from portwright.check.languages.c_types import declarator, enclosing_function, type_resolver
from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_edits import make_fix
from portwright.check.languages.trees import (
    arguments,
    field_of,
    find_ancestor,
    kind,
    nth_argument,
    operator_of,
    text,
)
from portwright.check.long_dataflow import serialized_object
from portwright.check.rule import Diagnostic, Edit, Rule, checks, safe

if TYPE_CHECKING:
    from tree_sitter import Node


TEXT_MODE = Rule(
    code="text-mode",
    summary="Binary data goes through a file that is open in text mode.",
    detail="Windows then writes each byte 10 as 13 and 10, reverses that when reading, and stops "
    "reading at a byte 26. A mode is followed through variables and parameters to `fopen`.",
    hint='Open it with "b", O_BINARY or std::ios::binary.',
    effect="silent",
)
_DEFINE_O_BINARY = "#include <fcntl.h>\n#ifndef O_BINARY\n#define O_BINARY 0\n#endif"
_MESSAGE = "This file is opened in text mode, but binary data goes through it."


def assigned_variable(value: Node) -> Node | None:
    """Return the variable or field that a value initialises or is assigned to."""
    outer = value.parent
    if kind(outer) == "init_declarator":
        return declarator(outer).name
    return field_of(outer, "left") if kind(outer) == "assignment_expression" else None


def _is_of_a_string(call: Node) -> bool:
    return "c_str" in text(call) or "strlen" in text(call)


def is_binary_transfer(doc: CSource, call: Node) -> bool:
    """Return whether a call such as `fwrite` is for something other than characters."""
    buffer = type_resolver(doc).type_of(serialized_object(call))
    return not _is_of_a_string(call) and (not buffer or buffer.name != "char")


def carries_binary_data(doc: CSource, file: Node | None) -> bool:
    """Return whether a function uses a file for raw reads or writes, and never for text."""
    name = text(field_of(file, "field") or file)
    function = enclosing_function(file) if file else None
    if not function or not name.isidentifier():
        return False
    uses = list(doc.uses(name, function))
    if any(operator_of(use.parent) in ("<<", ">>") for use in uses):
        return False
    calls = [find_ancestor(use, "call_expression", stop=("compound_statement",)) for use in uses]
    raw = [call for call in calls if call and serialized_object(call)]
    if any(re.search("printf|scanf|gets|puts|getline", callee_name(call)) for call in calls):
        return False
    return not any(map(_is_of_a_string, raw)) and any(is_binary_transfer(doc, call) for call in raw)


@checks("c")
def c_files(doc: CSource) -> Iterator[Diagnostic]:
    """Report `fopen` without "b", and `open` without O_BINARY."""
    for name, call in doc.calls(("fopen", "fdopen", "open")):
        mode = nth_argument(call, 1)
        if not mode or re.search('"/(dev|proc|sys)/', text(call)):
            continue
        end = mode.end_byte
        if name != "open" and re.fullmatch(r'"[rwa]\+?"', text(mode)):
            edits = [Edit.insert(end - 1, "b")]
        elif name == "open" and re.fullmatch(r"(O_(?!BINARY|TEXT)\w++[\s|]*)+", text(mode)):
            edits = [Edit.insert(end, " | O_BINARY")]
            if "O_BINARY" not in doc.defines:
                edits.insert(0, doc.insert_after_includes(_DEFINE_O_BINARY, end))
        else:
            continue
        if carries_binary_data(doc, assigned_variable(call)):
            yield TEXT_MODE.at(mode.start_byte, _MESSAGE, certain=True, fix=safe(*edits))


@checks("c")
def opened_streams(doc: CSource) -> Iterator[Diagnostic]:
    """Report `stream.open(path)` with no mode."""
    for _, call in doc.calls(["open"], methods=True):
        stream = field_of(field_of(call, "function"), "argument")
        found = type_resolver(doc).type_of(stream)
        if not found or found.name not in ("ifstream", "ofstream") or len(arguments(call)) != 1:
            continue
        if carries_binary_data(doc, stream):
            fix = safe(Edit.insert(arguments(call)[0].end_byte, ", std::ios::binary"))
            yield TEXT_MODE.at(call.start_byte, _MESSAGE, certain=True, fix=fix)


def _add_binary_mode(stream_type: str, passed: Sequence[Node]) -> Edit:
    last = passed[-1]
    if len(passed) == 1:
        # Unlike the other two, fstream adds no direction to a mode that it is given.
        direction = "std::ios::in | std::ios::out | " if stream_type == "fstream" else ""
        return Edit.insert(last.end_byte, f", {direction}std::ios::binary")
    if "?" in text(last):  # `|` binds more tightly than a conditional
        return Edit(*last.byte_range, f"({text(last)}) | std::ios::binary")
    return Edit.insert(last.end_byte, " | std::ios::binary")


@checks("c")
def constructed_streams(doc: CSource) -> Iterator[Diagnostic]:
    """Report file streams that are constructed without std::ios::binary."""
    for stream_type, token in doc.tokens(("ifstream", "ofstream", "fstream")):
        declaration = find_ancestor(
            token, "declaration", stop=("compound_statement", "parameter_list")
        )
        variable = field_of(declaration, "declarator")
        # `ofstream out(path)` may be parsed as the declaration of a function.
        passed = field_of(variable, "value") or field_of(variable, "parameters")
        if not passed or not passed.named_children or not passed.type.endswith("list"):
            continue
        if "binary" in text(passed) or "move" in text(passed):
            continue
        if carries_binary_data(doc, declarator(variable).name):
            fix = safe(_add_binary_mode(stream_type, passed.named_children))
            yield TEXT_MODE.at(token.start_byte, _MESSAGE, certain=True, fix=fix)


@checks("python")
def raw_descriptors(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report `os.open` without O_BINARY, if the descriptor goes to `os.read` or `os.write`."""
    for call in doc.calls("os.open"):
        flags = ast.unparse(call.args[1]) if len(call.args) > 1 else ""
        receivers = filter(None, map(doc.receiving_call, doc.value_uses(call)))
        is_raw = any(doc.qualified_name(each.func) in ("os.read", "os.write") for each in receivers)
        if is_raw and re.fullmatch(r"(os\.O_(?!BINARY)\w+( \| )?)+", flags):
            edit = Edit.insert(doc.end(call.args[1]), ' | getattr(os, "O_BINARY", 0)')
            message = "os.open() uses text mode on Windows."
            yield TEXT_MODE.at(doc.start(call), message, fix=make_fix(doc, edit, safe=True))
