"""Infer what a C `long` holds, from the values put into it, its uses, and its name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Literal, NamedTuple

from portwright.check.languages.c import CSource, callee_name, receiving_call, unwrap
from portwright.check.languages.c_types import (
    Declarator,
    enclosing_function,
    integer_value,
    type_resolver,
)
from portwright.check.languages.trees import (
    arguments,
    field_of,
    find_ancestor,
    find_descendants,
    kind,
    operator_of,
    quote_code,
    text,
)
from portwright.check.platform_names import split_words

if TYPE_CHECKING:
    from tree_sitter import Node


LongContent = Literal["stored", "pointer", "bits", "size", "element"]
"""What needs 64 bits: serialized bytes, an address, a large value, a size, or 64-bit data."""
# In order of precedence.
LONG_CONTENTS: tuple[LongContent, ...] = ("stored", "pointer", "bits", "size", "element")

# The index of the buffer among the arguments of each raw I/O function.
BUFFER_ARGUMENT = {"fwrite": 0, "fread": 0, "write": 1, "read": 1, "pwrite": 1, "pread": 1}
BUFFER_ARGUMENT |= {"gzwrite": 1, "gzread": 1, "send": 1, "recv": 1}
_TAKES_SIZE = re.compile(r"[mc]alloc|realloc|mmap|munmap|ftruncate|lseek|cudaMalloc|resize")
# Functions whose interface really is `long *`.
_TAKES_LONG = re.compile(r"_?PyArg_\w+|\w*scanf|_?Interlocked\w+|curl_\w+|pathconf")
_SIZE_WORDS = re.compile(
    r"sizes?|strides?|offsets?|numel|n?bytes|len|length|nnz|capacity|nelem\w*|(no|num|total)elements"
)
_POINTER_WORDS = {"ptr", "pointer", "addr", "address", "handle"}
_ELEMENT_WORDS = re.compile(r"data|indices|indexes|index|idx|ids|values|shape|dims")
# A word before "size" or "length" that implies a small value, as in `page_size`.
_SMALL_WORDS = re.compile(
    r"page|word|line|name|tab|font|window|kernel|elem(ent)?|item|type|ms|sec\w*|time|tz|utc|gmt|key"
    r"|bits?|digest|tag|header|stack|block|str(ing)?|min|default"
)
_RAW_MEMORY = re.compile(r"(?i)data|(buf(fer)?|mem(ory)?|base)$|BYTES|GETPTR|mmap")
# What gives the extent of a user's file, array or buffer, which nothing keeps below 2 GB.
_UNBOUNDED = re.compile(
    r"ftello?|lseek|tell[gp]|st_size|numel|nbytes|PyArray_(DIM|SIZE|STRIDE|NBYTES)"
    r"|Py(Bytes|ByteArray)_(GET_SIZE|Size)|Py\w+_AsS?[sS]ize_t|PyLong_As\w*LongLong|strtou?ll"
)
_MAX_USES = 200
_MAX_INITIALIZERS = 50


class LongEvidence(NamedTuple):
    """A reason to think that a `long` needs 64 bits."""

    content: LongContent
    reason: str
    """A clause for the message."""
    certain: bool = False
    by_name: bool = False
    """Whether it rests only on a name, which is the weakest evidence."""
    is_likely: bool = False
    """Whether the value is of a kind that does grow past 32 bits, such as a file's size."""

    @property
    def is_weak(self) -> bool:
        """Whether it deserves only a note."""
        return not self.certain and not self.is_likely


def content_by_name(name: str, *, is_array: bool = False) -> LongContent | None:
    """Guess what a variable holds from its name."""
    words = split_words(name)
    if not words or any(map(_SMALL_WORDS.fullmatch, words[-2:-1])):
        return None
    last = words[-1]
    if _SIZE_WORDS.fullmatch(last) or _SIZE_WORDS.fullmatch("".join(words[-2:])):
        return "size"
    names_an_axis = len(last) < 3 or last in ("inner", "outer")  # as in `stride_x`
    if words[0] in ("size", "stride", "offset") and names_an_axis:
        return "size"
    if is_array:
        return "element" if any(map(_ELEMENT_WORDS.fullmatch, words)) else None
    return "pointer" if last in _POINTER_WORDS else None


