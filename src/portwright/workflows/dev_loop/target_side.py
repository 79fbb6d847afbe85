"""Where the user's command runs: a clean target, with what was built and a copy of the source."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.build.builders.dispatch import BackendResult
from portwright.build.incremental.kept_build import KeptBuild
from portwright.build.incremental.mirror import SourceChanges, SourceMirror
from portwright.build.incremental.replacing import remove_file
from portwright.build.outputs import programs_in
from portwright.host.background import Task
from portwright.host.context import Context
from portwright.host.folders import remove_tree
from portwright.host.orphans import ending_processes
from portwright.host.placeholders import fill_placeholders
from portwright.model.findings import Failure, Finding
from portwright.model.job import Job
from portwright.platforms.base import support_for
from portwright.pythons.venv import PackageSource
from portwright.repair.named_libraries import find_named_libraries
from portwright.repair.programs import bundle_named_libraries, bundle_program_libraries
from portwright.runners.base import Command, Runner
from portwright.toolchain.debug_info import symbols_folder
from portwright.verify.commands import run_suite, run_wheel_suite
from portwright.verify.crashes import CrashReader
from portwright.verify.evidence import Evidence
from portwright.verify.hooks import run_before_test
from portwright.verify.sanitizers.sources import SourceFiles
from portwright.verify.sanitizers.watch import SanitizerWatch, watch_wheel
from portwright.verify.source_shadows import shadows
from portwright.verify.symbols import Symbols
from portwright.workflows.dev_loop.first_build import OpenBuild
from portwright.workflows.dev_loop.head_start import (
    WORKAROUND,
    Gate,
    prepare_venv,
    starts_with_python,
)
from portwright.workflows.dev_loop.installed_wheel import InstalledWheel
from portwright.workflows.shared.crash_reader import watch_for_crashes
from portwright.workflows.shared.target_session import Streams, user_command

RunResult = tuple[int, Evidence]
"""The exit code of the user's command, and what it showed."""


@dataclass(frozen=True)
class StartedRun:
    """One run of the user's command, on a thread of its own."""

    task: Task[RunResult]
    done: threading.Event
    gate: Gate | None


