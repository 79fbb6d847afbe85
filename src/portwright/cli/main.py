"""The process of the `portwright` command."""

from __future__ import annotations

import gc
import io
import signal
import sys

from portwright.host.encoding import restart_in_utf8, terminal_encoding

_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut short the stopping of what was started.
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    # These two start the user's own Python, which must see the user's own locale.
    restart_in_utf8(children_too=sys.argv[1:2] not in (["doctor"], ["install"]))
    gc.set_threshold(500_000)  # imports and index pages make many objects, and little garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows has a narrow code page
            stream.reconfigure(encoding=terminal_encoding(), errors="backslashreplace")
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    if sys.argv[1:] in (["--help"], ["-h"]):  # importing click would treble the wait
        from portwright.cli.overview import OVERVIEW

        sys.stdout.write(OVERVIEW)
        return
    from portwright.cli.commands import dispatch

    try:
        dispatch()
    finally:
        gc.freeze()  # nothing is gained by collecting it all on the way out
