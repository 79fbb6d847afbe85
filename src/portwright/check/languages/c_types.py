"""Infer the types of C expressions, from one file and the project's typedefs."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from portwright.check.languages.c import CSource, callee_name, unwrap
from portwright.check.languages.trees import (
    arguments,
    field_of,
    find_ancestor,
    kind,
    nth_argument,
    text,
)

if TYPE_CHECKING:
    from tree_sitter import Node


Width = Literal["pointer", "size", "wide", "long"]
"""The types with 64 bits on Linux: an address, a size, other data, or `long` (32 on Windows)."""

DECLARATIONS = (
    "declaration",
    "parameter_declaration",
    "optional_parameter_declaration",
    "field_declaration",
    "function_definition",
    "type_definition",
    "for_range_loop",
)
_QUALIFIERS = {
    "const",
    "volatile",
    "signed",
    "unsigned",
    "struct",
    "register",
    "static",
    "typename",
}
_WIDTHS: dict[Width, re.Pattern[str]] = {
    "pointer": re.compile(r"(Py_)?u?intptr_t|CUdeviceptr|cuda(Stream|Event)_t"),
    "size": re.compile(r"s?size_t|ptrdiff_t|Py_ssize_t|npy_u?intp|streamsize|streamoff|off64_t"),
    "wide": re.compile(r"(npy_|__)?u?_?int(_least|_fast)?64(_t)?|long long|u?intmax_t|Py_u?hash_t"),
    "long": re.compile(r"long|u_?long|npy_u?long"),
}
# Library functions by their return type, since headers outside the project are not read.
_RETURN_TYPES = {
    "size_t": r"strn?len|size|length|capacity|nbytes|tell[gp]|distance|Py\w+_(GET_SIZE|Size|Length)"
    r"|Py_SIZE|PyArray_(DIM|SIZE|STRIDE|NBYTES)|Py\w+_AsS?[sS]ize_t",
    "int64_t": r"U?INT64_C|numel|strtou?ll|atoll|stou?ll|llabs|PyLong_As\w*LongLong\w*|_ftelli64",
    "void*": r"[mc]alloc|realloc|mmap|dl(sym|open)|data|data_ptr|c_str|PyArray_(DATA|BYTES)"
    r"|Py\w+_Malloc|PyLong_AsVoidPtr|PyCapsule_GetPointer",
    "long": r"ftell|strtou?l|atol|stou?l|labs|sysconf|random|lrand48|l(round|rint)f?"
    r"|Py(Long|Int)_A[sS]_?(Unsigned)?(Long|LONG)(Mask|AndOverflow)?",
}
_KNOWN_FIELDS = {"st_size": "size_t", "ob_size": "size_t"}
_MAX_CANDIDATES = 24
_MAX_TYPEDEF_CHAIN = 12
_MAX_DEPTH = 24


class CType(NamedTuple):
    """A C type, with typedefs resolved and qualifiers removed."""

    name: str
    depth: int = 0
    """How many times it can be dereferenced."""
    unsigned: bool = False
    alias: str | None = None
    """The project's last typedef on the way to `name`."""

    @property
    def element(self) -> Width | None:
        """The width of the base type, ignoring pointers."""
        return _width_of(self.name)

    @property
    def width(self) -> Width | None:
        return "pointer" if self.depth else self.element

    @property
    def is_64_bit(self) -> bool:
        """Whether it has 64 bits on Windows as well as on Linux."""
        return self.width not in (None, "long")


@lru_cache(maxsize=2**12)
def _width_of(name: str) -> Width | None:
    return next((width for width, names in _WIDTHS.items() if names.fullmatch(name)), None)


@lru_cache(maxsize=2**12)
def _returned_by(function: str) -> str | None:
    return next(
        (name for name, names in _RETURN_TYPES.items() if re.fullmatch(names, function)), None
    )


class Declarator(NamedTuple):
    """One name in a declaration, with its pointer depth and its initial value."""

    name: Node | None
    depth: int
    value: Node | None
    function: Node | None
    """Its `function_declarator`, if it declares a function."""


def declarator(node: Node | None) -> Declarator:
    """Unwrap a declarator node, such as `*name[2] = value`."""
    depth = 0
    value = function = None
    while node and node.type.endswith("declarator"):
        if "pointer" in node.type or "array" in node.type:
            depth += 1
        if node.type == "init_declarator":
            value = field_of(node, "value")
        elif node.type.endswith("function_declarator"):
            function = node
        inner = field_of(node, "declarator")
        # The grammar gives these two no field for what they wrap.
        wraps = node.type in ("reference_declarator", "parenthesized_declarator")
        if not inner and wraps and node.named_child_count:
            inner = node.named_children[-1]
        node = inner
    while kind(node) == "qualified_identifier":
        node = field_of(node, "name")
    return Declarator(node, depth, value, function)


def declarators(declaration: Node) -> list[Declarator]:
    """Return everything that a declaration declares."""
    return [declarator(node) for node in declaration.children_by_field_name("declarator")]


