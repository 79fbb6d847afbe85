"""The first half of the pipeline: prepare, build and repair, with retries."""

from __future__ import annotations

import tempfile
import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.build.abi import with_abi_for
from portwright.build.before_all import Prepared, run_before_all
from portwright.build.builders.dispatch import BackendResult, run_build_system
from portwright.build.compiled_crates import builds_with_cargo
from portwright.build.diagnosis import DiagnosedError
from portwright.build.environment import BuildEnv, open_build_env
from portwright.build.fetch_source import fetch_source
from portwright.build.libraries.prefix import PrefixPart
from portwright.build.libraries.source_libraries import build_source_libraries
from portwright.build.project import Project
from portwright.build.torch.release import choose_torch
from portwright.build.torch.setup import TorchSetup
from portwright.build.torch.windows import explain_refusal
from portwright.ecosystem.needs import Lacks
from portwright.formats.wheel import Wheel
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.log import Log
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.model.findings import Failure, Finding, has_errors
from portwright.model.job import Job
from portwright.model.overrides import settings_for
from portwright.model.target import Target
from portwright.pythons.availability import unpinned_notes
from portwright.pythons.venv import PackageSource
from portwright.toolchain.cuda.sdk import CudaSdk, fetch_cuda_sdk
from portwright.toolchain.mingw.link_fixups import is_meant_for_gcc
from portwright.toolchain.sanitizers.kinds import without_instrumenting_options
from portwright.workflows.pipeline.artifacts import BuildResult, BuiltArtifact
from portwright.workflows.pipeline.missing_dependencies import MissingDependencies
from portwright.workflows.pipeline.programs import archive_programs
from portwright.workflows.pipeline.retries import (
    KeepGoing,
    MsvcDialect,
    StrictMsvcDialect,
    build_with_retries,
)
from portwright.workflows.pipeline.torch_pin import TorchPin
from portwright.workflows.pipeline.uses_torch import UsesTorch, lacked_torch
from portwright.workflows.pipeline.wheels import repair_built_wheel


def with_rule_hint(finding: Finding, job: Job) -> Finding:
    """Add the advice of `check`, if what stopped a build for Windows is a hazard that it knows."""
    if not job.target.is_windows or finding.severity != "error":
        return finding
    from portwright.check.build_failures import add_rule_hint  # slow, and seldom needed

    return add_rule_hint(finding, job.tree / job.project)


def _before_all_key(job: Job) -> str:
    """Return what jobs must have in common to share one run of `before-all`."""
    given = job.settings
    inputs = (given.before_all, given.libraries, given.build_tools, given.source_libraries)
    return repr((job.tree, job.target.platform, job.variant, inputs))


