"""Setting up the reading of crashes, for every command that runs code on a target."""

from __future__ import annotations

from pathlib import Path

from portwright.build.symbol_files import symbol_stores
from portwright.host.context import Context
from portwright.pythons.venv import VirtualEnv
from portwright.verify.crashes import CrashReader
from portwright.verify.python_stack import record_python_stacks
from portwright.verify.symbols import Symbols


def watch_for_crashes(context: Context, venv: VirtualEnv, *stores: Path) -> CrashReader:
    """Have a filled test environment record its Python stacks, and return a reader of its crashes.

    The reader has the symbols of the installed wheels, and those in `stores`.
    """
    record_python_stacks(venv)
    of_wheels = symbol_stores(*(wheel.path for wheel in venv.wheels))
    return CrashReader(Symbols(context, [*stores, *of_wheels]), venv.runner)
