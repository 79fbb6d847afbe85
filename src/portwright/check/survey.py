"""What each file needs to know of the others before it is parsed: macros, typedefs and flags."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from posixpath import dirname
from typing import TypeVar

from portwright.check.languages.c_directives import (
    DEFINITION,
    UNDEFINED,
    Directive,
    Macro,
    defined_name,
    lex,
    preprocess,
)
from portwright.check.languages.python_truth import Judge
from portwright.check.reach import Finder
from portwright.check.sight import Sight, Truth

_TYPEDEF = re.compile(rb"typedef\b((?:[\s:*]++|\w++(?!\s*+;))++)(\w++)\s*+;")
_USING = re.compile(rb"using\s++(\w++)\s*+=([\w\s:*]++);")
_STRUCT = re.compile(
    rb"(?:struct|class)\s*+(\w*+)[^{};()]{0,200}\{((?:[^{}]++|\{[^{}]*+\})*+)\}\s*+(\w*)"
)
_MEMBER = re.compile(
    r"(?:(?:public|private|protected) ?: ?)?((?:[\w:]++ )+?[ *]*+)(\w+)(\[.*\])?( ?=.*)?"
)
_ATTRIBUTE = re.compile(r'(__declspec|__attribute__|_Pragma)\s*\(.*\)|\[\[.*\]\]|"C"')
_SPECIFIER = re.compile(
    r"extern|static|constexpr|noexcept|_*(force)?inline_*|_*restrict_*|__(\w*call|cdecl|host__|device__)"
)
_FLAG = re.compile(rb"(?m)^(\w+)(?:: *bool)? *= *(.*(?:sys\.platform|os\.name|platform\.system).*)")
_FOREIGN = re.compile(rb"\.(\w+)(?:\.argtypes|\.restype|\()")
_STANDARD = re.compile(r"[a-z_]+|(sys/)?[a-z]+\.h|Python\.h")
_ROUNDS = 4
_T = TypeVar("_T")


@dataclass
class Glance:
    """What one file adds to the survey."""

    directives: list[Directive] = field(default_factory=list)
    flags: list[tuple[str, str]] = field(default_factory=list)
    foreign: set[str] = field(default_factory=set)
    includes: list[str] = field(default_factory=list)
    members: set[tuple[str, str]] = field(default_factory=set)
    tested: set[str] = field(default_factory=set)
    """The words of its conditions."""
    definitions: list[tuple[str, str, str, Truth]] = field(default_factory=list)
    under: Mapping[str, Macro] | None = None
    """The project's macros with which `definitions` were worked out."""


def _members(code: bytes) -> Iterator[tuple[str, str]]:
    for match in _STRUCT.finditer(code):
        for text in match[2].decode().split(";"):
            text = text.rpartition("}")[2]  # after a method's body
            plain = " ".join(text.replace("*", " *").split()) if "(" not in text else ""
            if member := _MEMBER.fullmatch(plain):
                for struct in {b"", *match.group(1, 3)}:
                    yield f"{struct.decode()}.{member[2]}", member[1] + "*" * bool(member[3])


def glance(language: str, data: bytes) -> Glance:
    if language == "python":
        flags = [(name.decode(), text.decode()) for name, text in _FLAG.findall(data)]
        foreign = _FOREIGN.findall(data) if b"ctypes" in data else ()
        return Glance(flags=flags, foreign={name.decode() for name in foreign})
    directives, comments = lex(data)
    # A long definition matters here only by its name.
    kept = [
        d._replace(rest=f"{defined_name(d)}() ?") if d.word == "define" and d.rest[120:] else d
        for d in directives
        if d.word not in ("include", "pragma", "error", "line")
    ]
    code = bytearray(data)
    for start, end in (*comments, *(directive[:2] for directive in directives)):
        code[start:end] = b" " * (end - start)
    for pattern, name, text in ((_TYPEDEF, 2, 1), (_USING, 1, 2)):
        for match in pattern.finditer(code):
            rest = " ".join((match[name] + b" " + match[text]).decode().split())
            kept.append(Directive(match.start(), match.end(), "typedef", rest))
    included = (d.rest.strip('<>"') for d in directives if d.word == "include")
    tested = re.findall(r"\w+", " ".join(d.rest for d in kept if "if" in d.word))
    return Glance(
        sorted(kept),
        includes=list(dict.fromkeys(included)),
        tested=set(tested),
        members=set(_members(bytes(code))),
    )


@dataclass(frozen=True)
class Survey:
    root: Path
    msvc: bool
    """Whose macros the code is read with: MSVC's, or MinGW's."""
    macros: Mapping[str, Macro] = field(default_factory=dict)
    """Those that differ on Windows."""
    types: Mapping[str, str] = field(default_factory=dict)
    """What each typedef stands for, where all that Windows sees agree."""
    decorations: frozenset[str] = frozenset()
    """Macros that stand for linkage or attributes, and would only confuse the parser."""
    function_macros: frozenset[str] = frozenset()
    flags: Mapping[str, Truth] = field(default_factory=dict)
    """Python's constants that tell the platform."""
    foreign: frozenset[str] = frozenset()
    """The names by which Python may call C through ctypes."""
    includes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each file includes: the paths of the project's headers, and the names of others."""
    members: Mapping[str, str] = field(default_factory=dict)
    """The type of each `Struct.member`, and of each `.member`, where all so named agree."""

    @cached_property
    def _includers(self) -> dict[str, list[str]]:
        includers = defaultdict(list)
        for path, names in self.includes.items():
            for name in names:
                includers[name].append(path)
        return includers

    def has_header(self, path: str, wanted: re.Pattern[str], depth: int = 3) -> bool:
        """Whether a file may get one of these headers, itself or from all its includers."""
        if self._reaches(path, wanted):
            return True
        others = self._includers.get(path, [])[:4] if depth else []
        return bool(others) and all(self.has_header(o, wanted, depth - 1) for o in others)

    def _reaches(self, path: str, wanted: re.Pattern[str]) -> bool:
        pending, seen = [path], {path}
        while pending:
            for name in self.includes[pending.pop()]:
                if name not in self.includes:
                    if wanted.fullmatch(name) or not _STANDARD.fullmatch(name):
                        return True
                elif name not in seen:
                    seen.add(name)
                    pending.append(name)
        return False


