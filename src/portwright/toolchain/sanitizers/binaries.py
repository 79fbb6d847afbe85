"""Tell from a binary what it was instrumented for."""

from __future__ import annotations

import re

_BINARY_START = (b"MZ", b"\x7fELF")
_SIGNS = {
    # A text of undefined.c, which is linked only if a check calls it, or a call into ASan's.
    "undefined": re.compile(rb"SUMMARY: UndefinedBehaviorSanitizer: %s|__ubsan_handle_"),
    "address": re.compile(rb"__asan_version_mismatch_check"),
    "coverage": re.compile(rb"__llvm_covfun|\.lcovfun"),
}


def is_binary(content: bytes) -> bool:
    """Return whether a file with this start is a program or a shared library."""
    return content.startswith(_BINARY_START)


def kinds_in(binary: bytes) -> frozenset[str]:
    """Return the kinds of `sanitize` that some of a binary's code was compiled for."""
    return frozenset(kind for kind, sign in _SIGNS.items() if sign.search(binary))
