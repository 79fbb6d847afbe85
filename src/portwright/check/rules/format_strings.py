"""Format strings that assume that `long` has 64 bits."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource, callee_name, makes_a_string
from portwright.check.languages.c_types import CType, enclosing_function, type_resolver
from portwright.check.languages.trees import (
    arguments,
    field_of,
    find_ancestor,
    find_descendants,
    kind,
    quote_code,
    text,
)
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, safe

if TYPE_CHECKING:
    from tree_sitter import Node


FORMAT_WIDTH = Rule(
    code="format-width",
    summary="A format specifies `long` for a 64-bit argument, or the reverse.",
    detail="On Windows `%ld` prints only half of a `size_t` or `int64_t`. With `scanf`, or the "
    "format unit `l` of `PyArg_ParseTuple`, half of the variable is left unchanged.",
    hint="Use %zu or PRId64, and with Python's functions the format units L, K or n.",
    effect="silent",
)
_WIDE_CONVERSION = re.compile(rb"%[-+ #0-9.*]*(?:ll?|[zjt])[diouxX]")
# `%%`, or a conversion with groups for its flags and width, its length and its letter.
_CONVERSION = re.compile(rb"%(?:%|([-+ #0-9.*']*)(hh?|ll?|[zjtLq]|I64)?(\[\^?.[^]]*\]|[a-zA-Z]))")
# A format unit of Python's C API, or the name or message that ends a format.
_UNIT = re.compile(rb"e[st]#?|O[!&]|[a-zA-Z][#*]?|[:;].*")
_PYTHON_FUNCTIONS = {
    "PyArg_Parse": (1, 2),
    "PyArg_ParseTuple": (1, 2),
    "PyArg_ParseTupleAndKeywords": (2, 4),
    "Py_BuildValue": (0, 1),
    "PyObject_CallFunction": (1, 2),
    "PyObject_CallMethod": (2, 3),
}
"""The index of the format among each function's arguments, and that of the first value."""


def _specifiers(doc: CSource, format_: Node, pattern: re.Pattern[bytes]) -> list[re.Match[bytes]]:
    """Find the specifiers in a format string. Find none if part of it is a macro."""
    has_macro = any(find_descendants(format_, "identifier", "call_expression"))
    # Macros such as PRId64 were replaced before parsing, so the tree does not show them.
    if has_macro or b"PRI" in doc.data[format_.start_byte : format_.end_byte]:
        return []
    return [
        match
        for literal in find_descendants(format_, "string_literal")
        for match in pattern.finditer(doc.data, literal.start_byte + 1, literal.end_byte - 1)
    ]


def _argument_type(doc: CSource, value: Node, *, by_address: bool) -> CType | None:
    found = type_resolver(doc).type_of(value)
    if found and by_address:
        return found._replace(depth=found.depth - 1) if found.depth else None
    return found


def _conversion_fix(
    doc: CSource, conversion: re.Match[bytes], found: CType, *, is_input: bool
) -> Fix | None:
    if found.depth or doc.is_fragment:
        return None
    start, end = conversion.start(2), conversion.end()
    letter = conversion[3].decode()
    if found.width == "long":
        return safe(Edit(start, end, f"l{letter}"))
    if found.width == "size":
        return safe(Edit(start, end, f"z{letter}"))
    if found.name == "long long":
        return safe(Edit(start, end, f"ll{letter}"))
    macro = f"{'SCN' if is_input else 'PRI'}{letter}{'PTR' if found.width == 'pointer' else '64'}"
    if doc.data[end : end + 1] == b'"':  # the string ends here, so it need not be reopened
        edit = Edit(start, end + 1, f'" {macro}')
    else:
        edit = Edit(start, end, f'" {macro} "')
    return safe(*doc.add_include("inttypes.h", start), edit)


