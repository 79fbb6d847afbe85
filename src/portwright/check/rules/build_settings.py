"""Record the macros and options that a build sets, which rule out other rules' diagnostics."""

from __future__ import annotations

import re
from collections.abc import Iterable

from portwright.check.document import Document
from portwright.check.rule import Diagnostic, checks
from portwright.check.visibility import Visibility

_FACTS = {
    "has:NOMINMAX": re.compile("NOMINMAX"),
    "has:_USE_MATH_DEFINES": re.compile("_USE_MATH_DEFINES"),
    "conforming": re.compile(
        r"permissive-|Zc:preprocessor|std[:=](c|gnu)\+\+(2\d|latest)|cxx_std_2"
    ),
    "openmp:llvm": re.compile("openmp:(llvm|experimental)"),
}


@checks("python", "cmake", "meson", "bazel", "bazelrc", "toml", "rust")
def record_build_settings(doc: Document) -> Iterable[Diagnostic]:
    """Add a fact for each setting that Windows may get. This reports nothing itself."""
    if doc.is_build_file:
        for fact, pattern in _FACTS.items():
            starts = (literal.start for literal in doc.literals(pattern))
            if any(doc.visibility_at(start) < Visibility.HIDDEN for start in starts):
                doc.facts.add(fact)
    # Meson always passes /permissive-, and C++20 implies it.
    if doc.language == "meson" or re.search(rb"CXX_STANDARD\s+2\d", doc.data):
        doc.facts.add("conforming")
    return ()
