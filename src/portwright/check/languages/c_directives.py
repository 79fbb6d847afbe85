"""A partial C preprocessor, which decides which branches of a file Windows compiles."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from portwright.check.languages.python_conditions import string_value
from portwright.check.platform_names import flag_truth
from portwright.check.posix_table import posix_header
from portwright.check.project_index import OPAQUE, UNDEFINED, MacroValue
from portwright.check.visibility import ALWAYS, UNKNOWN, Truth, Visibility

# Strings are matched so that a `//` or a `#` inside one is not mistaken for a comment or a
# directive. Quantifiers are possessive, to rule out backtracking on malformed files.
_COMMENT = rb"/\*[^*]*(?:\*(?!/)[^*]*)*+(?:\*/)?|//[^\n\\]*(?:\\(?:\r?\n)?[^\n\\]*)*+"
_STRING = rb'"[^"\\\n]*(?:\\(?:\r\n|.)[^"\\\n]*)*+"|\'(?:[^\'\\\n]|\\.[^\'\n]{0,8})\''
_RAW = rb'"(?<=R")(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)"'
_DIRECTIVE = rb"\n[ \t]*#(?:[^\n\\/\"]++|\\\r?\n|%s|%s|[^\n])*+" % (_COMMENT, _STRING)
_TOKENS = re.compile(b"|".join((_COMMENT, _RAW, _STRING, _DIRECTIVE)), re.DOTALL)
_INNER = re.compile(b"|".join((_COMMENT, _STRING)), re.DOTALL)
_PARTS = re.compile(r"\s*#\s*(\w*)\s*(.*)", re.DOTALL)
DEFINITION = re.compile(r"(?P<name>\w+)(?P<parameters>\([^)]*\))?\s*(?P<body>.*)", re.DOTALL)
OPENING = ("if", "ifdef", "ifndef")
CONTINUING = ("elif", "else", "elifdef", "elifndef")
_SLASH, _NEWLINE = b"/\n"

# Indexes into a MacroValue.
_ON_WINDOWS = 0
_ELSEWHERE = 1
_MAX_CONDITION_LENGTH = 4000
_MAX_DEPTH = 40

# The predefined macros of Visual Studio 2022 and of MinGW's GCC 14, on x86-64.
_WINDOWS = dict.fromkeys(["_WIN32", "_WIN64", "MS_WINDOWS", "MS_WIN32", "MS_WIN64"], "1")
_MSVC = {"_MSC_VER": "1944", "_MSC_FULL_VER": "194435207", "_M_X64": "100", "_M_AMD64": "100"}
_GCC = {"__GNUC__": "14", "__GNUG__": "14", "__x86_64__": "1", "__SIZEOF_INT128__": "16"}
_MINGW = {"__MINGW32__": "1", "__MINGW64__": "1"}
# Macros of other processors, systems and compilers, which x86-64 Windows never defines.
_ABSENT = re.compile(
    r"_*(LP64|ELF|MACH|sun|SVR4|MVS|arm|aarch64|ARM_\w+|i[3-6]86|powerpc\w*|(ppc|PPC)\w*|s390x?"
    r"|riscv\w*|mips\w*|loongarch\w*|sparc\w*|VSX|ALTIVEC|INTEL_\w+|ICC|IBMC\w*|xlC|SUNPRO_\w+"
    r"|BORLANDC|WATCOMC|M_ARM\w*|M_IX86|M_IA64|WIN32_WCE|POSIX_(?!C_SOURCE|SOURCE)\w+"
    r"|SC_\w+|HIP\w*|OBJC|OPENCL\w*|METAL\w*)_*"
)
_UNIX_CONSTANT = re.compile(r"(MADV|RTLD|RLIMIT|POSIX_[FM]ADV)_\w+|MAP_(ANON\w*|HUGE\w+|POPULATE)")
_GCC_MACRO = re.compile(r"__(GNUC_\w+|clang\w*|has_(builtin|attribute|feature|extension)|amd64\w*)")
# Names that suggest the result of a feature test, and not a build option.
_FEATURE_MACRO = re.compile(
    r"(?i:(^|_)(HAVE|HAS|USE|SUPPORTS?|SUPPORTED|SIZEOF|OS|PLATFORM|COMPILER|ARCH|CPU|ASM"
    r"|P?THREADS?|MMAP|BUILTINS?|ATOMICS?)(_|$))|^(_[_A-Z]|(SIG|O_|MAP_|CLOCK_|RTLD_|F_|S_I|SYS_))"
)
_OPERATORS: Mapping[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Directive(NamedTuple):
    """A preprocessor line: `#keyword rest`, without comments or line continuations."""

    start: int
    end: int
    keyword: str
    rest: str


def lex(data: bytes) -> tuple[list[Directive], list[tuple[int, int]]]:
    """Return the directives of a file, and the ranges of its comments."""
    directives, comments = [], []
    # The line end in front lets the first line be a directive, and shifts each offset by one.
    for match in _TOKENS.finditer(b"\n" + data):
        start, end = match.span()
        first = data[start - 1] if start else _NEWLINE
        if first == _SLASH:
            comments.append((start - 1, end - 1))
        elif first == _NEWLINE:
            text = match[0]
            if b"/" in text:
                inner = [m.span() for m in _INNER.finditer(text) if m[0].startswith(b"/")]
                comments += [(start - 1 + a, start - 1 + b) for a, b in inner]
                text = _INNER.sub(lambda m: b" " if m[0].startswith(b"/") else m[0], text)
            if parts := _PARTS.match(re.sub(rb"\\\r?\n", b" ", text).decode()):
                directives.append(Directive(start, end - 1, parts[1], parts[2].rstrip()))
    return directives, comments


@lru_cache(maxsize=2**14)
def predefined(name: str, *, msvc: bool) -> MacroValue | None:
    """Return the value of a macro that a compiler or a system defines."""
    if name in _WINDOWS:
        return "1", UNDEFINED
    if name in _MSVC or name in _MINGW:
        return (_MSVC if msvc else _MINGW).get(name, UNDEFINED), UNDEFINED
    if name in _GCC or _GCC_MACRO.fullmatch(name):
        windows = UNDEFINED if msvc else _GCC.get(name)
        elsewhere = _GCC[name] if name == "__GNUC__" else None
        return windows, elsewhere
    if name in ("SIZEOF_LONG", "__SIZEOF_LONG__", "NPY_SIZEOF_LONG"):
        return "4", None
    if name == "LONG_MAX":
        return str(2**31 - 1), None
    if name == "ULONG_MAX":
        return str(2**32 - 1), None
    absent = _ABSENT if name.startswith("_") else _UNIX_CONSTANT
    return (UNDEFINED, None) if absent.fullmatch(name) else None


@lru_cache(maxsize=2**14)
def _guess_by_name(name: str, msvc: bool) -> MacroValue:
    """Guess the value of a macro that the build defines, like FOO_LINUX or HAVE_SYS_MMAN_H."""
    if header := re.fullmatch(r"\w*HAVE_(SYS_)?(\w+)_H", name):
        folder = "sys/" if header[1] else ""
        entry = posix_header(f"{folder}{header[2].lower()}.h")
        return (UNDEFINED if entry and entry.is_missing(msvc=msvc) else None), None
    truth = flag_truth(name, msvc=msvc) or UNKNOWN
    texts = {True: "1", False: UNDEFINED, None: None}
    return texts[truth.windows], texts[truth.elsewhere]


@lru_cache(maxsize=2**14)
def _expression(text: str) -> ast.expr | None:
    """Parse a C condition by respelling it as Python. `!` becomes `~`, which binds as tightly."""
    if len(text) > _MAX_CONDITION_LENGTH:
        return None
    text = re.sub(r'__has_include\s*\(\s*[<"](.*?)[>"]\s*\)', r'__has_include("\1")', text)
    text = re.sub(r"\bdefined\s+(\w+)", r"defined(\1)", text)
    text = re.sub(r"\b(0[xX][\da-fA-F]+|\d+)[uUlL]+\b", r"\1", text)
    text = re.sub(r"!(?!=)", "~", text.replace("&&", " and ").replace("||", " or "))
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class MacroTable:
    """The macros known at one point in one file, and the evaluation of conditions there."""

    def __init__(
        self, project: Mapping[str, MacroValue], defined_here: set[str], *, msvc: bool
    ) -> None:
        self.local: dict[str, MacroValue] = {}
        self._project = project
        self._defined_here = defined_here
        self._msvc = msvc
        self._feature_tested = False
        self._expanded: dict[tuple[str, int, int], int | None] = {}
        """A cache for one condition, without which nested macros would take exponential time."""

    def _look_up(self, name: str) -> MacroValue:
        if macro := predefined(name, msvc=self._msvc) or self.local.get(name):
            return macro
        if macro := self._project.get(name):
            if name not in self._defined_here:
                return macro
            # What this file defines further down is not defined yet.
            return (UNDEFINED if macro[0] == UNDEFINED else None), None
        return (None, None) if name in self._defined_here else _guess_by_name(name, self._msvc)

    def _body(self, name: str, side: int) -> str | None:
        """Return a macro's body on one side, and note if an unknown one is a feature test."""
        text = self._look_up(name)[side]
        if text is None and side == _ON_WINDOWS:
            self._feature_tested |= bool(
                name in self._project
                or _FEATURE_MACRO.search(name)
                or flag_truth(name, msvc=self._msvc)
            )
        return text

    def _call(self, node: ast.Call, side: int) -> int | None:
        """Evaluate `defined(X)`, `__has_include(...)` or a test for a feature of GCC."""
        function, argument = getattr(node.func, "id", ""), node.args[0] if node.args else None
        if function == "defined" and isinstance(argument, ast.Name):
            text = self._body(argument.id, side)
            return None if text is None else text != UNDEFINED
        self._feature_tested = True
        if (header := string_value(argument)) and (entry := posix_header(header)):
            return 0 if side == _ON_WINDOWS and entry.is_missing(msvc=self._msvc) else None
        of_gcc = re.search(r"(?i)gnuc|gcc|clang|has_(builtin|attribute)", function)
        return 0 if of_gcc and self._msvc and side == _ON_WINDOWS else None

    def _value(self, node: ast.expr | None, side: int, depth: int = 0) -> int | None:
        """Evaluate an expression on one side. Return None if its value is not known."""
        if depth > _MAX_DEPTH:
            return None
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name):
                if name in ("true", "false"):
                    return name == "true"
                text = self._body(name, side)
                if text in (None, UNDEFINED):
                    return None if text is None else 0
                key = (name, side, depth)
                if key not in self._expanded:
                    # An expansion counts as several levels, to stop recursive macros early.
                    self._expanded[key] = self._value(_expression(text), side, depth + 8)
                return self._expanded[key]
            case ast.Call():
                return self._call(node, side)
            case ast.UnaryOp(op=ast.Invert() | ast.Not() | ast.USub() as sign, operand=operand):
                if (value := self._value(operand, side, depth + 1)) is not None:
                    return -value if isinstance(sign, ast.USub) else not value
            case ast.BoolOp(op=joint, values=operands):
                values = [self._value(operand, side, depth + 1) for operand in operands]
                decisive = isinstance(joint, ast.Or)
                if any(value is not None and bool(value) == decisive for value in values):
                    return decisive
                return None if None in values else not decisive
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                a, b = (self._value(operand, side, depth + 1) for operand in (left, right))
                if a is not None and b is not None and type(op) in _OPERATORS:
                    fits = max(abs(a), abs(b)) < 2**65  # Python's integers would grow without limit
                    return _OPERATORS[type(op)](a, b) if fits else None
        return None

    def truth(self, directive: Directive) -> Truth:
        """Evaluate the condition of an #if, #elif or #else, or of their `def` forms."""
        if directive.keyword == "else":
            return ALWAYS
        condition = directive.rest
        if directive.keyword.endswith("ndef"):
            condition = f"!defined({condition})"
        elif directive.keyword.endswith("def"):
            condition = f"defined({condition})"
        node = _expression(condition)
        self._feature_tested = node is None
        self._expanded = {}
        windows = self._value(node, _ON_WINDOWS)
        elsewhere = self._value(node, _ELSEWHERE)
        return Truth(
            None if windows is None else bool(windows),
            None if elsewhere is None else bool(elsewhere),
            self._feature_tested,
        )

    def define(self, name: str, body: str, truth: Truth) -> None:
        """Record a definition that is made under a condition."""
        windows, elsewhere = self._look_up(name)
        if truth.windows is not False:
            windows = body if truth.windows else None
        if truth.elsewhere is not False:
            elsewhere = body if truth.elsewhere else None
        self.local[name] = windows, elsewhere


