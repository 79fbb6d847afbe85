"""Rewrite what Microsoft's assembler accepts and LLVM's does not. Lines keep their numbers."""

from __future__ import annotations

import re

_NAME = r"[\w$?@]+"
_REWRITES = {
    # A declaration with no definition in the file is an external one.
    rf"^\s*({_NAME})\s+PROTO\b.*": r"EXTERN \1:PROC",
    rf"^(\s*EXT(?:E?RN|ERNDEF)\s+{_NAME}\s*:\s*)(?:NEAR|FAR)\b": r"\1PROC",
    # These choose defaults, or shape a listing.
    r"^\s*(?:OPTION\s+(?:CASEMAP|DOTNAME|NOSCOPED|LANGUAGE)|TITLE|SUBTITLE|PAGE|\.X?LIST)\b.*": "",
    r"^\s*INCLUDELIB\s+(?:LIBCMT|MSVCRT|OLDNAMES)\w*": "",
    rf"^(\s*{_NAME}\s+PROC)(?:\s+(?:NEAR|PUBLIC|PRIVATE|EXPORT|C)\b)+": r"\1",
    rf"^(\s*(?:{_NAME}:\s*)?j\w+\s+)(?:SHORT|NEAR\s+PTR)\s+": r"\1",
    rf"^(\s*{_NAME}):\s*:": r"\1:",
}


def simplify_masm(text: str) -> str:
    """Return the same program, in the part of the language that llvm-ml knows."""
    defined = {name.lower() for name in re.findall(rf"(?im)^[^\S\n]*({_NAME})\s+PROC\b", text)}
    lines = []
    for original in text.removesuffix("\x1a").split("\n"):
        line = original
        for pattern, replacement in _REWRITES.items():
            line = re.sub(pattern, replacement, line, flags=re.IGNORECASE)
        declared = re.match(rf"(?i)\s*EXTE?RN\s+({_NAME})", line)
        lines.append("" if declared and declared[1].lower() in defined else line)
    return "\n".join(lines)
