"""The steps of the pipeline as they are done for programs, which are delivered in an archive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.audit.checks import run_checks
from portwright.audit.reader import read_package
from portwright.build.builders.dispatch import BackendResult
from portwright.build.outputs import programs_in
from portwright.build.project import Project
from portwright.build.symbol_files import build_ids_in, symbol_stores, write_symbols_file
from portwright.build.working_copy import source_date
from portwright.formats.archive import pack, unpack
from portwright.host.context import Context
from portwright.host.log import Log
from portwright.index.client import Index
from portwright.loader.files import DiskFiles
from portwright.model.findings import Finding
from portwright.model.job import Job
from portwright.platforms.base import support_for
from portwright.pythons.venv import PackageSource
from portwright.repair.debug_builds import strip_static_libraries
from portwright.repair.named_libraries import find_named_libraries
from portwright.repair.notices.writer import write_archive_notices
from portwright.repair.programs import (
    bundle_named_libraries,
    bundle_program_cuda,
    bundle_program_libraries,
)
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.toolchain.debug_info import build_label
from portwright.verify.crashes import CrashReader
from portwright.verify.programs import try_programs
from portwright.verify.sanitizers.sources import SourceFiles
from portwright.verify.sanitizers.watch import SanitizerWatch
from portwright.verify.symbols import Symbols
from portwright.workflows.pipeline.artifacts import TestRun
from portwright.workflows.pipeline.label_and_guard import UNUSED_CUDA
from portwright.workflows.pipeline.notices import take_inventory

_OWN_COMPILER = (
    "The project chose a compiler or a target of its own. Have it use CC, CXX and Cargo's target."
)


@dataclass(frozen=True)
class BuiltArchive:
    """The `BuiltArtifact` for programs."""

    path: Path
    programs: Sequence[str]
    """Their paths in the archive's one folder."""
    foreign: Sequence[str]
    """Those of them that are for another platform. An archive has no tag to show that."""
    warnings: Sequence[Finding] = ()
    """What packing it showed, which is reported with its audit."""

    def serves(self, job: Job) -> bool:
        return False

    def audit(self, job: Job, index: Index) -> list[Finding]:
        results = run_checks(read_package(self.path), job.settings, lambda *_: {}).results
        findings = [*results.findings, *self.warnings]
        for path in self.foreign:
            message = f"{Path(path).name} is not for {job.target.platform}."
            findings.append(Finding("wrong-architecture", "error", message, _OWN_COMPILER, path))
        if job.cuda and "cuda" not in results.needs:
            findings.append(UNUSED_CUDA)
        return findings

    def test(self, context: Context, job: Job, packages: PackageSource, log: Log) -> TestRun:
        target = job.target
        platform = target.platform_info
        system = f"{platform.system} ({platform.markers['platform_machine']}){platform.with_libc}"
        support = support_for(target)
        with support.open_runner(context, target, vc_redist=job.settings.vc_redist) as runner:
            context.step(f"Testing {self.path.name}")
            unpack(self.path, runner.home / "programs")
            (folder,) = (runner.home / "programs").iterdir()
            crashes = CrashReader(Symbols(context, symbol_stores(self.path)), runner)
            files = folder.rglob("*") if job.settings.sanitize else ()
            watch = SanitizerWatch.of(context, runner, files)
            job = replace(job, settings=watch.applied_to(job.settings))
            evidence = try_programs(runner, folder, self.programs, job, log, crashes)
            lcov = log.path.with_name(f"{folder.name}.lcov")
            watch.add_to(evidence, SourceFiles(job.tree, job.project), lcov, delivered=True)
            return TestRun(evidence, "", runner.describe(system))


def _is_foreign(folder: Path, name: str, job: Job) -> bool:
    file = DiskFiles(folder).find(name, any_case=False)
    if not file or not file.binary:
        return False
    wanted = (job.target.spec.binary_format, job.target.platform_info.machine)
    return (file.binary.format, file.binary.machine) != wanted


def archive_programs(
    context: Context,
    job: Job,
    project: Project,
    folder: Path,
    built: BackendResult,
    sdk: CudaSdk | None,
    scratch: Path,
) -> BuiltArchive:
    """Put their libraries and licence notices beside the programs in `folder`, and pack it."""
    programs = list(programs_in(folder))
    named = find_named_libraries(job.settings.bundle_libraries, built.library_folders, job.target)
    copies = bundle_named_libraries(context, programs, named)
    bundle_program_libraries(context, [*programs, *copies], built.library_folders)
    if sdk:
        bundle_program_cuda(context, programs, sdk, large=job.settings.bundle_cuda)
    if inventory := take_inventory(context, job, built, sdk, folder):
        write_archive_notices(folder, job.name, project.version or "", inventory)
    parts = [job.name, project.version, job.target.platform, job.variant]
    if label := build_label(job.settings):
        parts.append(label)
    else:
        strip_static_libraries(context, folder, job.tree)
    stem = "-".join(filter(None, parts))
    archive = scratch / f"{stem}{support_for(job.target).archive_suffix}"
    pack(folder, stem, archive, source_date(job))
    write_symbols_file(archive, built.symbols, build_ids_in(folder))
    names = [path.relative_to(folder).as_posix() for path in programs]
    foreign = [name for name in names if _is_foreign(folder, name, job)]
    return BuiltArchive(archive, names, foreign, inventory.warnings())
