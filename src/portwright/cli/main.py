"""The `portwright` command."""

from __future__ import annotations

import os
import signal
import sys
from itertools import pairwise, takewhile
from typing import NoReturn

import click

from portwright.cli.build import build
from portwright.cli.cache import cache
from portwright.cli.output import show
from portwright.cli.run import run
from portwright.cli.test import test
from portwright.model.findings import Failure, Report

INTERRUPTED = 130
_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@click.group(
    commands=[build, test, run, cache], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="portwright", message="portwright %(version)s")
def portwright() -> None:
    """Build and test Windows wheels on a Linux machine."""


def _fail(failure: Failure) -> NoReturn:
    """Report a failure that came before, or instead of, a command's own report."""
    own = list(takewhile(lambda arg: arg != "--", sys.argv))
    as_json = "--format=json" in own or ("--format", "json") in pairwise(own)
    report = Report((failure.finding,), status=failure.exit_code)
    show(report, "json" if as_json else "text", to_stderr=True)


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut short the stopping of what was started.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        portwright.main(prog_name="portwright", standalone_mode=False)
    except Failure as failure:
        _fail(failure)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "portwright"
        _fail(Failure("usage", error.format_message(), f"See `{command} --help`."))
    except click.Abort:
        hint = "Nothing was left running. Finished wheels and downloads were kept."
        _fail(Failure("interrupted", "Interrupted.", hint, exit_code=INTERRUPTED))
    except Exception as error:
        if os.environ.get("PORTWRIGHT_TRACEBACK"):
            raise
        message = f"Portwright did not expect this: {type(error).__name__}: {error}"
        hint = "Please report it, with the output under PORTWRIGHT_TRACEBACK=1."
        _fail(Failure("internal-error", message, hint))
