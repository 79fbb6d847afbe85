"""Report an exception that ended a command before it could print its own report."""

from __future__ import annotations

import os
import sys
from itertools import pairwise, takewhile
from typing import NoReturn

import click

from portwright.cli.output import print_and_exit
from portwright.model.findings import Failure, Report

INTERRUPTED = 130
"""The exit code that a shell gives a process that SIGINT ended."""
_STRUCTURED_FORMATS = ("json", "sarif", "github", "markdown", "html")


def _as_failure(error: Exception) -> Failure:
    """Convert any exception to a Failure with a code and a hint."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "portwright"
        return Failure("usage", error.format_message(), f"See `{command} --help`.")
    if isinstance(error, click.Abort):
        hint = "All child processes were stopped, and finished work was kept."
        return Failure("interrupted", "Interrupted.", hint, exit_code=INTERRUPTED)
    if os.environ.get("PORTWRIGHT_TRACEBACK"):
        raise error
    message = f"Portwright did not expect this: {type(error).__name__}: {error}"
    hint = "Please report this bug, with the output of a run with PORTWRIGHT_TRACEBACK=1."
    return Failure("internal-error", message, hint)


def _requested_format() -> str:
    """Find --format in the raw arguments, since click may have failed to parse them."""
    arguments = list(takewhile(lambda argument: argument != "--", sys.argv))
    for name in _STRUCTURED_FORMATS:
        if f"--format={name}" in arguments or ("--format", name) in pairwise(arguments):
            return name
    return "text"


def exit_with_error(error: Exception) -> NoReturn:
    """Print an exception as a report with one finding, and exit."""
    failure = _as_failure(error)
    report = Report((failure.finding,), status=failure.exit_code)
    print_and_exit(report, _requested_format(), to_stderr=True)
