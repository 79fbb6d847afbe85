"""Names that Windows' headers define as macros, and names that they do not provide."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource
from portwright.check.languages.c_types import declaration_of
from portwright.check.languages.trees import kind
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, safe, unsafe

if TYPE_CHECKING:
    from tree_sitter import Node


WINDOWS_MACRO = Rule(
    code="windows-macro",
    summary="A name collides with a macro in Windows' headers.",
    detail="`<windows.h>` defines `min`, `max`, `near`, `far`, `small`, `ERROR` and more. With "
    "MSVC, every standard header defines `__in` and `__out`.",
    hint="Define NOMINMAX before <windows.h>. Rename the others.",
    effect="build",
    in_windows_code=True,
)
TRANSITIVE_INCLUDE = Rule(
    code="transitive-include",
    summary="A standard library name is used without its header.",
    detail="GCC's library includes it through other headers, but Microsoft's does not. A "
    "third-party header is assumed to include anything.",
    hint="Include the header.",
    effect="build",
    msvc_only=True,
)
MATH_CONSTANT = Rule(
    code="math-constant",
    summary="A constant such as `M_PI` is used without `_USE_MATH_DEFINES`.",
    detail="These constants are not standard. MSVC defines them only on request, and so does "
    "MinGW under a strict -std option.",
    hint="Define _USE_MATH_DEFINES before every include, or in the build.",
    effect="build",
)
_WINDOWS_H_MACROS = (
    "near",
    "far",
    "small",
    "interface",
    "ERROR",
    "IN",
    "OUT",
    "OPTIONAL",
    "DELETE",
)
# Microsoft's source-code annotation language.
_SAL_MACROS = ("__in", "__out", "__inout", "__reserved", "__deref", "__success")
_WINDOWS_HEADER = re.compile(r"(?i)(windows|winsock2?|ws2tcpip|windef)\.h")
_HEADERS = {
    "algorithm": "max min sort stable_sort find_if transform reverse max_element min_element "
    "lower_bound upper_bound remove_if all_of any_of none_of unique clamp count_if shuffle",
    "numeric": "accumulate iota inner_product partial_sum",
    "functional": "function",
    "iterator": "back_inserter",
    "stdexcept": "runtime_error invalid_argument logic_error",
    "string": "to_string stoi stof stod",
    "array": "array",
}
_HEADER_OF = {name: header for header, names in _HEADERS.items() for name in names.split()}
# The headers that include these in Microsoft's library too.
_ALSO_INCLUDED_BY = {
    "functional": "future|regex",
    "stdexcept": r"[io]*f?stream|sstream|system_error|mutex|thread|regex|future|locale|iomanip",
}
_CONSTANTS = re.compile(r"M_(PI(_[24])?|[12]_PI|2_SQRTPI|E|LOG(2|10)E|LN(2|10)|SQRT(2|1_2))")


def _includes_windows_h(doc: CSource) -> bool:
    return any(map(_WINDOWS_HEADER.fullmatch, doc.includes))


def _undefined_macros(doc: CSource) -> set[str]:
    directives = (state.directive for state in doc.directive_states)
    return {directive.rest for directive in directives if directive.keyword == "undef"}


def _is_qualified_call(doc: CSource, name: Node) -> bool:
    start, end = name.byte_range
    return doc.code[start - 2 : start] == b"::" and doc.code[end : end + 1] == b"("


@checks("c")
def min_and_max(doc: CSource) -> Iterator[Diagnostic]:
    """Report the first call such as `std::min(...)` in a file that gets <windows.h>."""
    if "NOMINMAX" in doc.defines:
        if doc.is_header:
            doc.facts.add("has:NOMINMAX")
        return
    is_direct = _includes_windows_h(doc)
    undefined = _undefined_macros(doc)
    if is_direct and doc.is_header and {"NOMINMAX", "max"}.isdisjoint(doc.defines | undefined):
        doc.facts.add(f"minmax:{doc.name}")
    tokens = doc.tokens({"min", "max"} - undefined)
    call = next((node for _, node in tokens if _is_qualified_call(doc, node)), None)
    if not call:
        return
    # Other code may use the macros, here or in a file that includes this one.
    may_be_used = doc.is_header or re.search(rb"[^:.>\w]m(in|ax) *\(", doc.code)
    edit = doc.insert_at_top("#ifndef NOMINMAX\n#define NOMINMAX\n#endif")
    diagnostic = WINDOWS_MACRO.at(
        call.start_byte,
        f"<windows.h> defines `{doc.source(*call.byte_range)}` as a macro, which breaks this call.",
        certain=is_direct,
        fix=Fix((edit,), safe=not may_be_used),
        hint="Define NOMINMAX before <windows.h>.",
        unless=("has:NOMINMAX",),
    )
    if is_direct:
        yield diagnostic
        return
    for header in doc.includes:
        if "." in header:
            yield diagnostic.with_condition(f"minmax:{header.rpartition('/')[2]}")


def _rename_fix(doc: CSource, name: str, uses: Sequence[Node]) -> Fix | None:
    """Append an underscore to a name that is private to this file."""
    is_field = any(use.type == "field_identifier" for use in uses)
    if doc.is_header or is_field or f"{name}_" in doc.words:
        return None
    return unsafe(*(Edit(*use.byte_range, f"{name}_") for use in uses))


@checks("c")
def reserved_names(doc: CSource) -> Iterator[Diagnostic]:
    """Report declarations of names such as `near`, `ERROR` and `__out`."""
    names = doc.words.intersection(_SAL_MACROS)
    if _includes_windows_h(doc):
        names |= doc.words.intersection(_WINDOWS_H_MACROS)
    if "WIN32_LEAN_AND_MEAN" in doc.defines:
        names -= {"small", "interface"}
    if not names:
        return
    for name in sorted(names - _undefined_macros(doc) - doc.defines):
        uses = list(doc.uses(name))
        declared = (use for use in uses if kind(use.parent) == "enumerator" or declaration_of(use))
        first = next(declared, None)
        # In `HANDLE file OPTIONAL`, it is Windows' macro that is meant.
        if first and not (first.parent and first.parent.has_error):
            yield WINDOWS_MACRO.at(
                first.start_byte,
                f"`{name}` is a macro in Windows' headers.",
                certain=True,
                fix=_rename_fix(doc, name, uses),
                hint="Rename it.",
                msvc_only=name in _SAL_MACROS,
            )


@checks("c")
def math_constants(doc: CSource) -> Iterator[Diagnostic]:
    """Report one use of M_PI or a related constant in each file."""
    if doc.is_header:
        for name in doc.defines:
            if name == "_USE_MATH_DEFINES" or _CONSTANTS.fullmatch(name):
                doc.facts.add(f"has:{name}")
    if "_USE_MATH_DEFINES" in doc.defines:
        return
    names = [w for w in doc.words - doc.defines if w[:2] == "M_" and _CONSTANTS.fullmatch(w)]
    for name, node in [*doc.tokens(names)][:1]:
        edit = doc.insert_at_top("#ifndef _USE_MATH_DEFINES\n#define _USE_MATH_DEFINES\n#endif")
        yield MATH_CONSTANT.at(
            node.start_byte,
            f"`{name}` is not defined on Windows unless _USE_MATH_DEFINES is.",
            # In a header the macro may come too late, after another file's <math.h>.
            fix=None if doc.is_header else safe(edit),
            unless=("has:_USE_MATH_DEFINES", f"has:{name}"),
        ).as_note(doc.is_header)


@checks("c")
def transitive_includes(doc: CSource) -> Iterator[Diagnostic]:
    """Report names such as `std::max` whose header the file does not get."""
    if not doc.is_cxx or not doc.includes or doc.is_fragment:
        return
    prefix = b"std::"
    needed: dict[str, tuple[str, int]] = {}
    for name in sorted(doc.words.intersection(_HEADER_OF)):
        start = next((s for s in doc.offsets(name) if doc.code.endswith(prefix, 0, s)), None)
        if start and "identifier" in doc.node_at(start).type:
            needed.setdefault(_HEADER_OF[name], (name, start))
    for header, (name, start) in needed.items():
        providers = re.compile(f"{header}|{_ALSO_INCLUDED_BY.get(header, header)}")
        if not doc.project.has_header(doc.path, providers):
            yield TRANSITIVE_INCLUDE.at(
                start - len(prefix),
                f"std::{name} is used without <{header}>.",
                fix=safe(*doc.add_include(header, start)),
                hint=f"Include <{header}>.",
            ).as_note()
