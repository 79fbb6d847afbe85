"""Python files, and the languages that are parsed into Python's tree: Cython, Starlark, Meson."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from portwright.check.document import Document, StringLiteral, UnreadableFileError
from portwright.check.languages.cython import from_cython
from portwright.check.languages.meson import parse_meson
from portwright.check.languages.python_conditions import (
    ConditionEvaluator,
    dotted_name,
    string_value,
)
from portwright.check.languages.python_recovery import from_python_2, parse_leniently
from portwright.check.project_index import ProjectIndex
from portwright.check.visibility import Visibility

_N = TypeVar("_N", bound=ast.AST)
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_BUILD_MODULE = re.compile(
    r"(setuptools|distutils|numpy\.distutils|skbuild|Cython\.Build)\b|.*cpp_ext"
)
_SOURCE_FILE = re.compile(r"^[^\s:]*\.(c|cc|cpp|cxx|cu|h|hpp|pyx)$")
# Indexing is hot, so it skips the fields that never hold a node of interest.
_LEAF_FIELDS = {"ctx", "op", "ops", "id", "attr", "arg", "name", "kind", "type_comment"}
_CHILD_FIELDS: dict[type, list[str]] = {ast.Constant: []}
_CATCH_ALL = {"", "Exception", "BaseException"}
_MAX_INTEGER = 2**128
_EXITING_CALL = re.compile(r"(.*\.)?(_?exit|skip|skipTest|abort|error|fail|subdir_done)")
_JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


def call_argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """Return the argument that is passed by this keyword, or else at this position."""
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    if position is not None and position < len(call.args):
        return call.args[position]
    return None


class PythonSource(Document):
    """A Python, Cython, Starlark or Meson file.

    After creating one, call `python_guards.mark_guards` and then `collect_references`.
    """

    def __init__(self, path: str, language: str, data: bytes, project: ProjectIndex) -> None:
        super().__init__(path, language, data, project)
        self.rewritten: set[int] = set()
        """Lines whose columns in the tree are not those in the file."""
        self.tree = self._parse()
        self.parents: dict[ast.AST, ast.AST] = {}
        self._nodes: defaultdict[type, list[Any]] = defaultdict(list)
        self._index()
        self._make_printable()
        self.imports = dict(self._imported_names())
        self.values = self._assigned_values()
        self.evaluator = ConditionEvaluator(
            self.msvc, self.values, self.imports, project.platform_flags
        )
        self.qualified_name = self.evaluator.qualified_name

    def _parse(self) -> ast.Module:
        try:
            if self.language == "meson":
                return parse_meson(self.data)
            if self.language != "cython":
                with suppress(SyntaxError):
                    return ast.parse(self.text)
            rewrite = from_cython if self.language == "cython" else from_python_2
            tree, self.rewritten, dropped = parse_leniently(self.text, rewrite)
        except SyntaxError as error:
            raise UnreadableFileError(
                f"Line {error.lineno} could not be parsed: {error.msg}."
            ) from error
        starts = (self.line_starts[line - 1] for line in dropped)
        self.unparsed = [(start, start + 1) for start in starts]
        return tree

    def _index(self) -> None:
        """Record each node's parent, and list the nodes of each type."""
        pending: list[ast.AST] = [self.tree]
        parents, nodes = self.parents, self._nodes
        for node in pending:
            kind = type(node)
            nodes[kind].append(node)
            if kind not in _CHILD_FIELDS:
                _CHILD_FIELDS[kind] = [name for name in kind._fields if name not in _LEAF_FIELDS]
            for name in _CHILD_FIELDS[kind]:
                value = getattr(node, name, None)
                for child in value if type(value) is list else (value,):
                    if isinstance(child, ast.AST):
                        parents[child] = node
                        pending.append(child)

    def _make_printable(self) -> None:
        """Replace lone surrogates and huge integers, which `str` or `encode` rejects."""
        for node in self.nodes(ast.Constant):
            value = node.value
            if type(value) is str and not value.isascii():
                node.value = value.encode(errors="backslashreplace").decode()
            elif type(value) is int and value > _MAX_INTEGER:
                node.value = _MAX_INTEGER

    def nodes(self, kind: type[_N]) -> list[_N]:
        """Return all nodes of one type."""
        return self._nodes[kind]

    @property
    def definitions(self) -> list[Definition]:
        """Every function and class, at any depth."""
        return [
            *self.nodes(ast.FunctionDef),
            *self.nodes(ast.AsyncFunctionDef),
            *self.nodes(ast.ClassDef),
        ]

    def _imported_names(self) -> Iterator[tuple[str, str]]:
        """Yield each imported name with the qualified name that it stands for."""
        for node in self.nodes(ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        for statement in self.nodes(ast.ImportFrom):
            module = "." * statement.level + (statement.module or "")
            yield from ((a.asname or a.name, f"{module}.{a.name}") for a in statement.names)

    def _assigned_values(self) -> dict[str, list[ast.expr]]:
        """Map each name to its assigned values, and each short function to its result."""
        values = defaultdict(list)
        for node in self.nodes(ast.Assign):
            for target in node.targets:
                if isinstance(target, ast.Name | ast.Attribute):
                    values[dotted_name(target)].append(node.value)
        for annotated in self.nodes(ast.AnnAssign):
            values[dotted_name(annotated.target)] += filter(None, [annotated.value])
        for function in self.nodes(ast.FunctionDef):
            if not function.body[2:] and isinstance(last := function.body[-1], ast.Return):
                values[function.name] += filter(None, [last.value])
        return dict(values)

    def collect_references(self) -> None:
        """Record the modules that the file imports, and the sources that it builds."""
        imports: list[ast.Import | ast.ImportFrom] = [
            *self.nodes(ast.Import),
            *self.nodes(ast.ImportFrom),
        ]
        for node in imports:
            modules = [alias.name for alias in node.names]
            base = ""
            if isinstance(node, ast.ImportFrom):
                modules = [node.module or "", *(f"{node.module or ''}.{name}" for name in modules)]
                base = "./" + "../" * (node.level - 1) if node.level else ""
            tried = (
                Visibility.FEATURE_TESTED
                if self.is_caught(node, "ImportError")
                else Visibility.VISIBLE
            )
            for module in filter(None, modules):
                self.add_reference(
                    f"{base}{module.strip('.').replace('.', '/')}.py", self.start(node), tried
                )
        if self.is_build_file:
            for literal in self.literals(_SOURCE_FILE):
                self.add_reference(literal.text, literal.start)
            for call in self.calls("subdir"):
                for name in filter(None, map(string_value, call.args)):
                    self.add_reference(f"./{name}/meson.build", self.start(call))

    def _offset(self, line: int, column: int) -> int:
        start = self.line_starts[min(line, len(self.line_starts)) - 1]
        if line in self.rewritten:  # the column may be past the end of the real line
            return min(start + column, self.line_end(start) - 1)
        return start + column

    def start(self, node: Any) -> int:
        return self._offset(node.lineno, node.col_offset)

    def decorated_start(self, node: ast.AST) -> int:
        """Return the offset of a node's first decorator, or else of the node."""
        return self.start([*getattr(node, "decorator_list", ()), node][0])

    def end(self, node: Any) -> int:
        if node.end_lineno in self.rewritten:
            return self.line_end(self._offset(node.end_lineno, 0))
        return self._offset(node.end_lineno, node.end_col_offset)

    def source_of(self, node: ast.AST) -> str:
        return self.source(self.start(node), self.end(node))

    @property
    def has_guards(self) -> bool:
        """Whether any code is under a platform test or a feature test."""
        return any(
            visibility in self._visibility
            for visibility in (
                Visibility.FEATURE_TESTED,
                Visibility.WINDOWS_ONLY,
                Visibility.HIDDEN,
            )
        )

    @cached_property
    def is_build_file(self) -> bool:
        """Whether it is a build script, judging by its language, name or imports."""
        if self.language in ("bazel", "meson") or re.fullmatch(
            r"(setup|\w*build\w*)\.py", self.name
        ):
            return True
        return any(map(_BUILD_MODULE.match, self.imports.values()))

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that contain this one, from the innermost."""
        while outer := self.parents.get(node):
            yield outer
            node = outer

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def top_level_statement(self, node: ast.AST) -> ast.AST:
        """Return the module's own statement that is or contains a node."""
        return next(n for n in (node, *self.ancestors(node)) if self.parents[n] is self.tree)

    def scope_of(self, node: ast.AST) -> ast.AST:
        """Return the function that contains a node, or else the module."""
        return next((n for n in self.ancestors(node) if isinstance(n, FUNCTIONS)), self.tree)

    def runs_at_import(self, node: ast.AST) -> bool:
        return self.scope_of(node) is self.tree

    def is_extern(self, node: ast.AST) -> bool:
        """Return whether a node is in a Cython `cdef extern` block."""
        blocks = (outer for outer in self.ancestors(node) if isinstance(outer, ast.With))
        return any(dotted_name(block.items[0].context_expr) == "__extern__" for block in blocks)

    def is_caught(self, node: ast.AST, *errors: str) -> bool:
        """Return whether one of these exceptions would be handled, and not just re-raised."""
        names = {*errors, *_CATCH_ALL}
        if "ImportError" in errors:
            names.add("ModuleNotFoundError")
        for outer in self.ancestors(node):
            caught: list[ast.expr | None] = []
            if isinstance(outer, FUNCTIONS):
                break
            if isinstance(outer, ast.Try) and node in outer.body:
                caught = [h.type for h in outer.handlers if not isinstance(h.body[0], ast.Raise)]
            elif isinstance(outer, ast.With):
                calls = (
                    i.context_expr for i in outer.items if isinstance(i.context_expr, ast.Call)
                )
                caught = [a for c in calls if dotted_name(c).endswith("suppress") for a in c.args]
            flat = (e for c in caught for e in (c.elts if isinstance(c, ast.Tuple) else [c]))
            if any(dotted_name(error) in names for error in flat):
                return True
            node = outer
        return False

    def rejects_windows(self, node: ast.If) -> bool:
        """Return whether an `if` stops a build script on Windows and not elsewhere."""
        if self.name not in ("setup.py", "meson.build") or not self.runs_at_import(node):
            return False
        truth = self.evaluator.truth(node.test)
        block = node.body if truth.windows else node.orelse
        stops = exits(block) and not re.match("continue|break|subdir", self.source_of(block[-1]))
        return truth.windows is not None and truth.windows != truth.elsewhere and stops

    @cached_property
    def _calls(self) -> dict[str, list[ast.Call]]:
        """The calls by last name. A call of an import alias is also under its real name."""
        calls = defaultdict(list)
        for call in self.nodes(ast.Call):
            function = call.func
            calls[getattr(function, "attr", None) or getattr(function, "id", "")].append(call)
        for name, origin in self.imports.items():
            if name in calls and not origin.endswith(f".{name}") and "." in origin:
                calls[origin.rpartition(".")[2]] += calls[name]
        return calls

    def calls_named(self, *names: str) -> list[ast.Call]:
        """Return the calls of any function or method whose last name is one of these."""
        return [call for name in names for call in self._calls.get(name, ())]

    def calls(self, *names: str) -> list[ast.Call]:
        """Return the calls of these qualified names, however they were imported."""
        found = self.calls_named(*dict.fromkeys(name.rpartition(".")[2] for name in names))
        return [call for call in found if self.qualified_name(call.func) in names]

    @cached_property
    def _mentions(self) -> dict[str, list[ast.expr]]:
        mentions: dict[str, list[ast.expr]] = defaultdict(list)
        for name in self.nodes(ast.Name):
            mentions[name.id].append(name)
        for attribute in self.nodes(ast.Attribute):
            if isinstance(attribute.value, ast.Name) and attribute.value.id == "self":
                mentions[f"self.{attribute.attr}"].append(attribute)
        return mentions

    def mentions(self, name: str) -> list[ast.expr]:
        """Return every occurrence of a variable, or of `self.name`."""
        return self._mentions.get(name, [])

    def uses(self, target: ast.expr) -> list[ast.expr]:
        """Return the reads of a variable, in the scope in which `target` assigns it."""
        scope = self.scope_of(target) if isinstance(target, ast.Name) else self.tree
        found = (n for n in self.mentions(dotted_name(target)) if isinstance(n.ctx, ast.Load))  # type: ignore[attr-defined]
        if scope is self.tree:
            return list(found)
        first, last = (getattr(scope, name) for name in ("lineno", "end_lineno"))
        return [node for node in found if first <= node.lineno <= last]

    def target_of(self, value: ast.AST) -> ast.expr | None:
        """Return the variable that an expression is assigned to, by `=` or by `with`."""
        match self.parents.get(value):
            case (
                ast.Assign([target]) | ast.AnnAssign(target) | ast.withitem(_, ast.expr() as target)
            ):
                is_variable = target is not value and not isinstance(target, ast.Subscript)
                return target if is_variable else None
        return None

    def value_uses(self, value: ast.expr) -> list[ast.expr]:
        """Return the reads of the variable that holds a value, or else the value itself."""
        target = self.target_of(value)
        return self.uses(target) if target else [value]

    def receiving_call(self, node: ast.AST) -> ast.Call | None:
        """Return the call that has this node as an argument."""
        outer = self.parents.get(node)
        outer = self.parents.get(outer) if isinstance(outer, ast.keyword) else outer
        return outer if isinstance(outer, ast.Call) and outer.func is not node else None

    @cached_property
    def _strings(self) -> list[tuple[str, ast.Constant]]:
        """The string constants, except docstrings."""
        texts = ((node.value, node) for node in self.nodes(ast.Constant))
        return [
            (t, n) for t, n in texts if type(t) is str and type(self.parents[n]) is not ast.Expr
        ]

    def _context_of(self, node: ast.AST) -> tuple[str, str]:
        """Return the calls around a node, and the keywords, keys and variables that it is for."""
        calls = []
        roles = []
        inner = node
        for outer in self.ancestors(node):
            match outer:
                case ast.keyword(arg=str(name)):
                    roles.append(name)
                case ast.Dict(keys, values) if inner in values:
                    roles.append(string_value(keys[values.index(inner)]) or "")
                case ast.Call(function):
                    calls.append(self.qualified_name(function))
                case ast.Assign([target]) | ast.AugAssign(target) | ast.AnnAssign(target):
                    roles.append(ast.unparse(target))
                case ast.Compare():
                    calls.append("compare")
            if isinstance(outer, ast.stmt):
                break
            inner = outer
        return " ".join(calls), " ".join(roles)

    def literals(self, pattern: re.Pattern[str]) -> Iterator[StringLiteral]:
        for text, node in self._strings:
            if pattern.search(text):
                call, role = self._context_of(node)
                # Before Python 3.12, the parts of an f-string have no positions of their own.
                outer = self.parents[node]
                whole = outer if isinstance(outer, ast.JoinedStr) else node
                yield StringLiteral(text, self.start(whole), self.end(whole), call, role, whole)

    @cached_property
    def rebound_names(self) -> set[str]:
        """The names that somewhere mean something other than a module imported at the top."""
        names = {node.id for node in self.nodes(ast.Name) if not isinstance(node.ctx, ast.Load)}
        inner = (node for node in self.nodes(ast.Import) if not self.runs_at_import(node))
        names.update(alias.name.partition(".")[0] for node in inner for alias in node.names)
        return names | {parameter.arg for parameter in self.nodes(ast.arg)}


def exits(block: Sequence[ast.stmt]) -> bool:
    """Return whether a block ends with a jump, or with a call that does not return."""
    last = block[-1] if block else None
    if isinstance(last, ast.Expr):
        name = dotted_name(last.value)
        return bool(_EXITING_CALL.fullmatch(name)) and "log" not in name  # `log.error` returns
    return isinstance(last, _JUMPS)
