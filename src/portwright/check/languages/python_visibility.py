"""Mark the parts of a Python, Starlark or Meson file that Windows does not run."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from portwright.check.languages.python import PythonSource, exits
from portwright.check.languages.python_conditions import dotted_name, string_value
from portwright.check.platform_names import (
    compiler_truth,
    flag_truth,
    platform_alternatives,
    split_words,
    system_truth,
)
from portwright.check.unix_only_table import unix_only_names
from portwright.check.visibility import (
    ALWAYS,
    ANOTHER_SYSTEM,
    FEATURE_TEST,
    WINDOWS,
    Truth,
    Visibility,
    all_of,
    any_of,
)

_CONDITION_WORDS = {"if", "unless", "not", "only", "except", "on"}


def _mark(doc: PythonSource, nodes: Sequence[ast.AST], truth: Truth) -> None:
    if nodes and truth.visibility:
        doc.mark(doc.decorated_start(nodes[0]), doc.end(nodes[-1]), truth.visibility)


def _mark_rest(doc: PythonSource, statement: ast.AST, truth: Truth) -> None:
    """Mark the rest of a statement's block as running only under a condition."""
    if truth.visibility < Visibility.FEATURE_TESTED:
        return
    outer = doc.parents[statement]
    for name in ("body", "orelse", "finalbody"):
        if statement in (block := getattr(outer, name, ())):
            _mark(doc, block[block.index(statement) + 1 :], truth)


def _mark_branches(doc: PythonSource) -> None:
    """Mark `if` statements and expressions, `and`, `or`, early exits and assertions."""
    for node in doc.nodes(ast.If):
        truth = doc.evaluator.truth(node.test)
        _mark(doc, node.body, truth)
        _mark(doc, node.orelse, ~truth)
        if doc.rejects_windows(node):
            continue  # a port will remove this exit, so the code after it must be checked
        if exits(node.body):
            _mark_rest(doc, node, ~truth)
        elif exits(node.orelse):
            _mark_rest(doc, node, truth)
    for choice in doc.nodes(ast.IfExp):
        truth = doc.evaluator.truth(choice.test)
        _mark(doc, [choice.body], truth)
        _mark(doc, [choice.orelse], ~truth)
    for operation in doc.nodes(ast.BoolOp):
        reached = ALWAYS
        for value, following in zip(operation.values, operation.values[1:], strict=False):
            truth = doc.evaluator.truth(value)
            reached &= truth if isinstance(operation.op, ast.And) else ~truth
            _mark(doc, [following], reached)
    for assertion in doc.nodes(ast.Assert):
        if (truth := doc.evaluator.truth(assertion.test)).windows != truth.elsewhere:
            _mark_rest(doc, assertion, truth)


def _mark_match_cases(doc: PythonSource) -> None:
    for node in doc.nodes(ast.Match):
        unmatched = ALWAYS
        for case in node.cases:
            values = [p.value for p in ast.walk(case.pattern) if isinstance(p, ast.MatchValue)]
            tests = (ast.Compare(node.subject, [ast.Eq()], [value]) for value in values)
            truth = any_of(map(doc.evaluator.truth, tests)) if values else ALWAYS
            _mark(doc, case.body, unmatched & truth)
            unmatched &= ~truth


def _key_truth(doc: PythonSource, key: ast.AST | None) -> Truth | None:
    """Evaluate a key such as "linux", "unix" for a compiler, or "@platforms//os:windows"."""
    text = string_value(key) or ""
    if text.startswith(("@", "//", ":")):
        words = split_words(text.rpartition(":")[2])
        truths = (system_truth(w) or compiler_truth(w, msvc=doc.msvc) for w in words)
        return next(filter(None, truths), None)
    if not text:
        return None
    return system_truth(text) or compiler_truth(text, msvc=doc.msvc)


def _mark_dict_entries(doc: PythonSource) -> None:
    """Mark values that are keyed by platform, as in Bazel's `select()`."""
    for table in doc.nodes(ast.Dict):
        truths = [_key_truth(doc, key) for key in table.keys]
        for key, value, truth in zip(table.keys, table.values, truths, strict=True):
            if string_value(key) in ("//conditions:default", "default", "other"):
                truth = ~any_of(filter(None, truths))
            _mark(doc, [value], truth or ALWAYS)
    for entry in doc.nodes(ast.Subscript):
        if truth := _key_truth(doc, entry.slice):
            _mark(doc, [doc.statement_of(entry)], truth)


def _test_runs(doc: PythonSource, mark: ast.expr) -> Truth:
    """Evaluate whether a test with this decorator or marker runs."""
    name = dotted_name(mark).rpartition(".")[2]
    words = split_words(name)
    if isinstance(mark, ast.Call) and mark.args and name.lower() in ("skipif", "skipunless"):
        truth = doc.evaluator.truth(mark.args[0])
        return truth if "unless" in words else ~truth
    if isinstance(mark, ast.Name) and len(values := doc.values.get(name, [])) == 1:
        return _test_runs(doc, values[0]) if isinstance(values[0], ast.Call) else ALWAYS
    is_conditional = any(map(system_truth, words)) or {"skip", "requires", "only"}.intersection(
        words
    )
    return FEATURE_TEST if is_conditional else ALWAYS


