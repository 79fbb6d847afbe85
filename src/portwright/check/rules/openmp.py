"""OpenMP features that MSVC's /openmp does not support."""

from __future__ import annotations

import re
from collections.abc import Iterator

from portwright.check.languages.c import CSource, unwrap
from portwright.check.languages.c_directives import is_compiled
from portwright.check.languages.c_types import declarators, type_resolver
from portwright.check.languages.trees import field_of, kind, text
from portwright.check.rule import Diagnostic, Edit, Rule, checks, unsafe

OPENMP_VERSION = Rule(
    code="openmp-version",
    summary="The code needs a newer OpenMP than 2.0.",
    detail="MSVC's /openmp requires a signed loop index, and does not support tasks, `simd`, or "
    "`min` and `max` reductions.",
    hint="Use a signed index such as ptrdiff_t, or compile with /openmp:llvm.",
    effect="build",
    msvc_only=True,
)
_NEWER_CLAUSE = re.compile(
    r"\b(simd|task\w*|target|collapse|declare|atomic\s+(read|write|capture))\b|\(\s*m(in|ax)\s*:"
)
_FOR = re.compile(rb"\s*for\b")


def _parallel_loop(doc: CSource, pragma_start: int, keyword_at: int) -> Iterator[Diagnostic]:
    loop = doc.node_at(keyword_at).parent
    if kind(loop) == "for_range_loop" or "!=" in text(field_of(loop, "condition")):
        message = "OpenMP 2.0 supports only loops that count up or down to a bound."
        hint = "Count with a signed index and `<`."
        yield OPENMP_VERSION.at(keyword_at, message, certain=True, hint=hint)
    initializer = field_of(loop, "initializer")
    if initializer and initializer.type == "declaration":
        index = declarators(initializer)[0].name
        type_node = field_of(initializer, "type")
    else:
        index = field_of(unwrap(initializer), "left")
        type_node = None
    found = type_resolver(doc).type_of(index)
    if not index or not found or not found.unsigned or found.depth:
        return
    fix = None
    # std::min and std::max need both arguments to keep the same type.
    if type_node and not re.search(r"std::m(in|ax)\(", text(loop)):
        include = doc.add_include("stddef.h", pragma_start)
        fix = unsafe(*include, Edit(*type_node.byte_range, "ptrdiff_t"))
    message = f"The index `{text(index)}` of this parallel loop is unsigned."
    yield OPENMP_VERSION.at(
        index.start_byte, message, certain=True, fix=fix, unless=("openmp:llvm",)
    )


@checks("c")
def openmp_pragmas(doc: CSource) -> Iterator[Diagnostic]:
    """Report clauses and loop forms that came after OpenMP 2.0."""
    for state in filter(is_compiled, doc.directive_states):
        start, end, keyword, rest = state.directive
        if keyword != "pragma" or not rest.startswith("omp "):
            continue
        if clause := _NEWER_CLAUSE.search(rest):
            message = f"OpenMP 2.0 does not support `{clause[0].strip('(: ')}`."
            hint = "Compile with /openmp:llvm."
            yield OPENMP_VERSION.at(start, message, hint=hint, unless=("openmp:llvm",))
        elif re.search(r"\bfor\b", rest) and (loop := _FOR.match(doc.code, end)):
            yield from _parallel_loop(doc, start, loop.end() - 1)
