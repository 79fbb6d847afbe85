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
_UTILITY = re.compile(r"cat|cp|ls|mkdir|mv|rm|touch|chmod|echo|pwd|true|uname|which|pip3?")
# A line that runs Python, and is followed by one that does not look at its exit code.
_UNCHECKED_BATCH_LINE = re.compile(
    r"(?im)^[ \t@]*((?:python|pytest)\b(?:(?!\|\|).)*)(?<!\^)\n\s*+(?!.*errorlevel|rem\b|::)"
)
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


@dataclass(frozen=True)
class StepRun:
    """A step of the test command that exited with 0."""

    words: Sequence[str]
    cwd: Path
    output: str
    pytest_counts: Sequence[str] = ()
    """As `take_counts` gives them."""

    @property
    def summaries(self) -> list[_Summary]:
        texts = [*(f"{counts} in 0s" for counts in self.pytest_counts), self.output]
        return list(filter(None, map(_last_summary, texts)))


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
    if _UTILITY.fullmatch(program) or args[:2] == ["-m", "pip"]:
        return True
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


def _why_cmd_hides_failures(words: Sequence[str], cwd: Path) -> str | None:
    """Find a way in which cmd goes on after a step has failed, and forgets it."""
    is_cmd = words[0].lower() in ("cmd", "cmd.exe")
    line = re.sub(r'"[^"]*"|\^.|&&|>&', "", " ".join(words[1:])) if is_cmd else ""
    if operator := re.search(r"[&|]+", line):
        return f"cmd hides the failure of a step before {operator[0]}. Join the steps with &&."
    for name in words[: None if is_cmd else 1]:
        file = cwd / name.replace("\\", "/")
        if file.suffix.lower() in (".bat", ".cmd") and file.is_file():
            text = file.read_text("utf-8", "replace").strip()
            if match := _UNCHECKED_BATCH_LINE.search(text):
                return (
                    f"{file.name} goes on if `{match[1].strip()}` fails. Follow that line with "
                    "`if errorlevel 1 exit /b 1`."
                )
    return None


def why_suite_is_unverified(runs: Sequence[StepRun]) -> str | None:
    """Return why steps that all exited with 0 don't count as passed tests, if they don't."""
    summaries = [summary for run in runs for summary in run.summaries]
    if failed := next((summary for summary in summaries if summary.failed), None):
        return f"The test command exited with 0, but reported failures ({failed.line})."
    if summaries and not any(summary.ran for summary in summaries):
        return f"The test command ran no tests ({summaries[-1].line})."
    real_runs = [run for run in runs if not _does_nothing(run.words, run.cwd)]
    if not real_runs:
        return "The test command starts no tests. Name a runner, as in `python -m pytest`."
    for run in real_runs:
        if "" in run.pytest_counts or (_is_pytest(run.words) and not run.summaries):
            return "pytest exited with 0, but never reported the end of its run."
        if reason := _why_cmd_hides_failures(run.words, run.cwd):
            return reason
    return None
