"""Python modules and Rust items that exist only on Unix."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from portwright.check.languages.python import PythonSource, call_argument
from portwright.check.languages.python_edits import make_fix
from portwright.check.languages.rust import RustSource
from portwright.check.languages.trees import field_of, text
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks
from portwright.check.unix_only_table import unix_only_attributes, unix_only_names
from portwright.check.visibility import Visibility

if TYPE_CHECKING:
    from tree_sitter import Node


UNIX_ONLY_PYTHON = Rule(
    code="unix-only-python",
    summary="Python code uses a module or name that is missing on Windows.",
    detail="It is an error if it runs at import time, and a warning inside a function. This "
    "includes sysconfig variables such as CC and CFLAGS, which are None on Windows.",
    hint="Guard it with sys.platform, hasattr or try.",
    effect="run",
    trusts_feature_tests=True,
)
UNIX_ONLY_RUST = Rule(
    code="unix-only-rust",
    summary="Rust code uses an item that exists only on Unix.",
    detail="These include `std::os::unix`, most of `libc`, and Unix signals and sockets. "
    "`if cfg!(unix)` does not help, since both branches are compiled.",
    hint="Put it under #[cfg(unix)], and add code for Windows.",
    effect="build",
)
# A pattern for the source of a call's first argument: the functions, and why it fails there.
_UNSUPPORTED_ARGUMENTS = {
    r"sys\.maxsize": (["field_size_limit"], "The limit is a C `long`, and overflows on Windows."),
    r"None|.*find_library\('[cm]'\)": (["CDLL"], "Windows has no C library by that name."),
    r"'(float128|complex256)'": (["dtype", "astype"], "NumPy on Windows has no such type."),
    r"'.*%[-_][a-zA-Z].*'": (["strftime"], "strftime() on Windows rejects the flags - and _."),
    r"'nccl'": (["init_process_group"], "NCCL is not available on Windows."),
}
_PORTABLE_NAMES = {"numpy.float128": "longdouble", "numpy.complex256": "clongdouble"}
_SUBPROCESS_CALLS = (
    "subprocess.Popen",
    "subprocess.run",
    "subprocess.call",
    "subprocess.check_output",
)


def missing_python(name: str, start: int = 0) -> Diagnostic | None:
    """Return the diagnostic for a module or attribute, if it is known to be missing on Windows."""
    module = name.partition(".")[0].lstrip("_")
    if module not in unix_only_names("python", "modules") and name not in unix_only_attributes():
        return None
    message = f"`{name}` is not available in Python on Windows."
    return UNIX_ONLY_PYTHON.at(start, message, unless=(f"module:{module}",))


def _guard_import_fix(doc: PythonSource, node: ast.Import) -> Fix | None:
    """Guard a top-level import that only guarded code uses."""
    start, end = doc.start(node), doc.end(node)
    is_alone = start == doc.line_start(start) and b";" not in doc.data[end : doc.line_end(end)]
    if len(node.names) != 1 or not is_alone or doc.parents[node] is not doc.tree:
        return None
    name = node.names[0].asname or node.names[0].name.partition(".")[0]
    uses = map(doc.start, doc.mentions(name))
    if any(doc.visibility_at(use) < Visibility.FEATURE_TESTED for use in uses):
        return None  # that code would still fail, only later
    edit = Edit.insert(start, 'if sys.platform != "win32":\n    ')
    return make_fix(doc, edit, safe=True, needs="sys")


def _name_fix(doc: PythonSource, name: str, node: ast.AST) -> Fix | None:
    if isinstance(node, ast.Import):
        return _guard_import_fix(doc, node)
    if isinstance(node, ast.Attribute) and name in _PORTABLE_NAMES:
        end = doc.end(node)
        return make_fix(doc, Edit(end - len(node.attr), end, _PORTABLE_NAMES[name]), safe=True)
    return None


def _external_names(doc: PythonSource) -> Iterator[tuple[str, ast.AST, str]]:
    """Yield names from other modules, each with its node and the exception if it is missing."""
    for node in doc.nodes(ast.Import):
        if "cimport" not in doc.line_at(doc.start(node)):
            yield from ((alias.name, node, "ImportError") for alias in node.names)
    for statement in doc.nodes(ast.ImportFrom):
        module = statement.module
        start = doc.start(statement)
        if statement.level or not module or "cimport" in doc.source(start, doc.line_end(start)):
            continue
        names = [module, *(f"{module}.{alias.name}" for alias in statement.names)]
        yield next(filter(missing_python, names), module), statement, "ImportError"
    unix_only = unix_only_attributes()
    for attribute in doc.nodes(ast.Attribute):
        owner = attribute.value
        name = f"{doc.imports.get(owner.id)}.{attribute.attr}" if type(owner) is ast.Name else ""
        if name in unix_only and isinstance(attribute.ctx, ast.Load):
            yield name, attribute, "AttributeError"


def _is_later_case(doc: PythonSource, node: ast.AST) -> bool:
    """Return whether a name is compared with in an `elif` or a `case`, after the usual values."""
    outer = doc.parents[node]
    if isinstance(outer, ast.MatchValue):
        return True
    statement = doc.statement_of(node)
    return isinstance(outer, ast.Compare) and doc.data.startswith(b"elif", doc.start(statement))


@checks("python", "cython")
def unix_only_imports(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report Unix-only modules and attributes, unless the project has a module of that name."""
    if "/" not in doc.path:
        doc.facts.add(f"module:{doc.name.partition('.')[0]}")
    for name, node, error in _external_names(doc):
        diagnostic = missing_python(name, doc.start(node))
        if diagnostic and not doc.is_caught(node, error):
            yield replace(
                diagnostic,
                severity="error" if doc.runs_at_import(node) else "warning",
                effect="build" if doc.name == "setup.py" else "run",
                fix=_name_fix(doc, name, node),
            ).as_note(
                (doc.knows_windows and not doc.runs_at_import(node)) or _is_later_case(doc, node)
            )


