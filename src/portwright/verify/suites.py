"""Telling whether a test command that exited with 0 ran any tests."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# The closing line of pytest, unittest or CTest.
_SUMMARY = re.compile(
    r"^=* ?(?P<pytest>(?:no tests|\d+(?:/\d+)? (?:tests? )?[a-z]+)[\w, ()]*) in [\d.]+s\b.*$"
    r"|^Ran (?P<unittest>\d+) tests? in [\d.]+s\s+(?P<result>OK|FAILED|NO TESTS RAN)(?P<more>.*)$"
    r"|^(?P<ctest>No tests were found!!!)$",
    re.MULTILINE,
)
_PYTEST_COUNT = re.compile(r"(\d+) (passed|xpassed|xfailed|failed|errors?)\b")
_PYTEST_WORDS = re.compile(r"passed|failed|error|skipped|deselected|collected|no tests|warning")
_UNITTEST_PASS = re.compile(r"^[sx]*\.[.sx]*$| \.\.\. ok$", re.MULTILINE)
# What a script calls in order to find and run its own tests.
_STARTS_TESTS = re.compile(r"(?i)main|run|test(mod|file|s)?$|globals|locals|vars|exec|modules")
_INTERPRETER = re.compile(r"(?i)(pythonw?[\d.t]*|pytest|cmd|sh|bash)(\.exe)?")
_INFO_OPTIONS = {"-V", "-VV", "--version", "-h", "--help"}
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class _Summary:
    """What a test runner's closing line says."""

    ran: bool
    failed: bool
    line: str


def _last_summary(output: str) -> _Summary | None:
    """Read the closing line of pytest, unittest or CTest. Earlier ones may be a test's own."""
    output = _COLOUR.sub("", output).replace("\r", "")
    matches = _SUMMARY.finditer(output)
    known = [m for m in matches if not m["pytest"] or _PYTEST_WORDS.search(m["pytest"])]
    if not known:
        return None
    match = known[-1]
    if line := match["pytest"]:
        kinds = {kind for _, kind in _PYTEST_COUNT.findall(line)}
        return _Summary(bool(kinds), not kinds.isdisjoint({"failed", "error", "errors"}), line)
    if match["ctest"]:
        return _Summary(False, False, match["ctest"])
    skipped = re.search(r"skipped=(\d+)", match["more"])
    ran = int(match["unittest"]) > (int(skipped[1]) if skipped else 0)
    # A class that is skipped whole counts in `skipped`, but not among those that ran.
    ran = ran or (int(match["unittest"]) > 0 and bool(_UNITTEST_PASS.search(output)))
    line = f"Ran {match['unittest']}, {match['result']}{match['more']}"
    return _Summary(ran, match["result"] == "FAILED", line)


def _may_run_tests(node: ast.AST, defined: set[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in defined or (node.id != "pytest" and bool(_STARTS_TESTS.search(node.id)))
    if isinstance(node, ast.Attribute):
        return bool(_STARTS_TESTS.search(node.attr))
    return isinstance(node, ast.Assert)


def _only_defines_tests(script: Path) -> bool:
    """Return whether a script was written for a test runner, and runs no test by itself."""
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        body = ast.parse(script.read_bytes()).body
        defined = {getattr(statement, "name", "") for statement in body}
        others = (statement for statement in body if not isinstance(statement, _DEFINITIONS))
        nodes = (node for statement in others for node in ast.walk(statement))
        has_tests = any("test" in name.lower() for name in defined)
        return has_tests and not any(_may_run_tests(node, defined) for node in nodes)
    return False


def _is_pytest(words: Sequence[str]) -> bool:
    is_program = re.fullmatch(r"(?i)(.*[\\/])?pytest(\.exe)?", words[0])
    return bool(is_program) or list(words[1:3]) == ["-m", "pytest"]


def _does_nothing(words: Sequence[str], cwd: Path) -> bool:
    """Return whether a command is known to start no tests, as with `python --version`."""
    program, *args = words
    name = re.split(r"[\\/]", program)[-1].lower()
    if name.endswith(".py"):
        return _only_defines_tests(cwd / program)
    if not _INTERPRETER.fullmatch(name):
        return False
    if args[:2] == ["-m", "pytest"]:
        name = "pytest"
        args = args[2:]
    if name.startswith("pytest"):
        return not _INFO_OPTIONS.isdisjoint(args)
    operands = [arg for arg in args if arg.strip() and not re.fullmatch(r"-\w|-\w\w|--\w+|-", arg)]
    if len(operands) == 1 and operands[0].endswith(".py") and "-m" not in args:
        return _only_defines_tests(cwd / operands[0].replace("\\", "/"))
    return not operands


def why_suite_is_unverified(runs: Sequence[tuple[Sequence[str], str]], cwd: Path) -> str | None:
    """Return why commands that all exited with 0 don't count as passed tests, if they don't.

    `runs` has each command with its output.
    """
    if not runs:
        return "The test command is blank."
    summaries = list(filter(None, (_last_summary(output) for _, output in runs)))
    if failed := next((summary for summary in summaries if summary.failed), None):
        return f"The test command exited with 0, but reported failures ({failed.line})."
    if summaries and not any(summary.ran for summary in summaries):
        return f"The test command ran no tests ({summaries[-1].line})."
    if all(_does_nothing(words, cwd) for words, _ in runs):
        return "The test command starts no tests. Name a runner, as in `python -m pytest`."
    for words, output in runs:
        if _is_pytest(words) and not _does_nothing(words, cwd) and not _last_summary(output):
            return "pytest exited with 0, but never reported the end of its run."
    return None