def defined_name(directive: Directive) -> str:
    """Return the name of the macro in a #define."""
    return re.split(r"\W", directive.rest, maxsplit=1)[0]


def macro_body(definition: re.Match[str]) -> str:
    """Return the body from a match of DEFINITION, or OPAQUE for a function-like macro."""
    return OPAQUE if definition["parameters"] else definition["body"]


def _is_default(directives: Sequence[Directive], index: int) -> bool:
    """Return whether an #if is an include guard, or `#ifndef X` around a definition of X."""
    tested = re.fullmatch(r"(!\s*defined\W+)?(\w+)\W*", directives[index].rest)
    if not tested or (directives[index].keyword == "ifndef") == bool(tested[1]):
        return False
    following = directives[index + 1 : index + 3]
    return any(d.keyword == "define" and defined_name(d) == tested[2] for d in following)


def _is_include_guard(directives: Sequence[Directive], index: int) -> bool:
    """Return whether a top-level `#ifndef X` that defines X spans the whole file."""
    has_else = any(each.keyword == "else" for each in directives[index : index + 4])
    # `#pragma once` may come before it.
    return index < 2 and directives[-1].keyword == "endif" and not has_else


class DirectiveState(NamedTuple):
    """A directive, and the state of the preprocessor after it."""

    directive: Directive
    truth: Truth
    """Whether what follows the directive is compiled."""
    depth: int
    """How many conditions it is under, not counting an include guard."""


