"""GCC options and Unix libraries that a build passes to every compiler."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from portwright.check.document import Document, StringLiteral
from portwright.check.languages.cmake import CMakeSource
from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_conditions import string_value, string_values
from portwright.check.languages.python_edits import make_fix, quote_like
from portwright.check.languages.trees import find_ancestor, text
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, safe, where_missing
from portwright.check.visibility import Visibility

GCC_FLAG = Rule(
    code="gcc-flag",
    summary="A GCC option is passed to every compiler.",
    detail="MSVC fails on a warning option such as `-Wextra`. It ignores the others, and so builds "
    "without OpenMP, or with an older C++ standard.",
    hint="Choose the options by compiler: /openmp, /std:c++17, /arch:AVX2.",
    effect="build",
    msvc_only=True,
    trusts_feature_tests=True,
)
UNIX_LIBRARY = Rule(
    code="unix-library",
    summary="The build links a library that does not exist on Windows.",
    detail="The functions of `m`, `rt`, `dl` and `pthread` are either in the Windows C runtime or "
    "not available. MinGW has `m` and `pthread`.",
    hint="Link it only on other systems.",
    effect="build",
    trusts_feature_tests=True,
)
# MSVC reads -W as a warning level, and fails on all but the few values that it knows.
_FATAL = r"-W(?!(all|X|[0-4]|l,\S*)(\s|$))[a-z][\w=+-]*"
_IGNORED = r"-fopenmp|-std=[\w+]+|-m(arch=[\w-]+|avx\w*|fma|f16c)|-ffast-math|-fwrapv"
# Such an option as a whole word, or after Bazel's `--copt=`.
_FLAG = re.compile(rf"(?:^|(?<=[\s;:])|(?<=opt=))(?:{_FATAL}|{_IGNORED})(?![\w=+-])")
# Ignored options whose loss is likely to break the build or make the code much slower.
_IMPORTANT = re.compile(r"-fopenmp|-std=\w+\+\+(17|1z|2)|-std=(c|gnu)1|-m(avx|fma)")
# The contexts of a string that suggest that it goes to the C compiler, and that it does not.
_FOR_COMPILER = re.compile(r"(?i)arg|flag|opt|compile|definitions|build|extension|lines")
_NOT_PASSED = re.compile(
    r"(?i)has_|check|try_|support|probe|test|nvcc|cuda|hip|fortran|remove|replace|compare|startswith"
    r"|first_|filter|(?<![a-z])(f|f77|f90|asm)_?flags|pytest|sphinx|cython|\.(links|compiles)\b|REGEX|FIND"
)
_MINGW_LIBRARIES = {"m", "pthread", "stdc++", "gomp", "gcc_s", "atomic", "stdc++fs"}
_UNIX_LIBRARIES = {"rt", "dl", "util", "culibos", "numa", "resolv", "nsl", "crypt"}
_NAMES = "|".join(map(re.escape, _MINGW_LIBRARIES | _UNIX_LIBRARIES))
# `-lNAME` anywhere, or the bare name or Cargo's `rustc-link-lib` as the whole string.
_LINKED = re.compile(
    rf"(?:^|(?<=\s))-l({_NAMES})(?=\s|$)|^(?:cargo::?rustc-link-lib=(?:\w+=)?)?({_NAMES})$"
)
_LINKS = re.compile(r"(?i)libraries|libs\b|link|find_library|ldflags")
_IS_MSVC = "$<BOOL:${MSVC}>"
_IS_WINDOWS = "$<PLATFORM_ID:Windows>"
_MAX_FLAGS_SHOWN = 4


def missing_library(name: str, start: int = 0) -> Diagnostic | None:
    """Return the diagnostic for linking a library, if it is known to be missing on Windows."""
    msvc_only = name in _MINGW_LIBRARIES
    if not msvc_only and name not in _UNIX_LIBRARIES:
        return None
    message = f"The library `{name}` is not available {where_missing(msvc_only)}."
    unless = (f"target:{name}",)
    return UNIX_LIBRARY.at(start, message, certain=True, msvc_only=msvc_only, unless=unless)


def _msvc_equivalent(flag: str) -> str | None:
    if standard := re.fullmatch(r"-std=(?:c|gnu)(\+\+(?:14|17|20)|11|17)", flag):
        return f"/std:c{standard[1]}"
    return "/openmp" if flag == "-fopenmp" else None


def _windows_list_fix(
    doc: PythonSource, literal: StringLiteral, dropped: re.Pattern[str], *, is_flags: bool
) -> Fix | None:
    """Give Windows its own copy of the list that has a literal, without the `dropped` items."""
    node = doc.parents[literal.node]
    if doc.language != "python" or not isinstance(node, ast.List):
        return None
    values = string_values(node)
    if not values:
        return None
    items = zip(node.elts, values, strict=True)
    kept = [doc.source_of(item) for item, value in items if not dropped.search(value)]
    if is_flags:
        equivalents = filter(None, map(_msvc_equivalent, values))
        kept += (quote_like(doc, flag, literal.node) for flag in equivalents)
    before = (
        f"[{', '.join(kept)}] if sys.platform == {quote_like(doc, 'win32', literal.node)} else "
    )
    after = ""
    needs_no_parentheses = ast.keyword | ast.Assign | ast.AugAssign | ast.Call | ast.Dict
    if not isinstance(doc.parents[node], needs_no_parentheses):
        before = f"({before}"
        after = ")"
    edits = (Edit.insert(doc.start(node), before), Edit.insert(doc.end(node), after))
    # Changing the options changes the code that a working MinGW build generates.
    return make_fix(doc, *edits, safe=not is_flags, needs="sys")


def _generator_expression_fix(doc: CMakeSource, literal: StringLiteral, unless: str) -> Fix | None:
    """Wrap a CMake argument so that it is dropped when the expression `unless` is true."""
    argument = doc.source(literal.start, literal.end).strip('"')
    commands = r"(target_|add_)?(link_libraries|(compile|link)_options)"
    if not re.fullmatch(commands, literal.call) or re.search(r"[\s;>$]", argument):
        return None
    edit = Edit(literal.start, literal.end, f'"$<$<NOT:{unless}>:{argument}>"')
    # Code that reads the property back would get the expression.
    return Fix((edit,), safe=b"get_target_property" not in doc.data)


def _flag_fix(doc: Document, literals: list[StringLiteral]) -> Fix | None:
    if isinstance(doc, PythonSource):
        return _windows_list_fix(doc, literals[0], _FLAG, is_flags=True)
    if not isinstance(doc, CMakeSource):
        return None
    fatal = (literal for literal in literals if "-W" in literal.text)
    fixes = list(filter(None, (_generator_expression_fix(doc, each, _IS_MSVC) for each in fatal)))
    if not fixes:
        return None
    return Fix(tuple(edit for fix in fixes for edit in fix.edits), fixes[0].safe)


def _is_kept_from_windows(doc: Document, literal: StringLiteral) -> bool:
    """Return whether a list item is removed for Windows, or used only to test the compiler."""
    if not isinstance(doc, PythonSource):
        return False
    for call in doc.calls_named("remove"):
        removes_it = call.args and string_value(call.args[0]) == literal.text
        if removes_it and doc.visibility_at(doc.start(call)) == Visibility.WINDOWS_ONLY:
            return True
    node = doc.parents[literal.node]
    uses = doc.value_uses(node) if isinstance(node, ast.List) else []
    calls = map(doc.receiving_call, uses)
    return bool(uses) and all(c and _NOT_PASSED.search(doc.qualified_name(c.func)) for c in calls)


@checks("python")
def unix_compiler_settings(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report settings that only setuptools' Unix compiler has."""
    if not doc.is_build_file:
        return
    for keyword in doc.nodes(ast.keyword):
        if keyword.arg == "runtime_library_dirs" and getattr(keyword.value, "elts", None):
            message = "setuptools rejects runtime_library_dirs on Windows."
            hint = "Omit it on Windows."
            yield GCC_FLAG.at(doc.start(keyword), message, certain=True, msvc_only=False, hint=hint)
    for node in doc.nodes(ast.Attribute):
        is_unix_only = node.attr in ("compiler_so", "linker_so", "compiler_cxx")
        if is_unix_only and not doc.is_caught(node, "AttributeError"):
            message = f"On Windows, setuptools' compiler has no `{node.attr}`."
            hint = 'Use it only if compiler.compiler_type is "unix".'
            yield GCC_FLAG.at(doc.start(node), message, msvc_only=False, hint=hint)


