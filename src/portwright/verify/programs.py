"""Starting each program of an archive once on its target."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portwright.host.commandline import split_commands
from portwright.host.context import Log
from portwright.host.process import last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Failure, Finding
from portwright.model.settings import Settings
from portwright.runners.bare import Machine
from portwright.runners.launch import Launch
from portwright.verify.commands import run_suite
from portwright.verify.evidence import Evidence

SECONDS_TO_START = 20
_FIRST_STATUS = 0x80000000
_LOADER_FAILED = re.compile(
    r"error while loading shared|version `.*' not found|symbol lookup error"
)


def _start(machine: Machine, launch: Launch, name: str, log: Log) -> Finding | None:
    """A program that refuses --help, or goes on running, has started all the same."""
    log.section(f"Starting {name} on {machine.description}")
    try:
        outcome = machine.run(launch)
    except Failure as failure:
        if failure.finding.code == "timeout":
            return None
        raise
    died = not 0 <= outcome.code < _FIRST_STATUS and outcome.code < 2**32 - 256  # or exit(-1)
    if outcome.wine_gap or not (died or (outcome.code and _LOADER_FAILED.search(log.tail))):
        return outcome.wine_gap
    return Finding(
        "program-died",
        "error",
        f"{name} ended with {describe_exit(outcome.code)} when it was started with --help.",
        "Look at what runs before main(), and at libraries that were built with another runtime.",
        name,
        excerpt=last_lines(log.tail, 4) or None,
    )


def try_programs(
    machine: Machine, folder: Path, names: Sequence[str], source: Path, settings: Settings, log: Log
) -> Evidence:
    """`names` are the programs' paths in `folder`. The test command runs in `source`."""
    path = sorted({(folder / name).parent for name in names})
    launch = Launch(
        (), machine.home / "temp", log.write, log.write, None, settings.environment, path
    )
    evidence = Evidence(list(names))
    for name in names:
        helped = replace(launch, command=[str(folder / name), "--help"], timeout=SECONDS_TO_START)
        if finding := _start(machine, helped, name, log):
            evidence.findings.append(finding)
            return evidence
    if settings.test_command is not None:
        in_source = replace(launch, cwd=source, timeout=settings.timeout)
        run_suite(machine.run, in_source, split_commands(settings.test_command), evidence, log)
    return evidence
