"""The steps of the pipeline as they are done for a wheel."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from portwright.audit.checks import run_checks
from portwright.audit.reader import read_package
from portwright.audit.simulation import LoadSimulation
from portwright.build.builders.dispatch import BackendResult
from portwright.build.symbol_files import build_ids_in, write_symbols_file
from portwright.build.torch.release import exact_requirement
from portwright.build.working_copy import source_date
from portwright.formats.wheel import Wheel
from portwright.host.context import Context
from portwright.host.log import Log
from portwright.index.client import Index
from portwright.index.dependency_libraries import find_dependency_libraries
from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.model.platform import Platform
from portwright.model.target import Target
from portwright.platforms.base import support_for
from portwright.pythons.venv import PackageSource
from portwright.repair.bundle import WheelEdit, bundle
from portwright.repair.debug_builds import (
    strip_static_libraries,
    with_build_label,
    write_build_label,
)
from portwright.repair.library_hook import add_libraries, add_library_hook, libraries_to_add
from portwright.repair.named_libraries import find_named_libraries
from portwright.repair.notices.writer import write_wheel_notices
from portwright.repair.plan import RepairPlan
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.toolchain.debug_info import build_label
from portwright.toolchain.macos.toolchain import DEPLOYMENT_TARGET
from portwright.verify.project_tests import run_test_command
from portwright.verify.sanitizers.sources import SourceFiles
from portwright.verify.sanitizers.watch import watch_wheel
from portwright.workflows.pipeline.artifacts import TestRun
from portwright.workflows.pipeline.label_and_guard import label_and_guard
from portwright.workflows.pipeline.notices import take_inventory
from portwright.workflows.pipeline.torch_pin import TorchPin
from portwright.workflows.shared.crash_reader import watch_for_crashes
from portwright.workflows.shared.import_checks import check_installed_wheel
from portwright.workflows.shared.repair_plan import plan_wheel_repair


@dataclass(frozen=True)
class BuiltWheel:
    """The `BuiltArtifact` for a wheel."""

    wheel: Wheel
    torch: TorchPin | None = None

    @property
    def path(self) -> Path:
        return self.wheel.path

    def serves(self, job: Job) -> bool:
        return job.target.is_served_by(self.wheel.tags)

    def audit(self, job: Job, index: Index) -> list[Finding]:
        def find(wheel: Wheel, _: Target, wanted: Collection[str]) -> Mapping[str, str]:
            return find_dependency_libraries(index, wheel.requires, job.target, wanted)

        findings = run_checks(read_package(self.path), job.settings, find).results.findings
        # A build shows none of the audit's notes, but this one is for the maintainer to decide on.
        return [replace(f, severity="warning") if f.code == "openmp-clash" else f for f in findings]

    def test(self, context: Context, job: Job, packages: PackageSource, log: Log) -> TestRun:
        settings = job.settings
        target = job.target
        support = support_for(target)
        with support.open_test_venv(
            context.with_pythons_of(settings), target, packages, vc_redist=settings.vc_redist
        ) as venv:
            context.step(f"Testing {self.path.name} on Python {target.python}")
            requirements = [str(self.path), *settings.test_requires]
            # A wheel for the stable ABIs also serves Pythons that its own torch has no wheel for.
            if self.torch and self.torch.release.exists_for(packages.index, target):
                requirements.append(exact_requirement(self.torch.release.for_target))
            venv.install(requirements)
            crashes = watch_for_crashes(context, venv)
            watch = watch_wheel(context, venv, self.wheel, instrumented=bool(settings.sanitize))
            settings = watch.applied_to(settings)
            job = replace(job, settings=settings)
            has_command = bool(settings.test_command)
            project = job.tree / job.project
            evidence = check_installed_wheel(
                venv, self.wheel, settings, log, crashes, has_command=has_command, project=project
            )
            if not evidence.failed:
                run_test_command(venv, requirements, job, self.wheel, evidence, log, crashes)
            lcov = log.path.with_name(f"{self.path.stem}.lcov")
            watch.add_to(evidence, SourceFiles(job.tree, job.project), lcov, delivered=True)
            return TestRun(evidence, str(target.python), venv.description)


def _plan(wheel: Wheel, job: Job, folders: Sequence[Path]) -> RepairPlan:
    loading = LoadSimulation(read_package(wheel.path), job.settings)
    return plan_wheel_repair(loading, folders, ambient=False)


def _asked_for(job: Job) -> Platform:
    """Return a job's platform, with the later macOS that its variables may name."""
    platform = job.target.platform_info
    named = re.match(r"\d+", {**os.environ, **job.settings.environment}.get(DEPLOYMENT_TARGET, ""))
    if not (job.target.is_macos and named and platform.version):
        return platform
    return replace(platform, version=max(platform.version, (int(named[0]), 0)))


def repair_built_wheel(
    context: Context,
    job: Job,
    wheel: Wheel,
    built: BackendResult,
    sdk: CudaSdk | None,
    torch: TorchPin | None,
    scratch: Path,
    log: Log,
) -> tuple[BuiltWheel | None, list[Finding]]:
    """Bundle a new wheel's libraries, and add its label, its guard and its licence notices."""
    for name in ("named", "bundled", "finished"):
        (scratch / name).mkdir()
    if torch:
        if errors := torch.errors(wheel, job):
            return None, errors
        external = (*job.settings.external_dlls, *torch.libraries)
        job = replace(job, settings=replace(job.settings, external_dlls=external))
    folders = built.library_folders
    platform = _asked_for(job)
    plan = _plan(wheel, job, folders)
    edits: list[WheelEdit] = []
    if named := find_named_libraries(job.settings.bundle_libraries, folders, job.target):
        if added := libraries_to_add(wheel, named, plan.bundle, folders):
            wheel = add_libraries(context, wheel, added, platform, scratch / "named")
            plan = _plan(wheel, job, folders)
        edits.append(partial(add_library_hook, wheel, named))

    label = build_label(job.settings)
    build_ids: set[str] = set()

    def last_edit(folder: Path) -> list[Finding]:
        build_ids.update(build_ids_in(folder))
        if label:
            write_build_label(folder, wheel.path.name, label)
        else:
            strip_static_libraries(context, folder, job.tree)
        if all(tag.platform == "any" for tag in wheel.tags):
            return []
        if inventory := take_inventory(context, job, built, sdk, folder):
            write_wheel_notices(folder, inventory)
        return inventory.warnings()

    # The notices are added in whichever pass over the wheel is the last.
    has_second_pass = bool(sdk or torch or job.settings.guard)
    bundled, findings = bundle(
        wheel,
        plan,
        scratch / "bundled",
        epoch=source_date(job),
        log=log.write,
        private=context.cache.root,
        platform=platform,
        edits=edits if has_second_pass else [*edits, last_edit],
    )
    finished: Wheel | None = bundled
    if has_second_pass:
        finished, more = label_and_guard(bundled, job, sdk, torch, scratch / "finished", last_edit)
        findings += more
    if not finished:
        return None, findings
    if label:
        path = finished.path.with_name(with_build_label(finished.path.name, label))
        finished = replace(finished, path=finished.path.rename(path))
    write_symbols_file(finished.path, built.symbols, build_ids)
    return BuiltWheel(finished, torch), findings
