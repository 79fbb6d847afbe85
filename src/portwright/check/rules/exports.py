"""Symbols that a DLL does not export, and DLLs that CMake installs in the wrong place."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from portwright.check.languages.c import CSource
from portwright.check.languages.c_directives import is_compiled
from portwright.check.languages.c_types import declarators
from portwright.check.languages.cmake import CMakeCommand, CMakeSource
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, safe

MISSING_EXPORT = Rule(
    code="missing-export",
    summary="A shared library does not export symbols that other code uses.",
    detail="A DLL exports only what is marked `__declspec(dllexport)`. MinGW exports everything if "
    "nothing is marked. CMake's WINDOWS_EXPORT_ALL_SYMBOLS does that for MSVC, but not for data.",
    hint="Mark it with a macro that is dllexport in the library's build, and dllimport elsewhere.",
    effect="build",
)
CMAKE_INSTALL = Rule(
    code="cmake-install",
    summary="`install(TARGETS)` has a destination for `LIBRARY` only.",
    detail="CMake treats a DLL as `RUNTIME` and its import library as `ARCHIVE`, so the DLL is "
    "installed in `bin`, away from the code that loads it. A `MODULE` is `LIBRARY` everywhere.",
    hint="Add RUNTIME and ARCHIVE destinations.",
    effect="run",
)
_EXPORTING = re.compile(r"(?i)WINDOWS_EXPORT_ALL_SYMBOLS|generate_export_header|\.def\b|/DEF:")
_EXPORT_MACRO = re.compile(r"\w+_(API|EXPORTS?|PUBLIC)")


def _parent_folders(path: str) -> Iterator[str]:
    while path:
        path = posixpath.dirname(path)
        yield path


def export_macro_of(doc: CSource) -> str | None:
    """Return the macro with which a file marks declarations for export, if it has one."""
    macros = list(filter(_EXPORT_MACRO.fullmatch, doc.words & doc.project.attribute_macros))
    return min(macros) if any(macro.encode() in doc.code for macro in macros) else None


@checks("c")
def unexported_variables(doc: CSource) -> Iterator[Diagnostic]:
    """Report `extern` variables with no export macro, in a header that uses one elsewhere."""
    directives = (state.directive for state in doc.directive_states if is_compiled(state))
    if "dllexport" in doc.words or any("dllexport" in each.rest for each in directives):
        doc.facts.update(f"exports:{folder}" for folder in _parent_folders(doc.path))
    attribute_macros = doc.project.attribute_macros
    macro = export_macro_of(doc) if doc.is_header else None
    if not macro:
        return
    for keyword in doc.uses("extern"):
        declaration = keyword.parent.parent if keyword.parent else None
        line = doc.line_at(keyword.start_byte)
        if not declaration or declaration.type != "declaration" or not line.startswith("extern"):
            continue
        declared = declarators(declaration)
        is_marked = not attribute_macros.isdisjoint(re.findall(r"\w+", line))
        if declared and declared[0].name and not declared[0].function and not is_marked:
            name = doc.source(*declared[0].name.byte_range)
            message = (
                f"`{name}` is not marked {macro} like its neighbours, so no other DLL can use it."
            )
            diagnostic = MISSING_EXPORT.at(
                keyword.start_byte, message, hint=f"Mark it with {macro}."
            )
            # MinGW too exports only what is marked, once anything is.
            yield replace(diagnostic, severity="error", only_if=f"crosses-dll:{name}")
            yield diagnostic.as_note()


def _shared_libraries(doc: CMakeSource) -> dict[str, CMakeCommand]:
    adding = (c for c in doc.commands if c.name in ("add_library", "cuda_add_library"))
    return {c.words[0]: c for c in adding if "SHARED" in c.words and "IMPORTED" not in c.words}


def _export_all_fix(doc: CMakeSource, name: str, command: CMakeCommand) -> Fix:
    # The new line goes after any comment on this one, unless that may span several lines.
    trailing = doc.data[command.end : doc.line_end(command.end)].rstrip()
    end = command.end if b"#[" in trailing else command.end + len(trailing)
    line = f"set_target_properties({name} PROPERTIES WINDOWS_EXPORT_ALL_SYMBOLS ON)"
    return safe(Edit.insert(end, f"\n{doc.indent_at(command.start)}{line}"))


@checks("cmake")
def unexported_libraries(doc: CMakeSource) -> Iterator[Diagnostic]:
    """Report shared libraries for which neither the sources nor the build export anything."""
    words = (word for command in doc.commands for word in (command.name, *command.words))
    if any(map(_EXPORTING.search, words)):
        doc.facts.add(f"all-exported:{posixpath.dirname(doc.path)}")
    if re.search(r"(?i)pybind11|nanobind|Python\w*(::|_INCLUDE)", doc.text):
        return  # an extension module's entry point exports itself
    folders = list(_parent_folders(doc.path))
    unless = (
        f"exports:{folders[0]}",
        *(f"all-exported:{folder}" for folder in folders),
        # Its headers may be in an `include` folder higher up.
        *(f"exports:{posixpath.join(folder, 'include')}" for folder in folders),
    )
    for name, command in _shared_libraries(doc).items():
        message = f"Nothing in the shared library `{name}` is marked for export."
        fix = _export_all_fix(doc, name, command)
        yield MISSING_EXPORT.at(command.start, message, msvc_only=True, fix=fix, unless=unless)


def _library_destination_index(words: Sequence[str]) -> int | None:
    for index in range(len(words) - 2):
        if words[index] == "LIBRARY" and words[index + 1] == "DESTINATION":
            return index
    return None


@checks("cmake")
def install_destinations(doc: CMakeSource) -> Iterator[Diagnostic]:
    """Report `install(TARGETS ... LIBRARY DESTINATION ...)` with no RUNTIME destination."""
    shared = _shared_libraries(doc)
    modules = {
        command.words[0]
        for command in doc.commands
        if command.arguments
        and ("MODULE" in command.words or re.search("add_module|python.*add_library", command.name))
    }
    for command in doc.commands:
        words = command.words
        if command.name != "install" or words[:1] != ["TARGETS"] or "RUNTIME" in words:
            continue
        index = _library_destination_index(words)
        if index is None or words[1] in modules:
            continue
        folder = command.arguments[index + 2]
        destination = doc.source(folder.start, folder.end)
        targets = takewhile(lambda word: word not in ("EXPORT", "LIBRARY", "ARCHIVE"), words[1:])
        fix = None
        # With a program or a static library among the targets, this would move it on Linux too.
        if shared.keys() >= set(targets):
            missing = (each for each in ("RUNTIME", "ARCHIVE") if each not in words)
            added = "".join(f"{each} DESTINATION {destination} " for each in missing)
            fix = safe(Edit.insert(command.arguments[index].start, added))
        message = f"The DLL of `{words[1]}` will not be installed to {destination}."
        yield CMAKE_INSTALL.at(command.start, message, certain=bool(fix), fix=fix)