def preprocess(
    directives: Sequence[Directive], project: Mapping[str, MacroValue], *, msvc: bool, cxx: bool
) -> Iterator[DirectiveState]:
    """Follow a file's conditions and definitions, and yield the state after each directive."""
    defined_here = {defined_name(each) for each in directives if each.keyword == "define"}
    macros = MacroTable(project, defined_here, msvc=msvc)
    macros.local["__cplusplus"] = (OPAQUE, OPAQUE) if cxx else (UNDEFINED, UNDEFINED)
    current = ALWAYS
    guards = 0
    stack: list[tuple[Truth, Truth]] = []  # the truth outside, and that of the earlier branches
    for index, directive in enumerate(directives):
        keyword = directive.keyword
        if keyword in OPENING:
            truth = macros.truth(directive)
            if truth.windows is None and _is_default(directives, index):
                if not stack and _is_include_guard(directives, index):
                    truth = ALWAYS
                    guards = 1
                else:
                    truth = UNKNOWN
            stack.append((current, truth))
            current &= truth
        elif keyword in CONTINUING and stack:
            outside, earlier = stack[-1]
            truth = macros.truth(directive)
            stack[-1] = outside, earlier | truth
            current = outside & ~earlier & truth
        elif keyword == "endif" and stack:
            current = stack.pop()[0]
            guards = min(guards, len(stack))
        elif keyword == "undef":
            macros.define(directive.rest, UNDEFINED, current)
        elif keyword == "define" and (parts := DEFINITION.match(directive.rest)):
            macros.define(parts["name"], macro_body(parts), current)
        yield DirectiveState(directive, current, len(stack) - guards)


def is_compiled(state: DirectiveState) -> bool:
    """Return whether Windows may compile what follows a directive."""
    return state.truth.visibility < Visibility.HIDDEN
