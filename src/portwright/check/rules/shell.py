"""Commands that need a Unix shell or Unix programs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from portwright.check.document import Document, StringLiteral
from portwright.check.languages.cmake import CMakeSource
from portwright.check.languages.python import PythonSource, call_argument
from portwright.check.languages.python_conditions import dotted_name, string_value
from portwright.check.rule import Diagnostic, Edit, Fix, Rule, checks, unsafe

UNIX_SHELL = Rule(
    code="unix-shell",
    summary="A command needs a Unix shell or Unix programs.",
    detail="Windows runs commands with cmd.exe. It has no `bash`, `cp` or `make`, and cannot start "
    "a script by its `#!` line.",
    hint="Do the work in Python, or with `cmake -E`.",
    effect="run",
    trusts_feature_tests=True,
)
_PROGRAMS = (
    "bash sh zsh cp mv rm ln chmod chown cat grep sed awk which ldconfig ldd uname make touch ls "
    "nproc readlink objdump patchelf wget unzip ps kill pkill lscpu "
    "ar autoconf autoreconf basename bzip2 chgrp cut df diff dirname du egrep env free getconf "
    "gunzip gzip head id libtoolize lsof md5sum mktemp nm patch pgrep pwd ranlib readelf "
    "realpath rsync sha1sum sha256sum sleep strip stty sudo sysctl tail tee tput tr "
    "uniq wc xargs xz zcat"
)
# At the start of a command: a Unix program, a script, or `NAME=value program`.
_COMMAND = re.compile(
    r"(?:^|&&|\||^cd [^;]*;)\s*(?:(?:/usr)?/s?bin/(?:env )?)?"
    rf"({'|'.join(_PROGRAMS.split())}|mkdir -p|find(?= \S+ -)|\./[\w-]+|[^\s:]*\.sh"
    r"|[A-Z_]+=(?=\S* \w))"
    r"(?:(?<==)|(?=\s|$))"
)
# What only a Unix shell reads: a redirection to /dev/null, a substitution, or a variable.
_SHELL_SYNTAX = re.compile(r"\s\d?>\s*/dev/null|\$\(\w|\s\$\{?[A-Z_]{2,}")
# Functions and classes in setup.py that an ordinary build does not run.
_NOT_IN_A_BUILD = re.compile(r"(?i)clean|test|publish|upload|release|doc|lint|format|coverage")
_RUNS_COMMAND = re.compile(
    r"(^| )(subprocess\.(run|call|check_\w+|Popen|get\w*output)|os\.(system|popen|exec\w+|spawn\w+)"
    r"|asyncio\.create_subprocess_\w+"
    r"|system|popen|execv?l?p?|(\w+::)*Command::new|run_command|(self\.)?spawn)( |$)"
)
_CMAKE_EQUIVALENTS = {"cp": "copy", "mv": "rename", "touch": "touch", "cat": "cat"}


def _runs(doc: PythonSource, command: ast.expr, depth: int = 2) -> bool:
    """Return whether a value is run as a command, perhaps by a function of the same file."""
    call = doc.receiving_call(command)
    if not call or doc.is_caught(call, "OSError", "FileNotFoundError", "CalledProcessError"):
        return False
    name = doc.qualified_name(call.func)
    if name == "shlex.split":
        return bool(depth) and any(_runs(doc, use, depth - 1) for use in doc.value_uses(call))
    if call_argument(call, "args", 0) is not command:
        return False
    if _RUNS_COMMAND.search(name):
        return True
    for function in doc.nodes(ast.FunctionDef) if depth else ():
        if name in (function.name, f"self.{function.name}"):
            first = [each.arg for each in function.args.args if each.arg != "self"][:1]
            uses = (
                use for arg in first for use in doc.mentions(arg) if doc.scope_of(use) is function
            )
            return any(_runs(doc, use, depth - 1) for use in uses)
    return False


def _is_run_by_python(doc: PythonSource, literal: StringLiteral) -> bool:
    """Return whether a string starts a command that is run, directly or through a variable."""
    whole = literal.node
    while True:
        outer = doc.parents[whole]
        leads = isinstance(outer, ast.List | ast.Tuple) and outer.elts[0] is whole
        if not (leads or (isinstance(outer, ast.BinOp) and outer.left is whole)):
            break
        whole = outer
    if isinstance(outer, ast.Attribute) and outer.attr in ("format", "split"):
        whole = doc.parents[outer]
    if literal.role == "executable":
        return bool(_RUNS_COMMAND.search(literal.call))
    if doc.language == "meson" and re.search(r"\bcommand\b", literal.role):
        return isinstance(doc.parents[whole], ast.keyword)
    return any(_runs(doc, use) for use in doc.value_uses(whole))


def _is_run(doc: Document, literal: StringLiteral) -> bool:
    if isinstance(doc, PythonSource):
        return _is_run_by_python(doc, literal)
    if isinstance(doc, CMakeSource):
        command, index = literal.node
        words: list[str] = command.words
        is_on_request = command.name in ("add_test", "add_custom_target") and "ALL" not in words
        return words[index - 1].endswith("COMMAND") and not is_on_request
    return bool(_RUNS_COMMAND.search(literal.call))


def _runs_in_every_build(doc: Document, literal: StringLiteral) -> bool:
    if doc.name not in ("setup.py", "build.rs", "meson.build"):
        return False
    if not isinstance(doc, PythonSource):
        return True
    names = (getattr(outer, "name", None) or "" for outer in doc.ancestors(literal.node))
    return not any(map(_NOT_IN_A_BUILD.search, names))


def _cmake_command_fix(literal: StringLiteral) -> Fix | None:
    """Replace a command that has no options or globs with its `cmake -E` equivalent."""
    command, index = literal.node
    needs_unix = any(word.startswith("-") or "*" in word for word in command.words[index:])
    if literal.text not in _CMAKE_EQUIVALENTS or needs_unix:
        return None
    replacement = f"${{CMAKE_COMMAND}} -E {_CMAKE_EQUIVALENTS[literal.text]}"
    return unsafe(Edit(literal.start, literal.end, replacement))


@checks("python", "cython", "meson", "cmake", "c", "rust")
def unix_commands(doc: Document) -> Iterator[Diagnostic]:
    """Report strings that are run as commands and start with a Unix program."""
    for literal in doc.literals(_COMMAND):
        program = _COMMAND.search(literal.text)
        if program and _is_run(doc, literal):
            is_certain = _runs_in_every_build(doc, literal)
            yield UNIX_SHELL.at(
                literal.start,
                f"Windows cannot run `{program[1][-60:]}`.",
                certain=is_certain,
                effect="build" if doc.is_build_file else "run",
                fix=_cmake_command_fix(literal) if isinstance(doc, CMakeSource) else None,
            ).as_note(not is_certain and isinstance(doc, PythonSource) and doc.knows_windows)


@checks("python")
def shell_syntax(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report commands for a shell that cmd.exe reads otherwise, whatever program they start."""
    for literal in doc.literals(_SHELL_SYNTAX):
        is_argument = isinstance(doc.parents[literal.node], ast.List | ast.Tuple)
        if not is_argument and not _COMMAND.search(literal.text) and _is_run(doc, literal):
            effect = "build" if doc.is_build_file else "run"
            message = "This command uses the syntax of a Unix shell, which cmd.exe does not have."
            yield UNIX_SHELL.at(literal.start, message, effect=effect)


@checks("bazel")
def bazel_shell_rules(doc: PythonSource) -> Iterator[Diagnostic]:
    """Report Bazel rules that run bash and have no Windows command."""
    for call in doc.calls_named("sh_binary", "genrule", "run_shell"):
        if not (call_argument(call, "cmd_bat") or call_argument(call, "cmd_ps")):
            name = string_value(call_argument(call, "name"))
            target = f"{dotted_name(call.func)} {name}" if name else dotted_name(call.func)
            hint = "Use a py_binary or cmd_bat, or have users install MSYS2."
            yield UNIX_SHELL.at(doc.start(call), f"{target} needs bash.", effect="build", hint=hint)
