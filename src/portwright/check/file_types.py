"""Classify a file by its name: its language, and whether it is a test or vendored code."""

from __future__ import annotations

import os
import re
from pathlib import Path

_SUFFIXES = {
    "c": "c h cc cpp cxx c++ hh hpp hxx h++ inl ipp tcc inc cu cuh",
    "python": "py pyw",
    "cython": "pyx pxd pxi",
    "rust": "rs",
    "cmake": "cmake",
    "bazel": "bzl bazel build",
    "bazelrc": "bazelrc",
}
_BY_SUFFIX = {suffix: name for name, listed in _SUFFIXES.items() for suffix in listed.split()}
_BY_NAME = {
    "CMakeLists.txt": "cmake",
    "meson.build": "meson",
    "BUILD": "bazel",
    "WORKSPACE": "bazel",
    "pyproject.toml": "toml",
    "Cargo.toml": "toml",
    "setup.cfg": "requirements",
    "requirements.txt": "requirements",
}
# Source that is reported as skipped: other languages, templates and makefiles.
_UNSUPPORTED = re.compile(
    r".*\.(f|f90|F90|S|s|asm|go|zig|src|cwrap|(pyx|pxd|pxi|c|cpp|py)\.(in|tp))"
    r"|(GNU)?[Mm]akefile(\.am)?|configure\.ac"
)
_TESTS = (
    r"(unit|\w+[ _-])?tests?|testing|test[ _-]\w+|examples?|samples?|demos?|docs?|bench\w*|fuzz\w*"
)
_VENDORED = re.compile(
    r"(?i)_?(vendor(ed)?([-_]\w+)?|(third|3rd)[-_]?party|extern(als?)?|deps|subprojects|bundled)"
)
# A file in a folder of tests or tools, or one that is itself named like a test.
_AUXILIARY = re.compile(
    rf"(?i)(^|/)({_TESTS}|\w{{4,}}tests?|scripts?|tools?|contrib|ci|\.\w+)/"
    r"|(^|/)(tests?(_[^/]*)?|[^/]*[_-](tests?|unittest|bench|benchmark|fuzzer)|conftest|noxfile"
    r"|bench[^/]*|example[^/]*)\.\w+$"
)


def language_of(path: str) -> str | None:
    """Return the language of a file, or None if it is not one that is checked."""
    name = path.rpartition("/")[2]
    if name in _BY_NAME:
        return _BY_NAME[name]
    if name.endswith((".h.in", ".hpp.in")):
        return "c"
    suffix = name.rpartition(".")[2] if "." in name else ""
    return _BY_SUFFIX.get("cc" if suffix == "C" else suffix.lower())


def is_c_source(path: str) -> bool:
    """Return whether a file is C, C++ or CUDA that is compiled by itself, and not a header."""
    return path.endswith((".c", ".cc", ".cpp", ".cxx", ".cu"))


def is_suffixless_header(entry: os.DirEntry[str]) -> bool:
    """Return whether a file with no suffix starts like a C++ header."""
    if "." in entry.name or not entry.is_file() or not os.access(entry, os.R_OK):
        return False
    with Path(entry).open("rb") as file:
        return bool(re.search(rb"(?m)^#(ifndef \w+\s+#define|pragma once)", file.read(2048)))


def is_auxiliary(path: str) -> bool:
    """Return whether a path is a test, an example or a tool, which users do not install."""
    return bool(_AUXILIARY.search(path))


def is_unsupported_source(name: str) -> bool:
    """Return whether a file is source code that cannot be checked."""
    return bool(_UNSUPPORTED.fullmatch(name))


def is_test_folder(name: str) -> bool:
    """Return whether a folder is named like one of tests, examples or documentation."""
    return bool(re.fullmatch(_TESTS, name.lower()))


def is_vendor_folder(name: str) -> bool:
    """Return whether a folder is named like one of third-party code."""
    return bool(_VENDORED.fullmatch(name))
