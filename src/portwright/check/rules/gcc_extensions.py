"""GCC extensions that MSVC does not support."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource
from portwright.check.languages.c_types import type_resolver
from portwright.check.languages.trees import kind, text
from portwright.check.rule import Diagnostic, Edit, Rule, checks, safe
from portwright.check.visibility import Visibility

if TYPE_CHECKING:
    from tree_sitter import Node


GCC_EXTENSION = Rule(
    code="gcc-extension",
    summary="The code uses a GCC extension.",
    detail="These include builtins, attributes, inline assembly, `__int128`, `typeof`, statement "
    "expressions, case ranges and arithmetic on `void *`.",
    hint="Wrap it in a macro, with MSVC's equivalent under #ifdef _MSC_VER.",
    effect="build",
    msvc_only=True,
    trusts_feature_tests=True,
)
# A hint for each extension's name. The last pattern leaves out the builtins that MSVC has too.
_HINTS = {
    r"__builtin_popcount\w*": "Use std::popcount, or __popcnt64 of <intrin.h> under _MSC_VER.",
    r"__builtin_c[lt]z\w*": "Use _BitScanReverse64 or _BitScanForward64 under _MSC_VER.",
    r"__builtin_bswap\d+": "Use _byteswap_ulong or a related function under _MSC_VER.",
    r"__builtin_expect": "Under _MSC_VER: #define __builtin_expect(x, y) (x)",
    r"__builtin_unreachable": "Use __assume(0) under _MSC_VER.",
    r"__(sync|atomic)_[a-z_]+": "Use <atomic> or <stdatomic.h>.",
    r"__attribute(__)?": "Use __declspec or #pragma pack under _MSC_VER.",
    r"__asm(__)?|asm": "Use intrinsics: MSVC does not support inline assembly in 64-bit code.",
    r"__u?int128(_t)?": "Use _umul128 or a related function under _MSC_VER.",
    r"__restrict__": "Write __restrict, which both compilers accept.",
    r"__inline__": "Write __inline, which both compilers accept.",
    r"__thread": "Use thread_local, or __declspec(thread).",
    r"__PRETTY_FUNCTION__": "Use __func__, or __FUNCSIG__ under _MSC_VER.",
    r"__builtin_(?!(addressof|bit_cast|offsetof|huge|nan|launder|is_constant|assume_al))\w+"
    r"|typeof|__extension__|_Complex": GCC_EXTENSION.hint,
}
_ANY_EXTENSION = re.compile("|".join(_HINTS))
# `({`, `case 1 ... 3:` and `?:`. Starting with the letter `c`, and not `\b`, is much faster.
_SYNTAX = re.compile(rb"\(\s*+\{|c(?<!\wc)ase\s[^:\n]*\.\.\.|\?\s*+:(?!:)")
_SYNTAX_NAMES = {
    b"(": "statement expressions",
    b"c": "case ranges",
    b"?": "`?:` with no middle operand",
}
_VOID_POINTER = re.compile(rb"void\s*\*\s*(\w+)\s*[=,;)]")


def _extension_uses(doc: CSource, name: str) -> list[Node]:
    if doc.is_cuda and re.match("_*asm|__restrict__|__inline__", name):
        return []  # nvcc accepts these with any host compiler
    uses = list(doc.uses(name))
    if name in ("asm", "typeof"):  # these may also be ordinary identifiers
        keyword = re.compile(rb"\s*(\(|_*volatile)")
        return [use for use in uses if keyword.match(doc.code, use.end_byte, use.end_byte + 12)]
    return uses


@checks("c")
def extension_names(doc: CSource) -> Iterator[Diagnostic]:
    """Report each GCC keyword or builtin once per file, unless a header defines it for MSVC."""
    if doc.is_header:
        doc.facts.update(f"has:{name}" for name in filter(_ANY_EXTENSION.fullmatch, doc.defines))
    # Testing the first letter spares most words the regular expression.
    names = (w for w in doc.words - doc.defines if w[0] in "_at" and _ANY_EXTENSION.fullmatch(w))
    for name in sorted(names):
        uses = _extension_uses(doc, name)
        if not uses:
            continue
        fix = None
        if name in ("__restrict__", "__inline__"):
            fix = safe(*(Edit(*use.byte_range, name.removesuffix("__")) for use in uses))
        visible = (use for use in uses if doc.visibility_at(use.start_byte) == Visibility.VISIBLE)
        count = f", which is used {len(uses)} times here" if len(uses) > 1 else ""
        yield GCC_EXTENSION.at(
            next(visible, uses[0]).start_byte,
            f"MSVC does not support `{name}`{count}.",
            certain="cuda_runtime.h" not in doc.includes and not doc.is_cuda,
            hint=next(hint for pattern, hint in _HINTS.items() if re.fullmatch(pattern, name)),
            fix=fix,
            unless=(f"has:{name}",),
        )


def _is_statement_expression(node: Node | None) -> bool:
    if not node or node.type != "parenthesized_expression" or not node.named_children:
        return False
    block = node.named_children[0]
    return block.type == "compound_statement" and ";" in text(block)


@checks("c")
def extension_syntax(doc: CSource) -> Iterator[Diagnostic]:
    """Report statement expressions, case ranges and `a ?: b`."""
    for match, node in doc.matches(_SYNTAX):
        if "string" in node.type or (
            node.type == "(" and not _is_statement_expression(node.parent)
        ):
            continue
        message = f"MSVC does not support {_SYNTAX_NAMES[match[0][:1]]}."
        hint = "Rewrite it in standard C or C++."
        yield GCC_EXTENSION.at(match.start(), message, certain=True, hint=hint)


@checks("c")
def libstdcxx_headers(doc: CSource) -> Iterator[Diagnostic]:
    """Report includes such as <bits/stdc++.h>."""
    for name, state in doc.includes.items():
        if re.match(r"(bits|ext|parallel|tr1)/", name) and "<" in state.directive.rest:
            message = f"<{name}> is specific to GCC's standard library."
            hint = "Include the standard headers."
            yield GCC_EXTENSION.at(state.directive.start, message, certain=True, hint=hint)


@checks("c")
def void_pointer_arithmetic(doc: CSource) -> Iterator[Diagnostic]:
    """Report additions to a `void *`."""
    for name in {match[1].decode() for match in _VOID_POINTER.finditer(doc.code)}:
        for start in doc.offsets(name):
            if not doc.code.startswith((b"+", b" +"), start + len(name)):
                continue
            node = doc.node_at(start, len(name))
            is_operand = kind(node.parent) in ("binary_expression", "assignment_expression")
            if not is_operand or node.type != "identifier":
                continue
            found = type_resolver(doc).type_of(node)
            if found and found.name == "void" and found.depth == 1:
                message = f"MSVC does not allow arithmetic on `{name}`, which is a `void *`."
                yield GCC_EXTENSION.at(
                    start, message, certain=True, hint="Cast it to char * first."
                )
