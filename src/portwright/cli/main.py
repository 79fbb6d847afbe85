"""The entry point of the `portwright` command, which sets up the process."""

from __future__ import annotations

import gc
import io
import signal
import sys

from portwright.host.encoding import restart_in_utf8, terminal_encoding

# Windows has no SIGHUP.
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def _interrupt(*_: object) -> None:
    """Raise KeyboardInterrupt once. A second Ctrl-C must not cut the clean-up short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    """Set up encodings and signal handlers, and run the command in `sys.argv`."""
    # These commands start the user's own Python, which must see the user's own locale.
    keeps_locale = sys.argv[1:2] in (["doctor"], ["install"])
    restart_in_utf8(include_children=not keeps_locale)
    gc.set_threshold(500_000)  # imports and index pages create many objects, and little garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows has a narrow code page
            stream.reconfigure(encoding=terminal_encoding(), errors="backslashreplace")
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(number, _interrupt)

    # Imported last, so that a restart doesn't import click twice.
    from portwright.cli.commands import dispatch

    try:
        dispatch()
    finally:
        gc.freeze()  # skips the collection at exit, which only costs time
