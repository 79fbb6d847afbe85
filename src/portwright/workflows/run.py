"""`run`: any command on a target, in a new environment."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.build.symbol_files import symbol_stores, symbol_stores_in
from portwright.host.settings import SettingsStack
from portwright.model.events import Progress
from portwright.model.findings import Failure, Report, Skipped
from portwright.model.target import Python, Target, preferred_pythons
from portwright.pythons.availability import can_run
from portwright.runners.base import Command
from portwright.runners.gdb import find_gdb
from portwright.verify.commands import explain_run, tee
from portwright.verify.sanitizers.sources import SourceFiles
from portwright.verify.sanitizers.watch import watch_environment
from portwright.workflows.shared.context import Access, StrPath, open_context
from portwright.workflows.shared.crash_reader import watch_for_crashes
from portwright.workflows.shared.debugging import debug_command
from portwright.workflows.shared.target_session import Streams, open_venv_with, user_command


def _stores_near(command: Command) -> list[Path]:
    """List the symbols in wheelhouse/, and near a program that was unpacked from its archive."""
    program = command.cwd / command.args[0].replace("\\", "/")
    folders = dict.fromkeys([Path("wheelhouse").absolute(), *program.parents[:3]])
    return [store for folder in folders for store in symbol_stores_in(folder)]


def run_command(
    command: Sequence[str],
    *,
    cwd: StrPath = ".",
    settings: Mapping[str, object] | None = None,
    streams: Streams | None = None,
    gdb: bool = False,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Run a command on a target. The report's exit code is the command's.

    The `test-requires` setting lists the requirements and wheels to install first. With `gdb`, the
    command runs under gdb, which takes over this process's terminal, and the exit code is gdb's.
    """
    if isinstance(command, str) or not command or not command[0].strip():
        raise Failure("no-command", "No command was given.", "Try `-- python -c 'print(1)'`.")
    with open_context(access, progress) as context:
        stack = SettingsStack(settings, None)
        chosen = stack.resolve()
        if len(chosen.pythons) > 1:
            raise Failure("bad-setting", "`run` takes one Python.", "Give one --python.")
        pythons = (
            map(Python.parse, chosen.pythons)
            if chosen.pythons
            else preferred_pythons(chosen.targets[0])
        )
        targets = [Target(chosen.targets[0], python) for python in pythons]
        target = next(filter(can_run, targets), targets[0])
        debugger = find_gdb(target.spec) if gdb else None
        with open_venv_with(context, stack, target, ()) as venv:
            context.step(f"Running on {venv.description}")
            watch = watch_environment(context, venv)
            given = user_command(command, Path(cwd), watch.applied_to(chosen), streams or Streams())
            sources = SourceFiles(given.cwd)
            # The wheels' own come first: a build whose lines have only moved has the same ID.
            own = symbol_stores(*(wheel.path for wheel in venv.wheels))
            crashes = watch_for_crashes(context, venv, *own, *_stores_near(given))
            if debugger:
                context.step("The program is stopped. Try `break FILE:LINE`, and then `continue`")
                status = debug_command(debugger, venv, given, crashes.symbols)
                reports = tuple(watch.take_findings(sources))
                return Report(reports, details={"ran_on": venv.description}, status=status)
            output = bytearray()
            stdout, stderr = tee(output, given.stdout), tee(output, given.stderr)
            result = venv.run(replace(given, stdout=stdout, stderr=stderr))
            # An ordinary exit code speaks for itself; a crash or a gap in Wine does not.
            if result.crash or result.wine_gap or result.code != result.exit_code:
                findings = explain_run(shlex.join(command), result, crashes, given.cwd)
            else:
                findings = crashes.of_children(result, given.cwd)
            findings += crashes.caught_by_ctypes(result, output.decode(errors="replace"), given.cwd)
            findings[:0] = watch.take_findings(sources)
        details = {"ran_on": venv.description, "exit_code": result.code}
        unverified_reasons = (
            [Skipped("Verifying the exit code", result.unverified_reason)]
            if result.unverified_reason
            else []
        )
        return Report(tuple(findings), (), tuple(unverified_reasons), details, result.exit_code)
