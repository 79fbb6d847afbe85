"""Where the user's command runs: a clean target, with what was built and a copy of the source."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.build.builders.dispatch import BackendResult
from portwright.build.incremental.kept_build import KeptBuild
from portwright.build.incremental.mirror import SourceChanges, SourceMirror, remove_file
from portwright.build.outputs import programs_in
from portwright.host.context import Context
from portwright.host.folders import remove_tree
from portwright.host.orphans import ending_processes
from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.model.settings import Settings
from portwright.platforms.base import support_for
from portwright.pythons.venv import PackageSource
from portwright.repair.named_libraries import find_named_libraries
from portwright.repair.programs import bundle_named_libraries, bundle_program_libraries
from portwright.runners.base import Runner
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
from portwright.workflows.dev_loop.installed_wheel import InstalledWheel
from portwright.workflows.shared.crash_reader import watch_for_crashes
from portwright.workflows.shared.target_session import Streams, user_command


@dataclass
class TargetSide:
    """The runner for the user's command, which is kept from one run to the next."""

    context: Context
    kept: KeptBuild
    runner: Runner
    installed: InstalledWheel | None
    """None for a project of programs."""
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
            self.installed.install(built)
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

    def run(self, words: Sequence[str], streams: Streams) -> tuple[int, Evidence]:
        """Run the user's command, and return its exit code and what it showed."""
        watch = self._watch_sanitizers()
        status, evidence = self._run(words, watch.applied_to(self.job.settings), streams)
        lcov = self.kept.env.log.path.with_name("coverage.lcov")
        watch.add_to(evidence, SourceFiles(self.job.tree, self.job.project), lcov)
        return status, evidence

    def _watch_sanitizers(self) -> SanitizerWatch:
        instrumented = bool(self.job.settings.sanitize)
        if not self.installed:
            files = self.runner.home.glob("programs/**/*") if instrumented else ()
            return SanitizerWatch.of(self.context, self.runner, files)
        venv, wheel = self.installed.venv, self.installed.wheel
        libraries = self.installed.libraries.iterdir()
        return watch_wheel(self.context, venv, wheel, *libraries, instrumented=instrumented)

    def _run(
        self, words: Sequence[str], settings: Settings, streams: Streams
    ) -> tuple[int, Evidence]:
        folder = self.runner.target_path(self.project).replace("\\", "/")
        words = [word.replace("{project}", folder) for word in words]
        command = user_command(words, self.project, settings, streams)
        evidence = Evidence()
        symbols = symbols_folder(self.kept.env.home)
        if not self.installed:
            command = replace(command, path=self._path)
            crashes = CrashReader(Symbols(self.context, [symbols]), self.runner)
            return run_suite(self.runner.run, command, [words], evidence, None, crashes), evidence
        venv, wheel = self.installed.venv, self.installed.wheel
        self._shadows.update(shadows(self.project, wheel))
        for path in self._shadows:
            remove_file(path)
        command = replace(command, env={**self.installed.variables, **command.env})
        crashes = watch_for_crashes(self.context, venv, symbols)
        return run_wheel_suite(venv, wheel, command, [words], evidence, None, crashes), evidence


@contextmanager
def open_target_side(
    context: Context, build: OpenBuild, packages: PackageSource
) -> Iterator[TargetSide]:
    """Open a runner like that of `build`'s tests, with nothing installed yet."""
    job = build.kept.env.job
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
            runner, installed = venv.runner, InstalledWheel(venv, build.kept, build.torch)
        stack.enter_context(ending_processes(runner.home))
        yield TargetSide(context, build.kept, runner, installed)
