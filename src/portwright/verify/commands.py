"""Running commands against what was built, and explaining how they ended."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.host.credentials import redact
from portwright.host.log import Log
from portwright.host.process import Sink, last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Failure, Finding
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Command, CompletedRun
from portwright.verify.crashes import CRASH_HINT, CrashReader, describe_crash, is_crash_code
from portwright.verify.evidence import Evidence
from portwright.verify.launcher import Launcher
from portwright.verify.pytest_plugin import add_pytest_plugin, take_counts
from portwright.verify.source_shadows import put_wheel_first, python_was_started, source_imported
from portwright.verify.suites import StepRun, why_suite_is_unverified

_KEPT_BYTES = 2**16
_NO_STACK_HINT = (
    "It left no stack, as happens when a process is killed or ends itself without its C runtime. "
    "Its output may say why, and `run --gdb` stops where it happens."
)


def explain_command(
    command: str, result: CompletedRun, excerpt: str | None = None
) -> Finding | None:
    """Return the finding for a command that failed, or None if it succeeded."""
    if not result.code:
        return None
    return result.wine_gap or Finding(
        "command-failed",
        "error",
        f"`{redact(command)}` ended with {describe_exit(result.code)}.",
        "Its output says why. To rule out Wine or QEMU, run the tests on a wheel known to be good.",
        excerpt=excerpt,
    )


def explain_run(
    shown: str, result: CompletedRun, crashes: CrashReader, cwd: Path, excerpt: str | None = None
) -> list[Finding]:
    """Report how a command failed, with the stacks of its crash and of its children's."""
    finding = explain_command(shown, result, excerpt)
    if finding and result.crash and not result.wine_gap:
        message = f"`{redact(shown)}` crashed with {describe_crash(result.code)}."
        crashed = replace(finding, message=message, hint=CRASH_HINT)
        finding = crashes.explain(crashed, result.crash, cwd)
    elif finding and not result.wine_gap and is_crash_code(result.code):
        finding = replace(finding, hint=_NO_STACK_HINT)
    return [*filter(None, [finding]), *crashes.of_children(result, cwd)]


def tee(kept: bytearray, sink: Sink) -> Sink:
    """Wrap a sink so that the end of its output is also kept in `kept`."""

    def write(data: bytes) -> None:
        kept.extend(data)
        del kept[:-_KEPT_BYTES]
        sink(data)

    return write


def _excerpt(log: Log | None, lines: int = 12) -> str | None:
    if not log:
        return None
    return last_lines(log.tail, lines) or None


def run_commands(
    run: Callable[[Command], CompletedRun],
    commands: Iterable[Command],
    evidence: Evidence,
    log: Log | None,
    crashes: CrashReader,
    pytest_counts: Path | None = None,
) -> int:
    """Run commands until one fails, and return its exit code or 0.

    What they show is added to `evidence`. Without a `log`, the output went to the user, so
    findings have no excerpt.
    """
    runs = []
    for command in commands:
        shown = shlex.join(command.args)
        output = bytearray()
        if log:
            log.section(f"Testing: {redact(shown)}")
        stdout = tee(output, command.stdout)
        stderr = tee(output, command.stderr)
        try:
            result = run(replace(command, stdout=stdout, stderr=stderr))
        except Failure as failure:
            if failure.finding.code != "timeout":
                raise
            message = f"`{redact(shown)}` was stopped after {command.timeout:g} seconds."
            evidence.findings.append(
                replace(failure.finding, message=message, excerpt=_excerpt(log))
            )
            return failure.exit_code
        if log:
            log.flush()
        printed = output.decode(errors="replace")
        excerpt = _excerpt(log, 4 if result.crash else 12)
        evidence.findings += explain_run(shown, result, crashes, command.cwd, excerpt)
        if result.code:
            evidence.findings += crashes.caught_by_ctypes(result, printed, command.cwd)
            return result.exit_code
        if result.unverified_reason:
            evidence.unverified_reasons.append(result.unverified_reason)
        runs.append(StepRun(command.args, command.cwd, printed, take_counts(pytest_counts)))
    if unverified_reason := why_suite_is_unverified(runs):
        evidence.unverified_reasons.append(unverified_reason)
    return 0


def run_suite(
    run: Callable[[Command], CompletedRun],
    template: Command,
    commands: Sequence[Sequence[str]],
    evidence: Evidence,
    log: Log | None,
    crashes: CrashReader,
) -> int:
    """Do as `run_commands` does, with the folder, variables and streams of `template`."""
    given = (replace(template, args=words) for words in commands)
    return run_commands(run, given, evidence, log, crashes)


def run_on_wheel(
    launcher: Launcher,
    wheel: Wheel,
    commands: Iterable[Command],
    folder: Path,
    evidence: Evidence,
    log: Log | None,
    crashes: CrashReader,
) -> int:
    """Do as `run_commands` does, so that they test the installed wheel and not `folder`."""
    venv = launcher.venv
    assert venv
    put_wheel_first(venv, wheel)
    reasons = len(evidence.unverified_reasons)
    status = run_commands(launcher.run, commands, evidence, log, crashes, add_pytest_plugin(venv))
    has_reason = len(evidence.unverified_reasons) > reasons
    if not (status or has_reason or launcher.ran_own_program or python_was_started(venv)):
        evidence.unverified_reasons.append(
            "The test command started neither the target's Python nor a program of the wheel."
        )
    if finding := source_imported(venv, wheel, folder):
        evidence.findings.append(finding)
        evidence.unverified_reasons.append(finding.message)
    return status


def run_wheel_suite(
    venv: VirtualEnv,
    wheel: Wheel,
    template: Command,
    commands: Sequence[Sequence[str]],
    evidence: Evidence,
    log: Log | None,
    crashes: CrashReader,
) -> int:
    """Do as `run_suite` does, so that they test the installed wheel."""
    given = (replace(template, args=words) for words in commands)
    launcher = Launcher(venv.runner, venv)
    return run_on_wheel(launcher, wheel, given, template.cwd, evidence, log, crashes)
