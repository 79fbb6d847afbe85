"""Text files that Python reads with the system's default encoding."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from portwright.check.languages.python import PythonSource, call_argument
from portwright.check.languages.python_conditions import dotted_name, string_value
from portwright.check.languages.python_edits import append_argument, make_fix
from portwright.check.rule import Diagnostic, Rule, checks

DEFAULT_ENCODING = Rule(
    code="default-encoding",
    summary="A text file is read without specifying an encoding.",
    detail="Before Python 3.15, Windows decodes it with the local code page. This is reported in "
    "build scripts, and anywhere else if the file is in the project and is not ASCII.",
    hint='Pass encoding="utf-8".',
    effect="run",
)
_MAX_BYTES_READ = 2**20
_CODE_SUFFIXES = (".py", ".pyx", ".toml", ".cfg", ".c", ".h")
_UNDEFINED_IN_CP1252 = re.compile(rb"[\x81\x8d\x8f\x90\x9d]")


def _path_read_as_text(call: ast.Call, *, is_open: bool) -> ast.expr | None:
    """Return the path of a call of `open` or `read_text` that certainly has no encoding."""
    has_unpacking = any(not keyword.arg for keyword in call.keywords)
    has_unpacking |= any(isinstance(argument, ast.Starred) for argument in call.args)
    if has_unpacking or call_argument(call, "encoding", 3 if is_open else 0):
        return None
    if not is_open:
        return getattr(call.func, "value", None)
    mode = call_argument(call, "mode", 1)
    if mode and string_value(mode) not in ("r", "rt"):
        return None
    return call_argument(call, "file", 0)


def _file_name(doc: PythonSource, path: ast.expr) -> str:
    """Guess a relative path by joining the strings in an expression."""
    if isinstance(path, ast.Name) and len(doc.values.get(path.id, [])) == 1:
        path = doc.values[path.id][0]
    strings = sorted(filter(string_value, ast.walk(path)), key=doc.start)
    return "/".join(string_value(node) or "" for node in strings).lstrip("/")


def _read_from_project(doc: PythonSource, name: str) -> bytes | None:
    """Read the start of a file that is next to the script or at the project's root."""
    if not name or "\0" in name:
        return None
    root = doc.project.root.resolve()
    for folder in (posixpath.dirname(doc.path), ""):
        with suppress(OSError, RuntimeError):  # resolve() raises RuntimeError on a loop of links
            file = (root / folder / name).resolve()
            if file.is_relative_to(root) and file.is_file():
                with file.open("rb") as opened:
                    return opened.read(_MAX_BYTES_READ)
    return None


def _non_ascii_file(doc: PythonSource, start: int, name: str, content: bytes) -> Diagnostic | None:
    # The last character may have been cut in two by the limit on reading.
    if "\N{REPLACEMENT CHARACTER}" in content.decode(errors="replace")[:-1]:
        return None  # it is not UTF-8, and may well be in the encoding that Windows uses
    if _UNDEFINED_IN_CP1252.search(content):
        message = f"{name} is not ASCII, so reading it fails on Windows."
        effect = "build" if doc.is_build_file else "run"
        return DEFAULT_ENCODING.at(start, message, certain=True, effect=effect)
    message = f"{name} is not ASCII, so it is decoded wrongly on Windows."
    is_code = name.endswith(_CODE_SUFFIXES)  # there it is usually in a comment or an author's name
    return DEFAULT_ENCODING.at(start, message, effect="silent").as_note(is_code)


@checks("python")
def default_encoding(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report reads of the project's non-ASCII files, and of the README in setup.py."""
    for call in [*doc.calls("open", "io.open"), *doc.calls_named("read_text")]:
        is_open = not dotted_name(call.func).endswith("read_text")
        path = _path_read_as_text(call, is_open=is_open)
        if not path:
            continue
        name = _file_name(doc, path)
        content = _read_from_project(doc, name)
        diagnostic = None
        if content is not None and not content.isascii():
            diagnostic = _non_ascii_file(doc, doc.start(call), name, content)
        elif doc.name == "setup.py" and (not name or re.search(r"(?i)\.(md|rst)$|readme", name)):
            message = f"The build will fail on Windows if {name or 'this file'} has non-ASCII text."
            severity = "warning" if name and content is None else "note"
            diagnostic = DEFAULT_ENCODING.at(
                doc.start(call), message, effect="build", severity=severity
            )
        if diagnostic:
            edit = append_argument(doc, call, 'encoding="utf-8"')
            # Any object may have a read_text(), but one that is made from a file name is a Path.
            yield diagnostic.with_fix(make_fix(doc, edit, safe=is_open or bool(name)))
