"""What clang's warnings mean for a port, if only the compile for Windows gives them."""

from __future__ import annotations

import re

from portwright.check.rule import Diagnostic, Rule
from portwright.check.rules.format_strings import FORMAT_WIDTH
from portwright.check.rules.long_types import LONG_ELEMENT, LONG_OVERFLOW, LONG_POINTER

NARROWING = Rule(
    code="narrowing",
    summary="A 64-bit value is converted to 32 bits on Windows, but not on Linux.",
    detail="`check --compile` reports this from the compiler's warnings. The narrow type is "
    "usually `long`, or a parameter that is narrower on Windows, such as the count of `read`. "
    "The compiler does not know whether the value can be that large.",
    hint="Use a 64-bit type, such as size_t or int64_t. If the value always fits, add a cast.",
    effect="silent",
)
_RULE_OF_OPTION = {
    "shorten-64-to-32": NARROWING,
    "constant-conversion": LONG_OVERFLOW,
    "integer-overflow": LONG_OVERFLOW,
    "shift-count-overflow": LONG_OVERFLOW,
    "shift-overflow": LONG_OVERFLOW,
    "tautological-constant-out-of-range-compare": LONG_OVERFLOW,
    "pointer-to-int-cast": LONG_POINTER,
    "void-pointer-to-int-cast": LONG_POINTER,
    "int-to-pointer-cast": LONG_POINTER,
    "int-to-void-pointer-cast": LONG_POINTER,
    "incompatible-pointer-types": LONG_ELEMENT,
    "format": FORMAT_WIDTH,
}
# A type as clang prints it: 'long', or 'size_t' (aka 'unsigned long long').
_TYPE = re.compile(r"'([^']+)'(?: \(aka '([^']+)'\))?")
_LONG = re.compile(r"(?<!long )\blong\b(?! long| double)")


def _types(message: str) -> list[str]:
    """Return the types in a warning, with their typedefs resolved."""
    return [resolved or written for written, resolved in _TYPE.findall(message)]


def names_long(message: str) -> bool:
    """Return whether one of the types in a warning is `long`, or a typedef of it."""
    return any(map(_LONG.search, _types(message)))


def _differ_in_width(message: str) -> bool:
    """Tell a mismatch of 32 and 64 bits from a harmless one, such as of `int` and `DWORD`."""
    types = _types(message)[:2]
    is_wide = ["long long" in each for each in types]
    if sum("*" in each for each in types) == 1:  # a pointer that is printed as an integer
        return not any(is_wide) and names_long(message)
    return len(set(is_wide)) == 2


def diagnostic_for(option: str, message: str) -> Diagnostic | None:
    """Turn a warning into a diagnostic at offset 0, if it is about the widths of types."""
    rule = _RULE_OF_OPTION.get(option)
    if not rule or (rule in (FORMAT_WIDTH, LONG_ELEMENT) and not _differ_in_width(message)):
        return None
    return rule.at(0, message)
