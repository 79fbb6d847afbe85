"""Builds that look for the CUDA toolkit where it is on Linux."""

from __future__ import annotations

import re
from collections.abc import Iterator

from portwright.check.document import Document
from portwright.check.rule import Diagnostic, Rule, checks

CUDA_LAYOUT = Rule(
    code="cuda-layout",
    summary="The build looks for CUDA in its Linux location.",
    detail="On Windows the variable CUDA_PATH has its path, and its libraries are in `lib/x64`.",
    hint="Read CUDA_PATH, and use lib/x64 on Windows.",
    effect="build",
)
_CUDA_ROOT = re.compile(r"/(usr/local|opt)/cuda")
_LIB64 = re.compile(r"(^|/)lib64(/|$)")


@checks("python", "rust", "cmake", "meson", "bazel")
def cuda_layout(doc: Document) -> Iterator[Diagnostic]:
    """Report /usr/local/cuda and lib64, in files that never mention their Windows equivalents."""
    if not re.search(rb"(?i)cuda", doc.data):
        return
    if b"CUDA_PATH" not in doc.data:
        for literal in doc.literals(_CUDA_ROOT):
            is_prose = re.search(r"\w \w", literal.text)
            if not is_prose:
                yield CUDA_LAYOUT.at(literal.start, "CUDA is not in /usr/local/cuda on Windows.")
    if not re.search(rb"\bx64\b", doc.data):
        for literal in doc.literals(_LIB64):
            if re.search(r"(?i)cud(a|nn)", doc.line_at(literal.start) + literal.role):
                message = "CUDA's libraries are in lib/x64 on Windows, not lib64."
                yield CUDA_LAYOUT.at(literal.start, message)
