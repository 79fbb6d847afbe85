"""Running the `test-command` setting, with `before-test` and `test-sources`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.host.commandline import parse_steps
from portwright.host.log import Log
from portwright.host.placeholders import fill_placeholders
from portwright.model.findings import Failure
from portwright.model.job import Job
from portwright.pythons.hook_installs import install_for_hook
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Command, Runner
from portwright.verify.commands import run_commands, run_on_wheel
from portwright.verify.crashes import CrashReader
from portwright.verify.evidence import Evidence
from portwright.verify.hooks import before_test, run_before_test
from portwright.verify.inner_tests import inner_tests_hint
from portwright.verify.launcher import Launcher
from portwright.verify.source_shadows import doubt_unused_wheel, remove_shadows
from portwright.verify.steps import StepFollower
from portwright.verify.working_folder import SourceCopy, copy_source, make_working_folder


def _prepare(
    launcher: Launcher, job: Job, wheel: Path | None, evidence: Evidence, log: Log
) -> tuple[SourceCopy, Path] | None:
    """Copy the source and run `before-test`. Return the copy and the tests' first folder."""
    if not job.settings.test_command:
        evidence.unverified_reasons.append("The test command is blank.")
        return None
    home = launcher.runner.home
    source = copy_source(job, home, wheel)
    if failure := run_before_test(job, launcher.venv, home, source.package, log, source):
        evidence.findings.append(failure)
        return None
    return source, make_working_folder(source, job.settings.test_sources, home)


def _commands(
    launcher: Launcher,
    job: Job,
    source: SourceCopy,
    folder: Path,
    evidence: Evidence,
    log: Log,
    path: Sequence[Path] = (),
) -> Iterator[Command]:
    """Yield the steps that are programs. If another fails, add that to `evidence` and end."""
    settings = job.settings
    placeholders = {name: launcher.spell(file) for name, file in source.placeholders.items()}
    given = {**settings.environment, **settings.test_environment}
    env = {name: fill_placeholders(value, placeholders) for name, value in given.items()}
    template = Command(
        (), folder, log.write, log.write, env=env, path=path, timeout=settings.timeout
    )
    follower = StepFollower(launcher, template, placeholders)
    try:
        yield from follower.commands(parse_steps(settings.test_command or ""))
    except Failure as failure:
        evidence.findings.append(failure.finding)


def _point_to_inner_tests(job: Job, wheel: Wheel, evidence: Evidence, log: Log) -> None:
    """Change the hint of a command that found no tests because they lie inside the package."""

    def hint_for(output: str) -> str | None:
        command = job.settings.test_command or ""
        return inner_tests_hint(job.tree / job.project, wheel, command, output)

    for position, finding in enumerate(evidence.findings):
        if finding.code == "command-failed" and (hint := hint_for(finding.message + log.tail)):
            evidence.findings[position] = replace(finding, hint=hint)
    if hint := hint_for(" ".join(evidence.unverified_reasons)):
        evidence.unverified_reasons.append(hint)


def run_test_command(
    venv: VirtualEnv,
    installed: Sequence[str],
    job: Job,
    wheel: Wheel,
    evidence: Evidence,
    log: Log,
    crashes: CrashReader,
) -> None:
    """Run any test command on a wheel. `venv` holds the requirements `installed`."""
    if job.settings.test_command is None:
        return
    hook = before_test(job)
    if hook.requirements or hook.optional:
        install_for_hook(venv, installed, hook, log)
    launcher = Launcher(venv.runner, venv)
    if not (prepared := _prepare(launcher, job, wheel.path, evidence, log)):
        return
    source, folder = prepared
    remove_shadows(folder, wheel)
    commands = _commands(launcher, job, source, folder, evidence, log)
    run_on_wheel(launcher, wheel, commands, source.package, evidence, log, crashes)
    _point_to_inner_tests(job, wheel, evidence, log)
    doubt_unused_wheel(venv, wheel, evidence)


def run_programs_tests(
    runner: Runner,
    path: Sequence[Path],
    job: Job,
    evidence: Evidence,
    log: Log,
    crashes: CrashReader,
) -> None:
    """Run the test command, if there is one, on the programs in the folders `path`."""
    if job.settings.test_command is None:
        return
    launcher = Launcher(runner)
    if prepared := _prepare(launcher, job, None, evidence, log):
        commands = _commands(launcher, job, *prepared, evidence, log, path)
        run_commands(launcher.run, commands, evidence, log, crashes)