def _mark_definitions(doc: PythonSource) -> None:
    """Mark skipped tests, and functions that are named as per-platform variants."""
    functions = doc.definitions
    alternatives = platform_alternatives(function.name for function in functions)
    for function in functions:
        _mark(doc, [function], all_of(_test_runs(doc, mark) for mark in function.decorator_list))
        doc.mark(
            doc.start(function),
            doc.end(function),
            alternatives.get(function.name, Visibility.VISIBLE),
        )
    for value in doc.values.get("pytestmark", ()):
        marks = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
        doc.mark(0, len(doc.data), all_of(_test_runs(doc, mark) for mark in marks).visibility)
    for call in doc.calls("pytest.importorskip"):
        if call.args and string_value(call.args[0]) in unix_only_names("python", "modules"):
            _mark_rest(doc, doc.statement_of(call), ~WINDOWS)


def _mark_guarded_callees(doc: PythonSource) -> None:
    """Give a function that only guarded code uses the visibility of that code."""
    functions = doc.definitions
    users: dict[str, list[int]] = {function.name: [] for function in functions}
    for name in (name for name in doc.nodes(ast.Name) if name.id in users):
        users[name.id].append(doc.start(name))
    for attribute in (node for node in doc.nodes(ast.Attribute) if node.attr in users):
        users[attribute.attr].append(doc.start(attribute))
    for function in [*functions, *functions]:  # twice, for calls through another function
        visibility = min(map(doc.visibility_at, users[function.name]), default=Visibility.VISIBLE)
        if visibility >= Visibility.FEATURE_TESTED:
            doc.mark(doc.start(function), doc.end(function), visibility)


def _mark_guarded_variables(doc: PythonSource) -> None:
    """Give a build script's list that only guarded code reads the visibility of that code."""
    for node in doc.nodes(ast.Assign):
        target = doc.target_of(node.value)
        if isinstance(target, ast.Name) and isinstance(node.value, ast.List | ast.Tuple):
            uses = (doc.visibility_at(doc.start(use)) for use in doc.uses(target))
            if (visibility := min(uses, default=Visibility.VISIBLE)) >= Visibility.FEATURE_TESTED:
                doc.mark(doc.start(node.value), doc.end(node.value), visibility)


def _mark_platform_wrappers(doc: PythonSource) -> None:
    """Mark what a build script passes to a function such as `not_on_windows(flag)`."""
    for call in doc.nodes(ast.Call):
        words = split_words(call.func.id) if isinstance(call.func, ast.Name) else []
        if _CONDITION_WORDS.intersection(words) and any(map(system_truth, words)):
            _mark(doc, call.args, FEATURE_TEST)


def _mark_overridden_defaults(doc: PythonSource) -> None:
    """Mark a default value that a later Windows-only assignment replaces."""
    for values in (values for values in doc.values.values() if values[1:]):
        own = [
            doc.start(value)
            for value in values
            if doc.visibility_at(doc.start(value)) == Visibility.WINDOWS_ONLY
        ]
        for value in values if own else ():
            if (
                doc.end(value) < max(own)
                and doc.visibility_at(doc.start(value)) < Visibility.WINDOWS_ONLY
            ):
                _mark(doc, [value], FEATURE_TEST if isinstance(value, ast.Call) else ANOTHER_SYSTEM)


def _mark_starlark(doc: PythonSource) -> None:
    """Mark macros such as `if_not_windows(...)`, and `target_compatible_with`."""
    for call in doc.nodes(ast.Call):
        if (name := dotted_name(call.func)).startswith("if_"):
            truth = flag_truth(name.replace("_not_", "_"), msvc=doc.msvc) or FEATURE_TEST
            truth = ~truth if "_not_" in name else truth
            _mark(doc, call.args[:1], truth)
            _mark(doc, call.args[1:], ~truth)
        for keyword in call.keywords:
            if keyword.arg == "target_compatible_with":
                constraints = keyword.value.elts if isinstance(keyword.value, ast.List) else [None]
                _mark(
                    doc, [call], all_of(_key_truth(doc, key) or FEATURE_TEST for key in constraints)
                )


def mark_guards(doc: PythonSource) -> None:
    """Record the visibility of every part of a document."""
    _mark_branches(doc)
    _mark_match_cases(doc)
    _mark_dict_entries(doc)
    if doc.language == "bazel":
        _mark_starlark(doc)
    elif doc.is_build_file:
        _mark_platform_wrappers(doc)
    _mark_definitions(doc)
    if doc.has_guards:
        _mark_guarded_callees(doc)
        _mark_overridden_defaults(doc)
        if doc.is_build_file:
            _mark_guarded_variables(doc)
