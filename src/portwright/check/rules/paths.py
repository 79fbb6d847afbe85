"""Paths that are written, split or joined as on Unix."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from portwright.check.document import Document, StringLiteral
from portwright.check.file_types import is_auxiliary
from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_conditions import dotted_name, string_value
from portwright.check.languages.python_edits import make_fix, quote_like, replace_node
from portwright.check.languages.rust import RustSource
from portwright.check.rule import Diagnostic, Fix, Rule, checks

UNIX_PATH = Rule(
    code="unix-path",
    summary="A path is written or split as on Unix.",
    detail="Windows has no `/tmp`, `/dev` or `/proc`, and separates PATH with `;`. Its paths "
    "contain backslashes, which a regular expression reads as escapes, and paths on different "
    "drives have no common prefix.",
    hint="Use tempfile, os.devnull, os.pathsep and re.escape, or their equivalents.",
    effect="run",
)
_UNIX_LOCATION = re.compile(r"^/(tmp|var/tmp|dev/(null|shm|u?random|std\w+|tty)|proc)(/\S*)?$")
_DOES_NOT_OPEN = re.compile(
    r"exists|isfile|isdir|compare|startswith|replace|assert|add_argument|access"
)
_SEARCH_PATH = re.compile(r"""env\w*(\.get)?[\[(]['"]\w*(PATHS?|DIRS|DIRECTORIES)['"]""")
# The name of a variable that holds several paths.
_PATH_LIST = re.compile(
    r"(?i)(^|[._])(paths|dirs|folders|directories|(search|python|class)_?path)$"
)
# Variables that Windows never reads.
_UNIX_VARIABLE = re.compile(r"(\b|DY)LD_|XDG_")
_NATIVE_PATH = re.compile(r"__file__|os\.(getcwd|path\.(abs|real)path)")
_SEPARATOR_MESSAGE = "Windows separates search paths with `;`, and has `:` after each drive letter."
_ESCAPE_HINT = "Pass it through re.escape()."


def _location_fix(doc: Document, literal: StringLiteral) -> Fix | None:
    node = literal.node
    if not isinstance(doc, PythonSource) or not string_value(node):
        return None
    if isinstance(doc.parents[node], ast.MatchValue):
        return None
    if literal.text == "/dev/null":
        is_opened = bool(re.match(r"(\w+\.)?open\b", literal.call))  # otherwise it may be just text
        return make_fix(doc, replace_node(doc, node, "os.devnull"), safe=is_opened, needs="os")
    in_tmp = re.fullmatch(r"/tmp(/[\w/.{}%-]*)?", literal.text)
    if not in_tmp:
        return None
    code = "tempfile.gettempdir()"
    if in_tmp[1]:
        code = f"({code} + {quote_like(doc, in_tmp[1], node)})"
    # It is unsafe because TMPDIR would now move the file on Linux too.
    return make_fix(doc, replace_node(doc, node, code), safe=False, needs="tempfile")


def _may_be_missing(doc: Document, literal: StringLiteral) -> bool:
    """Return whether the code works even if the path does not exist."""
    if isinstance(doc, PythonSource):
        if doc.is_caught(literal.node, "OSError", "IOError", "FileNotFoundError"):
            return True
    elif literal.text.startswith("/proc"):
        return True  # C and Rust code has to handle the failure already
    if literal.text.startswith("/dev") and doc.data[: literal.start].rstrip().endswith(
        (b"==", b"!=")
    ):
        return True
    if is_auxiliary(doc.path) and not re.search("open|makedirs|mkdir", literal.call):
        return True  # in tests, a path is often just sample data
    return bool(_DOES_NOT_OPEN.search(literal.call))


@checks("python", "cython", "c", "rust")
def unix_locations(doc: Document) -> Iterator[Diagnostic]:
    """Report paths under /tmp, /dev and /proc."""
    for literal in doc.literals(_UNIX_LOCATION):
        location = re.match(r"/(dev/|var/)?\w+", literal.text)
        if location and not _may_be_missing(doc, literal):
            message = f"{location[0]} does not exist on Windows."
            fix = _location_fix(doc, literal)
            diagnostic = UNIX_PATH.at(literal.start, message, fix=fix, trusts_feature_tests=True)
            yield diagnostic.as_note(isinstance(doc, PythonSource) and doc.knows_windows)


def _is_search_path(source: str) -> bool:
    """Return whether code uses a variable like PATH. Windows never reads LD_LIBRARY_PATH."""
    return bool(_SEARCH_PATH.search(source)) and not _UNIX_VARIABLE.search(source)


def _colon_separator(
    doc: PythonSource, start: int, colon: ast.expr, *, certain: bool = True
) -> Diagnostic:
    fix = None
    if string_value(colon):  # as opposed to part of an f-string
        fix = make_fix(doc, replace_node(doc, colon, "os.pathsep"), safe=certain, needs="os")
    hint = "Use os.pathsep."
    return UNIX_PATH.at(
        start, _SEPARATOR_MESSAGE, certain=certain, effect="silent", fix=fix, hint=hint
    )


def _assigned_source(doc: PythonSource, node: ast.expr) -> str:
    """Return an expression's source or, for a variable that is assigned once, its value's."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not node.args:
        if node.func.attr not in ("strip", "decode"):
            break
        node = node.func.value
    values = (
        doc.values.get(dotted_name(node), ()) if isinstance(node, ast.Name | ast.Attribute) else ()
    )
    own = [value for value in values if doc.scope_of(value) is doc.scope_of(node)] or values
    return ast.unparse(own[0] if len(own) == 1 else node)


def _is_path_list(doc: PythonSource, call: ast.Call, operand: ast.expr) -> bool:
    """Return whether `split` or `join` is for paths, by its operand's name or its result's."""
    names = (doc.qualified_name(operand), dotted_name(doc.target_of(call)))
    if _UNIX_VARIABLE.search(f"{_assigned_source(doc, operand)} {doc.line_at(doc.start(call))}"):
        return False
    return "sys.path" in names or any(map(_PATH_LIST.search, names))


@checks("python")
def split_paths(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report splitting a search path at `:`, or a native path at `/`."""
    for call in doc.calls_named("split", "rsplit"):
        if not isinstance(call.func, ast.Attribute) or not call.args:
            continue
        separator = call.args[0]
        if string_value(separator) not in (":", "/"):
            continue
        path = _assigned_source(doc, call.func.value)
        if string_value(separator) == ":":
            if _is_search_path(path):
                yield _colon_separator(doc, doc.start(call), separator)
            elif not call.args[1:] and _is_path_list(doc, call, call.func.value):
                yield _colon_separator(doc, doc.start(call), separator, certain=False)
        elif _NATIVE_PATH.search(path) and "replace" not in path:
            yield UNIX_PATH.at(
                doc.start(call),
                "This path has backslashes on Windows.",
                effect="silent",
                fix=make_fix(doc, replace_node(doc, separator, "os.sep"), safe=True, needs="os"),
                hint="Use os.sep, or pathlib.",
            )


def _is_for_display(doc: PythonSource, call: ast.Call) -> bool:
    statement = doc.statement_of(call)
    outermost = dotted_name(statement.value) if isinstance(statement, ast.Expr) else ""
    return isinstance(statement, ast.Raise) or bool(re.search("print|log|warn|debug", outermost))


@checks("python")
def joined_paths(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report building a search path with `:`, by `join`, `+` or an f-string."""
    for call in doc.calls_named("join"):
        if (
            isinstance(call.func, ast.Attribute)
            and call.args
            and string_value(call.func.value) == ":"
        ):
            statement = doc.statement_of(call)
            if isinstance(statement, ast.Assign) and _is_search_path(ast.unparse(statement)):
                yield _colon_separator(doc, doc.start(call), call.func.value)
            elif _is_path_list(doc, call, call.args[0]) and not _is_for_display(doc, call):
                yield _colon_separator(doc, doc.start(call), call.func.value, certain=False)
    for literal in doc.literals(re.compile("^:$")):
        is_added = isinstance(doc.parents[literal.node], ast.BinOp)
        is_formatted = isinstance(literal.node, ast.JoinedStr)
        if (is_added or is_formatted) and _is_search_path(literal.role):
            yield _colon_separator(doc, literal.start, literal.node)


@checks("rust")
def split_paths_in_rust(doc: RustSource) -> Iterator[Diagnostic]:
    """Report splitting a search path at `:`."""
    for node in doc.nodes(rb"""var(_os)?\("\w*PATH"\)[^;]{0,80}\.split\(['"]:"""):
        hint = "Use std::env::split_paths."
        yield UNIX_PATH.at(
            node.start_byte, _SEPARATOR_MESSAGE, certain=True, effect="silent", hint=hint
        )


@checks("python")
def common_paths(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report `commonpath` with no handler for paths on different drives."""
    for call in doc.calls("os.path.commonpath"):
        if not doc.is_caught(call, "ValueError"):
            message = "commonpath() raises ValueError for paths on different drives."
            yield UNIX_PATH.at(doc.start(call), message, hint="Catch ValueError.").as_note()


def _is_used_as_pattern(doc: PythonSource, use: ast.expr) -> bool:
    call = doc.receiving_call(use)
    if not call:
        return False
    name = doc.qualified_name(call.func)
    if re.fullmatch(r"re\.(?!escape)\w+", name):
        return call.args[:1] == [use]
    return name.endswith("Regex") and call.args[1:2] == [use]  # such as assertRaisesRegex


@checks("python")
def paths_in_patterns(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report `os.sep` and native paths that are used as regular expressions."""
    for call in doc.calls("re.split", "re.compile", "re.sub"):
        if call.args and doc.qualified_name(call.args[0]) in ("os.sep", "os.path.sep"):
            message = "On Windows this pattern is a lone backslash."
            yield UNIX_PATH.at(doc.start(call), message, certain=True, hint=_ESCAPE_HINT)
    if "re" not in doc.imports:
        return
    for path in [*doc.mentions("__file__"), *doc.calls("os.getcwd", "tempfile.gettempdir")]:
        whole = path
        while isinstance(
            outer := doc.parents[whole], ast.FormattedValue | ast.JoinedStr | ast.BinOp
        ):
            whole = outer
        if any(_is_used_as_pattern(doc, use) for use in doc.value_uses(whole)):
            message = "This path is used as a regular expression, but has backslashes on Windows."
            edit = replace_node(doc, path, f"re.escape({doc.source_of(path)})")
            fix = make_fix(doc, edit, safe=False)
            yield UNIX_PATH.at(doc.start(path), message, fix=fix, hint=_ESCAPE_HINT)
