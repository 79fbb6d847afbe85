"""Libraries that are named as on Linux."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from portwright.check.document import Document, StringLiteral
from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_conditions import dotted_name, string_value
from portwright.check.languages.python_edits import make_fix, quote_like, replace_node
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks
from portwright.check.visibility import Visibility

LIBRARY_NAME = Rule(
    code="library-name",
    summary="A library is named as on Linux.",
    detail="On Windows `libcore.so` is `core.dll`, which is linked through `core.lib`, and an "
    "extension module ends in `.pyd`. A file that also names a DLL is assumed to handle this.",
    hint="Choose the name by platform.",
    effect="run",
    trusts_feature_tests=True,
)
# A name that ends in `.so`, perhaps with a version or a placeholder for one, or `libNAME.a`.
_UNIX_NAME = re.compile(r"(?<!\s)\.so(\.[\d{%$*][^\s/]*|\*)?$|^[^\s]*lib[\w${}]+\.a$")
_WINDOWS_NAME = re.compile(r"(?i)\.(dll|pyd|lib)\b|^(dll|pyd)$")
_HARMLESS_CONTEXT = re.compile(r"(?i)exclude|ignore|omit|clean|remove|assert")
_LOADS = re.compile(r"CDLL|LoadLibrary|load_library|dlopen|Library::new")
_LIB_PREFIX = re.compile(r"""(^|["'/])lib(?!\w*/)""")


def _name_fix(doc: Document, literal: StringLiteral) -> Fix | None:
    """Add Windows' patterns to `package_data`, or choose a library's name by platform."""
    node = literal.node
    if not isinstance(doc, PythonSource) or doc.language != "python" or not string_value(node):
        return None
    outer = doc.parents[node]
    if "*" in literal.text and isinstance(outer, ast.List) and "package_data" in literal.role:
        stem = re.sub(r"(^|(?<=/))lib(?=[^/]*$)|\.so.*", "", literal.text)
        added = "".join(f", {quote_like(doc, stem + suffix, node)}" for suffix in (".dll", ".pyd"))
        return make_fix(doc, Edit.insert(doc.end(outer.elts[-1]), added), safe=True)
    library = re.fullmatch(r"(.*/)?(?:lib)?([\w-]+)\.so[.\d]*", literal.text)
    if not library or doc.is_build_file:
        return None
    dll = quote_like(doc, f"{library[1] or ''}{library[2]}.dll", node)
    choice = f"{dll} if sys.platform == {quote_like(doc, 'win32', node)} else {doc.source_of(node)}"
    if not isinstance(outer, ast.Call | ast.Assign | ast.keyword):
        choice = f"({choice})"
    return make_fix(doc, replace_node(doc, node, choice), safe=False, needs="sys")


def _scope(doc: Document, literal: StringLiteral) -> ast.AST | None:
    """Return the Python function that a name applies to, or None if it is the whole file."""
    if not isinstance(doc, PythonSource) or doc.runs_at_import(literal.node):
        return None
    if doc.visibility_at(literal.start) == Visibility.WINDOWS_ONLY:
        return None
    return doc.scope_of(literal.node)


def _is_harmless(doc: Document, literal: StringLiteral) -> bool:
    if _HARMLESS_CONTEXT.search(literal.context) or "://" in literal.text:
        return True
    if literal.text.endswith(".a") and not doc.is_build_file:
        return True
    if not isinstance(doc, PythonSource):
        return False
    in_list = isinstance(doc.parents[literal.node], ast.List | ast.Tuple)
    return (literal.text == ".so" and in_list) or doc.is_caught(literal.node, "OSError")


def _is_loaded(doc: Document, literal: StringLiteral) -> bool:
    """Return whether a name goes to a function that loads a library, perhaps through a variable."""
    if _LOADS.search(literal.call) or not isinstance(doc, PythonSource):
        return bool(_LOADS.search(literal.call))
    value = getattr(doc.statement_of(literal.node), "value", None)
    uses = doc.value_uses(value) if value else []
    calls = (outer for use in uses for outer in doc.ancestors(use) if isinstance(outer, ast.Call))
    return any(_LOADS.search(dotted_name(call)) for call in calls)


def _is_whole_name(doc: Document, literal: StringLiteral) -> bool:
    """Tell a library's name from a suffix or a pattern, which may be only looked for."""
    if isinstance(doc, PythonSource):
        whole = literal.node
        while isinstance(doc.parents[whole], ast.BinOp):
            whole = doc.parents[whole]
        if _LIB_PREFIX.search(doc.source_of(whole)):
            return True
    return bool(_LIB_PREFIX.search(literal.text))


@checks("python", "cython", "c", "rust", "cmake", "meson", "toml", "requirements")
def library_names(doc: Document) -> Iterator[Diagnostic]:
    """Report `.so` and `.a` names, unless the same function or the file also names a DLL."""
    literals = [literal for literal in doc.literals(_UNIX_NAME) if " " not in literal.text]
    if not literals:
        return
    handled = {_scope(doc, literal) for literal in doc.literals(_WINDOWS_NAME)}
    for literal in literals:
        if None in handled or _scope(doc, literal) in handled or _is_harmless(doc, literal):
            continue
        yield LIBRARY_NAME.at(
            literal.start,
            f"{literal.text[-60:]!r} has a different name on Windows."
            if not literal.text.startswith(".so")
            else "This name ends in .so, but a library's ends in .dll on Windows.",
            certain=bool(_LOADS.search(literal.call)),
            effect="build" if doc.is_build_file and "package" not in literal.context else "run",
            fix=_name_fix(doc, literal),
        ).as_note(not _is_loaded(doc, literal) and not _is_whole_name(doc, literal))
