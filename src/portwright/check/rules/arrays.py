"""Variable-length arrays."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from portwright.check.languages.c import CSource, callee_name, unwrap
from portwright.check.languages.c_types import declarators, enclosing_function, type_resolver
from portwright.check.languages.trees import field_of, find_ancestor, kind, quote_code, text
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, unsafe

if TYPE_CHECKING:
    from tree_sitter import Node


VARIABLE_LENGTH_ARRAY = Rule(
    code="variable-length-array",
    summary="An array's length is not a constant.",
    detail="MSVC does not support variable-length arrays, in C or C++. In C, a `const` variable "
    "is not a constant either.",
    hint="Use std::vector in C++, and malloc or alloca in C.",
    effect="build",
    msvc_only=True,
    trusts_feature_tests=True,
)
# A declaration of an array whose length has a lower-case letter, and so may be a variable.
_CANDIDATE = re.compile(
    rb"[\n;{][ \t]*+(?!return|else|delete)(?:[\w:<>]++[ \t*]++)++"  # the type
    rb"(?:\w++(?:\[\w*\])*,\s*\**)*+(\w++)\s*+(?:\[\w+\])*\[[^\]\n]*[a-z][^\]\n]*\]"
)
_ALLOCA = "#ifdef _WIN32\n#include <malloc.h>\n#else\n#include <alloca.h>\n#endif"
_LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")
_MAX_DEPTH = 8


def _name_is_variable(doc: CSource, name: Node, depth: int) -> bool:
    types = type_resolver(doc)
    pair = types.look_up(name)
    if not pair or (doc.is_cxx and enclosing_function(pair[0]) != enclosing_function(name)):
        # Outside the function only members count: a template parameter may shadow anything else.
        is_field = pair and pair[0].type == "field_declaration"
        member = text(pair[0]) if pair and is_field else types.member_type(name)
        return bool(member and text(name).islower() and not re.search("static|const", member))
    declaration, declared = pair
    head = doc.source(doc.line_start(declaration.start_byte), declaration.end_byte)
    words = re.findall(r"\w+", head.partition("=")[0])
    if "constexpr" in words or text(name) in doc.defines:
        return False
    if "parameter" in declaration.type:
        return kind(declaration.parent) == "parameter_list"  # as opposed to a template's
    return not doc.is_cxx or "const" not in words or _is_variable(doc, declared.value, depth + 1)


def _is_variable(doc: CSource, node: Node | None, depth: int = 0) -> bool:
    """Return whether an expression is known not to be a constant."""
    node = unwrap(node, casts=True)
    if not node or depth > _MAX_DEPTH:
        return False
    if node.type in ("binary_expression", "conditional_expression", "unary_expression"):
        return any(_is_variable(doc, child, depth + 1) for child in node.named_children)
    if node.type == "call_expression":
        receiver = field_of(field_of(node, "function"), "argument")
        found = type_resolver(doc).type_of(receiver)
        is_std_array = found is not None and found.name.startswith("array")  # size() is constexpr
        if callee_name(node) == "strlen":
            return True
        return not is_std_array and _is_variable(doc, receiver, depth + 1)
    if node.type in ("field_expression", "subscript_expression", "pointer_expression"):
        return "->" in text(node) or _is_variable(doc, field_of(node, "argument"), depth + 1)
    return node.type == "identifier" and _name_is_variable(doc, node, depth)


def _needs_array_type(use: Node | None) -> bool:
    """Return whether an expression would change its meaning if the array became a pointer."""
    if not use:
        return False
    if use.type == "argument_list":
        return callee_name(use.parent).isupper()  # a macro may take its size
    is_sized = "sizeof_expression" in (use.type, kind(use.parent))
    return is_sized or use.type == "for_range_loop"


def _array_fix(doc: CSource, declaration: Node, array: Node) -> Fix | None:
    """Replace a simple one-dimensional array with a std::vector or a call of alloca."""
    declared, *others = declarators(declaration)
    node = declared.name
    if others or declared.value or not node or field_of(array, "declarator") != node:
        return None
    if (
        kind(array.parent) == "array_declarator"
        or doc.in_macro(array.start_byte)
        or doc.is_fragment
    ):
        return None
    name = text(node)
    size = text(field_of(array, "size"))
    start = declaration.start_byte
    element = doc.source(start, node.start_byte).strip()
    uses = [use.parent for use in doc.uses(name, declaration.parent) if use != node]
    if re.search("volatile|register", element) or any(map(_needs_array_type, uses)):
        return None
    # std::vector<bool> has no data(), and device code has no std::vector.
    if doc.is_cxx and element != "bool" and not re.search(r"__device__|__global__", doc.text):
        if all(kind(use) == "subscript_expression" for use in uses):
            code = f"std::vector<{element}> {name}({size});"
        else:
            code = f"std::vector<{element}> {name}_storage({size});\n"
            code += f"{doc.indent_at(start)}auto *{name} = {name}_storage.data();"
        return unsafe(*doc.add_include("vector", start), Edit(*declaration.byte_range, code))
    if doc.is_cuda or find_ancestor(declaration, *_LOOPS):
        return None  # memory from alloca lasts until the function returns
    pointer = f"{element}*" if element.endswith("*") else f"{element} *"
    code = f"{pointer}{name} = ({pointer})alloca(({size}) * sizeof({element}));"
    return unsafe(doc.insert_after_includes(_ALLOCA, start), Edit(*declaration.byte_range, code))


@checks("c")
def variable_length_arrays(doc: CSource) -> Iterator[Diagnostic]:
    """Report local arrays whose length is a variable."""
    for match in doc.search(_CANDIDATE):
        bracket = doc.node_at(match.end() - 1)
        array = find_ancestor(bracket, "array_declarator", stop=("compound_statement",))
        stop = ("parameter_list", "field_declaration_list")
        declaration = find_ancestor(array, "declaration", stop=stop)
        if not array or not declaration or declaration.has_error:
            continue
        size = field_of(array, "size")
        if enclosing_function(declaration) and _is_variable(doc, size):
            message = f"The length of `{match[1].decode()}`, {quote_code(size)}, is not a constant."
            fix = _array_fix(doc, declaration, array)
            yield VARIABLE_LENGTH_ARRAY.at(match.start(1), message, certain=True, fix=fix)
