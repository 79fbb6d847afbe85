"""Builds that deliberately stop on Windows."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from portwright.check.languages.c import CSource
from portwright.check.languages.cmake import CMakeSource
from portwright.check.languages.python import PythonSource
from portwright.check.languages.rust import RustSource
from portwright.check.rule import Diagnostic, Rule, checks
from portwright.check.visibility import Visibility

REFUSES_WINDOWS = Rule(
    code="refuses-windows",
    summary="The build deliberately stops on Windows.",
    detail="On Windows it reaches an `#error`, a fatal message or an exit.",
    hint="Add a branch for Windows.",
    effect="build",
    trusts_feature_tests=True,
    in_windows_code=True,
)
_MESSAGE = "The build stops here on Windows."
_MENTIONS_PLATFORM = re.compile(r"(?i)platform|system|\bos\b|windows|linux|unix|posix")


@checks("c")
def error_directives(doc: CSource) -> Iterator[Diagnostic]:
    """Report an #error about the platform that Windows reaches."""
    for directive, truth, _ in doc.directive_states:
        stops_windows = directive.keyword == "error" and truth.windows and not truth.elsewhere
        if stops_windows and _MENTIONS_PLATFORM.search(directive.rest):
            yield REFUSES_WINDOWS.at(directive.start, _MESSAGE, certain=True)


@checks("cmake")
def fatal_messages(doc: CMakeSource) -> Iterator[Diagnostic]:
    """Report a `message(FATAL_ERROR)` that Windows reaches."""
    for command in doc.windows_errors:
        yield REFUSES_WINDOWS.at(command.start, _MESSAGE, certain=True)


@checks("python", "meson")
def build_script_exits(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report an `if` that exits setup.py or meson.build on Windows."""
    for node in filter(doc.rejects_windows, doc.nodes(ast.If)):
        yield REFUSES_WINDOWS.at(doc.start(node), _MESSAGE, certain=True)


@checks("rust")
def compile_errors(doc: RustSource) -> Iterator[Diagnostic]:
    """Report a `compile_error!` that only Windows reaches."""
    for node in doc.nodes(rb"\bcompile_error!"):
        if doc.visibility_at(node.start_byte) == Visibility.WINDOWS_ONLY:
            yield REFUSES_WINDOWS.at(node.start_byte, _MESSAGE)
