"""Variables that a DLL defines, and that another of the project's binaries uses.

These are its facts:

    source-of:KIND:TARGET:PATTERN   CMake builds the files that match into a SHARED or other target
    defines:NAME:PATH               this source defines a variable that a header declares `extern`
    uses:NAME:PATH                  this source uses such a variable, and does not define it
    crosses-dll:NAME                a shared library defines it, and another target uses it
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from fnmatch import fnmatchcase
from functools import cache

from portwright.check.languages.c import CSource
from portwright.check.languages.c_types import declaration_of, enclosing_function
from portwright.check.languages.cmake import CMakeSource
from portwright.check.languages.trees import text
from portwright.check.rule import Diagnostic, checks, deduces, facts_of
from portwright.check.rules.exports import MISSING_EXPORT, export_macro_of
from portwright.check.visibility import Visibility

_ADDS_TARGET = re.compile(r"(\w+_)?add_(library|executable|module)")
_SOURCE = re.compile(r".*\.(c|cc|cpp|cxx|cu)")
_OWN_FOLDER = re.compile(r"^\$\{CMAKE_CURRENT_(SOURCE|LIST)_DIR\}/")
_TOP_FOLDER = re.compile(r"^\$\{\w+_SOURCE_DIR\}/")
_MAX_LISTED = 5000


def _expand(words: Sequence[str], lists: dict[str, list[str]]) -> list[str]:
    """Replace each word that is a whole variable with that variable's words."""
    named = ((word, re.fullmatch(r"\$\{(\w+)\}", word)) for word in words)
    expanded = (lists.get(name[1], []) if name else [word] for word, name in named)
    return [word for each in expanded for word in each][:_MAX_LISTED]


@checks("cmake")
def record_sources_of_targets(doc: CMakeSource) -> Iterable[Diagnostic]:
    """Record which sources each target is built from. This reports nothing itself."""
    folder = posixpath.dirname(doc.path)
    lists: dict[str, list[str]] = {}
    for command in doc.commands:
        words = command.words
        if len(words) < 2 or doc.visibility_at(command.start) == Visibility.HIDDEN:
            continue
        if command.name == "set":
            lists[words[0]] = _expand(words[1:], lists)
        elif (command.name, words[0]) in (
            ("list", "APPEND"),
            ("file", "GLOB"),
            ("file", "GLOB_RECURSE"),
        ):
            lists[words[1]] = [*lists.get(words[1], []), *_expand(words[2:], lists)]
        elif _ADDS_TARGET.fullmatch(command.name) and {"STATIC", "OBJECT"}.isdisjoint(words):
            kind = "SHARED" if "SHARED" in words else "other"
            for source in filter(_SOURCE.fullmatch, _expand(words[1:], lists)):
                source = _OWN_FOLDER.sub("", source)
                start = "" if _TOP_FOLDER.match(source) else folder
                path = posixpath.normpath(posixpath.join(start, _TOP_FOLDER.sub("", source)))
                doc.facts.add(f"source-of:{kind}:{words[0].replace(':', '')}:{path}")
    return ()


def _is_defined(doc: CSource, name: str) -> bool:
    for use in doc.uses(name):
        pair = None if enclosing_function(use) else declaration_of(use)
        if pair and (pair[1].value or not text(pair[0]).startswith("extern")):
            return True
    return False


@checks("c")
def unimported_variables(doc: CSource) -> Iterator[Diagnostic]:
    """Report a header's `extern` variables with no export macro, if they cross a DLL's boundary."""
    for name in sorted(doc.words & doc.project.extern_variables):
        if not doc.is_header:
            doc.facts.add(f"{'defines' if _is_defined(doc, name) else 'uses'}:{name}:{doc.path}")
            continue
        for start in () if export_macro_of(doc) else doc.offsets(name):  # `exports` has those
            words = set(re.findall(r"\w+", doc.line_at(start)))
            is_marked = "__declspec" in words or any(
                word in doc.project.attribute_macros or word.endswith(("_API", "_EXPORT"))
                for word in words
            )
            is_variable = re.match(rb"\s*[;[]", doc.code[start + len(name) : doc.line_end(start)])
            is_parameter = b"(" in doc.code[doc.line_start(start) : start]
            if (
                "extern" in words
                and is_variable
                and not is_parameter
                and not is_marked
                and not doc.in_macro(start)
            ):
                message = (
                    f"`{name}` is defined in a shared library and used outside it, but is not "
                    "marked. MSVC needs dllimport for data, even with WINDOWS_EXPORT_ALL_SYMBOLS."
                )
                yield MISSING_EXPORT.at(
                    doc.line_start(start) + len(doc.indent_at(start)),
                    message,
                    certain=True,
                    msvc_only=True,
                    only_if=f"crosses-dll:{name}",
                )


@deduces
def variables_that_cross(facts: Set[str]) -> Iterator[str]:
    """Find the variables of a shared library that a target uses, and does not define itself."""
    sources = list(facts_of(facts, "source-of", 3))
    shared = {target for kind, target, _ in sources if kind == "SHARED"}
    if not shared:
        return

    @cache
    def targets_of(path: str) -> set[str]:
        return {
            t for _, t, each in sources if each == path or ("*" in each and fnmatchcase(path, each))
        }

    owners: dict[str, set[str]] = defaultdict(set)
    for name, path in facts_of(facts, "defines", 2):
        owners[name] |= targets_of(path)
    for name, path in facts_of(facts, "uses", 2):
        if owners[name] & shared and targets_of(path) - owners[name]:
            yield f"crosses-dll:{name}"
