"""`check --compile`: build a project for Windows and for Linux, and keep the compiler's words."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.build.abi import with_abi_for
from portwright.build.builders.dispatch import BackendResult
from portwright.build.environment import BuildEnv
from portwright.build.fetch_source import Source, fetch_source
from portwright.build.incremental.kept_build import with_lasting_build_folder
from portwright.build.libraries.prefix import PrefixPart
from portwright.build.project import Project
from portwright.build.torch.setup import TorchSetup
from portwright.check.compile_comparison import CompileComparison
from portwright.check.compiles import Compiles
from portwright.check.files import SourceTree
from portwright.host.context import Context
from portwright.host.log import Log
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.model.events import Progress
from portwright.model.findings import Failure, Finding, Skipped, has_errors
from portwright.model.job import Job
from portwright.model.platform import Platform
from portwright.model.platform_table import BUILD_MACHINE, spec_of
from portwright.model.settings import Settings
from portwright.model.target import parse_platform
from portwright.pythons.venv import PackageSource
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.workflows.pipeline.artifacts import BuiltArtifact, TestRun
from portwright.workflows.pipeline.batches import first_batch
from portwright.workflows.pipeline.builder import ArtifactBuilder, with_rule_hint
from portwright.workflows.shared.context import Access, open_context

# What a build that succeeded says of code that it went on without.
_PARTLY_FAILED = ("optional-part-failed", "pure-fallback")


@dataclass(frozen=True)
class CompileReport:
    """What the two builds showed."""

    comparison: CompileComparison
    failures: list[Finding]
    """The builds and the compiles that failed."""
    skipped: list[Skipped]
    details: dict[str, object]


@dataclass(frozen=True)
class _Unrepaired:
    """The output of a build that succeeded. The retries ask only whether there is one."""

    path: Path
    compiles: Compiles

    def serves(self, job: Job) -> bool:
        return False

    def audit(self, job: Job, index: Index) -> list[Finding]:
        raise NotImplementedError("it is deleted with its build's folder")

    def test(self, context: Context, job: Job, packages: PackageSource, log: Log) -> TestRun:
        raise NotImplementedError("it is deleted with its build's folder")


@dataclass(kw_only=True)
class _WarningsBuilder(ArtifactBuilder):
    """Builds one job with every retry but no repair, and records each attempt's compiles."""

    checked: Path
    plain: ArtifactBuilder
    attempts: list[Compiles] = field(default_factory=list)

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
        with super().open_env(job, project, libraries, sdk, torch, log) as env:
            yield with_lasting_build_folder(env, project)  # generated sources are read afterwards

    def finish_build(
        self,
        env: BuildEnv,
        project: Project,
        built: BackendResult,
        sdk: CudaSdk | None,
        torch: TorchSetup | None,
    ) -> tuple[BuiltArtifact | None, list[Finding]]:
        compiles = Compiles(env.source.project, self.checked)
        for call in built.compile_log.compiles:
            for source in call.sources:
                compiles.add(call.cwd, source, call.printed)
        self.attempts.append(compiles)
        if has_errors(built.findings):
            return None, [with_rule_hint(finding, env.job) for finding in built.findings]
        return _Unrepaired(env.home / "out", compiles), built.findings


@dataclass(frozen=True)
class _Build:
    """How far the build for one system got."""

    compiles: Compiles
    failures: list[Finding]
    summary: dict[str, object]


def _job(source: Source, settings: Settings, platform: str) -> Job:
    """Return the first job that `build` would run for a platform, with the warnings turned on."""
    settings = replace(settings, keep_going=True, allow_pure=True)
    settings = with_abi_for(settings, spec_of(Platform.parse(platform)))
    batch, _ = first_batch(source, settings, platform)
    if not source.project.makes_programs:
        batch.unsupported()  # this raises Failure if no Python fits
    return replace(batch.jobs()[0], warns_of_widths=True)


def _windows_platform(settings: Settings) -> str:
    requested = (*settings.targets, *Settings().targets)
    return next(name for name in requested if spec_of(Platform.parse(name)).binary_format == "PE")


def _build(
    plain: ArtifactBuilder, source: Source, settings: Settings, platform: str, checked: Path
) -> _Build:
    """Build for one platform. If that fails, keep the attempt that compiled the most."""
    job = _job(source, settings, platform)
    log = Log(plain.context, str(job))
    builder = _WarningsBuilder(
        plain.context, plain.index, plain.settings, plain.scratch, checked=checked, plain=plain
    )
    artifact = None
    try:
        result = builder.build(job, source.project, log)
        artifact, findings = result.artifact, result.findings
    except Failure as failure:
        findings = [failure.finding]
    if isinstance(artifact, _Unrepaired):
        compiles = artifact.compiles
    else:
        attempts = [*reversed(builder.attempts), Compiles(source.path, checked)]
        compiles = max(attempts, key=lambda each: len(each.sources))
    label = source.project.label(job)
    failures = [
        replace(finding, job=label, log=log.path)
        for finding in findings
        if finding.severity == "error" or finding.code in _PARTLY_FAILED
    ]
    summary = {
        "target": platform,
        "built": artifact is not None,
        "sources": len(compiles.sources),
        "log": str(log.path),
    }
    return _Build(compiles, failures, summary)


def _not_covered(windows: _Build, linux: _Build) -> list[Skipped]:
    """Say what a failed or empty build leaves unknown."""
    skipped = []
    for system, build in (("Windows", windows), ("Linux", linux)):
        if not build.summary["built"]:
            reason = f"The build for {system} failed, and may have stopped before some files."
            skipped.append(Skipped("A full comparison of the compiles", reason))
        elif not build.compiles.sources:
            reason = f"The build for {system} compiled no C or C++."
            skipped.append(Skipped("Comparing the compiles", reason))
    return skipped


def compare_compiles(
    tree: SourceTree, stack: SettingsStack, access: Access | None, progress: Progress | None
) -> CompileReport:
    """Build a copy of a project for Windows and for Linux, and compare the compiler's warnings."""
    root = tree.root.absolute()
    with open_context(access, progress) as context, context.cache.scratch() as scratch:
        index = Index(context)
        source = fetch_source(
            context, index, str(root), scratch, pythons=(), out=scratch, settings=stack
        )
        settings = stack.resolve(source.name, root)
        source = source.patched(settings.patches)
        plain = ArtifactBuilder(context, index, stack, scratch)
        windows, linux = (
            _build(plain, source, settings, platform, root)
            for platform in (_windows_platform(settings), parse_platform(BUILD_MACHINE.name))
        )
    return CompileReport(
        CompileComparison(tree, windows.compiles, linux.compiles),
        [*windows.failures, *linux.failures],
        [*source.skipped(), *_not_covered(windows, linux)],
        {"windows": windows.summary, "linux": linux.summary},
    )
