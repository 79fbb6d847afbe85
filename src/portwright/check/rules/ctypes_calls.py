"""Calls through ctypes that pass a 64-bit value as 32 bits."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource
from portwright.check.languages.c_types import Declarator, declaration_of, declarator, type_resolver
from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_conditions import dotted_name
from portwright.check.languages.python_edits import make_fix, replace_node
from portwright.check.languages.trees import field_of
from portwright.check.platform_names import split_words
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks

if TYPE_CHECKING:
    from tree_sitter import Node


CTYPES_TYPES = Rule(
    code="ctypes-types",
    summary="A ctypes call passes a 64-bit value as 32 bits.",
    detail="Without `argtypes` or `restype`, ctypes treats every number as an `int`, and `c_long` "
    "has 32 bits on Windows. If the C function is in the project, its declaration is consulted.",
    hint="Set argtypes and restype, with c_void_p for handles and c_int64 for data.",
    effect="silent",
)
_LOADS_LIBRARY = re.compile(r"(^|\.)(CDLL|PyDLL|LoadLibrary|load_library|_?load_?\w*lib\w*)$")
_WIDER_TYPES = {"c_long": "c_int64", "c_ulong": "c_uint64"}
# Expressions that give an address as a Python integer.
_ADDRESS = re.compile(r"(\.data_ptr|\.ctypes\.data|addressof|\.cuda_stream)$")
_HANDLE_WORDS = {"new", "create", "alloc", "malloc", "handle"}
_MAX_OCCURRENCES = 8


def _record_signature(doc: CSource, name: str, declaration: Node, declared: Declarator) -> None:
    parameters = field_of(declared.function, "parameters")
    if not parameters or declaration.type == "field_declaration":
        return
    types = type_resolver(doc)
    result = types.from_declaration(declaration, declared)
    slots = {"result": result}
    for index, parameter in enumerate(parameters.named_children):
        parameter_name = declarator(field_of(parameter, "declarator"))
        slots[str(index)] = types.from_declaration(parameter, parameter_name)
    doc.facts.add(f"c:{name}")
    if result.depth:
        doc.facts.add(f"c:{name}:pointer")
    for slot, found in slots.items():
        # `c_long` is right inside POINTER(c_long) for a `long *`.
        if found.is_64_bit and found.element != "long":
            doc.facts.add(f"c:{name}:{slot}")


@checks("c")
def record_signatures(doc: CSource) -> Iterable[Diagnostic]:
    """Record which parameters and results have 64 bits, in the functions that ctypes may call."""
    for name in doc.words & doc.project.ctypes_names:
        for start in doc.offsets(name)[:_MAX_OCCURRENCES]:
            if not doc.in_macro(start) and (pair := declaration_of(doc.node_at(start, len(name)))):
                _record_signature(doc, name, *pair)
    return ()


def _ctypes_spelling(doc: PythonSource, name: str) -> tuple[str, str | None]:
    """Return how this file can write a name from ctypes, and the import needed for that."""
    for imported, suffix in ((f"ctypes.{name}", ""), ("ctypes", f".{name}")):
        for alias, origin in doc.imports.items():
            if origin == imported:
                return alias + suffix, None
    return f"ctypes.{name}", "ctypes"


def _long_types(
    doc: PythonSource, function: str, slot: str, declared: ast.AST
) -> Iterator[Diagnostic]:
    """Report `c_long` in one argument type or result type."""
    for node in ast.walk(declared):
        if not isinstance(node, ast.Name | ast.Attribute):
            continue
        name = dotted_name(node).rpartition(".")[2]
        if name not in _WIDER_TYPES:
            continue
        wide, needs = _ctypes_spelling(doc, _WIDER_TYPES[name])
        hint = f"Use {_WIDER_TYPES[name]}, or c_void_p for a handle."
        yield CTYPES_TYPES.at(
            doc.start(node),
            f"{name} has 32 bits on Windows, but {function}() is declared with 64.",
            certain=True,
            fix=make_fix(doc, replace_node(doc, node, wide), safe=True, needs=needs),
            hint=hint,
            only_if=f"c:{function}:{slot}",
        )
        message = (
            f"{name} has 32 bits on Windows, which is correct only if {function}() uses `long`."
        )
        yield CTYPES_TYPES.at(
            doc.start(node), message, hint=hint, unless=(f"c:{function}",)
        ).as_note()


def _declared_types(doc: PythonSource) -> Iterator[Diagnostic]:
    """Record and examine the assignments to `argtypes` and `restype`."""
    for target, values in doc.values.items():
        *owner, attribute = target.split(".")
        if attribute not in ("argtypes", "restype") or not owner:
            continue
        aliased = doc.values.get(".".join(owner), ())  # as in `f = lib.function`
        function = dotted_name(aliased[0]).rpartition(".")[2] if aliased else owner[-1]
        doc.facts.add(f"{attribute}:{function}")
        for value in values:
            if attribute == "restype":
                if dotted_name(value).endswith("c_void_p"):
                    doc.facts.add(f"handle:{function}")
                yield from _long_types(doc, function, "result", value)
            for index, item in enumerate(getattr(value, "elts", ())):
                yield from _long_types(doc, function, str(index), item)


def _set_restype_fix(doc: PythonSource, call: ast.Call) -> Fix | None:
    statement = doc.statement_of(call)
    start = doc.line_start(doc.start(statement))
    indent = doc.indent_at(start)
    if start + len(indent) != doc.start(statement) or doc.source_of(statement).startswith("elif"):
        return None  # no line can be inserted before it
    pointer, needs = _ctypes_spelling(doc, "c_void_p")
    line = f"{indent}{doc.source_of(call.func)}.restype = {pointer}\n"
    return make_fix(doc, Edit.insert(start, line), safe=False, needs=needs)


def foreign_calls(doc: PythonSource) -> dict[ast.Call, str]:
    """Map each call of a function in a loaded library to the function's name."""
    libraries = {
        name
        for name, values in doc.values.items()
        if any(isinstance(v, ast.Call) and _LOADS_LIBRARY.search(dotted_name(v)) for v in values)
    }
    if not libraries:
        return {}
    return {
        call: call.func.attr
        for call in doc.nodes(ast.Call)
        if isinstance(call.func, ast.Attribute)
        and not isinstance(call.func.value, ast.Call)
        and dotted_name(call.func.value) in libraries
    }


