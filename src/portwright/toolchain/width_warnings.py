"""The warnings that `check --compile` turns on, which depend on the widths of C's types."""

from __future__ import annotations

from portwright.toolchain.base import Flags

_WARNINGS = (
    "constant-conversion",
    "format",
    "incompatible-pointer-types",
    "int-to-pointer-cast",
    "integer-overflow",
    "pointer-to-int-cast",
    "shift-count-overflow",
    "shift-overflow",
    "shorten-64-to-32",
    "tautological-constant-out-of-range-compare",
)
# Each warning on one line, with its column and its option, whatever the project prefers.
_LAYOUT = ("-fdiagnostics-show-option", "-fshow-column", "-fmessage-length=0")
WIDTH_WARNINGS = Flags(
    overrides=[
        # A project's -Werror must not fail on a warning that it never asked for.
        *(flag for name in _WARNINGS for flag in (f"-W{name}", f"-Wno-error={name}")),
        *_LAYOUT,
    ]
)
