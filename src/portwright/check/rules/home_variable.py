"""The HOME and USER environment variables, which Windows does not set."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from portwright.check.document import Document, StringLiteral
from portwright.check.languages.python import PythonSource
from portwright.check.languages.python_edits import make_fix, quote_like, replace_node
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, safe

HOME_VARIABLE = Rule(
    code="home-variable",
    summary="The code reads HOME or USER.",
    detail="Windows sets USERPROFILE and USERNAME instead.",
    hint="Use os.path.expanduser, std::env::home_dir, or USERPROFILE.",
    effect="run",
    trusts_feature_tests=True,
)
_VARIABLE = re.compile(r"^(HOME|USER)$|\$ENV\{HOME\}")
_READS_VARIABLE = re.compile(r"(^|[:. ])(getenv|var|var_os|env|environ\.get)$")
_TESTING = (ast.If, ast.IfExp, ast.BoolOp, ast.Compare, ast.UnaryOp)
# The parenthesis that ends a Rust call, and what follows if the call is required to succeed.
_END_OF_CALL = re.compile(rb"\s*\)(?=(?P<required>\s*\.(?:unwrap|expect)\(|\?)?)")


def _report(literal: StringLiteral, *, certain: bool = False, fix: Fix | None = None) -> Diagnostic:
    name = "USER" if literal.text == "USER" else "HOME"
    return HOME_VARIABLE.at(
        literal.start, f"Windows does not set {name}.", certain=certain, fix=fix
    )


def _in_python(doc: PythonSource, literal: StringLiteral) -> Iterator[Diagnostic]:
    outer = doc.parents[literal.node]
    is_lookup = isinstance(outer, ast.Subscript) and isinstance(outer.ctx, ast.Load)
    has_no_default = isinstance(outer, ast.Call) and len(outer.args) == 1 and not outer.keywords
    is_environment = doc.qualified_name(outer) in ("os.environ", "os.environ.get", "os.getenv")
    if not is_environment or not (is_lookup or has_no_default):
        return
    name = "USER" if literal.text == "USER" else "HOME"
    others = list(doc.literals(re.compile(f"^{name}$")))
    is_tested = any("compare" in other.call for other in others)
    is_set = any(isinstance(getattr(doc.parents[o.node], "ctx", None), ast.Store) for o in others)
    if is_tested or is_set or doc.is_caught(outer, "KeyError"):
        return
    fix = None
    if name == "HOME":
        edit = replace_node(doc, outer, f"os.path.expanduser({quote_like(doc, '~', literal.node)})")
        fix = make_fix(doc, edit, safe=False, needs="os")
    uses = doc.value_uses(outer) if isinstance(outer, ast.Call) else []
    handles_none = any(isinstance(doc.parents[use], _TESTING) for use in uses)
    yield _report(literal, certain=is_lookup, fix=fix).as_note(handles_none)


def _in_rust(doc: Document, literal: StringLiteral) -> Diagnostic:
    if literal.call == "env":  # env!() fails at compile time
        return _report(literal, certain=True)
    end = _END_OF_CALL.match(doc.data, literal.end)
    if not end:
        return _report(literal)
    windows_name = "USERPROFILE" if literal.text == "HOME" else "USERNAME"
    closure = "|_|" if literal.call.endswith("var") else "||"  # var_os() returns an Option
    fallback = Edit.insert(end.end(), f'.or_else({closure} {literal.call}("{windows_name}"))')
    return _report(literal, certain=bool(end["required"]), fix=safe(fallback))


@checks("python", "c", "rust", "cmake")
def home_variables(doc: Document) -> Iterator[Diagnostic]:
    """Report reads of HOME and USER, in files that never mention their Windows equivalents."""
    if b"USERPROFILE" in doc.data or b"USERNAME" in doc.data:
        return
    for literal in doc.literals(_VARIABLE):
        if isinstance(doc, PythonSource):
            yield from _in_python(doc, literal)
        elif doc.language == "cmake" or _READS_VARIABLE.search(literal.call):
            yield _in_rust(doc, literal) if doc.language == "rust" else _report(literal)
