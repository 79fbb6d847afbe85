"""Combine the summaries of all files into the project index."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from posixpath import dirname
from typing import TypeVar

from portwright.check.file_summary import FileSummary
from portwright.check.languages.c_directives import DEFINITION, macro_body, preprocess
from portwright.check.languages.python_conditions import ConditionEvaluator
from portwright.check.project_index import OPAQUE, UNDEFINED, MacroValue, ProjectIndex
from portwright.check.reachability import FileResolver
from portwright.check.visibility import Truth, Visibility

# What a macro may expand to and still only decorate a declaration.
_ATTRIBUTE = re.compile(r'(__declspec|__attribute__|_Pragma)\s*\(.*\)|\[\[.*\]\]|"C"')
_SPECIFIER = re.compile(
    r"extern|static|constexpr|noexcept|_*(force)?inline_*|_*restrict_*|__(\w*call|cdecl|host__|device__)"
)
_MAX_ROUNDS = 4
_T = TypeVar("_T")


_Definitions = dict[str, list[tuple[str, Truth]]]
"""Each name's bodies, with the condition that each is defined under."""


def _definitions(
    summaries: Mapping[str, FileSummary], macros: Mapping[str, MacroValue], msvc: bool
) -> tuple[_Definitions, _Definitions]:
    """Collect the project's macros and typedefs, given the platform macros known so far."""
    found: dict[str, _Definitions] = {"define": defaultdict(list), "typedef": defaultdict(list)}
    for path, summary in summaries.items():
        relevant = {name: macros[name] for name in summary.tested_names if name in macros}
        if summary.evaluated_with != relevant:
            states = preprocess(summary.directives, macros, msvc=msvc, cxx=not path.endswith(".c"))
            summary.evaluated_with = relevant
            summary.definitions = [
                (directive.keyword, parts["name"], macro_body(parts), truth)
                for directive, truth, _ in states
                if directive.keyword in found and (parts := DEFINITION.match(directive.rest))
            ]
        for keyword, name, body, truth in summary.definitions:
            found[keyword][name].append((body, truth))
    return found["define"], found["typedef"]


def _agreed_body(bodies: Sequence[tuple[str, bool | None]]) -> str | None:
    """Return a macro's body on one system, given whether each definition is compiled there."""
    possible = {body for body, is_compiled in bodies if is_compiled is not False}
    if not possible:
        return UNDEFINED
    if not any(is_compiled for _, is_compiled in bodies):
        return None
    return OPAQUE if len(possible) > 1 else possible.pop()


def _platform_macros(definitions: _Definitions) -> Iterator[tuple[str, MacroValue]]:
    """Yield the macros that are defined differently on Windows."""
    for name, places in definitions.items():
        if any(truth.windows != truth.elsewhere for _, truth in places):
            windows = _agreed_body([(body, truth.windows) for body, truth in places])
            elsewhere = _agreed_body([(body, truth.elsewhere) for body, truth in places])
            yield name, (windows, elsewhere)


def _typedef_targets(typedefs: _Definitions) -> Iterator[tuple[str, str]]:
    """Yield the typedefs that have just one target on Windows."""
    for name, places in typedefs.items():
        compiled = [(body, truth) for body, truth in places if truth.windows is not False]
        targets = {" ".join(body.split()) for body, _ in compiled}
        targets = {target for target in targets if not target.endswith(f"::{name}")}
        if len(targets) != 1:
            continue
        target = targets.pop()
        # A `long` that was chosen for Windows, or by a test of its size, is deliberate.
        is_chosen = any(truth.visibility >= Visibility.FEATURE_TESTED for _, truth in compiled)
        if not (is_chosen and target.split().count("long") == 1):
            yield name, target


def _agreed(pairs: Iterable[tuple[str, _T]]) -> dict[str, _T]:
    """Map each name to its value, leaving out the names that have several."""
    values = defaultdict(set)
    for name, value in pairs:
        values[name].add(value)
    return {name: found.pop() for name, found in values.items() if len(found) == 1}


def _platform_flags(summaries: Mapping[str, FileSummary], msvc: bool) -> dict[str, Truth]:
    """Evaluate Python constants such as `IS_WINDOWS = os.name == "nt"`."""
    evaluator = ConditionEvaluator(msvc=msvc)
    flags = []
    for summary in summaries.values():
        for name, source in summary.platform_flags:
            # The expression may continue on the next line, and then does not parse.
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                flags.append((name, evaluator.truth(ast.parse(source.strip(), mode="eval").body)))
    return {name: truth for name, truth in _agreed(flags).items() if truth.windows is not None}


def _attribute_macros(bodies_of: Mapping[str, set[str]]) -> frozenset[str]:
    """Find the macros that expand only to attributes, specifiers and other such macros."""
    other_words = {}
    for name, bodies in bodies_of.items():
        # One that is always empty is an include guard or a switch, unless its name says otherwise.
        if name != name.lower() and (any(bodies) or name.endswith(("_API", "_EXPORT"))):
            words = _ATTRIBUTE.sub(" ", " ".join(bodies)).split()
            other_words[name] = {word for word in words if not _SPECIFIER.fullmatch(word)}
    found = set[str]()
    while more := {name for name in other_words.keys() - found if other_words[name] <= found}:
        found |= more
    return frozenset(found)


def _resolve_includes(summaries: Mapping[str, FileSummary]) -> dict[str, list[str]]:
    resolver = FileResolver(summaries)
    includes: dict[str, list[str]] = {path: [] for path in summaries}
    for path, summary in summaries.items():
        for name in summary.includes:
            includes[path] += resolver.find(dirname(path), name) or [name]
    return includes


def build_project_index(
    root: Path, summaries: Mapping[str, FileSummary], *, msvc: bool
) -> ProjectIndex:
    """Build the index of the project at `root` from the summaries of its files."""
    macros: dict[str, MacroValue] = {}
    with warnings.catch_warnings(action="ignore"):  # Python's parser reads the conditions
        platform_flags = _platform_flags(summaries, msvc)
        for _ in range(_MAX_ROUNDS):  # one header's macros decide what another defines
            definitions, typedefs = _definitions(summaries, macros, msvc)
            previous = macros
            macros = dict(_platform_macros(definitions))
            if macros == previous:
                break
    bodies_of = {name: {body for body, _ in places} for name, places in definitions.items()}
    return ProjectIndex(
        root=root,
        msvc=msvc,
        macros=macros,
        typedefs=dict(_typedef_targets(typedefs)),
        attribute_macros=_attribute_macros(bodies_of),
        function_macros=frozenset(name for name, bodies in bodies_of.items() if OPAQUE in bodies),
        platform_flags=platform_flags,
        ctypes_names=frozenset(name for each in summaries.values() for name in each.ctypes_names),
        extern_variables=frozenset(
            name for each in summaries.values() for name in each.extern_variables
        ),
        includes=_resolve_includes(summaries),
        members=_agreed(member for each in summaries.values() for member in each.members),
    )
