"""Following a test command's steps, with the folder and the variables that a shell would keep."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.host.command_words import Word, expand, is_pattern
from portwright.host.commandline import CommandStep
from portwright.host.credentials import redact
from portwright.model.findings import Failure
from portwright.runners.base import Command, inherited_variables
from portwright.verify.launcher import Launcher
from portwright.verify.shell_steps import split_search_path

# The value of such an option is a pattern for the program itself.
_TAKES_A_PATTERN = re.compile(r"-[pkR]|-i?name|--[\w-]*(pattern|glob|omit|include|exclude|filter)")


def _failed(words: Sequence[str], cause: str, hint: str) -> Failure:
    message = f"`{redact(shlex.join(words))}` failed: {cause}."
    return Failure("command-failed", message, hint, exit_code=1)


class StepFollower:
    """Carries out a shell's own commands, such as `cd`, and makes a `Command` of each other."""

    def __init__(
        self, launcher: Launcher, template: Command, placeholders: Mapping[str, str]
    ) -> None:
        """`template` has the first folder and variables."""
        self._launcher = launcher
        self._runner = launcher.runner
        self._template = template
        self._placeholders = placeholders
        self._cwd = template.cwd
        self._pushed: list[Path] = []
        self._variables = dict(template.env)

    def _spelling(self, name: str, variables: Mapping[str, str]) -> str:
        """Return a name as `variables` have it, since Windows ignores its case."""
        if not self._launcher.is_windows:
            return name
        return next(
            (other for other in (*variables, "PATH") if other.upper() == name.upper()), name
        )

    def _look_up(self, name: str, own: Mapping[str, str]) -> str | None:
        runner, venv = self._runner, self._launcher.venv
        temp = runner.target_path(runner.home / "temp")
        search = [*self._template.path, *(venv.path if venv else ())]
        folders = [own.get("PATH"), *map(runner.target_path, search)]
        variables = inherited_variables() | (venv.variables if venv else {})
        variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temp)
        if not self._launcher.is_windows:
            variables["HOME"] = os.environ.get("HOME", str(runner.home))
            folders.append(os.environ.get("PATH", os.defpath))
        variables |= own
        variables["PATH"] = self._launcher.path_separator.join(filter(None, folders))
        variables["PWD"] = self._launcher.spell(self._cwd)
        return variables.get(self._spelling(name, variables))

    def _expand(self, word: Word, variables: Mapping[str, str]) -> list[str]:
        return expand(word, lambda name: self._look_up(name, variables), self._placeholders)

    def _with_variables_of(self, step: CommandStep) -> dict[str, str]:
        variables = dict(self._variables)
        for name, word in step.variables:
            value = "".join(self._expand(word, variables))
            name = self._spelling(name, variables)
            if name in ("PATH", "PYTHONPATH"):  # one command serves both systems
                value = self._launcher.path_separator.join(split_search_path(value))
            variables[name] = value
        return variables

    def _matches(self, pattern: str) -> list[str]:
        on_host = self._runner.host_path(pattern, self._cwd)
        escaped = "*".join(map(glob.escape, on_host.split("*")))
        found = sorted(glob.glob(escaped, root_dir=self._cwd))  # noqa: PTH207 - it may be absolute
        return [self._launcher.spell(Path(p)) if p.startswith("/") else p for p in found]

    def _arguments(self, step: CommandStep) -> list[str]:
        args: list[str] = []
        for word in step.words:
            is_files = is_pattern(word) and not (args and _TAKES_A_PATTERN.fullmatch(args[-1]))
            for field in self._expand(word, self._variables):
                args += (is_files and self._matches(field)) or [field]
        return args

    def _change_folder(self, words: Sequence[str]) -> None:
        if len(words) != 2:
            raise _failed(words, "it takes one folder", "Put a name with spaces in quotes.")
        on_host = self._runner.host_path(words[1].replace("\\", "/"), self._cwd)
        folder = Path(os.path.normpath(self._cwd / on_host))
        if not os.path.isdir(folder):  # noqa: PTH112 - Path's raises if the name is too long
            raise _failed(words, "there is no such folder", "{project} is the project's folder.")
        self._cwd = folder

    def _carry_out(self, words: Sequence[str]) -> bool:
        """Carry out a command that is part of a shell. Return False for any other."""
        name = words[0].lower() if self._launcher.is_windows else words[0]
        if name == "cd":
            self._change_folder(words)
        elif name == "pushd":
            self._pushed.append(self._cwd)
            self._change_folder(words)
        elif name == "popd":
            if not self._pushed:
                raise _failed(words, "no pushd came before it", "Remove it.")
            self._cwd = self._pushed.pop()
        elif name == "unset":
            for variable in words[1:]:
                self._variables.pop(self._spelling(variable, self._variables), None)
                if variable in inherited_variables():  # a runner would pass it on again
                    self._variables[variable] = ""
        elif name in ("echo", "pwd"):
            line = " ".join(words[1:]) if name == "echo" else self._launcher.spell(self._cwd)
            self._template.stdout(os.fsencode(f"{line}\n"))
        else:
            return name in ("true", ":")
        return True

    def commands(self, steps: Sequence[CommandStep]) -> Iterator[Command]:
        """Yield the commands to run. Ask for each only once the one before it has succeeded."""
        for step in steps:
            words = self._arguments(step)
            variables = self._with_variables_of(step)
            if not words:
                self._variables = variables
            elif not self._carry_out(words):
                yield replace(self._template, args=words, cwd=self._cwd, env=variables)