@dataclass
class ArtifactBuilder:
    """Builds and repairs artifacts, and any of their dependencies that have no wheel."""

    context: Context
    index: Index
    settings: SettingsStack
    scratch: Path
    _dependencies: dict[tuple[str, Target], Path] = field(default_factory=dict)
    _in_progress: set[tuple[str, Target]] = field(default_factory=set)
    _prepared: dict[str, Prepared] = field(default_factory=dict)
    _before_all_lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def packages(self) -> PackageSource:
        return PackageSource(self.index, self._build_dependency)

    def new_folder(self) -> Path:
        """Make a folder that lasts as long as the builder."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def build(self, job: Job, project: Project, log: Log) -> BuildResult:
        """Build one wheel or archive, and bundle its libraries."""

        def attempt(changed: Job, announcement: str) -> BuildResult:
            again = f" again, {announcement}" if announcement else ""
            self.context.step(f"Building {project.label(job)}{again}")
            try:
                return self._attempt(changed, project, log)
            except DiagnosedError as error:
                cause = error.diagnosis
                return BuildResult(None, [cause.finding], lacks=Lacks(cause.needs))

        policies = (
            UsesTorch(project),
            MissingDependencies(self.context, project),
            MsvcDialect(),
            StrictMsvcDialect(),
            KeepGoing(),
        )
        return build_with_retries(job, policies, attempt)

    def _before_all(
        self, job: Job, libraries: list[PrefixPart], sdk: CudaSdk | None, log: Log
    ) -> Prepared:
        """Run `before-all`, unless it has run for this source, platform and variant."""
        key = _before_all_key(job)
        with self._before_all_lock:
            if key not in self._prepared:
                folder = self.new_folder()
                self._prepared[key] = run_before_all(self.context, job, libraries, sdk, folder, log)
            return self._prepared[key]

    def as_prepared(self, job: Job) -> Job:
        """Return a job with its source as `before-all` has left it."""
        prepared = self._prepared.get(_before_all_key(job))
        return replace(job, tree=prepared.tree) if prepared else job

    def _attempt(self, job: Job, project: Project, log: Log) -> BuildResult:
        torch = None
        if job.uses_torch:
            release = choose_torch(self.index, job, project)
            torch = TorchSetup(self.context, self.index, release, project)
            job = torch.with_requirements(job)
        sdk = fetch_cuda_sdk(self.context, job)
        libraries = build_source_libraries(self.context, job, log)
        if job.settings.before_all:
            prepared = self._before_all(job, libraries, sdk, log)
            job = replace(job, tree=prepared.tree)
            libraries.append(prepared.installed)
        with self.open_env(job, project, libraries, sdk, torch, log) as env:
            built = run_build_system(env, project)
            if requirement := lacked_torch(env, built):
                return BuildResult(None, built.findings, lacked_torch=requirement)
            refusal = next(filter(None, map(explain_refusal, built.findings)), None)
            if refusal and refusal.severity == "error":
                return BuildResult(None, [refusal])  # no other dialect or library would help
            artifact, findings = self.finish_build(env, project, built, sdk, torch)
        if artifact and env.venv:
            findings += unpinned_notes(self.context.with_pythons_of(job.settings), job.target)
        compile_log = built.compile_log
        # A build may also give up because a probe for _MSC_VER failed.
        failures = compile_log.real_failures if built.output else compile_log.failures
        dependencies = built.dependencies
        return BuildResult(
            artifact,
            findings,
            failed_through_cl=any(failure.through_cl for failure in failures),
            compiled=len(compile_log.outputs),
            failed_to_compile=bool(compile_log.real_failures)
            or any(finding.code == "compile-error" for finding in built.findings),
            took_clang_for_gcc=any(
                f.through_cl and is_meant_for_gcc(f.errors, job.tree.rglob("*"))
                for f in compile_log.real_failures
            ),
            lacks=built.lacks,
            versions={
                c.name: c.version for c in (*dependencies.components, *dependencies.programs)
            },
        )

    def open_env(
        self,
        job: Job,
        project: Project,
        libraries: list[PrefixPart],
        sdk: CudaSdk | None,
        torch: TorchSetup | None,
        log: Log,
    ) -> AbstractContextManager[BuildEnv]:
        """Open the environment of one attempt."""
        packages = None if project.makes_programs else self.packages
        keeps_crates = builds_with_cargo(job, project)
        context = self.context.with_pythons_of(job.settings)
        return open_build_env(
            context, job, libraries, packages, sdk, log, torch, keeps_crates=keeps_crates
        )

    def finish_build(
        self,
        env: BuildEnv,
        project: Project,
        built: BackendResult,
        sdk: CudaSdk | None,
        torch: TorchSetup | None,
    ) -> tuple[BuiltArtifact | None, list[Finding]]:
        """Repair an attempt's output, or explain its failure, while its environment is open.

        A subclass that overrides this must take `packages` from a plain builder, since
        dependencies need to be repaired.
        """
        if has_errors(built.findings):
            return None, [with_rule_hint(finding, env.job) for finding in built.findings]
        artifact, of_repair = self._repair(env.job, project, built, sdk, torch, env.log)
        return artifact, [*built.findings, *of_repair]

    def _repair(
        self,
        job: Job,
        project: Project,
        built: BackendResult,
        sdk: CudaSdk | None,
        torch: TorchSetup | None,
        log: Log,
    ) -> tuple[BuiltArtifact | None, list[Finding]]:
        context = self.context
        output = built.output
        assert output, "a build with no output has an error"
        if isinstance(output, Wheel):
            pin = TorchPin.of(output, job, torch.release, torch.provided) if torch else None
            scratch = self.new_folder()
            return repair_built_wheel(context, job, output, built, sdk, pin, scratch, log)
        return archive_programs(context, job, project, output, built, sdk, self.new_folder()), []

    def _build_dependency(self, requirement: str, target: Target) -> Path:
        """Build a requirement that has no wheel for the target, as pip would there."""
        key = (requirement, target)
        if key in self._in_progress:
            raise Failure(
                "unmet-requirement",
                f"{Path(redact(requirement)).name} is needed to build itself.",
                "Supply a wheel of it with --find-links.",
                exit_code=1,
            )
        if key not in self._dependencies:
            self._in_progress.add(key)
            try:
                self._dependencies[key] = self._build_sdist(requirement, target)
            finally:
                self._in_progress.remove(key)
        return self._dependencies[key]

    def _build_sdist(self, requirement: str, target: Target) -> Path:
        folder = self.new_folder()
        source = fetch_source(self.context, self.index, requirement, folder, pythons=(), out=folder)
        own = settings_for(self.settings.for_dependency(source.name, source.path), target)
        settings = replace(own, allow_pure=True)
        # CFLAGS that ask for a sanitizer are meant for the project itself.
        environment = without_instrumenting_options(settings.environment)
        pythons = self.settings.resolve().windows_pythons
        settings = with_abi_for(
            replace(settings, environment=environment, sanitize=(), windows_pythons=pythons),
            target.spec,
        )
        source = source.patched(settings.patches)
        job = Job(source.name, source.tree, source.folder, target, settings)
        log = Log(self.context, str(job))
        result = self.build(job, source.project, log)
        if result.artifact:
            return result.artifact.path
        cause = next(finding for finding in result.findings if finding.severity == "error")
        raise Failure(
            "unmet-requirement",
            f"The dependency {source.name} has no wheel for {target}, and did not build. "
            f"{cause.message}",
            f"Supply a wheel with --find-links, or give it settings under [package.{source.name}]. "
            f"Its log is {log.path}.",
            excerpt=cause.excerpt,
            exit_code=1,
        )
