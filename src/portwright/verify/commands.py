"""Running a project's own tests against what was built."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.host.commandline import split_commands
from portwright.host.credentials import redact
from portwright.host.log import Log
from portwright.host.process import Sink, last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Failure, Finding
from portwright.model.job import Job
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Command, CompletedRun, Runner
from portwright.verify.crashes import CRASH_HINT, CrashReader, describe_crash, is_crash_code
from portwright.verify.evidence import Evidence
from portwright.verify.hooks import before_test, run_before_test
from portwright.verify.pytest_plugin import add_pytest_plugin, take_counts
from portwright.verify.source_shadows import put_wheel_first, remove_shadows, source_imported
from portwright.verify.suites import why_suite_is_unverified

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


def run_suite(
    run: Callable[[Command], CompletedRun],
    template: Command,
    commands: Sequence[Sequence[str]],
    evidence: Evidence,
    log: Log | None,
    crashes: CrashReader,
    pytest_counts: Path | None = None,
) -> int:
    """Run commands until one fails, and return its exit code or 0.

    Each runs with the folder, variables and streams of `template`. What they show is added
    to `evidence`. Without a `log`, the output went to the user, so findings have no excerpt.
    """
    runs = []
    for words in commands:
        shown = shlex.join(words)
        output = bytearray()
        if log:
            log.section(f"Testing: {redact(shown)}")
        stdout = tee(output, template.stdout)
        stderr = tee(output, template.stderr)
        try:
            result = run(replace(template, args=words, stdout=stdout, stderr=stderr))
        except Failure as failure:
            if failure.finding.code != "timeout":
                raise
            message = f"`{redact(shown)}` was stopped after {template.timeout:g} seconds."
            evidence.findings.append(
                replace(failure.finding, message=message, excerpt=_excerpt(log))
            )
            return failure.exit_code
        if log:
            log.flush()
        excerpt = _excerpt(log, 4 if result.crash else 12)
        evidence.findings += explain_run(shown, result, crashes, template.cwd, excerpt)
        if result.code:
            printed = output.decode(errors="replace")
            evidence.findings += crashes.caught_by_ctypes(result, printed, template.cwd)
            return result.exit_code
        if result.unverified_reason:
            evidence.unverified_reasons.append(result.unverified_reason)
        runs.append((words, take_counts(pytest_counts) + output.decode(errors="replace")))
    if unverified_reason := why_suite_is_unverified(runs, template.cwd):
        evidence.unverified_reasons.append(unverified_reason)
    return 0


def _excerpt(log: Log | None, lines: int = 12) -> str | None:
    if not log:
        return None
    return last_lines(log.tail, lines) or None


def run_wheel_suite(
    venv: VirtualEnv,
    wheel: Wheel,
    template: Command,
    commands: Sequence[Sequence[str]],
    evidence: Evidence,
    log: Log | None,
    crashes: CrashReader,
) -> int:
    """Run commands as `run_suite` does, so that they test the installed wheel."""
    put_wheel_first(venv, wheel)
    status = run_suite(
        venv.run, template, commands, evidence, log, crashes, add_pytest_plugin(venv)
    )
    if finding := source_imported(venv, wheel, template.cwd):
        evidence.findings.append(finding)
        evidence.unverified_reasons.append(finding.message)
    return status


def prepare_tests(
    runner: Runner, venv: VirtualEnv | None, job: Job, evidence: Evidence, log: Log
) -> tuple[Path, list[list[str]]]:
    """Copy the source onto the target, and run `before-test` there.

    Return the project's folder, and the commands to run. If the hook fails, there are none.
    """
    project = shutil.copytree(job.tree, runner.home / "src", symlinks=True) / job.project
    if failure := run_before_test(job, venv, runner.home, project, log):
        evidence.findings.append(failure)
        return project, []
    folder = runner.target_path(project).replace("\\", "/")
    commands = [
        [word.replace("{project}", folder).replace("{package}", folder) for word in words]
        for words in split_commands(job.settings.test_command or "")
    ]
    return project, commands


def run_test_command(
    venv: VirtualEnv, job: Job, wheel: Wheel, evidence: Evidence, log: Log, crashes: CrashReader
) -> None:
    """Run the `test-command` setting, if there is one, in a copy of the source."""
    settings = job.settings
    if settings.test_command is None:
        return
    if more := before_test(job).requirements:
        venv.install([str(wheel.path), *settings.test_requires, *more])
    project, commands = prepare_tests(venv.runner, venv, job, evidence, log)
    if evidence.failed:
        return
    remove_shadows(project, wheel)
    template = Command(
        (), project, log.write, log.write, env=settings.environment, timeout=settings.timeout
    )
    run_wheel_suite(venv, wheel, template, commands, evidence, log, crashes)