def last_name(node: Node | None) -> str:
    """Return `size` for `t->size[1]`, `size(t)` or `size`."""
    node = unwrap(node)
    while kind(node) == "subscript_expression":
        node = field_of(node, "argument")
    if kind(node) == "call_expression":
        return callee_name(node)
    return text(node) if kind(node) == "identifier" else text(field_of(node, "field"))


def is_small(node: Node | None) -> bool:
    """Return whether a value fits in 32 bits, however wide its type is."""
    node = unwrap(node, casts=True)
    if kind(node) == "call_expression" and callee_name(node).endswith("INT64_C"):
        return all(map(is_small, arguments(node)))
    if kind(node) != "binary_expression":
        is_named_constant = (
            kind(node) == "identifier" and text(node).isupper() and "_" in text(node)
        )
        if is_named_constant or kind(node) == "sizeof_expression":
            return True
        value = integer_value(node)
        return value is not None and value < 2**31
    operator = operator_of(node)
    left, right = field_of(node, "left"), field_of(node, "right")
    if operator == "<<" and (integer_value(right) or 0) >= 31:
        return False
    if operator in ("&", "%"):
        return (integer_value(unwrap(right)) or 0) < 2**32
    if operator == ">>":
        return (integer_value(right) or 0) >= 32
    return is_small(left) and is_small(right)


def _operands(node: Node) -> list[Node]:
    """Split a chain such as `a * b + c` into its operands."""
    operands = [node]
    while kind(operands[0]) == "binary_expression" and operator_of(operands[0]) in "*+-":
        sides = (unwrap(field_of(operands[0], side)) for side in ("left", "right"))
        operands[:1] = filter(None, sides)
    return operands


def value_evidence(doc: CSource, value: Node | None) -> LongEvidence | None:
    """Infer what a `long` holds from an expression that is put into it."""
    types = type_resolver(doc)
    inner = unwrap(value, casts=True)
    outer_type = types.type_of(value)
    is_narrowed_by_cast = outer_type and not outer_type.width and inner != unwrap(value)
    if not inner or is_narrowed_by_cast or is_small(inner):
        return None
    code = quote_code(inner)
    constant = integer_value(inner)
    if constant is not None:
        if constant < 2**32:
            return None
        return LongEvidence("bits", f"it receives {code}", certain=True)
    width = types.width(inner)
    if width == "pointer":
        return LongEvidence("pointer", f"it receives the address {code}", certain=True)
    is_likely = any(_UNBOUNDED.fullmatch(last_name(operand)) for operand in _operands(inner))
    if width == "size" or callee_name(inner) in ("ftell", "ftello", "lseek"):
        return LongEvidence("size", f"it receives the size {code}", is_likely=is_likely)
    if width == "wide":
        return LongEvidence("element", f"it receives the 64-bit value {code}", is_likely=is_likely)
    for operand in _operands(inner):
        if content_by_name(last_name(operand)) == "size":
            found = types.type_of(operand)
            if not found or found.width:
                return LongEvidence("size", f"it receives {quote_code(operand)}", by_name=True)
    return None


def memory_evidence(doc: CSource, value: Node | None) -> LongEvidence | None:
    """Infer what the elements of a `long *` hold from the memory that it points to."""
    inner = unwrap(value, casts=True)
    found = type_resolver(doc).type_of(inner)
    if found and found.depth and found.element in ("size", "wide"):
        return LongEvidence(
            "element", f"it points to the 64-bit values of {quote_code(inner)}", certain=True
        )
    if content_by_name(last_name(inner)) == "size" and (not found or found.element):
        return LongEvidence("size", f"it points to {quote_code(inner)}", by_name=True)
    is_raw = not found or found.name in ("void", "char", "uint8_t")
    if is_raw and _RAW_MEMORY.search(last_name(inner)):
        return LongEvidence("element", f"it points to the elements of {quote_code(inner)}")
    return None


