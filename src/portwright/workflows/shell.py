"""`shell`: this machine's shell, with a target's Python and compilers on its PATH."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from portwright.build.abi import abi_notes, with_abi_for
from portwright.build.shell.setup import ShellSetup, set_up_shell
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.model.events import Progress
from portwright.model.findings import Failure, Report
from portwright.model.job import Job
from portwright.model.target import Python, Target, preferred_pythons
from portwright.pythons.availability import can_run
from portwright.runners.base import CompletedRun
from portwright.verify.sanitizers.sources import SourceFiles
from portwright.verify.sanitizers.watch import watch_environment
from portwright.workflows.env import source_libraries_of
from portwright.workflows.shared.context import Access, open_context
from portwright.workflows.shared.target_session import open_venv_with

# The user's own file may put another Python first, as conda and pyenv do, and sets the prompt.
_BASH_START = """\
if [ -f ~/.bashrc ]; then . ~/.bashrc; fi
{exports}
PATH={path}:$PATH
PS1={label}$PS1
"""


def _shell_command(setup: ShellSetup, label: str, scratch: Path) -> list[str]:
    """Choose the user's own shell for a terminal, and one that reads sh's language otherwise."""
    own = os.environ.get("SHELL") if os.isatty(0) else None
    program = shutil.which(own or "bash") or "/bin/sh"
    if Path(program).name != "bash" or not os.isatty(0):
        return [program]
    exports = (f"export {name}={shlex.quote(value)}" for name, value in setup.variables.items())
    start = _BASH_START.format(
        exports="\n".join(line for line in exports if line[7:].partition("=")[0].isidentifier()),
        path=shlex.quote(setup.search_path),
        label=shlex.quote(label),
    )
    (scratch / "bashrc").write_text(start, "utf-8", "surrogateescape")
    return [program, "--rcfile", str(scratch / "bashrc")]


def _run_shell(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Run a shell on this process's own streams, and return its exit code."""
    with subprocess.Popen(command, env=env) as shell:
        try:
            return CompletedRun(shell.wait()).exit_code
        finally:
            shell.send_signal(signal.SIGHUP)  # an interactive shell ignores SIGTERM


def open_shell(
    *,
    settings: Mapping[str, object] | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Run a shell in the current folder, on this process's standard streams, until it exits.

    The report's exit code is the shell's. The `test-requires` setting lists what to install.
    """
    with ExitStack() as opened:
        context = opened.enter_context(open_context(access, progress))
        stack = SettingsStack(settings, SettingsFile.find(Path.cwd()))
        chosen = stack.resolve()
        stack.check_sdk_is_used(chosen)
        for name in ("targets", "pythons"):
            if name in (settings or {}) and getattr(chosen, name)[1:]:
                hint = "Give one --target and one --python."
                raise Failure("bad-setting", "`shell` is for one target and one Python.", hint)
        pythons = (
            map(Python.parse, chosen.pythons)
            if chosen.pythons
            else preferred_pythons(chosen.targets[0])
        )
        targets = [Target(chosen.targets[0], python) for python in pythons]
        target = next(filter(can_run, targets), targets[0])
        job = Job("shell", Path.cwd(), ".", target, with_abi_for(chosen, target.spec))
        libraries = source_libraries_of(context, job)
        venv = opened.enter_context(open_venv_with(context, stack, target, ()))
        watch = watch_environment(context, venv)
        if watch.binaries:
            venv.variables |= watch.variables({})
            context.step("The sanitizers' reports are shown when you leave the shell")
        setup = opened.enter_context(set_up_shell(context, job, libraries, venv))
        label = f"({target}) "
        command = _shell_command(setup, label, venv.home / "portwright")
        context.step(f"In this shell, `python` is {venv.description}")
        path = f"{setup.search_path}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        env = {**os.environ, **setup.variables, "PATH": path}
        if os.isatty(0):
            env["PS1"] = f"{label}{os.environ.get('PS1', '$ ')}"
        for name in ("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV"):  # they are this machine's Python's
            if name not in setup.variables:
                env.pop(name, None)
        status = _run_shell(command, env)
        reports = watch.take_findings(SourceFiles(job.tree))
        return Report((*abi_notes(job.settings), *reports), status=status)
