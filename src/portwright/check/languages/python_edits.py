"""The edits that `check --fix` makes to a Python file."""

from __future__ import annotations

import ast
import re

from portwright.check.languages.python import Definition, PythonSource
from portwright.check.languages.python_conditions import string_value
from portwright.check.rule import Edit, Fix


def replace_node(doc: PythonSource, node: ast.AST, text: str) -> Edit:
    return Edit(doc.start(node), doc.end(node), text)


def append_argument(doc: PythonSource, call: ast.Call, argument: str) -> Edit:
    """Return the edit that adds an argument at the end of a call."""
    close = doc.end(call) - 1
    existing = [*call.args, *call.keywords]
    if not existing:
        return Edit.insert(close, argument)
    end = max(map(doc.end, existing))
    # The last argument may be in parentheses of its own.
    if closing := re.match(rb"(\s*\))*", doc.data[end:close]):
        end += closing.end()
    return Edit.insert(end, f", {argument}")


def quote_like(doc: PythonSource, text: str, like: ast.AST) -> str:
    """Quote a string with the same quotes as an existing literal."""
    quote = "'" if doc.source_of(like).endswith("'") else '"'
    return quote + text + quote


def make_fix(doc: PythonSource, *edits: Edit, safe: bool, needs: str | None = None) -> Fix | None:
    """Make a fix that also imports the module it `needs`, or None if it cannot be applied."""
    inexact = doc.rewritten.intersection(doc.line_of(edit.start) for edit in edits)
    if inexact or any(_in_f_string(doc, edit.start) for edit in edits):
        return None
    if not needs:
        return Fix(edits, safe)
    if needs in doc.rebound_names or doc.imports.get(needs, needs) != needs:
        return None
    if _is_imported_before(doc, needs, edits[0].start):
        return Fix(edits, safe)
    new_import = _add_import(doc, needs, edits[0].start)
    return Fix((new_import, *edits), safe) if new_import else None


def _is_imported_before(doc: PythonSource, module: str, offset: int) -> bool:
    imports = (n for n in doc.tree.body if isinstance(n, ast.Import) and doc.end(n) < offset)
    aliases = (alias for statement in imports for alias in statement.names)
    return any(alias.name == module and not alias.asname for alias in aliases)


def _add_import(doc: PythonSource, module: str, needed_at: int) -> Edit | None:
    """Insert an import among the first ones, in alphabetical order."""
    body = [node for node in doc.tree.body if not _is_preamble(node)]
    index, following = next(
        (index, node)
        for index, node in enumerate(body)
        if not isinstance(node, ast.Import)
        or node.names[0].name > module
        or node is body[-1]
        or doc.end(node) > needed_at
    )
    start = doc.line_start(doc.decorated_start(following))
    shares_line = b";" in doc.data[start : doc.start(following)]
    if shares_line and not isinstance(following, Definition):
        return None
    if index and body[index - 1].end_lineno != following.lineno:
        start = doc.line_end(doc.end(body[index - 1]))  # above any blank lines and comments
    return Edit.insert(start, f"import {module}\n")


def _in_f_string(doc: PythonSource, offset: int) -> bool:
    return any(doc.start(n) < offset < doc.end(n) for n in doc.nodes(ast.JoinedStr))


def _is_preamble(node: ast.stmt) -> bool:
    """Return whether a statement must stay above imports: a docstring or `__future__`."""
    is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
    return is_future or (isinstance(node, ast.Expr) and string_value(node.value) is not None)