def declaration_of(name: Node) -> tuple[Node, Declarator] | None:
    """Return the declaration and the declarator, if this node is a name being declared."""
    node = name
    while (outer := node.parent) and outer.type.endswith(("declarator", "qualified_identifier")):
        node = outer
    if outer and outer.type in DECLARATIONS and node in outer.children_by_field_name("declarator"):
        found = declarator(node)
        return (outer, found) if found.name == name else None
    return None


def enclosing_function(node: Node) -> Node | None:
    return find_ancestor(node, "function_definition")


def integer_value(node: Node | None) -> int | None:
    """Return the value of an integer literal, or None for any other node."""
    digits = text(node).replace("'", "").rstrip("uUlL") if kind(node) == "number_literal" else ""
    try:
        return int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
    except ValueError:
        return None


class TypeResolver:
    """Finds the declarations of names and the types of expressions in one file."""

    def __init__(self, doc: CSource) -> None:
        self._doc = doc
        self._found: dict[tuple[str, int, bool], list[tuple[Node, Declarator]]] = {}

    def from_name(self, spelling: str, depth: int = 0) -> CType:
        """Resolve a type's spelling, following typedefs until the width is known."""
        alias = None
        unsigned = False
        name = ""
        for _ in range(_MAX_TYPEDEF_CHAIN):
            if "<" not in spelling:  # a star may belong to a template argument
                depth += spelling.count("*")
            words = re.findall(r"\w+(?:<.*>)?", re.sub(r"\w+::", "", spelling))
            unsigned |= "unsigned" in words
            words = [word for word in words if word not in _QUALIFIERS] or ["int"]
            name = " ".join(word for word in words if word != "int" or len(words) == 1)
            if _width_of(name) or name not in self._doc.project.typedefs or name == alias:
                break
            alias, spelling = name, self._doc.project.typedefs[name]
        unsigned |= bool(re.match(r"(npy_|Py_)?u|size_t", name))
        return CType(name, depth, unsigned, alias)

    def from_descriptor(self, descriptor: Node | None) -> CType:
        """Resolve the type in a cast, a `sizeof` or a template argument."""
        depth = declarator(field_of(descriptor, "declarator")).depth
        return self.from_name(text(field_of(descriptor, "type") or descriptor), depth)

    def from_declaration(self, declaration: Node, found: Declarator) -> CType:
        """Resolve the type of one name in a declaration."""
        return self.from_name(text(field_of(declaration, "type")), found.depth)

    def _declarations(
        self, name: str, scope: Node | None, is_field: bool
    ) -> list[tuple[Node, Declarator]]:
        """List a name's declarations in a function or, with no scope, outside all functions."""
        key = (name, scope.start_byte if scope else -1, is_field)
        if key in self._found:
            return self._found[key]
        self._found[key] = found = []
        offsets = self._doc.offsets(name, scope)
        for start in offsets if scope else offsets[:_MAX_CANDIDATES]:
            # A declared name follows a type, a star or a comma. Testing that saves a tree lookup.
            before = self._doc.data[max(0, start - 24) : start].rstrip()[-1:]
            if not (before.isalnum() or before in b"*&,_>:"):
                continue
            pair = declaration_of(self._doc.node_at(start, len(name)))
            if not pair:
                continue
            if scope or pair[0].type == "field_declaration" or not (is_field or _is_local(*pair)):
                found.append(pair)
        return found

    def look_up(self, name: Node) -> tuple[Node, Declarator] | None:
        """Find a name's declaration: the latest local one, or outer ones that all agree."""
        field = name.type == "field_identifier"
        if not field and (scope := enclosing_function(name)):
            local = self._declarations(text(name), scope, field)
            if earlier := [pair for pair in local if pair[0].start_byte <= name.start_byte]:
                return earlier[-1]
        found = self._declarations(text(name), None, field)
        agreed = len({(text(field_of(d, "type")), one.depth) for d, one in found}) == 1
        return found[0] if agreed else None

    def member_type(self, name: Node) -> str | None:
        """Return the type of a member that a method uses, from its class or any other."""
        head = text(field_of(enclosing_function(name), "declarator")).partition("(")[0]
        if not (owner := re.search(r"(\w+)(?:<.*>)?::~?\w+\s*$", head)):
            return None
        members = self._doc.project.members
        return members.get(f"{owner[1]}.{text(name)}") or members.get(f".{text(name)}")

    def type_of(self, node: Node | None, depth: int = 0) -> CType | None:
        """Infer the type of an expression. `depth` limits the recursion."""
        if not (node := unwrap(node)) or depth > _MAX_DEPTH:
            return None
        match node.type:
            case "identifier" | "field_identifier":
                if text(node) in _KNOWN_FIELDS:
                    return self.from_name(_KNOWN_FIELDS[text(node)])
                pair = self.look_up(node)
                if not pair:
                    member = self.member_type(node)
                    return self.from_name(member) if member else None
                found = self.from_declaration(*pair)
                return self.type_of(pair[1].value, depth + 8) if found.name == "auto" else found
            case "this" | "new_expression" | "string_literal":
                return CType(text(field_of(node, "type")) or "char", 1)
            case "field_expression":
                owner = self.type_of(field_of(node, "argument"), depth + 2)
                field = field_of(node, "field")
                member = (
                    self._doc.project.members.get(f"{owner.name}.{text(field)}") if owner else None
                )
                return self.from_name(member) if member else self.type_of(field, depth + 1)
            case "cast_expression":
                return self.from_descriptor(field_of(node, "type"))
            case "sizeof_expression":
                return CType("size_t", unsigned=True)
            case "number_literal":
                return _literal_type(node)
            case "call_expression":
                return self._call_type(node, depth)
            case "subscript_expression" | "pointer_expression":
                return self._indirection_type(node, depth)
            case "binary_expression":
                return self._binary_type(node, depth)
            case "conditional_expression":
                return self.type_of(field_of(node, "consequence"), depth + 1)
            case "unary_expression" | "update_expression" if not text(node).startswith("!"):
                return self.type_of(field_of(node, "argument"), depth + 1)
        return None

    def width(self, node: Node | None) -> Width | None:
        """Return the width of an expression's type, if it has 64 bits on Linux."""
        found = self.type_of(node)
        return found.width if found else None

    def is_system_long(self, call: Node | None) -> bool:
        """Return whether a call is to a library function that rightly returns `long`."""
        return _returned_by(callee_name(call)) == "long" and callee_name(call) != "ftell"

    def _call_type(self, call: Node, depth: int) -> CType | None:
        name = callee_name(call)
        function = field_of(call, "function")
        if name.endswith("_cast"):
            return self.from_descriptor(nth_argument(function, 0))
        if function and function.type == "identifier" and (pair := self.look_up(function)):
            return self.from_declaration(*pair) if pair[1].function else None
        returns_argument_type = re.fullmatch(r"min|max|(?i:\w*ceil_?div)", name)
        if returns_argument_type and arguments(call) and kind(function) != "field_expression":
            return self.type_of(arguments(call)[0], depth + 1)
        if _width_of(name):  # a functional cast, such as size_t(n)
            return self.from_name(name)
        returned = _returned_by(name)
        return self.from_name(returned) if returned else None

    def _indirection_type(self, node: Node, depth: int) -> CType | None:
        """Infer the type of `&x`, `*x` or `x[i]`."""
        inner = self.type_of(field_of(node, "argument"), depth + 1)
        if text(field_of(node, "operator")) == "&":
            return inner._replace(depth=inner.depth + 1) if inner else CType("?", 1)
        if inner and (element := re.fullmatch(r"(?:vector|array|span)<([\w\s:]+).*>", inner.name)):
            return None if inner.depth else self.from_name(element[1])
        return inner._replace(depth=inner.depth - 1) if inner and inner.depth else None

    def _binary_type(self, node: Node, depth: int) -> CType | None:
        operator = text(field_of(node, "operator"))
        if operator not in ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"):
            return None
        left = self.type_of(field_of(node, "left"), depth + 1)
        right = (
            None if operator in ("<<", ">>") else self.type_of(field_of(node, "right"), depth + 1)
        )
        if operator == "-" and left and left.depth and (not right or right.depth):
            return CType("ptrdiff_t")
        sides = [side for side in (left, right) if side]
        if any(side.name in ("float", "double") and not side.depth for side in sides):
            return CType("double")
        order = ("pointer", "wide", "size", "long")
        return next((side for width in order for side in sides if side.width == width), None)


