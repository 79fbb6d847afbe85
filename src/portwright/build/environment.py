"""The environment of one build: a copy of the source, compilers, and perhaps a Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.build.cargo_scripts import retarget_build_scripts
from portwright.build.compile_server_setup import serve_compilers_under_wine
from portwright.build.compiled_crates import CompiledCrates, lasting_name
from portwright.build.compiler_setup import CompilerSetup
from portwright.build.dependencies import fetch_dependencies
from portwright.build.inputs import content_hash
from portwright.build.libraries.prefix import Dependencies, PrefixPart
from portwright.build.libraries.variables import build_variables, expand_config_settings
from portwright.build.rust_setup import with_projects_rust
from portwright.build.toolchain_files import script_compilers
from portwright.build.torch.setup import TorchSetup
from portwright.build.working_copy import WorkingCopy, make_working_copy, source_date
from portwright.host.context import Context
from portwright.host.hook_commands import Hook
from portwright.host.log import Log
from portwright.host.orphans import ending_processes
from portwright.host.placeholders import fill_placeholders, project_root
from portwright.host.process import Sink
from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.platforms.base import support_for
from portwright.pythons.shell_tools import write_shell_tools
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.runners.base import Command, CompletedRun, Runner
from portwright.runners.native import NativeRunner
from portwright.runners.wine.runner import WineRunner
from portwright.toolchain.cuda.sdk import CudaSdk


class StepFailedError(Exception):
    """A command of the project's build system failed, or else `hook` did."""

    def __init__(self, result: CompletedRun, hook: Hook | None = None) -> None:
        self.result = result
        self.hook = hook


@dataclass(frozen=True)
class BuildEnv:
    """Everything that one run of a build system needs."""

    job: Job
    source: WorkingCopy
    dependencies: Dependencies
    compilers: CompilerSetup
    runner: Runner
    venv: VirtualEnv | None
    """None for a project of programs, which is built with no Python."""
    log: Log
    findings: list[Finding]
    """What Portwright changed or left out in order to run the build."""
    crates: CompiledCrates | None = None
    """Given where Cargo's target folder is kept from one build to the next."""

    @property
    def home(self) -> Path:
        return self.runner.home

    @property
    def _cargo_variables(self) -> dict[str, str]:
        if not self.crates:
            return {}
        return {"CARGO_TARGET_DIR": self.runner.target_path(self.crates.folder)}

    @property
    def config_settings(self) -> dict[str, str | list[str]]:
        """The job's settings for its backend, with `{prefix}` filled in."""
        return expand_config_settings(self.job.settings.config_settings, self.dependencies.seen_as)

    @property
    def build_system_args(self) -> list[str]:
        """The arguments for Cargo or CMake, in a project of programs."""
        given = self.config_settings.get("args", [])
        return [given] if isinstance(given, str) else given

    def run(
        self,
        title: str,
        args: Sequence[str],
        stdout: Sink | None = None,
        *,
        path: Sequence[Path] = (),
    ) -> None:
        """Run a step in the project's folder, and raise StepFailedError if it fails."""
        self.log.section(title)
        # CMake and Cargo are told the wrappers' paths, and may need this machine's own `cc` too.
        first = [self.compilers.wrappers, *self.venv.path] if self.venv else []
        command = Command(
            args,
            cwd=self.source.project,
            stdout=stdout or self.log.write,
            stderr=self.log.write,
            env={
                **self.compilers.variables,
                **self._cargo_variables,
                "PYTHONHASHSEED": "0",
                "SOURCE_DATE_EPOCH": str(source_date(self.job)),
                **build_variables(self.job, self.dependencies),
            },
            path=[*first, *path, *self.compilers.path],
            timeout=self.job.settings.timeout,
            # Cython is the one compiler that runs under Wine, and may run several times at once.
            one_cpu=sum(file.suffix == ".pyx" for file in self.source.files) < 2,
        )
        result = (self.venv or self.runner).run(command)
        self.log.flush()
        self.compilers.compile_log.update()
        if result.code:
            raise StepFailedError(result)

    def restore_crates(self) -> None:
        """Bring back what Cargo compiled in the last such build. Call this just before it runs."""
        if not self.crates:
            return
        dependencies = self.dependencies
        wheels = sorted(wheel.path.name for wheel in self.venv.wheels) if self.venv else []
        supplies = [content_hash(dependencies.prefix), str(dependencies.tools), *wheels]
        self.crates.restore([*supplies, *map(str, self.compilers.path)])

    def run_hook(self, hook: Hook) -> None:
        """Run a hook's commands in this machine's shell, with the target's compilers on PATH."""
        if not hook.commands:
            return
        package = self.source.project
        folders = {
            "project": str(project_root(self.source.tree, package, hook.commands)),
            "package": str(package),
            "prefix": str(self.dependencies.prefix),
        }
        # Under Wine, the compile server gives the shell its PATH.
        path = [self.compilers.wrappers, *write_shell_tools(None, self.home / "portwright/shell")]
        try:
            self.run(hook.name, hook.command(folders), path=path)
        except StepFailedError as failed:
            raise StepFailedError(failed.result, hook) from None


