"""Uses of `long` in C and C++ where 64 bits are needed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from portwright.check.languages.c import (
    CSource,
    callee_name,
    is_only_printed,
    receiving_call,
    unwrap,
)
from portwright.check.languages.c_directives import is_compiled
from portwright.check.languages.c_types import (
    DECLARATIONS,
    CType,
    declarator,
    declarators,
    destination_type,
    enclosing_function,
    type_resolver,
    with_parentheses,
)
from portwright.check.languages.trees import (
    arguments,
    field_of,
    find_ancestor,
    kind,
    nth_argument,
    operator_of,
    quote_code,
    text,
)
from portwright.check.long_dataflow import (
    BUFFER_ARGUMENT,
    LONG_CONTENTS,
    LongContent,
    LongEvidence,
    LongVariable,
    content_by_name,
    is_small,
    memory_evidence,
    serialized_object,
    value_evidence,
)
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks
from portwright.check.visibility import Visibility

if TYPE_CHECKING:
    from tree_sitter import Node


_BACKGROUND = "`long` has 64 bits on Linux and 32 on Windows, with every compiler."
LONG_POINTER = Rule(
    code="long-pointer",
    summary="An address is stored in a `long`.",
    detail=f"{_BACKGROUND} The upper half is lost, and the program crashes when it uses the "
    "truncated pointer.",
    hint="Use intptr_t or uintptr_t.",
    effect="silent",
)
LONG_SIZE = Rule(
    code="long-size",
    summary="A size or offset is stored in a `long`.",
    detail=f"{_BACKGROUND} It overflows at 2 GB, or two billion elements, so small tests pass. "
    "What a `long` holds is inferred from its values, its uses, and lastly its name. Counters, "
    "and results of functions that return `long`, are not reported.",
    hint="Use size_t or ptrdiff_t.",
    effect="silent",
)
LONG_ELEMENT = Rule(
    code="long-element",
    summary="64-bit data is read or stored as `long`.",
    detail=f"{_BACKGROUND} Reading an int64 array through a `long *` gives halves of its elements, "
    "and PyTorch has no `data_ptr<long>` to link to.",
    hint="Use int64_t or uint64_t.",
    effect="silent",
)
LONG_SERIALIZED = Rule(
    code="long-serialized",
    summary="A `long` is written or read as raw bytes.",
    detail=f"{_BACKGROUND} Each system reads its own files correctly, but not those of the other. "
    "Python's `struct` and `array` have the same problem with their native `l` and `L`.",
    hint="Use int64_t, or the format q in Python. Files written on Linux stay readable.",
    effect="silent",
)
LONG_OVERFLOW = Rule(
    code="long-overflow",
    summary="A `long` is shifted or multiplied past 32 bits.",
    detail=f"{_BACKGROUND} This also applies to the constants `1L` and `1UL`, and to a cast "
    "that is meant to widen a value.",
    hint="Use uint64_t or int64_t, and UINT64_C() for constants.",
    effect="silent",
)


class LongRemedy(NamedTuple):
    """How to report a `long` with some content, and the types to replace it with."""

    rule: Rule
    signed: str
    unsigned: str
    description: str


LONG_REMEDIES: dict[LongContent, LongRemedy] = {
    "stored": LongRemedy(LONG_SERIALIZED, "int64_t", "uint64_t", "is written or read as raw bytes"),
    "pointer": LongRemedy(LONG_POINTER, "intptr_t", "uintptr_t", "holds an address"),
    "bits": LongRemedy(LONG_OVERFLOW, "int64_t", "uint64_t", "needs more than 32 bits"),
    "size": LongRemedy(LONG_SIZE, "ptrdiff_t", "size_t", "holds a size or offset"),
    "element": LongRemedy(LONG_ELEMENT, "int64_t", "uint64_t", "holds 64-bit data"),
}
# Templates of PyTorch, pybind11 and TensorFlow that view an array's memory as a type.
_TYPED_ACCESS = re.compile(
    r"(mutable_|const_)?data(_ptr)?|(packed_)?accessor\d*|item|array_t|(mutable_)?unchecked|flat"
)
_HOLDS_ARRAY = re.compile(r"Tensor|NDArray|ndarray|device_(ptr|vector)")
_ELEMENT_TYPE = re.compile(r"(?i)acc|real|scalar|dtype|elem|index|(?<!\d)64(?!\d)")
# A parameter such as `int64_t *out`. Starting with the literal `_t` makes the search fast.
_WIDE_POINTER = re.compile(rb"_t(?:(?<=int64_t)|(?<=size_t)|(?<=diff_t))\s*\*\s*\w*\s*[,)]")
_WIDENS_LONG = re.compile(r"long\s+(long\s+long|__int64|int64_t)\b")
_SYSTEM_LONGS = ("npy_long", "npy_ulong")


def retype_fix(
    doc: CSource, nodes: Sequence[Node], content: LongContent, *, safe: bool
) -> Fix | None:
    """Replace each `long` with the type for this content, which is the same type on Linux."""
    if doc.is_fragment or any(node.type != "sized_type_specifier" for node in nodes):
        return None
    remedy = LONG_REMEDIES[content]
    edits = []
    for node in nodes:
        # Qualifiers may stand between the words of the type, as in `unsigned const long`.
        qualifiers = "".join(re.findall(r"(?:const|volatile) ", text(node) + " "))
        new_type = remedy.unsigned if "unsigned" in text(node) else remedy.signed
        edits.append(Edit(*node.byte_range, qualifiers + new_type))
    header = "stddef.h" if content == "size" else "stdint.h"
    first = min(node.start_byte for node in nodes)
    return Fix((*doc.add_include(header, first), *edits), safe and not doc.in_macro(first))


def _long_types(doc: CSource) -> Iterator[tuple[Node, CType]]:
    """Yield each type that is `long`, directly or through typedefs."""
    types = type_resolver(doc)
    aliases = (name for name in doc.words if name in doc.project.typedefs)
    names = ["long", *_SYSTEM_LONGS, *(a for a in aliases if types.from_name(a).name == "long")]
    for name, token in doc.tokens(names):
        node = token.parent if name == "long" else token
        is_type = kind(node) in ("sized_type_specifier", "type_identifier")
        if node and is_type and (found := types.from_name(text(node))).element == "long":
            yield node, found


def _signature_slot(declaration: Node, function: Node | None) -> str | None:
    """Name a parameter or a result in a way that a prototype and its definition share."""
    if function:
        return f"{text(declarator(function).name)}:result"
    parameters = declaration.parent
    if (
        parameters
        and parameters.type == "parameter_list"
        and (name := declarator(parameters.parent).name)
    ):
        return f"{text(name)}:{parameters.named_children.index(declaration)}"
    return None


def _is_for_a_hash(doc: CSource, node: Node) -> bool:
    """Return whether a node's line, or the head of its function, speaks of a hash."""
    head = text(field_of(enclosing_function(node), "declarator"))
    return "hash" in f"{head} {doc.line_at(node.start_byte)}".lower()