def _is_local(declaration: Node, found: Declarator) -> bool:
    return "parameter" in declaration.type or bool(
        not found.function and enclosing_function(declaration)
    )


def _literal_type(node: Node) -> CType | None:
    spelling, value = text(node).lower(), integer_value(node)
    if value is None:
        return CType("float" if spelling.endswith("f") else "double")
    if "ll" in spelling or value >= 2**32:
        return CType("long long", unsigned="u" in spelling)
    return CType("long" if "l" in spelling else "int", unsigned="u" in spelling)


@lru_cache(maxsize=1)
def type_resolver(doc: CSource) -> TypeResolver:
    """Return the document's resolver, which all rules share so that it can cache."""
    return TypeResolver(doc)


def with_parentheses(node: Node) -> Node:
    """Return an expression together with the parentheses around it."""
    while node.parent and node.parent.type == "parenthesized_expression":
        node = node.parent
    return node


def destination_type(doc: CSource, value: Node) -> CType | None:
    """Return the type that a value is assigned to, cast to or returned as."""
    types = type_resolver(doc)
    value = with_parentheses(value)
    outer = value.parent
    match kind(outer):
        case "init_declarator":
            return types.type_of(declarator(outer).name)
        case "assignment_expression" if field_of(outer, "right") == value:
            return types.type_of(field_of(outer, "left"))
        case "cast_expression":
            return types.from_descriptor(field_of(outer, "type"))
        case "return_statement":
            function = enclosing_function(value)
            if function and not doc.in_macro(value.start_byte):
                declared = declarator(field_of(function, "declarator"))
                return types.from_declaration(function, declared)
    return None
