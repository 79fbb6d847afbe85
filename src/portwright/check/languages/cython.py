"""Rewrite Cython statements as Python: C types as annotations, and casts as multiplications."""

from __future__ import annotations

import re

_QUALIFIERS = r"(?:(?:cp?def|public|readonly|inline|api|static|extern|const|volatile)\s+)*"
# A base type with any buffer or memoryview brackets: `unsigned long`, `np.ndarray[long]`.
_TYPE = r"((?:(?:unsigned|signed|long|short)\s+)*[\w.]+\b(?:\s*\[(?:[^][]|\[[^]]*\])*\])?[\s*&]*?)"
_VARIABLES = re.compile(rf"{_QUALIFIERS}{_TYPE}\s*+(?<=[\s*&\]])([*&]*+\s*+[A-Za-z_].*)", re.S)
# A function's name, its parameters, and the colon if it has a body.
_FUNCTION = re.compile(r"[^=(]*?\b(\w++)\s*+(?:\"\w+\"\s*)?\((.*)\)[^():]*?(:?)", re.DOTALL)
_BLOCK = re.compile(r"(?:cdef|ctypedef|cpdef|struct|union|enum|cppclass|property)\b[^(]*:", re.S)
# `<type>` or `<type?>` where an operand is expected, so that it is not a comparison.
_CAST = re.compile(
    r"((?:^|[(,=:+*/<>@\[-]|\b(?:return|if|and|or|not|in))\s*)<([\w\s.]++[\s*]*+(?:\[[^]<>]*\])?)\??>(?=\s*[\w(&<*-])"
)
_KEYWORD = re.compile(
    r"(return|if|elif|else|for|while|with|try|except|finally|raise|assert|del|from|import|yield"
    r"|await|async|global|nonlocal|print|lambda|not|class|pass)\b"
)
CAST = "__cast__"
"""`<T>x` becomes `__cast__["T"] @ x`."""


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets and strings."""
    parts, depth, start = [], 0, 0
    for match in re.finditer(r"""[][(){},]|"[^"]*"|'[^']*'""", text):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if match[0] == "," and not depth:
            parts.append(text[start : match.start()])
            start = match.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def _expression(text: str) -> str:
    """Rewrite casts, `&x` (as `+x`), `sizeof(type)`, integer suffixes and `new`."""
    count = text.count("<")
    while count:  # casts may follow one another
        text, count = _CAST.subn(lambda m: f"{m[1]}{CAST}[{m[2].strip()!r}] @ ", text)
    text = re.sub(r"((?:^|[(,=@\[]|return)\s*)&", r"\1+", text)
    text = re.sub(r"\bsizeof\(([\w\s.*]+)\)", lambda m: f"sizeof({m[1]!r})", text)
    return re.sub(r"\b(\d+|0x[\da-fA-F]+)[uU]?[lL]{0,2}\b|\bnew (?=\w+[(\[.])", r"\1", text)


def _declared(text: str) -> list[str]:
    """Rewrite `long a = 1, *b` as `a: 'long' = 1` and `b: 'long*'`."""
    if not (match := _VARIABLES.fullmatch(text)):
        return []
    found = []
    for item in _split(match[2]):
        if name := re.fullmatch(r"([*&\s]*)(\w+)\s*(\[[^=]*\])?[^=]*(?:=(.*))?", item, re.DOTALL):
            depth = name[1].count("*") + (1 if name[3] else 0)  # an array counts as a pointer
            spelled = " ".join(match[1].split()) + "*" * depth
            value = f" = {_expression(name[4].strip())}" if name[4] else ""
            found.append(f"{name[2]}: {spelled!r}{value}")
    return found


def _parameters(text: str) -> str:
    """Rewrite a parameter list, keeping only the typed parameters, without defaults."""
    items = (
        re.sub(r"\s+(not|or) None|\s*=(?![^][]*\]).*", "", item, flags=re.S)
        for item in _split(text)
    )
    typed = (found for item in items if not item.startswith("*") for found in _declared(item))
    return ", ".join(dict.fromkeys(typed))


def from_cython(statement: str) -> str | None:
    """Rewrite one logical line of Cython as Python."""
    statement = re.sub(r"\\\r?\n", " ", statement)
    # A function pointer, `int (*name)(...)`, is read as a function.
    statement = re.sub(r"^([\w\s*]+)\(\*\s*(\w+)\)(?=\s*\()", r"\1 \2", statement)
    if re.match(r"(from\s+\S+\s+)?cimport\b", statement):
        return statement.replace("cimport", "import", 1)
    if re.match(r"(IF|ELIF|ELSE)\b", statement):
        return re.sub(r"^\w+", lambda word: word[0].lower(), statement)
    if extern := re.match(r"cdef\s+extern\s+from\s+(\S+?)(\s.*)?:$", statement, re.DOTALL):
        return f"with __extern__({extern[1].replace('*', '')}):"
    if named := re.match(r"(?:cdef|ctypedef)\s.*?\bclass\s+(\w+).*:$", statement, re.DOTALL):
        return f"class {named[1]}:"
    if _BLOCK.fullmatch(statement) or re.match(r"for\s+\w+\s+from\b.*:$", statement):
        return "if 1:"
    if statement.startswith(("include ", "DEF ", '"', "'")):
        return statement.removeprefix("DEF ").replace("include ", "", 1)
    if _KEYWORD.match(statement):
        return _expression(statement)
    statement = re.sub(r"^ctypedef\s+", "cdef ", statement)
    # A declaration starts with a keyword or, inside a cdef block, with a type and a name.
    declares = re.match(
        r"(cp?def|def)\b|[\w.]+(\[.*\])?[\s*&]+(?!(if|in|is|and|or)\b)\w", statement
    )
    if declares and (function := _FUNCTION.fullmatch(statement)):
        return f"def {function[1]}({_parameters(function[2])}):{'' if function[3] else ' ...'}"
    if declares and not statement.startswith("def"):
        return "; ".join(_declared(statement)) or "pass"
    return _expression(statement)