_Definitions = dict[str, list[tuple[str, Truth]]]


def _definitions(
    glances: Mapping[str, Glance], macros: Mapping[str, Macro], msvc: bool
) -> tuple[_Definitions, _Definitions]:
    found: dict[str, _Definitions] = {"define": defaultdict(list), "typedef": defaultdict(list)}
    for path, seen in glances.items():
        relevant = {name: macros[name] for name in seen.tested if name in macros}
        if seen.under != relevant:
            steps = preprocess(seen.directives, macros, msvc=msvc, cxx=not path.endswith(".c"))
            seen.under = relevant
            seen.definitions = [
                (directive.word, parts[1], "?" if parts[2] else parts[3], truth)
                for directive, truth, _ in steps
                if directive.word in found and (parts := DEFINITION.match(directive.rest))
            ]
        for word, name, text, truth in seen.definitions:
            found[word][name].append((text, truth))
    return found["define"], found["typedef"]


def _platform_macros(definitions: _Definitions) -> Iterator[tuple[str, Macro]]:
    for name, places in definitions.items():
        if all(truth.windows == truth.elsewhere for _, truth in places):
            continue
        sides: list[str | None] = []
        for side in (0, 1):
            texts = {text for text, truth in places if truth[side] is not False}
            sure = any(truth[side] for _, truth in places)
            sides.append(UNDEFINED if not texts else None if not sure else min(texts))
            if sure and len(texts) > 1:
                sides[-1] = "?"
        yield name, (sides[0], sides[1])


def _types(typedefs: _Definitions) -> Iterator[tuple[str, str]]:
    for name, places in typedefs.items():
        seen = [(" ".join(text.split()), truth.sight) for text, truth in places]
        texts = {t for t, sight in seen if sight < Sight.HIDDEN and not t.endswith(f"::{name}")}
        chosen = any(Sight.PROBED <= sight < Sight.HIDDEN for _, sight in seen)
        # A `long` that was chosen for Windows, or by a test of its size, is meant.
        if len(texts) == 1 and not (chosen and min(texts).split().count("long") == 1):
            yield name, min(texts)


def _agreed(pairs: Iterable[tuple[str, _T]]) -> dict[str, _T]:
    values = defaultdict(set)
    for name, value in pairs:
        values[name].add(value)
    return {name: found.pop() for name, found in values.items() if len(found) == 1}


def _flags(glances: Mapping[str, Glance], msvc: bool) -> dict[str, Truth]:
    judge, flags = Judge(msvc=msvc), []
    for name, text in (flag for seen in glances.values() for flag in seen.flags):
        try:
            flags.append((name, judge.truth(ast.parse(text.strip(), mode="eval").body)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue  # it goes on in the next line
    return {name: truth for name, truth in _agreed(flags).items() if truth.windows is not None}


def _decorations(texts: Mapping[str, set[str]]) -> frozenset[str]:
    words = {
        name: {
            w for w in _ATTRIBUTE.sub(" ", " ".join(bodies)).split() if not _SPECIFIER.fullmatch(w)
        }
        for name, bodies in texts.items()
        # One that is always empty is an include guard or a switch, unless its name says otherwise.
        if name != name.lower() and (any(bodies) or name.endswith(("_API", "_EXPORT")))
    }
    found = set[str]()
    while more := {name for name in words.keys() - found if words[name] <= found}:
        found |= more
    return frozenset(found)


def make_survey(root: Path, glances: Mapping[str, Glance], *, msvc: bool) -> Survey:
    macros: dict[str, Macro] = {}
    with warnings.catch_warnings(action="ignore"):  # Python's parser reads the conditions
        flags = _flags(glances, msvc)
        for _ in range(_ROUNDS):  # one header's macros decide what another defines
            definitions, typedefs = _definitions(glances, macros, msvc)
            macros, before = dict(_platform_macros(definitions)), macros
            if macros == before:
                break
    finder = Finder(glances)
    texts = {name: {text for text, _ in places} for name, places in definitions.items()}
    return Survey(
        root,
        msvc,
        macros,
        dict(_types(typedefs)),
        _decorations(texts),
        frozenset(name for name, bodies in texts.items() if "?" in bodies),
        flags,
        frozenset(name for seen in glances.values() for name in seen.foreign),
        {
            path: [f for name in seen.includes for f in finder.find(dirname(path), name) or [name]]
            for path, seen in glances.items()
        },
        _agreed(pair for seen in glances.values() for pair in seen.members),
    )