@checks("python", "cython")
def unsupported_calls(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report calls that exist on Windows, but fail there with these arguments."""
    for call in doc.calls(*_SUBPROCESS_CALLS):
        for name in ("preexec_fn", "pass_fds"):
            value = call_argument(call, name)
            if isinstance(value, ast.Attribute | ast.Lambda | ast.List | ast.Tuple):
                message = f"subprocess does not support `{name}` on Windows."
                yield UNIX_ONLY_PYTHON.at(doc.start(value), message).as_note(doc.knows_windows)
    for pattern, (names, message) in _UNSUPPORTED_ARGUMENTS.items():
        for call in doc.calls_named(*names):
            if call.args and re.fullmatch(pattern, ast.unparse(call.args[0])):
                yield UNIX_ONLY_PYTHON.at(
                    doc.start(call), message, hint="Add a branch for Windows."
                )
    for call in doc.calls_named("add_signal_handler"):
        if not doc.is_caught(call, "NotImplementedError"):
            message = "asyncio does not support add_signal_handler() on Windows."
            yield UNIX_ONLY_PYTHON.at(doc.start(call), message).as_note(doc.knows_windows)


def _full_path(name: Node) -> str:
    """Return the path to a Rust name, even in a nested list like `use std::{os::unix}`."""
    path = text(name)
    outer = name.parent
    while outer and re.match("scoped|use_list", outer.type):
        prefix = field_of(outer, "path")
        if prefix and prefix.end_byte <= name.start_byte:
            path = f"{text(prefix)}::{path}"
        outer = outer.parent
    return path


@checks("rust")
def unix_only_items(doc: RustSource) -> Iterator[Diagnostic]:
    """Report Unix-only paths of the standard library, libc and tokio."""
    libc = unix_only_names("rust", "libc")
    last_names = "|".join(["unix", "linux", "fd", "UnixListener", "UnixStream", *libc])
    for node in doc.nodes(rf"\b({last_names})\b".encode()):
        path = _full_path(node)
        crate, _, item = path.partition("::")
        if (crate == "libc" and item in libc) or path in unix_only_names("rust", "paths"):
            message = f"`{path}` is not available on Windows."
            yield UNIX_ONLY_RUST.at(node.start_byte, message, certain=True)
