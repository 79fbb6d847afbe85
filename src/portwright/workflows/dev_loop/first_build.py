"""Building from nothing as `build` does, with its retries, but keeping the environment."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from portwright.build.builders.dispatch import BackendResult
from portwright.build.environment import BuildEnv
from portwright.build.incremental.kept_build import KeptBuild, with_lasting_build_folder
from portwright.build.libraries.prefix import PrefixPart
from portwright.build.project import Project
from portwright.build.torch.setup import TorchSetup
from portwright.host.context import Context
from portwright.host.log import Log
from portwright.host.orphans import ending_processes
from portwright.index.client import Index
from portwright.model.findings import Finding, has_errors
from portwright.model.job import Job
from portwright.pythons.venv import PackageSource
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.workflows.pipeline.artifacts import BuiltArtifact, TestRun
from portwright.workflows.pipeline.builder import ArtifactBuilder


@dataclass(frozen=True)
class OpenBuild:
    """A build that succeeded. It is a `BuiltArtifact` only so that retries can choose it."""

    kept: KeptBuild
    built: BackendResult
    torch: TorchSetup | None
    resources: ExitStack

    @property
    def path(self) -> Path:
        return self.kept.env.home / "out"

    def serves(self, job: Job) -> bool:
        return False

    def audit(self, job: Job, index: Index) -> list[Finding]:
        raise NotImplementedError("what is not repaired is not audited")

    def test(self, context: Context, job: Job, packages: PackageSource, log: Log) -> TestRun:
        raise NotImplementedError("what is not repaired is not tested")


@dataclass(kw_only=True)
class _KeepingBuilder(ArtifactBuilder):
    """Leaves the environment of each attempt that succeeds open, in `succeeded`."""

    plain: ArtifactBuilder
    succeeded: list[OpenBuild] = field(default_factory=list)
    _attempt_now: tuple[KeptBuild, ExitStack] | None = None

    @property
    def packages(self) -> PackageSource:
        return self.plain.packages

    @contextmanager
    def open_env(
        self,
        job: Job,
        project: Project,
        libraries: list[PrefixPart],
        sdk: CudaSdk | None,
        torch: TorchSetup | None,
        log: Log,
    ) -> Iterator[BuildEnv]:
        with ExitStack() as stack:
            env = stack.enter_context(super().open_env(job, project, libraries, sdk, torch, log))
            stack.enter_context(ending_processes(env.home))
            env = with_lasting_build_folder(env, project)
            self._attempt_now = KeptBuild(env, project), stack
            yield env

    def finish_build(
        self,
        env: BuildEnv,
        project: Project,
        built: BackendResult,
        sdk: CudaSdk | None,
        torch: TorchSetup | None,
    ) -> tuple[BuiltArtifact | None, list[Finding]]:
        if has_errors(built.findings):
            return super().finish_build(env, project, built, sdk, torch)
        assert self._attempt_now
        kept, stack = self._attempt_now
        kept.learn()
        self.succeeded.append(OpenBuild(kept, built, torch, stack.pop_all()))
        return self.succeeded[-1], built.findings


def build_and_keep(
    builder: ArtifactBuilder, job: Job, project: Project, log: Log, stack: ExitStack
) -> tuple[OpenBuild | None, list[Finding]]:
    """Build a job. If that succeeds, its environment stays open for as long as `stack`."""
    keeping = _KeepingBuilder(
        builder.context, builder.index, builder.settings, builder.scratch, plain=builder
    )
    chosen = None
    try:
        result = keeping.build(job, project, log)
        chosen = next((each for each in keeping.succeeded if each is result.artifact), None)
    finally:
        for each in keeping.succeeded:
            if each is chosen:
                stack.enter_context(each.resources)
            else:
                each.resources.close()
    return chosen, result.findings
