"""The environment of one build: a copy of the source, compilers, and perhaps a Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from portwright.build.cargo_scripts import retarget_build_scripts
from portwright.build.compile_server_setup import serve_compilers_under_wine
from portwright.build.compiler_setup import CompilerSetup
from portwright.build.toolchain_files import script_compilers
from portwright.build.working_copy import WorkingCopy, make_working_copy, source_date
from portwright.host.context import Context
from portwright.host.log import Log
from portwright.host.process import Sink
from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.platforms.base import support_for
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.runners.base import Command, CompletedRun, Runner
from portwright.runners.native import NativeRunner
from portwright.runners.wine.runner import WineRunner
from portwright.toolchain.cuda.sdk import CudaSdk


class StepFailedError(Exception):
    """A command of the project's build system failed."""

    def __init__(self, result: CompletedRun) -> None:
        self.result = result


@dataclass(frozen=True)
class BuildEnv:
    """Everything that one run of a build system needs."""

    job: Job
    source: WorkingCopy
    compilers: CompilerSetup
    runner: Runner
    venv: VirtualEnv | None
    """None for a project of programs, which is built with no Python."""
    log: Log
    findings: list[Finding]
    """What Portwright changed or left out in order to run the build."""

    @property
    def home(self) -> Path:
        return self.runner.home

    def _path(self) -> list[Path]:
        # CMake and Cargo are told the wrappers' paths, and may need this machine's own `cc` too.
        first = [self.compilers.wrappers, *self.venv.path] if self.venv else []
        return [*first, *self.compilers.path]

    def run(self, title: str, args: Sequence[str], stdout: Sink | None = None) -> None:
        """Run a step in the project's folder, and raise StepFailedError if it fails."""
        self.log.section(title)
        command = Command(
            args,
            cwd=self.source.project,
            stdout=stdout or self.log.write,
            stderr=self.log.write,
            env={
                **self.compilers.variables,
                "PYTHONHASHSEED": "0",
                "SOURCE_DATE_EPOCH": str(source_date(self.job)),
                **self.job.settings.environment,
            },
            path=self._path(),
            timeout=self.job.settings.timeout,
            # Cython is the one compiler that runs under Wine, and may run several times at once.
            one_cpu=sum(file.suffix == ".pyx" for file in self.source.files) < 2,
        )
        result = (self.venv or self.runner).run(command)
        self.log.flush()
        self.compilers.compile_log.update()
        if result.code:
            raise StepFailedError(result)


@contextmanager
def open_build_env(
    context: Context, job: Job, packages: PackageSource | None, sdk: CudaSdk | None, log: Log
) -> Iterator[BuildEnv]:
    """Set up a build. With `packages`, it has a Python whose requirements come from there."""
    with ExitStack() as stack:
        venv = None
        runner: Runner
        if packages:
            opening = support_for(job.target).open_build_venv(context, job.target, packages)
            venv = stack.enter_context(opening)
            runner = venv.runner
        else:
            runner = NativeRunner(stack.enter_context(context.cache.scratch()))
            (runner.home / "temp").mkdir()
        source = make_working_copy(job, runner.home)
        findings = retarget_build_scripts(source, job)
        # Wine can start a Linux program but can't wait for it, so it needs the compile server.
        if venv and isinstance(runner, WineRunner):
            serving = serve_compilers_under_wine(context, job, source, runner, venv, sdk)
            compilers = stack.enter_context(serving)
        else:
            compilers = script_compilers(context, job, source, sdk, for_programs=venv is None)
        yield BuildEnv(job, source, compilers, runner, venv, log, findings)
