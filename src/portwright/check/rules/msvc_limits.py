"""Standard or nearly standard code that MSVC's compiler or preprocessor rejects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource, callee_name
from portwright.check.languages.c_directives import DEFINITION, OPENING, is_compiled
from portwright.check.languages.c_types import enclosing_function, type_resolver
from portwright.check.languages.trees import (
    arguments,
    field_of,
    find_ancestor,
    kind,
    quote_code,
    text,
)
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, unsafe
from portwright.check.visibility import Visibility

if TYPE_CHECKING:
    from tree_sitter import Node


MSVC_REJECTS = Rule(
    code="msvc-rejects",
    summary="MSVC rejects code that is standard, or nearly so.",
    detail="Before C++20 it does not accept `and`, `or` and `not`. It rejects dividing a constant "
    "by zero, and in CUDA device code it has no `pow` for mixed types.",
    hint="Rewrite it in a form that MSVC accepts.",
    effect="build",
    msvc_only=True,
)
OLD_PREPROCESSOR = Rule(
    code="old-preprocessor",
    summary="The code needs a conforming preprocessor.",
    detail="Without /Zc:preprocessor, MSVC does not allow directives inside a macro's arguments. "
    "It also evaluates a `defined` that comes from a macro differently, and does not support "
    "named variadic parameters.",
    hint="Move the condition outside the macro.",
    effect="build",
    msvc_only=True,
)
_OPERATORS = {"and": "&&", "or": "||", "not": "!", "xor": "^", "not_eq": "!="}
_DIVISION_BY_ZERO = re.compile(rb"/\s*0\.0*[fF]?(?![\w.])")
_MACRO_NAME = re.compile(r"[A-Z]+_[A-Z_0-9]+|assert")


def _is_operator(token: Node) -> bool:
    statement = find_ancestor(
        token, "compound_statement", "expression_statement", "condition_clause"
    )
    return not token.is_named and statement is not None and not statement.has_error


@checks("c")
def alternative_operators(doc: CSource) -> Iterator[Diagnostic]:
    """Report `and`, `or` and `not` in C++, once per file."""
    if not doc.is_cxx or "iso646.h" in doc.includes or "ciso646" in doc.includes:
        return
    tokens = [token for _, token in doc.tokens(_OPERATORS) if _is_operator(token)]
    if not tokens:
        return
    tokens.sort(key=lambda token: token.start_byte)
    edits = tuple(Edit(*token.byte_range, _OPERATORS[token.type]) for token in tokens)
    # `and&x` would become `&&&x`.
    would_merge = any(doc.data[token.end_byte] in b"&|=" for token in tokens)
    yield MSVC_REJECTS.at(
        tokens[0].start_byte,
        f"MSVC accepts `{tokens[0].type}` as an operator only with /permissive- or C++20.",
        certain=True,
        fix=Fix(edits, safe=not would_merge),
        hint="Write &&, || and !.",
        unless=("conforming",),
    )


def _math_constant_for(quotient: Node) -> str:
    dividend = text(field_of(quotient, "left"))
    if re.fullmatch(r"-?[0.]+[fF]?", dividend):
        value = "NAN"
    else:
        value = "-INFINITY" if dividend.startswith("-") else "INFINITY"
    is_float = text(quotient)[-1] in "fF"
    return value if is_float else f"(double){value}"


@checks("c")
def division_by_zero(doc: CSource) -> Iterator[Diagnostic]:
    """Report `0.0 / 0.0` and `1.0 / 0.0`, which are written to get NaN and infinity."""
    for _, slash in doc.matches(_DIVISION_BY_ZERO):
        quotient = slash.parent
        if not quotient or quotient.type != "binary_expression":
            continue
        if kind(field_of(quotient, "left")) == "number_literal":
            value = _math_constant_for(quotient)
            include = doc.add_include("math.h", slash.start_byte)
            yield MSVC_REJECTS.at(
                quotient.start_byte,
                f"MSVC rejects the constant {quote_code(quotient)}.",
                certain=True,
                fix=unsafe(*include, Edit(*quotient.byte_range, value)),
                hint=f"Write {value}.",
            )


@checks("c")
def mixed_types_in_device_math(doc: CSource) -> Iterator[Diagnostic]:
    """Report calls such as `pow(float, double)` in CUDA device code."""
    if not doc.is_cuda:
        return
    for name, call in doc.calls(("pow", "fmod", "atan2")):
        types = filter(None, map(type_resolver(doc).type_of, arguments(call)))
        signature = text(enclosing_function(call)).partition("{")[0]
        on_device = re.search("__(device|global)__", signature)
        if on_device and {each.name for each in types} == {"float", "double"}:
            message = f"With MSVC, device code has no {name}() for a float and a double."
            hint = "Give both arguments the same type."
            yield MSVC_REJECTS.at(call.start_byte, message, certain=True, hint=hint)


@checks("c")
def macro_definitions(doc: CSource) -> Iterator[Diagnostic]:
    """Report named variadic parameters, and macros that expand to `defined`."""
    for state in filter(is_compiled, doc.directive_states):
        start, _, keyword, rest = state.directive
        parts = DEFINITION.match(rest) if keyword == "define" else None
        if not parts:
            continue
        if re.search(r"\w\s*\.\.\.", parts["parameters"] or ""):
            message = f"MSVC does not support the named variadic parameter of {parts['name']}."
            yield OLD_PREPROCESSOR.at(start, message, certain=True, hint="Use ... and __VA_ARGS__.")
        elif re.match(r"[!( ]*defined\b", parts["body"]):
            yield OLD_PREPROCESSOR.at(
                start,
                f"MSVC misreads the `defined` in {parts['name']} when the macro is tested.",
                effect="silent",
                hint="Define it as 1 or 0 under an #if.",
                unless=("conforming",),
            ).as_note()


def _enclosing_macro_call(doc: CSource, offset: int) -> str | None:
    """Return the name of the innermost macro whose arguments contain an offset."""
    node = doc.root.descendant_for_byte_range(offset, offset + 1)
    argument_list = node if kind(node) == "argument_list" else find_ancestor(node, "argument_list")
    while argument_list:
        name = callee_name(argument_list.parent)
        # After code that it cannot read, the parser may take a closed list to be open.
        before = doc.code[argument_list.start_byte : offset]
        is_open = before.count(b"(") > before.count(b")")
        if is_open and (name in doc.project.function_macros or _MACRO_NAME.fullmatch(name)):
            return name
        argument_list = find_ancestor(argument_list, "argument_list")
    return None


@checks("c")
def directives_in_macro_arguments(doc: CSource) -> Iterator[Diagnostic]:
    """Report an #if inside the arguments of a macro."""
    for state in doc.directive_states:
        start, _, keyword, _ = state.directive
        # Most directives follow no code, and ruling those out saves parsing the file.
        if keyword not in OPENING or not doc.code[max(0, start - 200) : start].strip():
            continue
        if doc.visibility_at(start) > Visibility.FEATURE_TESTED:
            continue
        if name := _enclosing_macro_call(doc, start):
            message = f"MSVC does not allow #{keyword} inside the arguments of {name}."
            yield OLD_PREPROCESSOR.at(start, message, certain=True, unless=("conforming",))
