"""A build whose environment stays open, and which is brought up to date after each change."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.build.builders.dispatch import BackendResult, run_build_system
from portwright.build.diagnosis import Diagnosis, diagnose
from portwright.build.environment import BuildEnv
from portwright.build.incremental.blind_spots import remove_cmake_caches, renew_rust_files
from portwright.build.incremental.calls import record_calls
from portwright.build.incremental.graph import BuildGraph
from portwright.build.incremental.other_reads import (
    OtherReads,
    names_in_build_files,
    take_python_reads,
    trace_python_reads,
)
from portwright.build.project import Project
from portwright.host.background import Task
from portwright.host.folders import remove_tree
from portwright.host.process import Completed, usable_cpus
from portwright.model.findings import has_errors
from portwright.runners.base import CompletedRun

# The setting by which each backend keeps its build folder, and the names that it also goes by.
_BUILD_FOLDER_SETTINGS = {
    "mesonpy": ("build-dir", "builddir"),
    "scikit_build_core": ("build-dir", "skbuild.build-dir"),
}
_CYTHON_SUFFIXES = (".pyx", ".pxd", ".pxi")
_MAKEFILE = re.compile(r"(GNU)?[Mm]akefile(\..*)?")
_BINARY = re.compile(r"(?i).*\.(pyd|dll|exe|so[.\d]*)")


def with_lasting_build_folder(env: BuildEnv, project: Project) -> BuildEnv:
    """Have a backend that would build in a temporary folder use build/ in the private one."""
    names = _BUILD_FOLDER_SETTINGS.get(project.backend.partition(".")[0], ())
    settings = env.job.settings
    if not names or not settings.config_settings.keys().isdisjoint(names):
        return env
    given = {**settings.config_settings, names[0]: env.runner.target_path(env.home / "build")}
    return replace(env, job=replace(env.job, settings=replace(settings, config_settings=given)))


class KeptBuild:
    """Runs a build's compiles and links again by itself, or else has its build system do so."""

    def __init__(self, env: BuildEnv, project: Project) -> None:
        """This must come before the first build in `env`."""
        self.env = env
        self.project = project
        self._folders = [env.source.tree, env.home / "build"]
        self.graph = BuildGraph([*self._folders, env.home / "temp"], env.source.files)
        self.other_reads = OtherReads(frozenset(), frozenset())
        self.unread: set[Path] = set()
        """The changed files that the build's Python once read, and has since done without.

        It may have used what it made from them then, as after `if not exists("module.c")`.
        """
        self._order: list[list[Path]] | None = None
        # Cargo does as well by itself.
        is_cargo = project.backend in ("cargo", "maturin")
        self._recorder = None if is_cargo else record_calls(env.compilers)
        trace_python_reads(env)

    def _take_calls(self) -> None:
        if self._recorder:
            self.graph.add(self._recorder.take())

    def learn(self) -> None:
        """Take in what a run of the build system did."""
        self._order = None
        self._take_calls()
        paths = take_python_reads(self.env)
        self.unread -= paths
        names = names_in_build_files(self.env, self._folders)
        self.other_reads = OtherReads(self.other_reads.paths | paths, names)

    def allow_replay(self, products: Iterable[Path]) -> None:
        """Say which outputs are all the native code that was built for installation."""
        # Otherwise an edit might be meant for a part that the backend gave up on.
        if not self.env.compilers.compile_log.real_failures:
            self._order = self.graph.steps_for(products)

    @property
    def is_built_by_ninja(self) -> bool:
        """Whether the backend leaves all the work to Ninja, which notices a changed command."""
        return self.project.backend.partition(".")[0] in _BUILD_FOLDER_SETTINGS

    @property
    def may_miss_headers(self) -> bool:
        """Whether make may compile a part unrecorded. Few Makefiles say which headers they use."""
        if self._order is not None or self.project.makes_programs or not self._recorder:
            return False
        return any(_MAKEFILE.fullmatch(name) for name in self.env.source.names)

    def has_other_uses(self, file: Path) -> bool:
        """Return whether the build does more with a file than to compile it or copy it."""
        return file in self.other_reads or file in self.graph.probed

    def can_replay(self, file: Path) -> bool:
        """Return whether recorded calls are all that a change to a compiled file calls for."""
        known = {output for group in self._order or () for output in group}
        return self.graph.users_of(file) <= known

    def _repeat(self, outputs: Sequence[Path]) -> list[Completed]:
        """Make some steps' calls again, side by side, until one fails."""
        waiting = [self.graph.step(output).call for output in outputs]
        results: list[Completed] = []

        def work() -> None:
            while not any(result.code for result in results):
                try:
                    call = waiting.pop()
                except IndexError:
                    return
                call.output.unlink(missing_ok=True)  # ar would add to it
                results.append(call.repeat())

        tasks = [Task(work) for _ in range(min(len(waiting), usable_cpus()))]
        try:
            for task in tasks:
                task.result()
        finally:
            waiting.clear()
        return results

    def replay(self) -> tuple[list[Path], Diagnosis | None]:
        """Repeat the calls whose inputs have changed. Return their outputs, and any failure."""
        env = self.env
        compile_log = env.compilers.compile_log
        compile_log.reset()
        repeated: list[Path] = []
        for group in self._order or ():
            if not (outputs := self.graph.out_of_date(group)):
                continue
            env.log.section(f"Making {', '.join(output.name for output in outputs)} again")
            results = self._repeat(outputs)
            for result in results:
                env.log.write(result.stdout + result.stderr)
            env.log.flush()
            compile_log.update()
            self._take_calls()
            repeated += outputs
            if code := next((result.code for result in results if result.code), 0):
                return repeated, diagnose(env.source, compile_log, CompletedRun(code), env.log.tail)
        return repeated, None

    def note_changed(self, files: Iterable[Path]) -> None:
        """Take in the files of the project that were edited, added or removed."""
        self.unread |= self.other_reads.paths.intersection(files)

    def note_added(self, files: Collection[Path]) -> None:
        """Take in new files of the project, which may hide headers that were found before."""
        self.graph.originals.update(files)
        self.env.compilers.compile_log.original |= frozenset(files)
        names = {file.name.lower() for file in files if file.suffix != ".py"}
        if names and (hidden := self.graph.may_include(names)):
            self._order = None
            self.graph.discard(hidden)

    def _clean_for_setuptools(self, changed: Collection[Path]) -> None:
        """Remove what setuptools would wrongly take to be up to date.

        It packs all that is in build/lib, and compares only the times of an extension's sources.
        """

        def is_tracked(file: Path) -> bool:
            if file.suffix in _CYTHON_SUFFIXES:
                return file.exists()
            # A hook may compile it into a library that the graph doesn't cover.
            is_compiled = file.exists() and self.graph.users_of(file) and self.can_replay(file)
            return bool(file.suffix == ".py" or is_compiled) and not self.has_other_uses(file)

        build = self.env.source.project / "build"
        keeps_binaries = self._order is not None and all(map(is_tracked, changed))
        for folder in (*build.glob("lib"), *build.glob("lib.*"), *build.glob("bdist.*")):
            for file in filter(Path.is_file, list(folder.rglob("*"))):
                is_kept = keeps_binaries and _BINARY.fullmatch(file.name)
                if not is_kept and file not in self.graph.originals:
                    file.unlink()
        if not keeps_binaries:
            temporary = tuple(build.glob("temp*"))
            self.graph.discard(
                output
                for output in self.graph.outputs
                if any(map(output.is_relative_to, temporary)) and "CMakeFiles" not in output.parts
                if output.suffix in (".o", ".obj")
            )
        for folder in build.glob("scripts-*"):
            remove_tree(folder)

    def _discard_out_of_date(self) -> bool:
        """Remove the outputs whose inputs have changed, and return whether there were any."""
        existing = list(filter(Path.exists, self.graph.outputs))
        stale = self.graph.out_of_date(existing)
        missing = set(self.graph.outputs).difference(existing)
        self.graph.discard([*stale, *(missing if self._order else ())])
        return bool(stale)

    def _run(self) -> BackendResult:
        compile_log = self.env.compilers.compile_log
        compile_log.reset()
        compile_log.linked = any(_BINARY.fullmatch(file.name) for file in self.graph.outputs)
        built = run_build_system(self.env, self.project, again=True)
        self.learn()
        return built

    def run_build_system(self, changed: Collection[Path]) -> BackendResult:
        """Have the build system bring its own folders up to date, after these files changed."""
        self._clean_for_setuptools(changed)
        self._discard_out_of_date()
        renew_rust_files(self.graph.originals, changed, self.other_reads)
        may_configure = (f for f in changed if f.suffix not in (*_CYTHON_SUFFIXES, ".py", ".rs"))
        if any(map(self.has_other_uses, may_configure)):
            remove_cmake_caches(self._folders, self.graph.originals)
        built = self._run()
        # It may have generated a header, and not known what depends on that.
        if not has_errors(built.findings) and self._discard_out_of_date():
            built = self._run()
        return built