@dataclass
class TargetSide:
    """The runner for the user's command, which is kept from one run to the next."""

    context: Context
    kept: KeptBuild
    runner: Runner
    installed: InstalledWheel | None
    """None for a project of programs."""
    _started: StartedRun | None = None
    _path: list[Path] = field(default_factory=list)
    _shadows: set[Path] = field(default_factory=set)
    """The packages in the source that are kept out of the copy, as they are for `build`'s tests."""

    @property
    def job(self) -> Job:
        return self.kept.env.job

    @property
    def project(self) -> Path:
        return self.runner.home / "src" / self.job.project

    @property
    def description(self) -> str:
        if self.installed:
            return self.installed.venv.description
        return self.runner.describe(self.job.target.platform)

    def install(self, built: BackendResult) -> None:
        """Put a build's wheel or programs in place of the earlier ones."""
        if self.installed:
            self.installed.install(built, before_starting_anew=self.stop)
            return
        assert isinstance(built.output, Path)
        folder = self.runner.home / "programs"
        remove_tree(folder)
        programs = list(programs_in(shutil.copytree(built.output, folder, symlinks=True)))
        search = built.library_folders
        named = find_named_libraries(self.job.settings.bundle_libraries, search, self.job.target)
        copies = bundle_named_libraries(self.context, programs, named)
        bundle_program_libraries(self.context, [*programs, *copies], search)
        self._path = sorted({program.parent for program in programs})

    def copy_source(self) -> Finding | None:
        """Make the command's copy of the source, and run `before-test`. Return its error."""
        shutil.copytree(self.job.tree, self.runner.home / "src", symlinks=True)
        venv = self.installed.venv if self.installed else None
        return run_before_test(self.job, venv, self.runner.home, self.project, self.kept.env.log)

    def follow(self, mirror: SourceMirror, changes: SourceChanges) -> None:
        """Make changes in the command's copy of the source."""
        mirror.apply(changes, self.runner.home / "src")

    def _watch_sanitizers(self) -> SanitizerWatch:
        instrumented = bool(self.job.settings.sanitize)
        if not self.installed:
            files = self.runner.home.glob("programs/**/*") if instrumented else ()
            return SanitizerWatch.of(self.context, self.runner, files)
        venv, wheel = self.installed.venv, self.installed.wheel
        libraries = self.installed.libraries.iterdir()
        return watch_wheel(self.context, venv, wheel, *libraries, instrumented=instrumented)

    def _run_suite(self, command: Command, evidence: Evidence) -> int:
        symbols = symbols_folder(self.kept.env.home)
        if not self.installed:
            command = replace(command, path=self._path)
            crashes = CrashReader(Symbols(self.context, [symbols]), self.runner)
            return run_suite(self.runner.run, command, [command.args], evidence, None, crashes)
        venv, wheel = self.installed.venv, self.installed.wheel
        crashes = watch_for_crashes(self.context, venv, symbols)
        return run_wheel_suite(venv, wheel, command, [command.args], evidence, None, crashes)

    def _run(self, command: Command, watch: SanitizerWatch) -> RunResult:
        evidence = Evidence()
        try:
            status = self._run_suite(command, evidence)
        except Failure as failure:
            return failure.exit_code, Evidence(findings=[failure.finding])
        lcov = self.kept.env.log.path.with_name("coverage.lcov")
        watch.add_to(evidence, SourceFiles(self.job.tree, self.job.project), lcov)
        return status, evidence

    def _start(self, words: Sequence[str], streams: Streams, wake: threading.Event) -> StartedRun:
        """Start the command. A Python waits at its gate."""
        watch = self._watch_sanitizers()
        settings = watch.applied_to(self.job.settings)
        folder = self.runner.target_path(self.project).replace("\\", "/")
        paths = {"project": folder, "package": folder}
        words = [fill_placeholders(word, paths) for word in words]
        given = {**settings.environment, **settings.test_environment}
        env = {name: fill_placeholders(value, paths) for name, value in given.items()}
        command = replace(user_command(words, self.project, settings, streams), env=env)
        # The wait would count against a timeout.
        may_wait = not settings.timeout and WORKAROUND not in settings.disable_workarounds
        gate = None
        if self.installed and may_wait and starts_with_python(words):
            gate = Gate(self.installed.venv, words)
        if self.installed:
            env = {**self.installed.variables, **command.env, **(gate.variables if gate else {})}
            command = replace(command, env=env)
        done = threading.Event()

        def work() -> RunResult:
            try:
                return self._run(command, watch)
            finally:
                done.set()
                wake.set()

        self._started = StartedRun(Task(work), done, gate)
        return self._started

    def run(self, words: Sequence[str], streams: Streams, wake: threading.Event) -> StartedRun:
        """Set the user's command going on what is installed now. `wake` is set when it ends."""
        if self.installed:
            self._shadows.update(shadows(self.project, self.installed.wheel))
            for path in self._shadows:
                remove_file(path)
        if self._started and self._started.done.is_set():  # it ended with no run to show for it
            self.stop()
        started = self._started or self._start(words, streams, wake)
        if started.gate:
            started.gate.open()
        return started

    def prepare_next(self, words: Sequence[str], streams: Streams, wake: threading.Event) -> None:
        """End this run, and start the next if this one showed that it will wait at its gate."""
        gate = self._started.gate if self._started else None
        will_wait = gate and self.installed and gate.held_back(self.installed.wheel.top_level)
        self.stop()
        if will_wait:
            self._start(words, streams, wake)

    def stop(self) -> None:
        """End the command, whether it is running or waiting."""
        started, self._started = self._started, None
        if started:
            Task.stop([started.task])
            if started.gate:
                started.gate.close()


@contextmanager
def open_target_side(
    context: Context, build: OpenBuild, packages: PackageSource
) -> Iterator[TargetSide]:
    """Open a runner like that of `build`'s tests, with nothing installed yet."""
    job = build.kept.env.job
    context = context.with_pythons_of(job.settings)
    support, vc_redist = support_for(job.target), job.settings.vc_redist
    with ExitStack() as stack:
        installed = None
        if build.kept.project.makes_programs:
            runner = stack.enter_context(
                support.open_runner(context, job.target, vc_redist=vc_redist)
            )
        else:
            venv = stack.enter_context(
                support.open_test_venv(context, job.target, packages, vc_redist=vc_redist)
            )
            prepare_venv(venv)
            runner, installed = venv.runner, InstalledWheel(venv, build.kept, build.torch)
        stack.enter_context(ending_processes(runner.home))
        side = TargetSide(context, build.kept, runner, installed)
        stack.callback(side.stop)
        yield side
