"""Evaluate conditions in Python, Starlark and Meson, for Windows and for other systems."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from portwright.check.platform_names import compiler_truth, flag_truth, system_truth
from portwright.check.unix_only_table import unix_only_attributes
from portwright.check.visibility import (
    ALWAYS,
    FEATURE_TEST,
    NEVER,
    UNKNOWN,
    WINDOWS,
    Truth,
    all_of,
    any_of,
)

# Names of things that hold the system's name, and the compiler's.
_NAMES_SYSTEM = re.compile(
    r"(?i)platform|system|uname|(^|[._])os(_?name|\.name)?$|plat\b|plat_name"
)
_NAMES_COMPILER = re.compile(r"(?i)compiler|get_id|argument_syntax|toolset|^(ct|cc)$")
# Names that suggest a feature test, such as `has_fork` or `os.path.exists`.
_FEATURE = re.compile(
    r"(?i)(^|[._])(has|have|supports?|supported|available|can|found|compiles|links|is_?file"
    r"|is_?dir|exists|which|getattr|hasattr|find_spec|check_\w+|try_\w+)([._]|$)"
)
_MAX_DEPTH = 30
_MAX_VALUES = 8


def dotted_name(node: ast.AST | None) -> str:
    """Return `a.b.c` for `a.b().c[0]`. A root that is not a name becomes an empty string."""
    parts = []
    while isinstance(node, ast.Attribute | ast.Call | ast.Subscript):
        if isinstance(node, ast.Attribute):
            parts.append(node.attr)
        node = node.func if isinstance(node, ast.Call) else node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *parts[::-1]])


def string_value(node: ast.AST | None) -> str | None:
    """Return the value of a string constant, or None for any other node."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def string_values(node: ast.expr) -> list[str]:
    """Return one string, or the items of a collection that has only strings."""
    items = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
    texts = [text for item in items if (text := string_value(item)) is not None]
    return texts if len(texts) == len(items) else []


@dataclass
class ConditionEvaluator:
    """Evaluates conditions, following a file's assignments and imports."""

    msvc: bool
    values: Mapping[str, Sequence[ast.expr]] = field(default_factory=dict)
    """The values assigned to each name, or returned by the function of that name."""
    imports: Mapping[str, str] = field(default_factory=dict)
    flags: Mapping[str, Truth] = field(default_factory=dict)
    """The platform flags that other modules define."""
    cache: dict[str, Truth] = field(default_factory=dict)

    def qualified_name(self, node: ast.AST | None) -> str:
        """Return a dotted name with its import resolved: `numpy.array` for `np.array`."""
        head, dot, rest = dotted_name(node).partition(".")
        return self.imports.get(head, head) + dot + rest

    def _origin(self, node: ast.expr) -> str:
        """Return an expression's name, preceded by that of the value assigned to it."""
        name = self.qualified_name(node)
        values = self.values.get(name.partition(".")[0], ())
        return f"{self.qualified_name(values[0])} {name}" if len(values) == 1 else name

    def _is_one_of(self, subject: ast.expr, words: Sequence[str]) -> Truth:
        """Evaluate a comparison of the system's or the compiler's name with some words."""
        names = self._origin(subject).split()
        if {"os.sep", "os.path.sep", "os.pathsep"}.intersection(names):
            return any_of(WINDOWS if word in "\\;" else ~WINDOWS for word in words)
        if any(name.endswith(("get_all_start_methods", "dir")) for name in names):
            return FEATURE_TEST
        of_compiler = any(map(_NAMES_COMPILER.search, names))
        of_system = any(map(_NAMES_SYSTEM.search, names))
        truths = []
        for word in (word.strip("-_/ ") for word in words):
            system = system_truth(re.split(r"[-_]", word)[0])
            compiler = compiler_truth(word, msvc=self.msvc)
            if of_compiler or word == "msvc":
                truths.append(compiler or FEATURE_TEST)
            elif of_system:
                truths.append(system or compiler or FEATURE_TEST)
            else:
                # Short words such as "win" and "mac" have other meanings.
                truths.append(system if system and len(word) > 4 else UNKNOWN)
        return any_of(truths)

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Truth:
        if words := string_values(right):
            truth = self._is_one_of(left, words)
        elif words := string_values(left):
            truth = self._is_one_of(right, words)
        elif isinstance(right, ast.Constant) and right.value in (None, True, False):
            truth = self.truth(left, depth + 1)
            truth = truth if right.value else ~truth
        else:
            return FEATURE_TEST if _NAMES_SYSTEM.search(self._origin(left)) else UNKNOWN
        if isinstance(op, ast.NotEq | ast.NotIn | ast.IsNot):
            return ~truth
        return truth if isinstance(op, ast.Eq | ast.In | ast.Is) else UNKNOWN

    def _name_truth(self, node: ast.expr, depth: int) -> Truth:
        """Evaluate a variable or a call: by its values if they agree, and otherwise by its name."""
        name = dotted_name(node)
        last = name.rpartition(".")[2]
        if last == "TYPE_CHECKING":
            return FEATURE_TEST
        if name in self.cache:
            return self.cache[name]
        self.cache[name] = UNKNOWN  # in case the name is assigned from itself
        values = self.values.get(name) or self.values.get(last, ())
        truths = {self.truth(value, depth + 4) for value in values[:_MAX_VALUES]}
        agreed = min(truths) if len(truths) == 1 else None
        if agreed and agreed.windows != agreed.elsewhere:
            truth = agreed
        else:
            is_module = name in self.imports and name.islower()  # as in `if fcntl:`
            is_tested = _FEATURE.search(name) or any(each.feature_tested for each in truths)
            default = FEATURE_TEST if is_module or is_tested else UNKNOWN
            truth = self.flags.get(last) or flag_truth(last, msvc=self.msvc) or default
        self.cache[name] = truth
        return truth

    def truth(self, node: ast.expr, depth: int = 0) -> Truth:
        """Evaluate a condition. `depth` limits the recursion."""
        if depth > _MAX_DEPTH:
            return UNKNOWN
        match node:
            case ast.Constant(value=value):
                return ALWAYS if value else NEVER
            case ast.UnaryOp(ast.Not(), operand):
                return ~self.truth(operand, depth + 1)
            case ast.BoolOp(op, values):
                joined = any_of if isinstance(op, ast.Or) else all_of
                return joined(self.truth(value, depth + 1) for value in values)
            case ast.Compare(left, [op], [right]):
                return self._comparison(left, op, right, depth)
            case ast.Call(ast.Attribute(subject, "startswith" | "endswith" | "contains"), [tested]):
                words = string_values(tested)
                return self._is_one_of(subject, words) if words else UNKNOWN
            case ast.Call(ast.Name("hasattr" | "getattr"), [owner, ast.Constant(name), *_]):
                if f"{self.qualified_name(owner)}.{name!s}" in unix_only_attributes():
                    return ~WINDOWS
                return (
                    WINDOWS if name in ("getwindowsversion", "add_dll_directory") else FEATURE_TEST
                )
            case ast.Call(ast.Attribute(_, "win32_ver")):
                return WINDOWS
            case ast.Call(ast.Name("bool" | "any"), [inner]):
                return self.truth(inner, depth + 1)
            case ast.Name() | ast.Attribute() | ast.Call():
                return self._name_truth(node, depth)
        return UNKNOWN
