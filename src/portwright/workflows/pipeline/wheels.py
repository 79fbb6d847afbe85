"""The steps of the pipeline as they are done for a wheel."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.audit.checks import run_checks
from portwright.audit.reader import read_package
from portwright.audit.simulation import LoadSimulation
from portwright.build.working_copy import source_date
from portwright.formats.wheel import Wheel
from portwright.host.context import Context
from portwright.host.log import Log
from portwright.index.client import Index
from portwright.index.dependency_libraries import find_dependency_libraries
from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.model.target import Target
from portwright.platforms.base import support_for
from portwright.pythons.venv import PackageSource
from portwright.repair.bundle import bundle
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.verify.commands import run_test_command
from portwright.workflows.pipeline.artifacts import TestRun
from portwright.workflows.pipeline.label_and_guard import label_and_guard
from portwright.workflows.shared.import_checks import check_installed_wheel
from portwright.workflows.shared.repair_plan import plan_wheel_repair


@dataclass(frozen=True)
class BuiltWheel:
    """The `BuiltArtifact` for a wheel."""

    wheel: Wheel

    @property
    def path(self) -> Path:
        return self.wheel.path

    def serves(self, job: Job) -> bool:
        return job.target.accepts(self.wheel.tags)

    def audit(self, job: Job, index: Index) -> list[Finding]:
        def find(wheel: Wheel, _: Target, wanted: Collection[str]) -> Mapping[str, str]:
            return find_dependency_libraries(index, wheel.requires, job.target, wanted)

        return run_checks(read_package(self.path), job.settings, find).results.findings

    def test(self, context: Context, job: Job, packages: PackageSource, log: Log) -> TestRun:
        settings = job.settings
        target = job.target
        context.step(f"Testing {self.path.name} on Python {target.python}")
        support = support_for(target)
        with support.open_test_venv(
            context, target, packages, vc_redist=settings.vc_redist
        ) as venv:
            venv.install([str(self.path), *settings.test_requires])
            has_command = bool(settings.test_command)
            project = job.tree / job.project
            evidence = check_installed_wheel(
                venv, self.wheel, settings, log, has_command=has_command, project=project
            )
            if not evidence.failed:
                run_test_command(venv, job, self.wheel, evidence, log)
            return TestRun(evidence, str(target.python), venv.description)


def repair_built_wheel(
    context: Context,
    job: Job,
    wheel: Wheel,
    search: Sequence[Path],
    sdk: CudaSdk | None,
    scratch: Path,
    log: Log,
) -> tuple[BuiltWheel | None, list[Finding]]:
    """Bundle a new wheel's libraries from `search`, and add its label and its guard."""
    for name in ("bundled", "finished"):
        (scratch / name).mkdir()
    loading = LoadSimulation(read_package(wheel.path), job.settings)
    bundled, of_bundling = bundle(
        wheel,
        plan_wheel_repair(loading, search, ambient=False),
        scratch / "bundled",
        epoch=source_date(job),
        log=log.write,
        private=context.cache.root,
        platform=job.target.platform_info,
    )
    finished, of_finishing = label_and_guard(bundled, job, sdk, scratch / "finished")
    return BuiltWheel(finished) if finished else None, [*of_bundling, *of_finishing]