def _untyped_address(doc: PythonSource, value: ast.expr, function: str) -> Diagnostic:
    pointer, needs = _ctypes_spelling(doc, "c_void_p")
    edit = replace_node(doc, value, f"{pointer}({doc.source_of(value)})")
    return CTYPES_TYPES.at(
        doc.start(value),
        f"{function}() has no argtypes, so this address is passed as an `int`.",
        certain=True,
        fix=make_fix(doc, edit, safe=False, needs=needs),
        unless=(f"argtypes:{function}", "argtypes:*"),
    )


def _untyped_result(
    doc: PythonSource, call: ast.Call, name: str, *, is_passed_back: bool
) -> Iterator[Diagnostic]:
    """Report a result with no restype: by its C declaration, or else if it looks like a handle."""
    has_restype = (f"restype:{name}", "restype:*")
    fix = _set_restype_fix(doc, call)
    message = f"{name}() has no restype, so its 64-bit result is truncated to an `int`."
    diagnostic = CTYPES_TYPES.at(doc.start(call), message, certain=True, unless=has_restype)
    yield diagnostic.with_fix(fix).with_condition(f"c:{name}:pointer")
    yield diagnostic.with_condition(f"c:{name}:result")
    words = split_words(name) + split_words(dotted_name(doc.target_of(call)))
    if is_passed_back and _HANDLE_WORDS.intersection(words):
        message = (
            f"{name}() has no restype, so any handle that it returns is truncated to an `int`."
        )
        yield CTYPES_TYPES.at(doc.start(call), message, fix=fix, unless=(*has_restype, f"c:{name}"))


@checks("python")
def ctypes_calls(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report `c_long`, and addresses that are passed or returned with no declared type."""
    if b"ctypes" not in doc.data:
        return
    yield from _declared_types(doc)
    if b"getattr(" in doc.data and b".argtypes" in doc.data:
        doc.facts.update(("argtypes:*", "restype:*"))  # they are set from a table
    calls = foreign_calls(doc)
    for call, name in calls.items():
        passed_back = []
        for use in doc.value_uses(call):
            receiver = doc.receiving_call(use)
            if receiver and receiver in calls:
                passed_back.append((use, calls[receiver]))
        if not isinstance(doc.parents[call], ast.Expr):
            yield from _untyped_result(doc, call, name, is_passed_back=bool(passed_back))
        for use, function in passed_back:
            yield _untyped_address(doc, use, function).with_condition(f"handle:{name}")
        for value in call.args:
            if _ADDRESS.search(dotted_name(value)):
                yield _untyped_address(doc, value, name)
    for call in doc.calls_named("data_as"):
        if re.search(r"\bc_u?long\b", ast.unparse(call)):
            message = "The array is passed as `long`, which has 32 bits on Windows."
            yield CTYPES_TYPES.at(doc.start(call), message, hint="Use c_int64 for int64.")