def _bazelrc_flags(doc: Document, literal: StringLiteral) -> Iterator[StringLiteral]:
    """Yield the unconditional option lines of a .bazelrc, which may be a string in a script."""
    source = doc.source(literal.start, literal.end)
    for line in re.finditer(r"(?m)^(?:build|common) +--\w*opt=.*", source):
        if _FLAG.search(line[0]):
            start = literal.start + len(source[: line.start()].encode())
            yield literal._replace(text=line[0], start=start)


def _flag_literals(doc: Document) -> Iterator[StringLiteral]:
    """Yield the strings with GCC options that reach the compiler."""
    for literal in doc.literals(_FLAG):
        context = literal.context
        if re.search(r"(?m)^(build|common)\b", literal.text):
            yield from _bazelrc_flags(doc, literal)
        elif _FOR_COMPILER.search(context) and not _NOT_PASSED.search(context):
            is_prose = re.search(r"(^|\s)[a-z]{2,}\s", literal.text)
            is_for_another_tool = doc.language == "toml" and "compile" not in context
            if not (is_prose or is_for_another_tool or _is_kept_from_windows(doc, literal)):
                yield literal


def _container(doc: Document, literal: StringLiteral) -> object:
    """Identify the list or the command that a literal is in."""
    if isinstance(doc, PythonSource):
        return doc.parents[literal.node]
    return literal.node[0] if isinstance(doc, CMakeSource) else literal.start


