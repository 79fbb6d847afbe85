"""Variables of `sysconfig` that come from CPython's Makefile, which Windows does not have."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_conditions import dotted_name, string_value
from portwright.check.rule import Diagnostic, checks
from portwright.check.rules.unix_only import UNIX_ONLY_PYTHON
from portwright.check.unix_only_table import unix_only_names

_HINT = 'Allow for None, as with `or ""`, or add a branch for Windows.'
# Calls that take None, as a way to say that there is no value.
_ACCEPTS_NONE = ("print", "str", "repr", "bool", "isinstance", "get", "getenv", "setdefault")


def _is_missing(name: ast.AST | None) -> bool:
    return string_value(name) in unix_only_names("python", "config-variables")


def _is_tested(doc: PythonSource, use: ast.expr) -> bool:
    """Return whether a use of a value allows for None."""
    outer = doc.parents[use]
    if isinstance(outer, ast.Compare):
        return use is outer.left or not isinstance(outer.ops[0], ast.In | ast.NotIn)
    if isinstance(outer, ast.BoolOp | ast.UnaryOp) or getattr(outer, "test", None) is use:
        return True
    return dotted_name(doc.receiving_call(use)) == "isinstance"


def _needs_a_string(doc: PythonSource, use: ast.expr) -> bool:
    """Return whether a use raises an exception for None, or puts "None" into a string."""
    outer = doc.parents[use]
    if isinstance(
        outer, ast.Attribute | ast.BinOp | ast.Subscript | ast.FormattedValue | ast.Compare
    ):
        return dotted_name(doc.receiving_call(doc.parents[outer])) != "print"
    call = doc.receiving_call(use)
    name = doc.qualified_name(call.func) if call else ""
    return name.startswith(("os.path.", "shlex.", "pathlib.", "re.", "subprocess."))


def _unchecked(
    doc: PythonSource, value: ast.expr, name: ast.AST, uses: Sequence[ast.expr]
) -> Iterator[Diagnostic]:
    if any(_is_tested(doc, use) for use in uses) or doc.is_caught(
        value, "TypeError", "AttributeError"
    ):
        return
    message = f"The sysconfig variable {string_value(name)} is None on Windows."
    diagnostic = UNIX_ONLY_PYTHON.at(doc.start(value), message, hint=_HINT, effect=_effect(doc))
    if any(_needs_a_string(doc, use) for use in uses):
        yield diagnostic
    elif not all(
        dotted_name(doc.receiving_call(use)).rpartition(".")[2] in _ACCEPTS_NONE for use in uses
    ):
        yield diagnostic.as_note()


def _effect(doc: PythonSource) -> str:
    return "build" if doc.is_build_file else "run"


def _listed(doc: PythonSource, call: ast.Call) -> Iterator[Diagnostic]:
    """Examine `get_config_vars(NAME, ...)`, which returns a list with None for each missing one."""
    target, outer = doc.target_of(call), doc.parents[call]
    for index, name in enumerate(call.args):
        if not _is_missing(name):
            continue
        if isinstance(target, ast.Tuple | ast.List) and len(target.elts) == len(call.args):
            yield from _unchecked(doc, call, name, doc.uses(target.elts[index]))
        elif isinstance(outer, ast.Subscript) and getattr(outer.slice, "value", None) == index:
            yield from _unchecked(doc, call, name, doc.value_uses(outer))


def _indexed(doc: PythonSource, call: ast.Call) -> Iterator[Diagnostic]:
    """Examine `get_config_vars()[NAME]`, which raises KeyError."""
    for entry in (doc.parents[table] for table in doc.value_uses(call)):
        if not isinstance(entry, ast.Subscript) or not _is_missing(entry.slice):
            continue
        name = string_value(entry.slice)
        is_tested = re.search(
            rf"'{name}' (not )?in |get\('{name}'", ast.unparse(doc.scope_of(entry))
        )
        if (
            isinstance(entry.ctx, ast.Load)
            and not is_tested
            and not doc.is_caught(entry, "KeyError")
        ):
            yield UNIX_ONLY_PYTHON.at(
                doc.start(entry),
                f"sysconfig has no variable {name} on Windows.",
                effect=_effect(doc),
                hint="Use get() with a default, or add a branch for Windows.",
            )


@checks("python")
def missing_config_variables(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report variables such as CC and CFLAGS, unless the code allows for their absence."""
    for call in doc.calls_named("get_config_var"):
        if call.args and _is_missing(call.args[0]):
            yield from _unchecked(doc, call, call.args[0], doc.value_uses(call))
    for call in doc.calls_named("get_config_vars"):
        yield from _listed(doc, call) if call.args else _indexed(doc, call)
