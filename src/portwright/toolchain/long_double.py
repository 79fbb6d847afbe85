"""Giving MinGW's x86-64 runtime the `long double` of Microsoft's: 8 bytes, the same as `double`.

`-mlong-double-64` changes only the code being compiled. The runtime's own functions still take 80
bits, so they get other names, by which they go on calling one another, and the old names become
aliases of the functions for `double`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from portwright.toolchain.symbols import defined_symbols, hide_symbols

_PROTOTYPE = re.compile(r"(?m)^[^#{}();\n]*?\b(\w+l)\s*\((?=[^()]*\)\s*(?:__MINGW\w+\s*)?;)")
_IRREGULAR = {
    "strtold": "strtod",
    "wcstold": "wcstod",
    "nexttoward": "nextafter",
    "nexttowardl": "nextafter",
    "nexttowardf": "__portwright_nexttowardf",
    "sincosl": "sincos",
}
# In a mangled name, e is long double and d is double.
_OF_CXX = re.compile(
    r"(_Z\w*?(?:9_M_insertI|10_M_extractI|lsE|rsER|St8to_charsPcS_|St10from_charsPKcS0_R|St[lr]sI))"
    r"e(\w*)"
)
_HASH = {"_ZNKSt4hashIeEclEe": "__portwright_hash"}
_FOR_80_BITS = re.compile(
    r"#if defined\(__x86_64__\) \|\| defined\(_AMD64_\)(\n +__mingw_ldbl_type_t(?s:.*?)\n#elif) .*"
)
_X87_FABS = re.compile(r"#if defined\(__arm__\).*(\n +return __builtin_fabs)")
# MinGW's printf reads 80 bits. Microsoft's is as complete, since the Universal C Runtime.
_STDIO = ("stdio.h", "stdlib.h", "wchar.h", "inttypes.h", "swprintf.inl")


def _mend_headers(include: Path) -> None:
    for name in _STDIO:
        text = (include / name).read_text("latin-1")
        text = re.sub(r"defined ?\(__USE_MINGW_ANSI_STDIO\)|__USE_MINGW_ANSI_STDIO", "0", text)
        (include / name).write_text(text, "latin-1", newline="")
    text = _FOR_80_BITS.sub(r"#if 0\1 1", (include / "math.h").read_text("latin-1"))
    (include / "math.h").write_text(_X87_FABS.sub(r"#if 1\1", text), "latin-1", newline="")


def _aliases(twins: Mapping[str, str]) -> str:
    """Weak, so that a project may still define any of them itself."""
    return "".join(f".weak {name}\n.set {name}, {twin}\n" for name, twin in sorted(twins.items()))


def narrow_long_double(sysroot: Path) -> dict[Path, str]:
    """Change the sysroot. Return, for each library, the assembly source of a member to add."""
    _mend_headers(include := sysroot / "include")
    text = "".join((include / name).read_text("latin-1") for name in ("math.h", "complex.h"))
    lines = "\n".join(line for line in text.splitlines() if "long double" in line)
    of_c = {name: name[:-1] for name in _PROTOTYPE.findall(lines)} | _IRREGULAR
    added = {}
    for name in ("libmingwex.a", "libstdc++.a", "libucrt.a", "libmsvcrt.a"):
        matches = map(_OF_CXX.fullmatch, defined_symbols(library := sysroot / "lib" / name))
        of_cxx = {match[0]: f"{match[1]}d{match[2]}" for match in matches if match} | _HASH
        # The last two import from Microsoft's runtime, but for one function.
        hide_symbols(library, {"nexttowardf"} if "crt" in name else {*of_c, *of_cxx})
        if "crt" not in name:
            added[library] = _aliases(of_cxx if "++" in name else of_c)
    return added