def serialized_object(call: Node) -> Node | None:
    """Return the buffer argument of a call such as `fwrite` or `stream.read`."""
    name = callee_name(call)
    is_method = kind(field_of(call, "function")) == "field_expression"
    index = 0 if is_method and name in ("read", "write") else BUFFER_ARGUMENT.get(name)
    passed = arguments(call)
    if index is None or len(passed) < (2 if is_method else 3):
        return None
    return unwrap(passed[index], casts=True)


def _whole_access(node: Node) -> Node:
    """Expand a name to the expression that accesses it, such as `s.name[i]` or `*name`."""
    while outer := node.parent:
        selects = outer.type == "field_expression" and field_of(outer, "field") == node
        indexes = outer.type == "subscript_expression" and field_of(outer, "argument") == node
        follows = outer.type == "pointer_expression" and text(outer).startswith("*")
        if not (selects or indexes or follows or outer.type == "parenthesized_expression"):
            break
        node = outer
    return node


class LongVariable:
    """A variable, field, parameter or function result of type `long`, with its uses."""

    def __init__(self, doc: CSource, declaration: Node, declared: Declarator) -> None:
        self.doc = doc
        self.declaration = declaration
        self.declared = declared
        self.name = text(declared.name)
        function = enclosing_function(declaration)
        is_variable = (
            declaration.type in ("declaration", "for_range_loop") and not declared.function
        )
        self.is_local = is_variable and bool(function)
        is_prototype_parameter = "parameter" in declaration.type and not function
        has_uses = self.name and not declared.function and not is_prototype_parameter
        self.uses = self._find_uses(function) if has_uses else []

    def _find_uses(self, scope: Node | None) -> list[Node]:
        if self.is_local:
            scope = find_ancestor(self.declaration, "compound_statement", "for_statement") or scope
        kinds = ["identifier"]
        if self.declaration.type == "field_declaration":
            # Only C++ methods can use a field by its bare name.
            kinds = ["field_identifier", "identifier"] if self.doc.is_cxx else ["field_identifier"]
        found = (use for use in self.doc.uses(self.name, scope) if use != self.declared.name)
        return [_whole_access(use) for use in islice(found, _MAX_USES) if use.type in kinds]

    def _returned_values(self) -> Iterator[Node]:
        body = field_of(self.declaration, "body")
        for keyword in self.doc.uses("return", body) if body else ():
            if keyword.parent and keyword.parent.named_children:
                yield keyword.parent.named_children[0]

    def values(self) -> Iterator[tuple[Node | None, bool]]:
        """Yield each value put into it, and whether that sets the pointer and not an element."""
        is_pointer = bool(self.declared.depth)
        initial = self.declared.value
        if self.declared.function:
            yield from ((value, is_pointer) for value in self._returned_values())
        elif initial and initial.type in ("initializer_list", "argument_list"):
            yield from ((item, False) for item in initial.named_children[:_MAX_INITIALIZERS])
        elif initial:
            yield initial, is_pointer
        for use in self.uses:
            if kind(use.parent) == "assignment_expression" and field_of(use.parent, "left") == use:
                is_element = use.type in ("subscript_expression", "pointer_expression")
                yield field_of(use.parent, "right"), self.declared.depth > int(is_element)

    def addresses(self) -> Iterator[Node]:
        """Yield the expressions that pass its memory on."""
        for use in self.uses:
            if use.parent and use.parent.type == "pointer_expression":
                yield use.parent
            elif self.declared.depth and use.type in ("identifier", "field_expression"):
                yield use

    def _serialization_evidence(self, address: Node) -> LongEvidence | None:
        if address.parent and text(field_of(address.parent, "field")) == "data":  # vector.data()
            address = address.parent.parent or address
        call = find_ancestor(address, "call_expression", stop=("expression_statement",))
        if callee_name(call).endswith("_cast"):
            call = find_ancestor(call, "call_expression")
        if call and serialized_object(call) == address:
            reason = f"its bytes are passed to {callee_name(call)}()"
            return LongEvidence("stored", reason, certain=True)
        return None

    def _use_evidence(self, use: Node) -> LongEvidence | None:
        types = type_resolver(self.doc)
        outer = use.parent
        operator = operator_of(outer)
        operand = integer_value(unwrap(field_of(outer, "right"))) or 0
        is_wide_shift = operator.startswith(("<<", ">>")) and 32 <= operand < 64
        if is_wide_shift or (operand >= 2**32 and operator[:1] in "&|^*"):
            return LongEvidence("bits", f"it is used in {quote_code(outer)}", certain=True)
        is_assigned = operator == "=" and field_of(outer, "right") == use
        if kind(outer) == "cast_expression":
            target = types.from_descriptor(field_of(outer, "type"))
            if target.depth and target.name != "void":
                return LongEvidence(
                    "pointer", f"it is cast to a pointer in {quote_code(outer)}", is_likely=True
                )
        elif is_assigned and "parameter" in self.declaration.type:
            place = field_of(outer, "left")
            if kind(place) != "identifier" and types.width(place) == "wide":
                return LongEvidence("element", f"it is assigned to the 64-bit {quote_code(place)}")
        elif (passed := receiving_call(use)) and _TAKES_SIZE.fullmatch(callee_name(passed[0])):
            return LongEvidence("size", f"it is passed to {callee_name(passed[0])}()")
        return None

    def _is_long_on_purpose(self) -> bool:
        """Return whether a library's interface requires `long`, or it only holds small values."""
        for call, _ in filter(None, map(receiving_call, self.addresses())):
            if _TAKES_LONG.fullmatch(callee_name(call)):
                return True
        values = [unwrap(value, casts=True) for value, _ in self.values()]
        types = type_resolver(self.doc)
        if any(kind(v) == "call_expression" and types.is_system_long(v) for v in values):
            return True
        starts_small = bool(values) and self.is_local and all(map(is_small, values))
        return starts_small and not self._is_modified()

    def _is_modified(self) -> bool:
        outers = (use.parent for use in self.uses)
        return any(
            kind(outer) in ("update_expression", "pointer_expression")
            or text(field_of(outer, "operator")) in ("+=", "*=")
            for outer in outers
        )

    def _candidate_evidence(self) -> Iterator[LongEvidence | None]:
        for value, is_address in self.values():
            yield (
                memory_evidence(self.doc, value) if is_address else value_evidence(self.doc, value)
            )
        yield from map(self._serialization_evidence, self.addresses())
        if not self.declared.depth:
            yield from map(self._use_evidence, self.uses)
        if content := content_by_name(self.name, is_array=bool(self.declared.depth)):
            yield LongEvidence(content, "its name suggests this", by_name=True)

    def evidence(self) -> LongEvidence | None:
        """Return the strongest evidence that it needs 64 bits, if there is any."""
        found = [evidence for evidence in self._candidate_evidence() if evidence]
        if not found:
            return None
        if not any(evidence.certain for evidence in found) and self._is_long_on_purpose():
            return None
        return min(found, key=lambda each: (each.by_name, LONG_CONTENTS.index(each.content)))

    def can_change_alone(self) -> bool:
        """Return whether its type can change without affecting other code."""
        if not self.is_local or self.declared.depth or any(self.addresses()):
            return False
        if not self.doc.is_cxx:
            return True
        # An argument may bind to a reference, or choose an overload or a template's type.
        calls = (find_ancestor(use, "argument_list", "initializer_list") for use in self.uses)
        return not any(c and not _TAKES_SIZE.fullmatch(callee_name(c.parent)) for c in calls)

    def long_spellings(self) -> Iterator[Node]:
        """Yield each `long` in the casts and `sizeof`s of its values."""
        for value, _ in self.values():
            for node in find_descendants(value, "sized_type_specifier"):
                if type_resolver(self.doc).from_name(text(node)).name == "long":
                    yield node
