"""Files that are reopened, moved or deleted while they are still open."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from portwright.check.languages.python import PythonSource, call_argument
from portwright.check.languages.python_conditions import dotted_name
from portwright.check.languages.python_edits import make_fix
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks

LOCKED_FILE = Rule(
    code="locked-file",
    summary="A file is reopened, moved or deleted while it is open.",
    detail="On Windows this raises PermissionError.",
    hint="Close it first. Create a temporary file in a TemporaryDirectory.",
    effect="run",
    trusts_feature_tests=True,
)
_REMOVING = ("os.remove", "os.unlink", "os.rename", "os.replace", "shutil.move")
# Functions that take a file's name without opening the file.
_DOES_NOT_OPEN = re.compile(
    r"print|str|repr|len|os\.(path\.\w+|stat)|.*(assert\w*|format|log\w*\.\w+)"
)


def _may_open(doc: PythonSource, name: ast.Attribute) -> bool:
    """Return whether a file's `.name` goes to a call that may open it."""
    user = next((n for n in doc.ancestors(name) if isinstance(n, ast.Call | ast.stmt)), None)
    if isinstance(user, ast.Assign):
        if isinstance(user.targets[0], ast.Attribute):
            return False  # it is kept for later, when the file may be closed
        functions = (dotted_name(doc.receiving_call(use)) for use in doc.value_uses(name))
        return not all(map(_DOES_NOT_OPEN.fullmatch, functions))
    return isinstance(user, ast.Call) and not _DOES_NOT_OPEN.fullmatch(dotted_name(user))


def _is_deleted_on_close(call: ast.Call) -> bool:
    """Return whether a NamedTemporaryFile is opened in the mode that locks others out."""
    if call_argument(call, "delete_on_close"):
        return False
    delete = call_argument(call, "delete")
    return not delete or getattr(delete, "value", None) is True


@checks("python")
def reopened_temporary_files(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report a NamedTemporaryFile whose name is used before it is closed."""
    for call in filter(_is_deleted_on_close, doc.calls("tempfile.NamedTemporaryFile")):
        parents = (doc.parents[use] for use in doc.value_uses(call))
        attributes = [node for node in parents if isinstance(node, ast.Attribute)]
        ends = [doc.start(node) for node in attributes if node.attr == "close"]
        statement = doc.statement_of(call)
        if isinstance(statement, ast.With):
            ends.append(doc.end(statement))
        opened = doc.start(call)
        closed = min(ends, default=len(doc.data))
        names = (n for n in attributes if n.attr == "name" and opened < doc.start(n) < closed)
        if any(_may_open(doc, name) for name in names):
            yield LOCKED_FILE.at(opened, "This temporary file is used by name while it is open.")


def _is_unused_variable(doc: PythonSource, variable: ast.Name) -> bool:
    sharing: list[ast.Global | ast.Nonlocal] = [*doc.nodes(ast.Global), *doc.nodes(ast.Nonlocal)]
    return not any(variable.id in each.names for each in sharing) and not doc.uses(variable)


def _close_fix(doc: PythonSource, call: ast.Call, descriptor: str) -> Fix | None:
    statement = doc.statement_of(call)
    start = doc.start(statement)
    end = doc.line_end(doc.end(statement))
    indent = doc.indent_at(start)
    if start != doc.line_start(start) + len(indent) or not doc.data.endswith(b"\n", 0, end):
        return None
    edit = Edit.insert(end, f"{indent}os.close({descriptor})\n")
    # Other modules may use a global descriptor.
    return make_fix(doc, edit, safe=not doc.runs_at_import(call), needs="os")


@checks("python")
def unclosed_descriptors(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report `mkstemp()[1]`, and `fd, path = mkstemp()` where `fd` is never used."""
    for call in doc.calls("tempfile.mkstemp"):
        target = doc.target_of(call)
        outer = doc.parents[call]
        descriptor = target.elts[0] if isinstance(target, ast.Tuple) and target.elts else None
        if isinstance(descriptor, ast.Name) and _is_unused_variable(doc, descriptor):
            fix = _close_fix(doc, call, descriptor.id)
        elif isinstance(outer, ast.Subscript) and getattr(outer.slice, "value", None) == 1:
            fix = None
        else:
            continue
        message = "The descriptor from mkstemp() is never closed, so the file cannot be deleted."
        hint = "Pass the descriptor to os.close()."
        is_removed = doc.calls_named("remove", "unlink", "rename", "move", "rmtree")
        yield LOCKED_FILE.at(doc.start(call), message, fix=fix, hint=hint).as_note(
            not is_removed and not doc.calls("os.replace")
        )


@checks("python")
def deleted_working_directory(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report changing into a TemporaryDirectory and never changing back."""
    for call in doc.calls("tempfile.TemporaryDirectory"):
        block = doc.statement_of(call)
        changes = [each for each in doc.calls("os.chdir") if block in doc.ancestors(each)]
        if len(changes) == 1 and changes[0] in map(doc.receiving_call, doc.value_uses(call)):
            message = "Windows cannot delete this folder while it is the working directory."
            hint = "Change to another directory before the block ends."
            yield LOCKED_FILE.at(doc.start(changes[0]), message, hint=hint)


def _holds_open(doc: PythonSource, item: ast.withitem, path: str) -> bool:
    """Return whether a `with` item opens the file at `path`, and is not closed early."""
    opener = item.context_expr
    function = dotted_name(opener)
    handle = dotted_name(item.optional_vars)
    paths = opener.args[:1] if isinstance(opener, ast.Call) and function == "open" else []
    by_path = any(ast.unparse(each) == path for each in paths)
    by_name = function.endswith(("open", "NamedTemporaryFile")) and path == f"{handle}.name"
    is_closed = any(dotted_name(call) == f"{handle}.close" for call in doc.calls_named("close"))
    return (by_path or by_name) and not is_closed


@checks("python")
def removed_while_open(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report a file that is moved or deleted inside the `with` block that opened it."""
    for call in doc.calls(*_REMOVING):
        if not call.args or doc.is_caught(call, "OSError", "PermissionError"):
            continue
        path = ast.unparse(call.args[0])
        blocks = (outer for outer in doc.ancestors(call) if isinstance(outer, ast.With))
        if any(_holds_open(doc, item, path) for block in blocks for item in block.items):
            message = f"{path} is still open here."
            yield LOCKED_FILE.at(doc.start(call), message, certain=True, hint="Close it first.")
