"""Starting each program of an archive once on its target."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portwright.host.log import Log
from portwright.host.process import last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Failure, Finding
from portwright.model.job import Job
from portwright.runners.base import Command, CompletedRun, Runner
from portwright.verify.crashes import CrashReader, describe_crash, is_crash_code
from portwright.verify.evidence import Evidence
from portwright.verify.project_tests import run_programs_tests

SECONDS_TO_START = 20
_LOADER_FAILED = re.compile(
    r"error while loading shared|version `.*' not found|symbol lookup error"
    r"|Error (loading shared library|relocating) "  # musl's
)
# Under Wine, abort() is an ordinary exit code. The runtimes print this before they call it.
_ABORTED = re.compile(r"terminate called|libc\+\+abi: terminating|Assertion failed")
_ABORT_CODE = 3
_PANICKED = re.compile(r"thread 'main'.* panicked at")


def _died(name: str, result: CompletedRun, log: Log) -> Finding:
    describe = describe_crash if result.crash else describe_exit
    return Finding(
        "program-died",
        "error",
        f"{name} ended with {describe(result.code)} when it was started with --help.",
        "Look at what runs before main(), and at libraries that were built with another runtime.",
        name,
        excerpt=last_lines(log.tail, 4) or None,
    )


def _start(
    runner: Runner,
    command: Command,
    name: str,
    job: Job,
    evidence: Evidence,
    log: Log,
    crashes: CrashReader,
) -> None:
    """Start a program. One that rejects --help, or goes on running, has started all the same."""
    log.section(runner.describe(f"Starting {name}"))
    try:
        result = runner.run(command)
    except Failure as failure:
        if failure.finding.code == "timeout":
            return
        raise
    log.flush()
    if result.wine_gap:
        evidence.findings.append(result.wine_gap)
    elif not result.code:
        return
    elif result.crash:
        evidence.findings.append(
            crashes.explain(_died(name, result, log), result.crash, command.cwd)
        )
    elif is_crash_code(result.code) or _LOADER_FAILED.search(log.tail) or _ABORTED.search(log.tail):
        evidence.findings.append(_died(name, result, log))
    elif job.settings.test_command is None:
        # Either may be only its way of rejecting --help, which a test command would settle.
        may_have_aborted = job.target.is_windows and result.code == _ABORT_CODE
        if may_have_aborted or _PANICKED.search(log.tail):
            how = f"exited with {_ABORT_CODE}, as abort() does," if may_have_aborted else "panicked"
            evidence.unverified_reasons.append(
                f"{name} {how} when it was started with --help. Set a test command."
            )


def try_programs(
    runner: Runner, folder: Path, names: Sequence[str], job: Job, log: Log, crashes: CrashReader
) -> Evidence:
    """Start each program once, then run the test command. `names` are paths in `folder`."""
    settings = job.settings
    path = sorted({(folder / name).parent for name in names})
    template = Command(
        (), runner.home / "temp", log.write, log.write, env=settings.environment, path=path
    )
    evidence = Evidence(list(names))
    for name in names:
        command = replace(template, args=[str(folder / name), "--help"], timeout=SECONDS_TO_START)
        _start(runner, command, name, job, evidence, log, crashes)
        if evidence.failed:
            return evidence
    run_programs_tests(runner, path, job, evidence, log, crashes)
    return evidence
