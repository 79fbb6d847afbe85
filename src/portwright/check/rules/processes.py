"""Multiprocessing code that relies on `fork`."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator

from portwright.check.languages.python import Definition, PythonSource, call_argument
from portwright.check.languages.python_conditions import string_value
from portwright.check.languages.python_edits import make_fix
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks

SPAWNED_PROCESS = Rule(
    code="spawned-process",
    summary="A child process relies on `fork`.",
    detail="On Windows a child starts from scratch: it imports the main script again and receives "
    "its work through pickle, which cannot handle a lambda or anything defined in a function.",
    hint='Start processes under if __name__ == "__main__", and define their work at the top level.',
    effect="run",
    trusts_feature_tests=True,
)
_PROCESS_CLASSES = ("Pool", "Process", "ProcessPoolExecutor", "Manager", "DataLoader")
_POOL_METHODS = (
    "map",
    "imap",
    "imap_unordered",
    "starmap",
    "map_async",
    "apply",
    "apply_async",
    "submit",
)
_TOP_LEVEL_HINT = "Define it at the top level of a module."


def _starts_processes(doc: PythonSource, call: ast.Call) -> bool:
    name = doc.qualified_name(call.func)
    if name.endswith("DataLoader"):
        workers = call_argument(call, "num_workers")
        if not workers or not getattr(workers, "value", True):
            return False
        return "win" not in ast.unparse(workers).lower()  # as in `0 if IS_WINDOWS else 4`
    if values := doc.values.get(name.partition(".")[0]):  # as in `context = get_context()`
        name = doc.qualified_name(values[0])
    return bool(re.search(r"multiprocess(ing)?\.(?!dummy)|futures\.(process\.)?Process", name))


def _is_under_main_guard(doc: PythonSource, node: ast.AST) -> bool:
    tests = (outer.test for outer in doc.ancestors(node) if isinstance(outer, ast.If))
    return any("__name__" in ast.unparse(test) for test in tests)


def _lines_to_reindent(
    doc: PythonSource, start: int, end: int, statements: list[ast.stmt]
) -> list[str] | None:
    """Return the lines of some statements, or None if reindenting would change a string."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        is_multiline = (
            isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno
        )
        if is_multiline and not isinstance(doc.parents[node], ast.Expr):  # a docstring may change
            return None
    return doc.source(start, end).replace("\r\n", "\n").removesuffix("\n").split("\n")


def _main_guard_fix(doc: PythonSource, node: ast.AST) -> Fix | None:
    """Put the rest of a script under `if __name__ == "__main__"`."""
    start = doc.start(doc.top_level_statement(node))
    rest = [statement for statement in doc.tree.body if doc.start(statement) >= start]
    # A child could not import a function or class that is under the guard.
    if any(isinstance(each, Definition) for each in rest) or start != doc.line_start(start):
        return None
    end = doc.line_end(doc.end(rest[-1]))
    lines = _lines_to_reindent(doc, start, end, rest)
    if not lines:
        return None
    indent = "\t" if b"\n\t" in doc.data else "    "
    body = "".join(f"{indent}{line}\n" if line.strip() else f"{line}\n" for line in lines)
    return make_fix(doc, Edit(start, end, f'if __name__ == "__main__":\n{body}'), safe=False)


def _assigned_name(node: ast.AST) -> str | None:
    """Return the name that a parameter or an assignment target binds."""
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    return node.arg if isinstance(node, ast.arg) else None


def _uses_enclosing_function(definition: ast.AST, function: ast.AST) -> bool:
    inner = set(ast.walk(definition))
    if any(isinstance(node, ast.Nonlocal) for node in inner):
        return True
    free = {node.id for node in inner if isinstance(node, ast.Name)} - set(
        map(_assigned_name, inner)
    )
    outer = (node for node in ast.walk(function) if node not in inner)
    # Definitions, imports and `except ... as` bind their `name`.
    bound = {
        _assigned_name(n) or getattr(n, "arg", None) or getattr(n, "name", None) for n in outer
    }
    return not free.isdisjoint(bound)