def _mismatched_conversions(
    doc: CSource, call: Node, format_: Node, values: Sequence[Node]
) -> Iterator[Diagnostic]:
    is_input = "scanf" in callee_name(call)
    # The conversion of each value. In printf a `*` takes a value, and in scanf it discards one.
    conversions: list[re.Match[bytes] | None] = []
    for match in _specifiers(doc, format_, _CONVERSION):
        stars = (match[1] or b"").count(b"*")
        if match[3] and not (is_input and stars):
            conversions += [None] * stars
            conversions.append(match)
    if len(conversions) != len(values):
        return
    for conversion, value in zip(conversions, values, strict=True):
        if not conversion or not _WIDE_CONVERSION.fullmatch(conversion[0]):
            continue
        found = _argument_type(doc, value, by_address=is_input)
        expects_long = conversion[2] == b"l"
        if found and found.width and (found.width == "long") != expects_long:
            expected, actual = (32, 64) if expects_long else (64, 32)
            message = (
                f"{conversion[0].decode()} expects {expected} bits on Windows, but "
                f"{quote_code(value)} has {actual}."
            )
            fix = _conversion_fix(doc, conversion, found, is_input=is_input)
            diagnostic = FORMAT_WIDTH.at(conversion.start(), message, certain=is_input, fix=fix)
            # Each argument has 64 bits of room, so only a large value is printed wrongly.
            is_message = not makes_a_string(call)
            is_harmless = found.width == "size" or (expects_long and is_message)
            yield diagnostic.as_note(not is_input and is_harmless)


@checks("c")
def printf_and_scanf(doc: CSource) -> Iterator[Diagnostic]:
    """Compare the conversions of any printf-like call with its arguments."""
    visited = set()
    for _, node in doc.matches(_WIDE_CONVERSION):
        literal = node.parent if kind(node) == "string_content" else None
        format_ = find_ancestor(literal, "concatenated_string", stop=("argument_list",)) or literal
        if not format_ or not format_.parent or format_ in visited:
            continue
        visited.add(format_)
        call = format_.parent.parent
        passed = arguments(call)
        if call and format_ in passed:
            values = passed[passed.index(format_) + 1 :]
            yield from _mismatched_conversions(doc, call, format_, values)


def _has_initial_value(doc: CSource, address: Node) -> bool:
    name = field_of(address, "argument")
    pair = type_resolver(doc).look_up(name) if name else None
    return bool(pair and pair[1].value)


def _correct_unit(unit: str, found: CType) -> str:
    if found.width == "long":
        return "k" if unit == "K" else "l"
    if found.name == "Py_ssize_t" and unit == "l":
        return "n"
    return "K" if unit == "k" else "L"


@checks("c")
def python_formats(doc: CSource) -> Iterator[Diagnostic]:
    """Compare the format units of PyArg_ParseTuple and related functions with their arguments."""
    for name, call in doc.calls(_PYTHON_FUNCTIONS):
        format_index, index = _PYTHON_FUNCTIONS[name]
        passed = arguments(call)
        if format_index >= len(passed):
            continue
        is_input = name.startswith("PyArg")
        if re.search(r"sizeof ?\((unsigned )?long\) *[=>]", text(enclosing_function(call))):
            continue  # the function tests the size of `long` first
        for match in _specifiers(doc, passed[format_index], _UNIT):
            unit = match[0].decode()
            if unit[0] in ":;" or index >= len(passed):
                break
            value = passed[index]
            index += len(unit.rstrip("*"))  # `s#` and `O!` take two arguments, and `s*` one
            found = _argument_type(doc, value, by_address=is_input) if unit in "lkLKn" else None
            if not found or not found.width or (found.width == "long") == (unit in "lk"):
                continue
            correct = _correct_unit(unit, found)
            yield FORMAT_WIDTH.at(
                match.start(),
                f"The format unit {unit} of {name}() and {quote_code(value)} differ in size on "
                "Windows.",
                # An initialised unsigned variable works until its value exceeds 32 bits.
                certain=is_input and not (unit == "k" and _has_initial_value(doc, value)),
                fix=safe(Edit(*match.span(), correct)),
                hint=f"Use the format unit {correct}.",
            ).as_note(not is_input and found.width == "size")
