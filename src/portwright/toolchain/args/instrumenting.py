"""Recognise the compiler's options that instrument code, and so need a runtime."""

from __future__ import annotations

import re
from collections.abc import Sequence

_SANITIZE = re.compile(r"[/-]fsanitize=(.*)")
_TRAPS = re.compile(r"-fsanitize-(trap(=.*)?|undefined-trap-on-error)")
_COVERAGE = re.compile(
    r"--?coverage|-f(profile-arcs|test-coverage|coverage-mapping|profile-instr-generate(=.*)?)"
)
# These harden code, and are meant for releases.
_HARDENING = re.compile(r"k?cfi(-.+)?|shadow-call-stack|local-bounds")
# The checks and groups of UndefinedBehaviorSanitizer, from clang's manual.
_UNDEFINED = re.compile(
    r"undefined|alignment|bool|builtin|(array-)?bounds|enum|float-(cast-overflow|divide-by-zero)"
    r"|function|implicit-[a-z-]+|integer(-divide-by-zero)?|nonnull-attribute|null(ability[a-z-]*)?"
    r"|object-size|pointer-overflow|return|returns-nonnull-attribute|shift(-base|-exponent)?"
    r"|(un)?signed-integer-overflow|unsigned-shift-base|unreachable|vla-bound"
)


def kinds_of(option: str) -> list[str]:
    """Return what an option instruments for: undefined, coverage, or a sanitizer's own name."""
    if _COVERAGE.fullmatch(option):
        return ["coverage"]
    listed = _SANITIZE.fullmatch(option)
    names = [name for name in listed[1].split(",") if name] if listed else []
    return [
        "undefined" if _UNDEFINED.fullmatch(name) else name
        for name in names
        if not _HARDENING.fullmatch(name)
    ]


def options_needing_a_runtime(args: Sequence[str]) -> list[str]:
    """List the options of a command that need a runtime, as a check that traps does not."""
    self_contained = {"undefined"} if any(map(_TRAPS.fullmatch, args)) else set()
    return [arg for arg in args if set(kinds_of(arg)) - self_contained]
