"""Constants and library functions that use `long` implicitly."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource, callee_name, receiving_call, unwrap
from portwright.check.languages.c_types import (
    CType,
    destination_type,
    enclosing_function,
    integer_value,
    type_resolver,
    with_parentheses,
)
from portwright.check.languages.trees import (
    arguments,
    field_of,
    find_descendants,
    kind,
    nth_argument,
    operator_of,
    quote_code,
    text,
)
from portwright.check.long_dataflow import LongEvidence, is_small, value_evidence
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, safe
from portwright.check.rules.long_types import LONG_OVERFLOW, retype_fix

if TYPE_CHECKING:
    from tree_sitter import Node


LONG_CONVERSION = Rule(
    code="long-conversion",
    summary="A 64-bit value passes through a function that takes or returns `long`.",
    detail="Functions such as `PyLong_FromLong`, `strtol` and `__builtin_clzl` work on 32 bits on "
    "Windows.",
    hint="Call the function's `long long` variant.",
    effect="silent",
)
FILE_OFFSET = Rule(
    code="file-offset",
    summary="A file offset has 32 bits.",
    detail="On Windows `ftell`, `fseek`, `lseek` and `off_t` are limited to 2 GB.",
    hint="On Windows use _ftelli64, _fseeki64 and _lseeki64, with int64_t.",
    effect="silent",
)
# Each function with its 64-bit replacement.
_TAKES_LONG = {
    "PyLong_FromLong": "PyLong_FromLongLong",
    "PyInt_FromLong": "PyLong_FromLongLong",
    "PyLong_FromUnsignedLong": "PyLong_FromUnsignedLongLong",
    "labs": "llabs",
    **{f"__builtin_{name}l": f"__builtin_{name}ll" for name in ("clz", "ctz", "popcount", "ffs")},
}
_RETURNS_LONG = {
    "PyLong_AsLong": "PyLong_AsLongLong",
    "PyLong_AsUnsignedLong": "PyLong_AsUnsignedLongLong",
    "PyLong_AsUnsignedLongMask": "PyLong_AsUnsignedLongLongMask",
    "PyLong_AsLongAndOverflow": "PyLong_AsLongLongAndOverflow",
    **{name: name + "l" for name in ("strtol", "strtoul", "atol", "stol", "stoul")},
}
_SEEKING = {"ftell": "_ftelli64", "fseek": "_fseeki64", "lseek": "_lseeki64"}
# An integer with the suffix L or UL. The search is faster with the lookbehind second.
_LONG_CONSTANT = re.compile(rb"[0-9](?<![\w.].)[\da-fA-FxX]*+(?:[uU]?[lL]|[lL][uU])\b")
_SIZE_ASSERTION = re.compile(
    rb"assert\s*\(\s*sizeof\s*\((?:unsigned )?long\)\s*==\s*(8|sizeof\s*\((void|size_t|u?int64))"
)
_WIDE_SHIFT = re.compile(rb"<<\s*\(?(3[2-9]|[45]\d|6[0-3])\b")


def _is_64_bit(found: CType | None) -> bool:
    return found is not None and found.is_64_bit


def _rename_call(call: Node, name: str) -> Edit:
    end = (field_of(call, "function") or call).end_byte
    return Edit(end - len(callee_name(call)), end, name)


def _may_be_small(value: Node | None, evidence: LongEvidence) -> bool:
    """Return whether a value is a mere count, or one that a cast narrows on purpose."""
    is_cast = unwrap(value) != unwrap(value, casts=True)
    return evidence.is_weak and (is_cast or evidence.content == "size")


@checks("c")
def truncated_arguments(doc: CSource) -> Iterator[Diagnostic]:
    """Report 64-bit values that are passed to a function such as PyLong_FromLong."""
    for name, call in doc.calls(_TAKES_LONG):
        value = nth_argument(call, 0)
        evidence = value_evidence(doc, value)
        function = enclosing_function(call)
        checks_range = any(doc.offsets(limit, function) for limit in ("LONG_MAX", "ULONG_MAX"))
        if not evidence or checks_range:
            continue
        is_builtin = name.startswith("__builtin")
        edits = [_rename_call(call, _TAKES_LONG[name])]
        for cast in find_descendants(field_of(unwrap(value), "type"), "sized_type_specifier"):
            if text(cast).count("long") == 1:
                edits.append(Edit.insert(cast.end_byte, " long"))
        yield LONG_CONVERSION.at(
            call.start_byte,
            f"{name}() truncates {quote_code(unwrap(value, casts=True))} to 32 bits on Windows.",
            certain=evidence.certain or (is_builtin and not evidence.by_name),
            # The replacements for these two return another type.
            fix=Fix(tuple(edits), safe=name not in ("PyInt_FromLong", "labs")),
            hint=f"Call {_TAKES_LONG[name]}().",
        ).as_note(evidence.by_name or (_may_be_small(value, evidence) and not is_builtin))


@checks("c")
def truncated_results(doc: CSource) -> Iterator[Diagnostic]:
    """Report results of a function such as strtol that are stored in 64 bits."""
    for name, call in doc.calls(_RETURNS_LONG):
        found = destination_type(doc, call)
        if found and found.is_64_bit:
            target = found.name + " *" * found.depth
            yield LONG_CONVERSION.at(
                call.start_byte,
                f"{name}() returns only 32 bits on Windows, but its result is used as `{target}`.",
                certain=found.width == "pointer",
                fix=safe(_rename_call(call, _RETURNS_LONG[name])),
                hint=f"Call {_RETURNS_LONG[name]}().",
            ).as_note(found.width == "size")


def _constant_value(node: Node | None) -> int | None:
    """Evaluate a product or a left shift of integer literals."""
    node = unwrap(node)
    if kind(node) != "binary_expression":
        return integer_value(node)
    left = _constant_value(field_of(node, "left"))
    right = _constant_value(field_of(node, "right"))
    if left is None or right is None:
        return None
    if operator_of(node) == "*":
        return left * right
    return left << right if operator_of(node) == "<<" and 0 <= right < 64 else None


def _feeds_64_bits(doc: CSource, node: Node) -> bool:
    """Return whether a value becomes part of a 64-bit one, as in `mask = (1UL << n) - 1`."""
    node = with_parentheses(node)
    while node.parent and operator_of(node.parent) in ("+", "-", "&", "|", "^", "~"):
        node = with_parentheses(node.parent)
        if _is_64_bit(type_resolver(doc).type_of(node)):
            return True
    return _is_64_bit(destination_type(doc, node))


def _overflow(doc: CSource, literal: Node) -> tuple[Node, bool] | None:
    """Find the expression in which a `long` constant needs 64 bits, and whether that is certain."""
    is_unsigned = "u" in text(literal).lower()
    limit = 2**32 if is_unsigned else 2**31
    whole = with_parentheses(literal)
    outer = whole.parent
    if outer and is_unsigned and operator_of(outer) == "~":  # `~0UL` leaves the upper half clear
        return (outer, True) if _feeds_64_bits(doc, outer) else None
    while outer and operator_of(outer) in ("*", "<<"):
        is_shift = operator_of(outer) == "<<"
        is_shift_count = is_shift and field_of(outer, "left") != whole
        if is_shift_count or type_resolver(doc).width(outer) != "long":
            return None
        value = _constant_value(outer)
        # `1L * a` only widens, so it is the next operation that may overflow.
        only_widens = not is_shift and integer_value(literal) == 1 and whole == literal
        if value is None and not only_widens:
            if is_shift and re.search(r"(%\s*64|&\s*(63|0x3[fF]))\W*$", text(outer)):
                return outer, True  # the count goes up to 63
            return (outer, False) if _feeds_64_bits(doc, outer) else None
        # A shift into the sign bit, as in `1L << 31`, is accepted.
        if value and (value > limit if is_shift else value >= limit):
            return outer, True
        whole = with_parentheses(outer)
        outer = whole.parent
    return None


def _deduces_type(call: Node) -> bool:
    """Return whether a call looks like a template whose arguments must all have one type."""
    templates = r"std::(min|max|clamp)|(?i:[\w:]*(ceil_?div|div_?up|round_?up))"
    return bool(re.fullmatch(templates, text(field_of(call, "function"))))


@checks("c")
def limits_and_assertions(doc: CSource) -> Iterator[Diagnostic]:
    """Report LONG_MAX used as a 64-bit limit, and assertions that `long` has 64 bits."""
    for name, limit in doc.tokens(("LONG_MAX", "LONG_MIN", "ULONG_MAX")):
        if _is_64_bit(destination_type(doc, limit)):
            wide = name.replace("LONG", "INT64")
            fix = safe(
                *doc.add_include("stdint.h", limit.start_byte), Edit(*limit.byte_range, wide)
            )
            is_cast = (
                kind(with_parentheses(limit).parent) == "cast_expression"
            )  # to compare with it
            message = f"{name} is a 32-bit limit on Windows, but is used as a 64-bit value."
            yield LONG_OVERFLOW.at(limit.start_byte, message, fix=fix, hint=f"Use {wide}.").as_note(
                is_cast
            )
    for match in doc.search(_SIZE_ASSERTION):
        message = "This asserts that `long` has 64 bits."
        yield LONG_OVERFLOW.at(match.start(), message, certain=True, effect="build")


def _widen_constant_fix(doc: CSource, constant: re.Match[bytes]) -> Fix | None:
    if doc.is_fragment:
        return None
    macro = "UINT64_C" if b"u" in constant[0].lower() else "INT64_C"
    digits = constant[0].decode().rstrip("uUlL")
    include = doc.add_include("stdint.h", constant.start())
    return safe(*include, Edit(*constant.span(), f"{macro}({digits})"))


@checks("c")
def long_constants(doc: CSource) -> Iterator[Diagnostic]:
    """Report constants such as `1UL` that overflow, or that break template deduction."""
    types = type_resolver(doc)
    for match, literal in doc.matches(_LONG_CONSTANT):
        if literal.type != "number_literal" or types.width(literal) != "long":
            continue
        if overflow := _overflow(doc, literal):
            expression, certain = overflow
            if re.search(r"sizeof ?\((unsigned )?long\) *[=>]", text(enclosing_function(literal))):
                continue  # the function tests the size of `long` first
            message = f"{quote_code(expression)} is computed in 32 bits on Windows."
            fix = _widen_constant_fix(doc, match)
            yield LONG_OVERFLOW.at(match.start(), message, certain=certain, fix=fix)
        elif doc.is_cxx and (passed := receiving_call(literal)):
            call = passed[0]
            if _deduces_type(call) and any(map(_is_64_bit, map(types.type_of, arguments(call)))):
                yield LONG_OVERFLOW.at(
                    match.start(),
                    f"The arguments of {quote_code(call)} have different types on Windows.",
                    certain=text(call).startswith("std::"),
                    fix=_widen_constant_fix(doc, match),
                    effect="build",
                )


@checks("c")
def shifted_casts(doc: CSource) -> Iterator[Diagnostic]:
    """Report `(long)x << 32` and larger shifts."""
    for _, operator in doc.matches(_WIDE_SHIFT):
        cast = unwrap(field_of(operator.parent, "left"))
        type_node = field_of(field_of(cast, "type"), "type")
        if (
            type_node
            and kind(cast) == "cast_expression"
            and type_resolver(doc).width(cast) == "long"
        ):
            message = f"{quote_code(operator.parent)} is computed in 32 bits on Windows."
            fix = retype_fix(doc, [type_node], "bits", safe=True)
            yield LONG_OVERFLOW.at(type_node.start_byte, message, certain=True, fix=fix)


def _has_small_offset(doc: CSource, call: Node) -> bool:
    offset = nth_argument(call, 1)
    if not offset:
        return False
    found = type_resolver(doc).type_of(offset)
    return is_small(offset) or text(offset).startswith("-") or bool(found and found.name == "int")


def _may_be_far(doc: CSource, name: str, call: Node) -> bool:
    """Return whether a position has 64 bits on Linux, and so is not limited there too."""
    if name == "fseek":
        return _is_64_bit(type_resolver(doc).type_of(unwrap(nth_argument(call, 1), casts=True)))
    kept_as = destination_type(doc, call)
    return bool(kept_as and kept_as.width)


def _redefine_fix(doc: CSource, name: str, call: Node) -> Fix | None:
    """Redefine `ftell` or `fseek` for Windows, after the header that declares it."""
    has_stdio = "stdio.h" in doc.includes or "cstdio" in doc.includes
    if not has_stdio or name == "lseek" or doc.is_header or f"::{name}" in doc.text:
        return None
    lines = f"#ifdef _WIN32\n#undef {name}\n#define {name} {_SEEKING[name]}\n#endif"
    return Fix((doc.insert_after_includes(lines, call.start_byte),), safe=not doc.is_cxx)


@checks("c")
def file_offsets(doc: CSource) -> Iterator[Diagnostic]:
    """Report seeks that may go past 2 GB, and the first `off_t` in a source file."""
    for name, call in doc.calls(_SEEKING):
        is_near = _has_small_offset(doc, call)
        # lseek returns the position, which may be large however small the offset is.
        if name in doc.defines or (
            is_near and not (name == "lseek" and destination_type(doc, call))
        ):
            continue
        yield FILE_OFFSET.at(
            call.start_byte,
            f"{name}() fails beyond 2 GB on Windows.",
            fix=_redefine_fix(doc, name, call),
            hint=f"On Windows use {_SEEKING[name]}(), with int64_t.",
            unless=(f"has:{name}",),
        ).as_note(not _may_be_far(doc, name, call))
    first = next(doc.uses("off_t"), None)
    if first and "off_t" not in doc.defines and not doc.is_header:
        yield FILE_OFFSET.at(
            first.start_byte, "`off_t` has 32 bits on Windows.", unless=("has:off_t",)
        ).as_note()