@checks("python", "cmake", "meson", "bazel", "bazelrc", "toml", "rust")
def gcc_flags(doc: Document) -> Iterator[Diagnostic]:
    """Report GCC options, once for each list or command."""
    if not doc.is_build_file:
        return
    for _, group in groupby(_flag_literals(doc), partial(_container, doc)):
        literals = list(group)
        flags = [match[0] for literal in literals for match in _FLAG.finditer(literal.text)]
        fatal = [flag for flag in flags if flag.startswith("-W")]
        shown = list(dict.fromkeys(fatal or flags))[:_MAX_FLAGS_SHOWN]
        if fatal:
            message = f"MSVC fails on {' '.join(shown)}."
            severity = "error"
            effect = "build"
        else:
            message = f"MSVC ignores {' '.join(shown)}."
            severity = "warning" if any(map(_IMPORTANT.match, flags)) else "note"
            effect = "build" if any(flag.startswith("-std") for flag in shown) else "silent"
        fix = _flag_fix(doc, literals)
        diagnostic = GCC_FLAG.at(
            literals[0].start, message, severity=severity, effect=effect, fix=fix
        )
        yield diagnostic.as_note(severity == "warning" and doc.knows_windows)


def _library_fix(doc: Document, literal: StringLiteral, *, msvc_only: bool) -> Fix | None:
    if isinstance(doc, PythonSource):
        # The fix tests the platform, not the compiler, so MinGW must not need what it drops.
        droppable = re.compile(rf"^(-l)?({'|'.join(_UNIX_LIBRARIES | {'m'})})$")
        if not droppable.match(literal.text):
            return None
        return _windows_list_fix(doc, literal, droppable, is_flags=False)
    if isinstance(doc, CMakeSource):
        return _generator_expression_fix(doc, literal, _IS_MSVC if msvc_only else _IS_WINDOWS)
    statement = find_ancestor(literal.node, "expression_statement", stop=("block",))
    if not statement or literal.call != "println" or msvc_only:
        return None
    indent = doc.indent_at(statement.start_byte)
    test = 'std::env::var_os("CARGO_CFG_WINDOWS").is_none()'
    guarded = f"if {test} {{\n{indent}    {text(statement)}\n{indent}}}"
    return safe(Edit(*statement.byte_range, guarded))


def _is_linked(doc: Document, literal: StringLiteral) -> bool:
    """Return whether a string names a library that the build cannot do without."""
    context = literal.context
    if not _LINKS.search(context) and not literal.text.startswith(("cargo:", "-l")):
        return False
    if re.search(r"(?i)has_|check|try_|compare|remove|find_package", context):
        return False
    if "find_library" in context:
        # Only Meson's fails if the library is missing, and only unless it is `required: false`.
        rest_of_line = doc.source(literal.start, doc.line_end(literal.start))
        if doc.language != "meson" or re.search(r"required\s*:\s*(?!true)", rest_of_line):
            return False
    return not _is_kept_from_windows(doc, literal)


@checks("python", "cmake", "meson", "bazel", "toml", "rust")
def unix_libraries(doc: Document) -> Iterator[Diagnostic]:
    """Report Unix libraries, unless the project builds a library of the same name."""
    if isinstance(doc, CMakeSource):
        for command in doc.commands:
            if command.name == "add_library" and command.arguments:
                doc.facts.add(f"target:{command.words[0]}")
    if not doc.is_build_file:
        return
    for literal in doc.literals(_LINKED):
        if not _is_linked(doc, literal):
            continue
        for as_option, as_name in _LINKED.findall(literal.text):
            diagnostic = missing_library(as_option or as_name, literal.start)
            # Microsoft's linker ignores -lm, as an option that it does not know.
            if diagnostic and not (as_option and diagnostic.msvc_only):
                yield diagnostic.with_fix(
                    _library_fix(doc, literal, msvc_only=diagnostic.msvc_only)
                )