def _move_to_top_level_fix(
    doc: PythonSource, definition: ast.FunctionDef | ast.ClassDef
) -> Fix | None:
    """Move a definition out of its function, if it uses nothing from there."""
    name = definition.name
    function = doc.scope_of(definition)
    is_one_level_deep = doc.parents[definition] is function and doc.scope_of(function) is doc.tree
    if not is_one_level_deep or definition.decorator_list:
        return None
    is_unique = sum(each.name == name for each in doc.definitions) == 1
    is_taken = name in doc.values or name in doc.imports or hasattr(builtins, name)
    if not is_unique or is_taken or _uses_enclosing_function(definition, function):
        return None
    start = doc.line_start(doc.start(definition))
    end = doc.line_end(doc.end(definition))
    lines = _lines_to_reindent(doc, start, end, [definition])
    if not lines:
        return None
    moved = "".join(f"{line.removeprefix(doc.indent_at(start))}\n" for line in lines)
    if blank_line := re.match(rb"\r?\n", doc.data[end : end + 2]):
        end += blank_line.end()
    destination = doc.line_start(doc.decorated_start(doc.top_level_statement(definition)))
    return make_fix(doc, Edit.insert(destination, f"{moved}\n\n"), Edit(start, end, ""), safe=False)


def _pickled_callables(doc: PythonSource, call: ast.Call) -> Iterator[ast.expr]:
    """Yield the callables that are sent to the processes that a call creates."""
    keywords = ("target", "initializer", "collate_fn", "worker_init_fn")
    yield from filter(None, (call_argument(call, keyword) for keyword in keywords))
    for use in doc.value_uses(call):
        method = doc.parents[use]
        if isinstance(method, ast.Attribute) and method.attr in _POOL_METHODS:
            yield from getattr(doc.parents[method], "args", [])[:1]


def _local_definition(
    doc: PythonSource, start: int, definition: ast.FunctionDef | ast.ClassDef
) -> Diagnostic:
    message = f"`{definition.name}` is local, so it cannot be sent to a new process."
    fix = _move_to_top_level_fix(doc, definition)
    return SPAWNED_PROCESS.at(start, message, certain=True, hint=_TOP_LEVEL_HINT, fix=fix)


def _unpicklable(doc: PythonSource, work: ast.expr) -> Iterator[Diagnostic]:
    if isinstance(work, ast.Lambda):
        message = "A lambda cannot be sent to a new process."
        yield SPAWNED_PROCESS.at(doc.start(work), message, certain=True, hint=_TOP_LEVEL_HINT)
    elif isinstance(work, ast.Name):
        for definition in doc.nodes(ast.FunctionDef):
            if definition.name != work.id:
                continue
            scope = doc.scope_of(definition)
            if scope is not doc.tree and scope in doc.ancestors(work):
                yield _local_definition(doc, doc.start(work), definition)


def _unguarded_starts(doc: PythonSource, call: ast.Call) -> Iterator[Diagnostic]:
    scope = doc.scope_of(call)
    # Calling the enclosing function from the top level has the same effect.
    callers = doc.calls(scope.name) if isinstance(scope, ast.FunctionDef) else [call]
    for caller in callers:
        if doc.runs_at_import(caller) and not _is_under_main_guard(doc, caller):
            yield SPAWNED_PROCESS.at(
                doc.start(caller),
                "Each child imports this script again, and would start children of its own.",
                # A variable number of workers may be zero.
                certain=not isinstance(
                    call_argument(call, "num_workers"), ast.Name | ast.Attribute
                ),
                hint='Put it under if __name__ == "__main__".',
                fix=_main_guard_fix(doc, caller),
            )


@checks("python")
def start_methods(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report requests for the "fork" and "forkserver" start methods."""
    for call in doc.calls_named("get_context", "set_start_method"):
        method = string_value(call.args[0]) if call.args else None
        if method in ("fork", "forkserver") and not doc.is_caught(call, "ValueError"):
            yield SPAWNED_PROCESS.at(
                doc.start(call),
                f"The start method {method!r} is not available on Windows.",
                certain=doc.runs_at_import(call),
                hint='Use "spawn" on Windows.',
            )


@checks("python")
def spawned_processes(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report work that cannot be pickled, and processes that are started at import time."""
    for call in doc.calls_named(*_PROCESS_CLASSES):
        if _starts_processes(doc, call):
            for work in _pickled_callables(doc, call):
                yield from _unpicklable(doc, work)
            yield from _unguarded_starts(doc, call)
    for class_ in doc.nodes(ast.ClassDef):
        bases = map(doc.qualified_name, class_.bases)
        is_process = any(base.endswith("multiprocessing.Process") for base in bases)
        if is_process and not doc.runs_at_import(class_):
            yield _local_definition(doc, doc.start(class_), class_)