def _report(
    doc: CSource,
    node: Node,
    subject: str,
    evidence: LongEvidence,
    *,
    also_retype: Iterable[Node] = (),
    safe: bool = False,
) -> Diagnostic:
    """Report the `long` at `node`, with a fix that changes its type."""
    remedy = LONG_REMEDIES[evidence.content]
    if evidence.content == "pointer" and _is_for_a_hash(doc, node):
        evidence = evidence._replace(certain=False, is_likely=False)  # half of an address serves
    message = (
        f"{subject} {remedy.description}, but `{text(node)}` has 32 bits on Windows: "
        f"{evidence.reason}."
    )
    fix = retype_fix(doc, [node, *also_retype], evidence.content, safe=safe)
    diagnostic = remedy.rule.at(node.start_byte, message, certain=evidence.certain, fix=fix)
    return diagnostic.as_note(evidence.is_weak)


def _report_if_shown_elsewhere(
    doc: CSource, node: Node, subject: str, key: str, reason: str
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each content, to be confirmed by what other code puts in `key`."""
    for content in LONG_CONTENTS:
        diagnostic = _report(doc, node, subject, LongEvidence(content, reason))
        yield diagnostic.with_condition(f"long:{key}:{content}")


def _struct_names(field: Node) -> list[str]:
    """Return the tag and the typedef names of the struct that has a field."""
    struct = find_ancestor(
        field, "struct_specifier", "class_specifier", stop=("function_definition",)
    )
    outer = struct.parent if struct else None
    aliases = declarators(outer) if outer and outer.type == "type_definition" else []
    return [text(name) for name in (field_of(struct, "name"), *(d.name for d in aliases)) if name]


def _typedef(doc: CSource, node: Node, name: str) -> Iterator[Diagnostic]:
    if name not in doc.project.typedefs:
        return  # it is defined differently for each system
    subject = f"The type `{name}`"
    says_64 = bool(re.search(r"(?<!\d)64(?!\d)", name))
    content = "element" if says_64 else content_by_name(name.removesuffix("_t"))
    if content:
        evidence = LongEvidence(content, "its name suggests this", certain=says_64)
        yield _report(doc, node, subject, evidence)
    else:
        yield from _report_if_shown_elsewhere(
            doc, node, subject, f"type:{name}", "its uses show this"
        )


def _passed_by_address(doc: CSource, node: Node, variable: LongVariable) -> Iterator[Diagnostic]:
    """Report a `long` whose address is passed to a function, if that takes a 64-bit pointer."""
    for call, index in filter(None, map(receiving_call, variable.addresses())):
        function = callee_name(call)
        reason = f"{function}() expects a pointer to 64 bits"
        evidence = LongEvidence("element", reason, certain=True)
        subject = f"`{variable.name}`"
        diagnostic = _report(doc, node, subject, evidence, also_retype=variable.long_spellings())
        yield diagnostic.with_condition(f"wide:{function}:{index}")


def _declaration(doc: CSource, node: Node, found: CType, declaration: Node) -> Iterator[Diagnostic]:
    declared = declarators(declaration) or [declarator(None)]
    if declaration.type == "type_definition":
        yield from _typedef(doc, node, text(declared[0].name))
        return
    variables = [LongVariable(doc, declaration, each) for each in declared]
    subject = f"`{variables[0].name}`" if variables[0].name else "This parameter"
    for variable in variables:
        yield from _passed_by_address(doc, node, variable)
    if declaration.type == "field_declaration" and not declared[0].function:
        for name in _struct_names(declaration):
            evidence = LongEvidence(
                "stored", f"it is a field of `{name}`, which is serialized whole", certain=True
            )
            yield _report(doc, node, subject, evidence).with_condition(f"stored:{name}")
    slot = _signature_slot(declaration, declared[0].function)
    suspects = [(each, inferred) for each in variables if (inferred := each.evidence())]
    if not suspects:
        if slot and not found.alias:
            reason = "another declaration of the function shows this"
            yield from _report_if_shown_elsewhere(doc, node, subject, slot, reason)
        return
    variable, evidence = min(suspects, key=lambda pair: (not pair[1].certain, pair[1].by_name))
    if slot:
        doc.facts.add(f"long:{slot}:{evidence.content}")
    if found.alias:
        if evidence.by_name:
            return  # one variable's name says too little about a shared typedef
        doc.facts.add(f"long:type:{found.alias}:{evidence.content}")
    is_function = variable.declared.function
    yield _report(
        doc,
        node,
        f"The result of `{variable.name}`" if is_function else f"`{variable.name}`",
        evidence,
        also_retype=[spelling for each in variables for spelling in each.long_spellings()],
        safe=all(each.can_change_alone() for each in variables),
    )


def _pointer_cast_evidence(doc: CSource, cast: Node, value: Node | None) -> LongEvidence | None:
    target = destination_type(doc, cast)
    if target and target.depth and target.element in ("wide", "size"):
        return LongEvidence("element", "it becomes a pointer to 64-bit values", certain=True)
    return memory_evidence(doc, value)


def _value_cast_evidence(doc: CSource, cast: Node, value: Node | None) -> LongEvidence | None:
    outer = with_parentheses(cast).parent
    operator = operator_of(outer) if kind(outer) == "binary_expression" else ""
    evidence = value_evidence(doc, value)
    if evidence and evidence.content == "pointer":
        tests_alignment = operator and is_small(outer)
        return None if tests_alignment else evidence
    if operator != "*":
        return None  # it narrows on purpose, or is reported with the variable that receives it
    left, right = field_of(outer, "left"), field_of(outer, "right")
    other = right if unwrap(left) == cast else left
    if type_resolver(doc).width(outer) != "long" or is_small(other) or "sign" in text(other):
        return None
    return LongEvidence("bits", f"it is meant to widen {quote_code(outer)}")


def _cast(
    doc: CSource, node: Node, cast: Node, value: Node | None, depth: int
) -> Iterator[Diagnostic]:
    infer = _pointer_cast_evidence if depth else _value_cast_evidence
    evidence = infer(doc, cast, value)
    if not evidence:
        return
    if alias := type_resolver(doc).from_name(text(node)).alias:
        doc.facts.add(f"long:type:{alias}:{evidence.content}")
    may_select_overload = doc.is_cxx and find_ancestor(cast, "argument_list")
    found = _report(doc, node, "This cast", evidence, safe=not depth and not may_select_overload)
    yield found.as_note(not depth and is_only_printed(cast))


def _sized_memory(doc: CSource, sizeof: Node, call: Node) -> Node | None:
    """Find a pointer to 64-bit values that a call such as malloc or memcpy sizes with `sizeof`."""
    stop = ("compound_statement",)
    owner = find_ancestor(sizeof, "init_declarator", "assignment_expression", stop=stop)
    target = declarator(owner).name if kind(owner) == "init_declarator" else field_of(owner, "left")
    for memory in (target, *arguments(call)[:2]):
        found = type_resolver(doc).type_of(unwrap(memory, casts=True))
        if found and found.depth == 1 and found.element in ("wide", "size"):
            return memory
    return None


def _sizeof(doc: CSource, node: Node, sizeof: Node) -> Iterator[Diagnostic]:
    call = find_ancestor(sizeof, "call_expression", stop=("compound_statement",))
    if call and serialized_object(call):
        reason = f"its size is passed to {callee_name(call)}()"
        yield _report(doc, node, "This value", LongEvidence("stored", reason, certain=True))
    elif call and (memory := _sized_memory(doc, sizeof, call)):
        evidence = LongEvidence("element", "the two differ in size", certain=True)
        yield _report(doc, node, quote_code(memory), evidence, safe=True)
    elif "*" in operator_of(sizeof.parent):
        # A `sizeof(long)` that is left over after the function's arrays became int64_t.
        function = re.sub(r"sizeof ?\([^)]*\)", "", text(enclosing_function(sizeof)))
        if re.search(r"int64_t ?\*", function) and "long" not in function:
            evidence = LongEvidence(
                "element", "the arrays here have 64-bit elements", is_likely=True
            )
            yield _report(doc, node, "This size", evidence)


def _container(doc: CSource, node: Node, template: Node) -> Iterator[Diagnostic]:
    """Treat a variable such as `std::vector<long> v` as an array of `long`."""
    declaration = find_ancestor(template, *DECLARATIONS)
    type_node = field_of(declaration, "type")
    if not declaration or not type_node or type_node.end_byte < template.end_byte:
        return
    for declared in declarators(declaration)[:1]:
        # `vector<long> a(n)` parses like a function's declaration, and n is not an element.
        as_array = declared._replace(depth=1, value=None, function=None)
        variable = LongVariable(doc, declaration, as_array)
        if evidence := variable.evidence():
            yield _report(doc, node, f"`{variable.name}`", evidence)


def _template_argument(
    doc: CSource, node: Node, template: Node, depth: int
) -> Iterator[Diagnostic]:
    name = text(field_of(template, "name"))
    if name.endswith("_cast") and template.parent:
        yield from _cast(doc, node, template.parent, nth_argument(template.parent, 0), depth)
    elif _TYPED_ACCESS.fullmatch(name):
        converts = name == "array_t"  # pybind11 converts the array instead of misreading it
        reason = f"it selects the element type in {name}<>"
        evidence = LongEvidence("element", reason, certain=not converts, is_likely=True)
        yield _report(doc, node, "The array", evidence, safe=not converts)
    elif _HOLDS_ARRAY.search(name) and arguments(template)[0] == node.parent:
        evidence = LongEvidence("element", f"it is the element type of {name}<>", is_likely=True)
        yield _report(doc, node, "The array", evidence)
    elif name in ("vector", "array", "atomic"):
        yield from _container(doc, node, template)


@checks("c")
def long_declarations_and_casts(doc: CSource) -> Iterator[Diagnostic]:
    """Examine each `long` in a declaration, a cast, a `sizeof` or a template argument."""
    for node, found in _long_types(doc):
        outer = node.parent
        if outer and outer.type in DECLARATIONS and field_of(outer, "type") == node:
            yield from _declaration(doc, node, found, outer)
        elif outer and outer.type == "type_descriptor" and (user := outer.parent):
            depth = type_resolver(doc).from_descriptor(outer).depth
            if user.type == "cast_expression":
                yield from _cast(doc, node, user, field_of(user, "value"), depth)
            elif user.type == "sizeof_expression" and not depth:
                yield from _sizeof(doc, node, user)
            elif user.type == "template_argument_list" and user.parent:
                yield from _template_argument(doc, node, user.parent, depth)
            elif user.type == "alias_declaration":
                yield from _typedef(doc, node, text(field_of(user, "name")))


@checks("c")
def long_type_macros(doc: CSource) -> Iterator[Diagnostic]:
    """Report macros such as `#define index_t long` whose name suggests 64 bits."""
    for state in doc.directive_states:
        start, end, keyword, rest = state.directive
        if (
            keyword == "define"
            and doc.is_header
            and is_compiled(state)
            and _WIDENS_LONG.match(rest)
        ):
            doc.facts.add("long:widened")
        if keyword != "define" or state.truth.visibility > Visibility.OPTIONAL:
            continue
        definition = re.fullmatch(r"(\w+)\s+(?:unsigned )?long(?: int)?", rest)
        if not definition or "long" in definition[1].lower():
            continue
        name = definition[1]
        content = (
            "element" if _ELEMENT_TYPE.search(name) else content_by_name(name.removesuffix("_t"))
        )
        if content:
            node = doc.node_at(doc.data.find(b"long", start, end), len("long"))
            if node.parent and node.parent.type == "sized_type_specifier":
                node = node.parent
            evidence = LongEvidence(content, "its name suggests this")
            yield _report(doc, node, f"The type `{name}`", evidence)


@checks("c")
def record_wide_parameters_and_stored_structs(doc: CSource) -> Iterable[Diagnostic]:
    """Record the facts that confirm other files' diagnostics. This reports nothing itself."""
    for _, node in doc.matches(_WIDE_POINTER):
        parameter = find_ancestor(
            node, "parameter_declaration", stop=("parameter_list", "argument_list")
        )
        if parameter and (slot := _signature_slot(parameter, None)):
            doc.facts.add(f"wide:{slot}")
    for _, call in doc.calls(BUFFER_ARGUMENT, methods=True):
        found = type_resolver(doc).type_of(serialized_object(call))
        # In C, `stream->read(stream, ...)` passes the object to its own method.
        is_object = not doc.is_cxx and kind(field_of(call, "function")) == "field_expression"
        is_compiled_always = doc.visibility_at(call.start_byte) == Visibility.VISIBLE
        if found and found.depth == 1 and is_compiled_always and not is_object:
            doc.facts.add(f"stored:{found.name}")
    return ()
