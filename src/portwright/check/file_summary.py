"""A quick first pass over one file, with regular expressions, for the project index."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from portwright.check.languages.c_directives import Directive, defined_name, lex
from portwright.check.project_index import OPAQUE, MacroValue
from portwright.check.visibility import Truth

# `typedef TARGET NAME;` and `using NAME = TARGET;`, for simple targets only.
_TYPEDEF = re.compile(rb"typedef\b((?:[\s:*]++|\w++(?!\s*+;))++)(\w++)\s*+;")
_USING = re.compile(rb"using\s++(\w++)\s*+=([\w\s:*]++);")
# `struct TAG { BODY } ALIAS`, where the body may have one level of nested braces.
_STRUCT = re.compile(
    rb"(?:struct|class)\s*+(\w*+)[^{};()]{0,200}\{((?:[^{}]++|\{[^{}]*+\})*+)\}\s*+(\w*)"
)
# `public: TYPE NAME[SIZE] = VALUE`, of which only the type and the name are required.
_MEMBER = re.compile(
    r"(?:(?:public|private|protected) ?: ?)?((?:[\w:]++ )+?[ *]*+)(\w+)(\[.*\])?( ?=.*)?"
)
# A top-level assignment such as `IS_WINDOWS = sys.platform == "win32"`.
_PLATFORM_FLAG = re.compile(
    rb"(?m)^(\w+)(?:: *bool)? *= *(.*(?:sys\.platform|os\.name|platform\.system).*)"
)
# `extern TYPE NAME;` or `extern TYPE NAME[SIZE];`
_EXTERN_VARIABLE = re.compile(rb"extern\b(?:[\s:*<>]++|\w++(?!\s*+[;[]))++(\w++)\s*+[;[]")
_CTYPES_NAME = re.compile(rb"\.(\w+)(?:\.argtypes|\.restype|\()")

_MAX_DEFINITION_LENGTH = 120


@dataclass
class FileSummary:
    """What one file contributes to the project index."""

    directives: list[Directive] = field(default_factory=list)
    """Its conditions and definitions, with each typedef as if it were a directive."""
    platform_flags: list[tuple[str, str]] = field(default_factory=list)
    ctypes_names: set[str] = field(default_factory=set)
    includes: list[str] = field(default_factory=list)
    members: set[tuple[str, str]] = field(default_factory=set)
    extern_variables: set[str] = field(default_factory=set)
    tested_names: set[str] = field(default_factory=set)
    """The names in its preprocessor conditions."""
    definitions: list[tuple[str, str, str, Truth]] = field(default_factory=list)
    """Cached by the index builder: each definition's keyword, name, body and condition."""
    evaluated_with: Mapping[str, MacroValue] | None = None
    """The project's macros that `definitions` were computed with."""


def summarize_python(data: bytes) -> FileSummary:
    """Collect a Python file's platform flags, and the names that it may call through ctypes."""
    flags = [(name.decode(), source.decode()) for name, source in _PLATFORM_FLAG.findall(data)]
    called = _CTYPES_NAME.findall(data) if b"ctypes" in data else ()
    return FileSummary(platform_flags=flags, ctypes_names={name.decode() for name in called})


def _members(code: bytes) -> Iterator[tuple[str, str]]:
    """Yield the type of each data member, as `Tag.member`, `Alias.member` and `.member`."""
    for struct in _STRUCT.finditer(code):
        tag, body, alias = (group.decode() for group in struct.groups())
        for statement in body.split(";"):
            declaration = statement.rpartition("}")[2]  # it may follow a method's body
            if "(" in declaration:
                continue
            if member := _MEMBER.fullmatch(" ".join(declaration.replace("*", " *").split())):
                type_name, name, array_size, _ = member.groups()
                for owner in {"", tag, alias}:
                    yield f"{owner}.{name}", f"{type_name}*" if array_size else type_name


def _typedefs(code: bytes) -> Iterator[Directive]:
    for pattern, name_group, target_group in ((_TYPEDEF, 2, 1), (_USING, 1, 2)):
        for match in pattern.finditer(code):
            words = (match[name_group] + b" " + match[target_group]).decode().split()
            yield Directive(match.start(), match.end(), "typedef", " ".join(words))


def _shorten(directive: Directive) -> Directive:
    """Drop the body of a long definition, of which only the name matters to other files."""
    if directive.keyword == "define" and len(directive.rest) > _MAX_DEFINITION_LENGTH:
        return directive._replace(rest=f"{defined_name(directive)}() {OPAQUE}")
    return directive


def summarize_c(data: bytes) -> FileSummary:
    """Collect a C or C++ file's directives, typedefs, includes and struct members."""
    directives, comments = lex(data)
    blanked = bytearray(data)
    for start, end in (*comments, *((each.start, each.end) for each in directives)):
        blanked[start:end] = b" " * (end - start)
    code = bytes(blanked)
    ignored = ("include", "pragma", "error", "line")
    kept = [_shorten(each) for each in directives if each.keyword not in ignored]
    kept += _typedefs(code)
    included = (each.rest.strip('<>"') for each in directives if each.keyword == "include")
    conditions = " ".join(each.rest for each in kept if "if" in each.keyword)
    return FileSummary(
        directives=sorted(kept),
        includes=list(dict.fromkeys(included)),
        tested_names=set(re.findall(r"\w+", conditions)),
        members=set(_members(code)),
        extern_variables={name.decode() for name in _EXTERN_VARIABLE.findall(code)},
    )
