"""One project's build and installation, which are kept up to date with its folder."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from portwright.build.abi import abi_notes
from portwright.build.fetch_source import Source
from portwright.build.incremental.mirror import SourceChanges, SourceMirror
from portwright.build.local_inputs import local_inputs
from portwright.build.project import read_project
from portwright.build.review import review_compiles
from portwright.host.context import Context
from portwright.host.log import Log
from portwright.host.os_errors import file_errors
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.model.findings import Failure, Finding, has_errors
from portwright.model.job import Job
from portwright.model.settings import Settings
from portwright.model.wording import truncated_list
from portwright.workflows.dev_loop.choices import files_for_the_backend
from portwright.workflows.dev_loop.first_build import build_and_keep
from portwright.workflows.dev_loop.starting_again import why_start_again
from portwright.workflows.dev_loop.target_side import TargetSide, open_target_side
from portwright.workflows.pipeline.batches import first_batch
from portwright.workflows.pipeline.builder import ArtifactBuilder, with_rule_hint
from portwright.workflows.pipeline.run_batch import STOPS_EVERY_JOB
from portwright.workflows.shared.codes import validate_codes

Rebuilt = Literal["nothing", "files", "backend", "everything"]
"""How much was built: no code, some files by recorded calls, by the backend, or from the start."""
_ENDS_THE_SESSION = (*STOPS_EVERY_JOB, "unsupported-host")


@dataclass(frozen=True)
class UpdateResult:
    """What it took to follow some changes. If a finding is an error, nothing may be run."""

    rebuilt: Rebuilt
    findings: list[Finding]


def _first_job(context: Context, source: Source, settings: Settings) -> Job:
    """Choose the first of the jobs that `build` would run."""
    batch, skipped = first_batch(source, settings)
    batch = batch.for_platform()
    if not source.project.makes_programs:
        batch.unsupported()
    if skipped:
        left_out = truncated_list([each.what for each in skipped])
        context.step(f"Left out {left_out}. `portwright plan` says why")
    return batch.jobs()[0]


@dataclass
class DevSession:
    """Follows a folder's changes, doing as little as it safely can."""

    context: Context
    folder: Path
    mirror: SourceMirror
    read_settings: Callable[[], SettingsStack]
    also_install: Sequence[str] = ()
    """What the command is known to need, beyond `test-requires`."""
    config: Path | None = None
    """The settings file that the user named."""
    side: TargetSide | None = None
    """None until a build has succeeded and is installed."""
    _resources: ExitStack = field(default_factory=ExitStack)
    _for_backend: set[Path] = field(default_factory=set)
    """The changed files that the build system has yet to deal with."""
    _named: list[Path] = field(default_factory=list)
    """The files and folders of the tree that the settings name, such as a source library."""
    _has_started: bool = False

    def close(self) -> None:
        self.side = None
        self._for_backend.clear()
        self._resources.close()

    def _start_again(self) -> UpdateResult:
        """Read the settings, build in a new environment, and install in another."""
        self.close()
        context, resources = self.context, self._resources
        scratch = resources.enter_context(context.cache.scratch())
        tree = shutil.copytree(self.mirror.tree, scratch / "tree", symlinks=True)
        project = read_project(tree / self.mirror.project, str(self.folder))
        name = project.name or self.folder.resolve().name
        stack = self.read_settings()
        settings = validate_codes(stack.resolve(name, self.folder.absolute()))
        stack.check_sdk_is_used(settings)
        self.mirror.copy_ignored = settings.copy_ignored
        named = filter(None, (self.config, *settings.patches, *local_inputs(settings)))
        self._named = [path for each in named for path in self.mirror.paths_in_tree(each)]
        source = Source(name, tree, self.mirror.project, project).patched(settings.patches)
        job = _first_job(context, source, settings)
        requires = (*job.settings.test_requires, *self.also_install)
        job = replace(job, settings=replace(job.settings, test_requires=requires))
        self._has_started = True
        builder = ArtifactBuilder(context, Index(context), stack, scratch)
        log = Log(context, str(job))
        build, findings = build_and_keep(builder, job, source.project, log, resources)
        findings = [*abi_notes(job.settings), *findings]
        if build:
            side = resources.enter_context(open_target_side(context, build, builder.packages))
            side.install(build.built)
            if error := side.copy_source():
                findings.append(error)
            else:
                self.side = side
        return UpdateResult("everything", _shown(findings, job, log))

    def _run_backend(self, side: TargetSide) -> UpdateResult:
        kept = side.kept
        job, log = kept.env.job, kept.env.log
        backend = kept.project.backend.partition(".")[0]
        self.context.step(f"Rebuilding with {backend} for {_names(self._for_backend)}")
        built = kept.run_build_system(self._for_backend)
        errors = [finding for finding in built.findings if finding.severity == "error"]
        may_fetch = errors and built.lacks.needs and job.settings.auto_libraries
        # Otherwise the build system may have tripped over what its earlier runs left.
        is_in_source = all(_is_in_source(error, self._for_backend) for error in errors)
        if may_fetch or not is_in_source:
            return self._start_again()
        if not errors:
            copies = side.installed.copies if side.installed else {}
            side.install(built)
            outdated = side.installed.first_outdated(copies) if side.installed else None
            if missed := min(kept.unread, default=outdated):
                self.context.step(f"Starting again, since {backend} overlooked {missed.name}")
                return self._start_again()
            self._for_backend.clear()
        findings = (with_rule_hint(finding, job) for finding in built.findings)
        return UpdateResult("backend", _shown(findings, job, log))

    def _replay(self, side: TargetSide) -> UpdateResult:
        env = side.kept.env
        repeated, failure = side.kept.replay()
        if failure and failure.needs and env.job.settings.auto_libraries:
            return self._start_again()
        if failure:
            finding = with_rule_hint(failure.finding, env.job)
            return UpdateResult("files", _shown([finding], env.job, env.log))
        if side.installed and not side.installed.replace_products():
            self._for_backend.update(repeated)
            return self._run_backend(side)
        if not repeated:
            return UpdateResult("nothing", [])
        self.context.step(f"Made {_names(repeated)} again")
        findings = review_compiles(env.source, env.compilers.compile_log)
        return UpdateResult("files", _shown(findings, env.job, env.log))

    def _follow(self, changes: SourceChanges) -> UpdateResult:
        side = self.side
        if not side:
            return self._start_again()
        if name := why_start_again(side.kept, side.installed, changes, self._named):
            self.context.step(f"Starting again, since {name} has changed")
            return self._start_again()
        kept, tree = side.kept, side.kept.env.source.tree
        self.mirror.apply(changes, tree)
        self.mirror.apply(changes, kept.env.job.tree)  # which `check` reads to explain an error
        side.follow(self.mirror, changes)
        self._for_backend.update(files_for_the_backend(kept, side.installed, changes))
        for_backend = [tree / name for name in changes.added if tree / name in self._for_backend]
        kept.note_added(for_backend)
        kept.note_changed(tree / name for name in changes.paths)
        if side.installed:
            for name in changes.modified:
                side.installed.replace_copies(tree / name)
        return self._run_backend(side) if self._for_backend else self._replay(side)

    def update(self, changes: SourceChanges) -> UpdateResult:
        """Bring what is installed up to date. Only the first call raises Failure for bad input."""
        try:
            with file_errors(self.context.cache.home):
                return self._follow(changes)
        except Failure as failure:
            if failure.finding.code in _ENDS_THE_SESSION or not self._has_started:
                raise
            self.close()
            return UpdateResult("everything", [failure.finding])


def _is_in_source(error: Finding, changed: Collection[Path]) -> bool:
    """Return whether the tool's own words put an error in the project's code."""
    said = error.excerpt or ""
    names_a_line = any(re.search(rf"{re.escape(file.name)}:\d", said) for file in changed)
    return bool(error.path) or names_a_line or "undefined symbol" in said


def _names(files: Collection[Path]) -> str:
    return truncated_list(sorted({file.name for file in files}))


def _shown(findings: Iterable[Finding], job: Job, log: Log) -> list[Finding]:
    """Leave out the findings that the settings ignore, and give each error its log."""
    return [
        replace(finding, log=log.path) if has_errors([finding]) else finding
        for finding in findings
        if finding.severity == "error" or finding.code not in job.settings.ignore
    ]
