"""Running a project's own tests against what was built."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace

from portwright.formats.wheel import Wheel
from portwright.host.commandline import split_commands
from portwright.host.context import Log
from portwright.host.credentials import redact
from portwright.host.process import Sink, last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Failure, Finding
from portwright.model.settings import Job
from portwright.runners.environment import Environment
from portwright.runners.launch import Launch, Outcome
from portwright.verify.evidence import Evidence
from portwright.verify.shadowing import put_wheel_first, remove_shadows, source_imported
from portwright.verify.suites import suite_doubt

_KEPT_BYTES = 2**16


def explain_command(command: str, outcome: Outcome, excerpt: str | None = None) -> Finding | None:
    if not outcome.code:
        return None
    return outcome.wine_gap or Finding(
        "command-failed",
        "error",
        f"`{redact(command)}` ended with {describe_exit(outcome.code)}.",
        "Its output says why. To rule out Wine or QEMU, run the tests on a wheel known to be good.",
        excerpt=excerpt,
    )


def _also_into(kept: bytearray, sink: Sink) -> Sink:
    def write(data: bytes) -> None:
        kept.extend(data)
        del kept[:-_KEPT_BYTES]
        sink(data)

    return write


def run_suite(
    run: Callable[[Launch], Outcome],
    launch: Launch,
    commands: Sequence[Sequence[str]],
    evidence: Evidence,
    log: Log | None,
) -> int:
    """Run commands until one fails, and return its exit code or 0.

    `launch` has all but the command. Without a `log`, the user has seen the output.
    """
    runs = []
    for words in commands:
        shown, output = shlex.join(words), bytearray()
        if log:
            log.section(f"Testing: {redact(shown)}")
        stdout, stderr = _also_into(output, launch.stdout), _also_into(output, launch.stderr)
        try:
            outcome = run(replace(launch, command=words, stdout=stdout, stderr=stderr))
        except Failure as failure:
            if failure.finding.code != "timeout":
                raise
            message = f"`{redact(shown)}` was stopped after {launch.timeout:g} seconds."
            evidence.findings.append(
                replace(failure.finding, message=message, excerpt=_excerpt(log))
            )
            return failure.exit_code
        if log:
            log.flush()
        if finding := explain_command(shown, outcome, _excerpt(log)):
            evidence.findings.append(finding)
            return outcome.exit_code
        evidence.doubts += filter(None, [outcome.doubt])
        runs.append((words, output.decode(errors="replace")))
    evidence.doubts += filter(None, [suite_doubt(runs, launch.cwd)])
    return 0


def _excerpt(log: Log | None) -> str | None:
    return (log and last_lines(log.tail, 12)) or None


def run_wheel_suite(
    env: Environment,
    wheel: Wheel,
    launch: Launch,
    commands: Sequence[Sequence[str]],
    evidence: Evidence,
    log: Log | None,
) -> int:
    """Run commands as `run_suite` does, so that they test the installed wheel."""
    put_wheel_first(env, wheel)
    status = run_suite(env.run, launch, commands, evidence, log)
    if finding := source_imported(env, wheel, launch.cwd):
        evidence.findings.append(finding)
        evidence.doubts.append(finding.message)
    return status


def run_test_command(
    env: Environment, job: Job, wheel: Wheel, evidence: Evidence, log: Log
) -> None:
    """Run the command of the settings, if there is one, in a copy of the source."""
    settings = job.settings
    if settings.test_command is None:
        return
    project = shutil.copytree(job.tree, env.home / "src", symlinks=True) / job.project
    remove_shadows(project, wheel)
    folder = env.spelled(project).replace("\\", "/")
    commands = [
        [word.replace("{project}", folder).replace("{package}", folder) for word in words]
        for words in split_commands(settings.test_command)
    ]
    launch = Launch(
        (), project, log.write, log.write, env=settings.environment, timeout=settings.timeout
    )
    run_wheel_suite(env, wheel, launch, commands, evidence, log)
