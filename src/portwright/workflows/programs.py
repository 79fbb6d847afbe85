"""`build` for a project of programs: an archive with their libraries, audited and started once."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from portwright.audit.examine import examine
from portwright.audit.intake import read_subject
from portwright.build.programs import build_programs, programs_in
from portwright.build.project import Project
from portwright.build.records import Rejected
from portwright.build.workshop import source_date
from portwright.formats.archive import pack, unpack
from portwright.host.context import Host, Log
from portwright.loader.files import OnDisk
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped, Trial
from portwright.model.settings import Job
from portwright.repair.beside import put_cuda_beside, put_libraries_beside
from portwright.runners.bare import open_machine
from portwright.toolchain.cuda_sdk import fetch_sdk
from portwright.verify.evidence import not_verified
from portwright.verify.programs import try_programs
from portwright.workflows.delivery import deliver, reject
from portwright.workflows.guarding import UNUSED_CUDA


def _for_another_machine(job: Job, folder: Path, names: list[str]) -> list[Finding]:
    """An archive has no tag that the audit could hold it to."""
    wanted = ("PE" if job.target.is_windows else "ELF", job.target.described.machine)
    files = (OnDisk(folder).find(name, any_case=False) for name in names)
    hint = (
        "The project chose a compiler or a target of its own. Have it use CC, CXX and Cargo's "
        "target."
    )
    return [
        Finding(
            "wrong-architecture",
            "error",
            f"{file.name} is not for {job.target.platform}.",
            hint,
            file.path,
        )
        for file in files
        if file and file.binary and (file.binary.format, file.binary.machine) != wanted
    ]


def _trial(
    host: Host, job: Job, archive: Path, names: list[str], log: Log
) -> tuple[Trial, list[Finding]]:
    host.step(f"Testing {archive.name}")
    with open_machine(host, job.target, vc_redist=job.settings.vc_redist) as machine:
        unpack(archive, unpacked := machine.home / "programs")
        (folder,) = unpacked.iterdir()
        source = shutil.copytree(job.tree, machine.home / "src", symlinks=True) / job.project
        evidence = try_programs(machine, folder, names, source, job.settings, log)
    return evidence.trial("", machine.description, job.settings.test_command), evidence.findings


def make_archive(
    host: Host, job: Job, project: Project, out: Path, log: Log, *, test: bool
) -> tuple[Report, Rejected | None]:
    host.step(f"Building {job.name} for {job.target.platform}")
    with host.cache.scratch() as home:
        sdk = fetch_sdk(host, job)
        built = build_programs(host, job, project, sdk, home, log)
        if Report(tuple(built.findings)).exit_code:
            return Report(tuple(built.findings)), None
        programs = list(programs_in(built.folder))
        names = [path.relative_to(built.folder).as_posix() for path in programs]
        put_libraries_beside(host, programs, built.search)
        if sdk:
            put_cuda_beside(host, programs, sdk, large=job.settings.bundle_cuda)
        parts = (
            job.name,
            project.version,
            job.target.platform,
            job.variant,
            "debug" * (job.settings.profile == "debug"),
        )
        stem = "-".join(filter(None, parts))
        archive = home / f"{stem}{'.zip' if job.target.is_windows else '.tar.gz'}"
        pack(built.folder, stem, archive, source_date(job))
        audit = examine(read_subject(archive), job.settings, lambda *_: {})
        findings = [
            replace(f, subject=None) for f in audit.verdict.findings if f.severity != "note"
        ]
        findings += (f for f in built.findings if f.code not in job.settings.ignore)
        findings += _for_another_machine(job, built.folder, names)
        findings += [UNUSED_CUDA] * bool(sdk and "cuda" not in audit.verdict.needs)
        trials = []
        skipped = [Skipped(f"Testing {archive.name}", "Tests were turned off.")] * (not test)
        try:
            if test and not Report(tuple(findings)).exit_code:
                trial, faults = _trial(host, job, archive, names, log)
                trials, findings = [trial], findings + faults
                skipped += not_verified(archive.name, trial)
        except Failure as failure:
            skipped.append(not_run(archive.name, failure))
        if Report(tuple(findings)).exit_code:
            rejected, skip = reject(archive, log)
            return Report(tuple(findings), (), (*skipped, skip)), rejected
        artifact = Artifact(deliver(archive, out), tuple(trials))
        return Report(tuple(findings), (artifact,), tuple(skipped)), None


def not_run(what: str, failure: Failure) -> Skipped:
    """A target that can't be run here is no fault of the build. Any other failure goes on."""
    if failure.finding.code != "no-emulator":
        raise failure
    return Skipped(f"Testing {what}", f"Audited, not run. {failure} {failure.finding.hint}")