def _with_folders(job: Job, source: WorkingCopy, runner: Runner) -> Job:
    """Fill in {project} and {package} in a job's variables and config settings."""

    def fill(text: str) -> str:
        folders = {
            "project": project_root(source.tree, source.project, [text]),
            "package": source.project,
        }
        return fill_placeholders(
            text, {name: runner.target_path(p).replace("\\", "/") for name, p in folders.items()}
        )

    environment = {name: fill(value) for name, value in job.settings.environment.items()}
    config = {
        key: fill(value) if isinstance(value, str) else list(map(fill, value))
        for key, value in job.settings.config_settings.items()
    }
    return replace(
        job, settings=replace(job.settings, environment=environment, config_settings=config)
    )


@contextmanager
def open_build_env(
    context: Context,
    job: Job,
    built: Sequence[PrefixPart],
    packages: PackageSource | None,
    sdk: CudaSdk | None,
    log: Log,
    torch: TorchSetup | None = None,
    *,
    keeps_crates: bool = False,
) -> Iterator[BuildEnv]:
    """Set up a build. With `packages`, it has a Python whose requirements come from there.

    `built` are the libraries that were compiled for it.
    """
    with ExitStack() as stack:
        venv = None
        runner: Runner
        name = lasting_name(job) if keeps_crates else ""
        if packages:
            named = replace(context, home_name=name)
            opening = support_for(job.target).open_build_venv(named, job.target, packages)
            venv = stack.enter_context(opening)
            runner = venv.runner
        else:
            runner = NativeRunner(stack.enter_context(context.cache.scratch(name)))
            (runner.home / "temp").mkdir()
        source = make_working_copy(job, runner.home)
        job = _with_folders(job, source, runner)
        job, of_rust = with_projects_rust(context, job, source)
        crates = None
        # Otherwise another build of this job has both the folder and the crates.
        if name and name in runner.home.parts:
            crates = CompiledCrates(context, job, source.tree, runner.home / "build")
            stack.callback(crates.save)
            # A Cargo that outlived this build would write into the next one's folder.
            stack.enter_context(ending_processes(runner.home))
        findings = [*of_rust, *retarget_build_scripts(source, job)]
        under_wine = isinstance(runner, WineRunner)
        dependencies = fetch_dependencies(context, job, built, runner.home, under_wine=under_wine)
        if torch and venv:
            job, dependencies = torch.install(job, venv, dependencies, sdk)
        # Wine can start a Linux program but can't wait for it, so it needs the compile server.
        if venv and isinstance(runner, WineRunner):
            serving = serve_compilers_under_wine(
                context, job, source, dependencies, runner, venv, sdk
            )
            compilers = stack.enter_context(serving)
        else:
            compilers = script_compilers(
                context, job, source, dependencies, sdk, for_programs=venv is None
            )
        yield BuildEnv(job, source, dependencies, compilers, runner, venv, log, findings, crates)
