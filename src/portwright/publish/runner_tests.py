"""A job's test settings as bash, for the release workflow to run on a real system.

`plan` puts them in the matrix, so the workflow never has to be kept in step with the settings.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from portwright.host.commandline import as_bash
from portwright.host.hook_commands import Hook
from portwright.host.placeholders import fill_placeholders
from portwright.model.settings import Settings
from portwright.model.target import Python

_PLACEHOLDERS = {
    "project": '"${GITHUB_WORKSPACE}"',
    "package": '"${GITHUB_WORKSPACE}"',
    "wheel": '"${WHEEL}"',
}
_MARKS = {name: f"\0{name}\0" for name in _PLACEHOLDERS}
"""These stand for the paths, which only the runner knows, until the text around them is quoted."""
_TEST_FOLDER = '"$RUNNER_TEMP/test-sources"'
_PIECE = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'"])"""
_PROGRAM = re.compile(rf"(?:\w+={_PIECE}* )*+({_PIECE}+)")
"""In a line of bash, the first word that sets no variable."""


def _bash_word(marked: str) -> str:
    """Quote some text, in which only the marks are expanded."""
    return "".join(
        _PLACEHOLDERS[piece] if index % 2 else shlex.quote(piece)
        for index, piece in enumerate(marked.split("\0"))
    )


def _exports(settings: Settings) -> Iterator[str]:
    for name, value in {**settings.environment, **settings.test_environment}.items():
        word = _bash_word(fill_placeholders(value, _MARKS))
        if name != "PATH":
            yield f"export {shlex.quote(name)}={word}"
        elif value:
            # On Windows, bash has its own form of PATH, which cygpath converts a list to.
            yield f"folders={word}"
            yield 'if [ "$RUNNER_OS" = Windows ]; then folders=$(cygpath -up "$folders"); fi'
            yield 'export PATH="$folders:$PATH"'


def _install(settings: Settings, folder: Path) -> Iterator[str]:
    # The paths of wheels were made absolute when the settings were read.
    prefix = f"{folder.absolute()}{os.sep}"
    requires = [text.removeprefix(prefix) for text in settings.test_requires]
    extras = shlex.quote(f"[{','.join(settings.test_extras)}]") if settings.test_extras else ""
    yield f'python -m pip install -f wheelhouse "$WHEEL"{extras} {shlex.join(requires)}'.rstrip()
    if settings.test_sources:
        yield f"mkdir {_TEST_FOLDER}"
    if sources := [name.replace("\\", "/") for name in settings.test_sources if name]:
        # macOS has no `cp --parents`.
        yield f"tar -cf - -- {shlex.join(sources)} | (cd {_TEST_FOLDER} && tar -xf -)"


def _startable(line: str) -> str:
    """Make bash start a step's program as Portwright's own tests do."""
    match = _PROGRAM.match(line)
    if not match:
        return line
    program = shlex.split(match[1])[0].lower()
    prefix = ""
    if program.endswith(".py"):
        prefix = "python "
    elif program.endswith((".bat", ".cmd")) and "/" not in program:
        prefix = "PATH=.:$PATH "
    elif program in ("cmd", "cmd.exe"):
        # Git Bash would pass /c as C:/, and cmd would then run nothing and exit with 0.
        prefix = "MSYS_NO_PATHCONV=1 "
    return line[: match.start(1)] + prefix + line[match.start(1) :]


def _script(settings: Settings) -> Iterator[str]:
    if settings.why_untested:
        message = f"::error::The tests can't run. {settings.why_untested}"
        yield from (f"echo {shlex.quote(message)}", "exit 1")
    if not settings.test_command:
        return
    if settings.before_test:
        yield " ".join(map(_bash_word, Hook("before-test", settings.before_test).command(_MARKS)))
    if settings.test_sources:
        yield f"cd {_TEST_FOLDER}"
    yield from map(_startable, as_bash(settings.test_command, _PLACEHOLDERS))


def alpine_image(python: Python) -> str | None:
    """Return Docker's official image of a CPython on Alpine. None of them is free-threaded."""
    return None if python.free_threaded else f"python:{python}-alpine"


def test_columns(settings: Settings, folder: Path) -> dict[str, str]:
    """Return the scripts of one row of the test matrix. They expect the wheel's path in $WHEEL."""
    scripts = {
        "install": _install(settings, folder),
        "exports": _exports(settings),
        "script": _script(settings),
    }
    return {name: "\n".join(lines) for name, lines in scripts.items()}
