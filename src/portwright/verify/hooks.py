"""Running `before-test`."""

from __future__ import annotations

from pathlib import Path

from portwright.host.hook_commands import Hook
from portwright.host.log import Log
from portwright.host.placeholders import fill_placeholders, project_root
from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.pythons.hook_installs import take_installs
from portwright.pythons.shell_tools import write_shell_tools
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Command
from portwright.runners.native import NativeRunner
from portwright.verify.working_folder import SourceCopy


def before_test(job: Job) -> Hook:
    commands = job.settings.before_test
    package = job.tree / job.project
    return take_installs(
        "before-test", commands, project_root(job.tree, package, commands), package
    )


def run_before_test(
    job: Job,
    venv: VirtualEnv | None,
    home: Path,
    project: Path,
    log: Log,
    source: SourceCopy | None = None,
) -> Finding | None:
    """Run the hook in the tests' copy of the project. Return an error if it fails."""
    hook = before_test(job)
    if not hook.commands:
        return None
    log.section(hook.name)
    source = source or SourceCopy(project, project)
    paths = {name: str(path) for name, path in source.placeholders.items()}
    variables = {**job.settings.environment, **job.settings.test_environment}
    command = Command(
        hook.command(paths),
        project,
        log.write,
        log.write,
        env={name: fill_placeholders(value, paths) for name, value in variables.items()},
        path=write_shell_tools(venv, home / "portwright/shell"),
        timeout=job.settings.timeout,
    )
    code = NativeRunner(home).run(command).exit_code
    log.flush()
    return hook.failure(code, log.tail) if code else None
