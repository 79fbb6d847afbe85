"""Variable-length arrays."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from portwright.check.holding import shown
from portwright.check.languages.c import CSource, bare, callee
from portwright.check.languages.c_types import declarators, function_of, types_of
from portwright.check.languages.trees import above, kind, part, text
from portwright.check.rule import Edit, Fix, Rule, Spot, checks, unsafe

if TYPE_CHECKING:
    from tree_sitter import Node

ARRAY = Rule(
    "variable-length-array",
    "An array's length is not a constant.",
    "cl has no such arrays, in C or C++. In C, a `const` variable is not a constant either.",
    "Use std::vector in C++, and malloc or alloca in C.",
    "build",
    msvc_only=True,
    probed_for=True,
)
_CANDIDATE = re.compile(
    rb"[\n;{][ \t]*+(?!return|else|delete)(?:[\w:<>]++[ \t*]++)++"  # the type
    rb"(?:\w++(?:\[\w*\])*,\s*\**)*+(\w++)\s*+(?:\[\w+\])*\[[^\]\n]*[a-z][^\]\n]*\]"
)
_ALLOCA = "#ifdef _WIN32\n#include <malloc.h>\n#else\n#include <alloca.h>\n#endif"
_LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")


def _varies(doc: CSource, node: Node | None, depth: int = 0) -> bool:
    """Whether an expression is known not to be a constant."""
    if not (node := bare(node, casts=True)) or depth > 8:
        return False
    if node.type in ("binary_expression", "conditional_expression", "unary_expression"):
        return any(_varies(doc, child, depth + 1) for child in node.named_children)
    if node.type == "call_expression":
        receiver = part(part(node, "function"), "argument")
        found = types_of(doc).of(receiver)
        is_array = found and found.name.startswith("array")
        return callee(node) == "strlen" or bool(not is_array and _varies(doc, receiver, depth + 1))
    if node.type in ("field_expression", "subscript_expression", "pointer_expression"):
        return "->" in text(node) or _varies(doc, part(node, "argument"), depth + 1)
    if node.type != "identifier":
        return False
    pair = types_of(doc).look_up(node)
    if not pair or (doc.is_cxx and function_of(pair[0]) != function_of(node)):
        # Of other names from outside the function, a template's parameter may hide any.
        is_field = pair and pair[0].type == "field_declaration"
        member = text(pair[0]) if pair and is_field else types_of(doc).own_member(node)
        return bool(member and text(node).islower() and not re.search("static|const", member))
    declaration, declared = pair
    head = doc.source(doc.line_start(declaration.start_byte), declaration.end_byte)
    words = re.findall(r"\w+", head.partition("=")[0])
    if "constexpr" in words or text(node) in doc.defines:
        return False
    if "parameter" in declaration.type:
        return kind(declaration.parent) == "parameter_list"
    return not doc.is_cxx or "const" not in words or _varies(doc, declared.value, depth + 1)


def _mend(doc: CSource, declaration: Node, array: Node) -> Fix | None:
    declared = declarators(declaration)
    name, size = declared[0].name, text(part(array, "size"))
    if declared[1:] or declared[0].value or not name or part(array, "declarator") != name:
        return None
    if (
        kind(array.parent) == "array_declarator"
        or doc.in_macro(array.start_byte)
        or doc.is_fragment
    ):
        return None
    uses = [use.parent for use in doc.uses(text(name), declaration.parent) if use != name]
    whole = ("sizeof_expression", "for_range_loop")
    if any(kind(use) in whole or (use and kind(use.parent) == "sizeof_expression") for use in uses):
        return None
    start = declaration.start_byte
    element = doc.source(declaration.start_byte, name.start_byte).strip()
    in_macros = (callee(use.parent) for use in uses if use and use.type == "argument_list")
    if re.search("volatile|register", element) or any(name.isupper() for name in in_macros):
        return None  # such a macro may take its size
    pointer = f"{element}{'' if element.endswith('*') else ' '}*{text(name)}"
    if doc.is_cxx and element != "bool" and not re.search(r"__device__|__global__", doc.text):
        storage = f"{text(name)}_storage"
        includes = doc.including("vector", start)
        if all(kind(use) == "subscript_expression" for use in uses):
            return unsafe(
                *includes,
                Edit(*declaration.byte_range, f"std::vector<{element}> {text(name)}({size});"),
            )
        lines = f"std::vector<{element}> {storage}({size});\n{doc.indent_at(start)}"
        lines += f"auto *{text(name)} = {storage}.data();"
        return unsafe(*includes, Edit(*declaration.byte_range, lines))
    if doc.is_cuda or above(declaration, *_LOOPS):
        return None  # memory from alloca lasts until the function returns
    line = f"{pointer} = ({pointer[: -len(text(name))]})alloca(({size}) * sizeof({element}));"
    return unsafe(doc.after_includes(_ALLOCA, start), Edit(*declaration.byte_range, line))


@checks("c")
def arrays(doc: CSource) -> Iterator[Spot]:
    for match in doc.search(_CANDIDATE):
        array = above(
            doc.node_at(match.end() - 1), "array_declarator", stop=("compound_statement",)
        )
        declaration = above(array, "declaration", stop=("parameter_list", "field_declaration_list"))
        if not array or not declaration or declaration.has_error or not function_of(declaration):
            continue
        if _varies(doc, part(array, "size")):
            message = (
                f"The length of `{match[1].decode()}`, {shown(part(array, 'size'))}, is not a "
                "constant."
            )
            yield ARRAY.at(match.start(1), message, sure=True, fix=_mend(doc, declaration, array))
