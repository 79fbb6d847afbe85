"""Uses of C's `long` in Cython, and in Python's `struct` and `array` modules."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from portwright.check.languages.cython import CAST
from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_conditions import dotted_name, string_value
from portwright.check.languages.python_edits import make_fix, replace_node
from portwright.check.long_dataflow import content_by_name
from portwright.check.rule import Diagnostic, checks
from portwright.check.rules.long_types import (
    LONG_ELEMENT,
    LONG_POINTER,
    LONG_REMEDIES,
    LONG_SERIALIZED,
)

_LONG = re.compile(r"(const )?((un)?signed )?long( int)?|\w+\.(long|int)_t")
# The element type of a buffer, `ndarray[long, ndim=1]`, or of a memoryview, `long[:]`.
_ARRAY = re.compile(r"[\w.]*ndarray\[([\w. ]+).*|([^[]*)\[[^:]*:.*\]")
_SIZE_EXPRESSION = re.compile(r"\blen\(|\.(shape|size|nbytes|strides)\b")
_STRUCT_FUNCTIONS = ("pack", "unpack", "pack_into", "unpack_from", "Struct", "iter_unpack")
# With a byte order prefix, `l` has a standard size of four bytes everywhere.
_NATIVE_LONG_FORMAT = re.compile(r"@?[^=<>!]*[lL].*")
_DTYPE_LONG = re.compile(rb"""dtype *= *(["']l(ong)?["']|\w+\.(c_)?long\b)""")
_RAW_ARRAY = re.compile(rb"\.(to|from)(file|bytes)\(")


class _TypedName(NamedTuple):
    """A Cython variable or parameter with its C type."""

    name: str
    c_type: str
    value: ast.expr | None
    node: ast.AST


def _is_long(c_type: str) -> bool:
    return bool(_LONG.fullmatch(c_type.strip()))


def _typed_names(doc: PythonSource) -> Iterator[_TypedName]:
    """Yield the variables and parameters that have a C type."""
    for node in doc.nodes(ast.AnnAssign):
        if c_type := string_value(node.annotation):
            yield _TypedName(dotted_name(node.target), c_type, node.value, node)
    for parameter in doc.nodes(ast.arg):
        if c_type := string_value(parameter.annotation):
            yield _TypedName(parameter.arg, c_type, None, parameter)


def _is_long_array(c_type: str, value: ast.expr | None) -> bool:
    array = _ARRAY.fullmatch(c_type)
    if not array or not _is_long(array[1] or array[2]) or ".long_t" in c_type:
        return False
    is_created_as_long = value and re.search(r"long\b", ast.unparse(value))
    return not is_created_as_long


@checks("cython")
def cython_declarations(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report arrays of `long`, and `long` variables that hold a size or an address."""
    for name, c_type, value, node in _typed_names(doc):
        if doc.is_extern(node):
            continue
        if _is_long_array(c_type, value):
            message = (
                f"`{name}` is an array of `long`, which is int32 on Windows and int64 on Linux."
            )
            makes_longs = _DTYPE_LONG.search(doc.data)
            yield LONG_ELEMENT.at(doc.start(node), message, effect="run").as_note(makes_longs)
        elif _is_long(c_type):
            is_size = _SIZE_EXPRESSION.search(ast.unparse(value or node))
            # One axis of an array seldom has two billion elements.
            is_whole = is_size and is_size[1] in ("size", "nbytes")
            content = "size" if is_size else content_by_name(name)
            if content:
                remedy = LONG_REMEDIES[content]
                message = f"`{name}` {remedy.description}, but `long` has 32 bits on Windows."
                yield remedy.rule.at(doc.start(node), message).as_note(not is_whole)


@checks("cython")
def cython_pointer_casts(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report `<long>pointer`. See `languages.cython` for how casts and `&` are parsed."""
    pointers = {each.name for each in _typed_names(doc) if "*" in each.c_type}
    for product in doc.nodes(ast.BinOp):
        cast = product.left.right if isinstance(product.left, ast.BinOp) else product.left
        if not isinstance(cast, ast.Subscript) or dotted_name(cast) != CAST:
            continue
        operand = product.right
        is_address = isinstance(operand, ast.UnaryOp) and isinstance(operand.op, ast.UAdd)
        is_pointer = isinstance(operand, ast.Name) and operand.id in pointers
        if _is_long(string_value(cast.slice) or "") and (is_address or is_pointer):
            message = "This cast holds an address, but `long` has 32 bits on Windows."
            is_printed = dotted_name(doc.receiving_call(product)) == "print"
            yield LONG_POINTER.at(doc.start(product), message, certain=True).as_note(is_printed)


@checks("python", "cython")
def packed_longs(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report the native formats `l` and `L`, unless the code only asks for their size."""
    for call in doc.calls("array.array", *(f"struct.{name}" for name in _STRUCT_FUNCTIONS)):
        layout = string_value(call.args[0]) if call.args else None
        asks_size = getattr(doc.parents[call], "attr", "").endswith("size")
        if layout and not asks_size and _NATIVE_LONG_FORMAT.fullmatch(layout):
            widened = doc.source_of(call.args[0]).replace("l", "q").replace("L", "Q")
            message = f"In {layout!r}, `l` and `L` take 8 bytes on Linux and 4 on Windows."
            fix = make_fix(doc, replace_node(doc, call.args[0], widened), safe=False)
            stays_in_memory = dotted_name(call.func).endswith("array") and not _RAW_ARRAY.search(
                doc.data
            )
            yield LONG_SERIALIZED.at(doc.start(call), message, fix=fix).as_note(stays_in_memory)
