"""Running a step that is a shell script, so that its calls of the target's programs are seen.

The shell is this machine's. A script for each of the target's programs comes first on its PATH.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.host.credentials import redact
from portwright.runners.base import Command, CompletedRun, Runner
from portwright.runners.native import NativeRunner
from portwright.toolchain.wrappers.script_file import write_script
from portwright.verify.relay import open_relay

Run = Callable[[Command], CompletedRun]
GIT_BASH_PROGRAMS = ("bash", "sh", "cat", "cp", "ls", "mkdir", "mv", "rm", "touch")
"""What commands for Windows use of Git's programs, which CI machines have on PATH."""
_RUNNERS = ("pip", "pip3", "pytest", "py.test", "tox", "nox", "coverage", "nosetests", "nose2")
PYTHON_TOOLS = re.compile("|".join([r"python[\d.t]*", *map(re.escape, _RUNNERS)]))
"""Programs that must be the test environment's, and never this machine's."""
_SHELL = r"(ba|da|z|k)?sh"
_SHELL_SHEBANG = re.compile(rf"#! ?\S*/(env +)?{_SHELL}\s".encode())
_SET_BY_SHELL = ("PATH", "PWD", "OLDPWD", "SHLVL", "_")
_ABSENT = """\
echo "portwright: the test environment has no ${0##*/}. Add it to test-requires." >&2
echo "127 ${0##*/}" >> "$calls"
exit 127
"""
# The program gets a PATH without these scripts: what its own children do is its business.
_RECORD = """\
case $PATH in *"$folder:"*) PATH=${PATH%%"$folder:"*}${PATH#*"$folder:"} ;; esac
${starter:+"$starter"} "$program" "$@"
code=$?
printf '%s\\n' "$code ${0##*/} $*" | head -n 1 >> "$calls"
exit $code
"""


def split_search_path(value: str) -> list[str]:
    """Split a list of folders that was written for either system."""
    return re.findall(r"(?:[CZcz]:(?=[/\\]))?[^:;]+", value)


def is_shell(command: Command) -> bool:
    """Return whether a Linux command starts a shell, by name or through a script's first line."""
    program = command.args[0]
    if re.fullmatch(rf"(.*/)?{_SHELL}", program):
        return True
    file = command.cwd / program
    if not os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises if the name is too long
        return False
    with file.open("rb") as stream:
        return bool(_SHELL_SHEBANG.match(stream.readline(200)))


def _hide_python_tools(folder: Path, calls: Path, programs: Mapping[str, Path]) -> None:
    if "python" not in programs:  # the tests of an archive may well use this machine's Python
        return
    pythons = (file.name for path in os.get_exec_path() for file in Path(path).glob("python*"))
    for name in {*_RUNNERS, *filter(PYTHON_TOOLS.fullmatch, pythons)} - programs.keys():
        write_script(folder / name, _ABSENT, {"calls": calls})


def _recorded_calls(file: Path) -> list[tuple[int, str]]:
    lines = file.read_text("utf-8", "replace").split("\n")[:-1] if file.exists() else []
    return [(int(code), shown) for code, _, shown in (line.partition(" ") for line in lines)]


def _judged(
    result: CompletedRun, command: Command, calls: Sequence[tuple[int, str]]
) -> tuple[CompletedRun, int]:
    """Doubt a shell's success if one of its calls failed, and count the calls."""
    if failed := [(code, shown) for code, shown in calls if code]:
        code, shown = failed[0]
        reason = (
            f"`{redact(shown.strip())[:200]}` ended with exit code {code}, but {command.args[0]} "
            "went on and reported success. Start a script with `set -eo pipefail`."
        )
        result = replace(result, unverified_reason=reason)
    return result, len(calls)


def run_linux_shell(
    run: Run, command: Command, programs: Mapping[str, Path], folder: Path, starter: Path | None
) -> tuple[CompletedRun, int]:
    """Run a shell for a Linux target. Return its result, and how many `programs` it started."""
    calls = folder / ".calls"
    values = {"folder": folder, "calls": calls, "starter": starter or ""}
    for name, program in programs.items():
        write_script(folder / name, _RECORD, {**values, "program": program})
    _hide_python_tools(folder, calls, programs)
    search = ":".join(filter(None, [str(folder), command.env.get("PATH")]))
    result = run(replace(command, env={**command.env, "PATH": search}))
    return _judged(result, command, _recorded_calls(calls))


def _for_host(text: str, home: Path) -> str:
    return re.sub(
        r"(?<!\w)C:[/\\][^\s;'\"]*", lambda m: f"{home}/{m[0][3:]}".replace("\\", "/"), text
    )


def _for_windows(text: str, home: Path) -> str:
    return text.replace(f"{home}/", "C:/").replace(f"{home.resolve()}/", "C:/")


def _converted(
    variables: Mapping[str, str], convert: Callable[[str], str], separator: str
) -> dict[str, str]:
    """Convert the paths in variables for the other system."""
    return {
        name: separator.join(map(convert, split_search_path(value)))
        if name in ("PATH", "PYTHONPATH")
        else convert(value)
        for name, value in variables.items()
    }


def run_shell_for_windows(
    run: Run, command: Command, programs: Mapping[str, Path], folder: Path, runner: Runner
) -> tuple[CompletedRun, int]:
    """Run a shell in place of Git Bash. Return its result, and how many `programs` it started."""
    home = runner.home
    native = NativeRunner(home)
    variables = _converted(command.env, lambda text: _for_host(text, home), ":")
    variables["PATH"] = ":".join(filter(None, [str(folder), variables.get("PATH")]))
    # The native runner would turn this on, and a script's own `export` would then go unnoticed.
    variables.setdefault("PYTHONUTF8", "")
    args = [_for_host(arg, home) for arg in command.args]
    shell = replace(command, args=args, env=variables, path=())
    at_start = native.command_line(shell)[1]
    results: list[CompletedRun] = []

    def run_on_windows(call: Command) -> CompletedRun:
        changed = {
            name: value
            for name, value in call.env.items()
            if value != at_start.get(name) and name not in _SET_BY_SHELL
        }
        env = {name: value for name, value in command.env.items() if name in call.env}
        env |= _converted(changed, lambda text: _for_windows(text, home), ";")
        program = runner.target_path(programs[call.args[0]])
        args = [program, *(_for_windows(arg, home) for arg in call.args[1:])]
        cwd = Path(str(call.cwd).replace(str(home.resolve()), str(home), 1))
        results.append(run(replace(call, args=args, cwd=cwd, env=env, path=command.path)))
        return results[-1]

    _hide_python_tools(folder, folder / ".calls", programs)
    with open_relay(folder, programs, run_on_windows) as relayed:
        result = native.run(shell)
    result = replace(
        result,
        wine_gap=next(filter(None, (each.wine_gap for each in results)), None),
        unverified_reason=next(filter(None, (each.unverified_reason for each in results)), None),
        crashed_children=tuple(
            crash for each in results for crash in (*each.crashed_children, each.crash) if crash
        ),
    )
    calls = [(code, shlex.join(words)) for code, words in relayed]
    return _judged(result, command, [*calls, *_recorded_calls(folder / ".calls")])
