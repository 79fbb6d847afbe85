"""`guard`: a copy of a wheel that says why it can't be loaded. Also the last step of a build."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from portwright.audit.gpu import check_gpu
from portwright.audit.intake import read_subject
from portwright.audit.loading import ON_EVERY_MACHINE, Loading
from portwright.audit.record import check_record
from portwright.audit.subject import is_module
from portwright.audit.verdict import Verdict
from portwright.build.source_copy import source_date
from portwright.cuda.toolkits import oldest_driver
from portwright.formats.wheel import (
    Wheel,
    epoch_from,
    read_wheel,
    relabel,
    unpack_wheel,
    write_wheel,
)
from portwright.host.context import file_errors
from portwright.model.findings import Artifact, Failure, Finding, Report
from portwright.model.settings import Job, Settings
from portwright.model.wording import dotted
from portwright.repair.guard import Needs, add_guard
from portwright.repair.variant import labelled, tie_to_libraries
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.workflows.steps.access import StrPath
from portwright.workflows.steps.delivery import check_out, deliver

UNUSED_CUDA = Finding(
    "cuda-unused",
    "error",
    "It was built with CUDA at hand, but has no GPU code and links none of NVIDIA's libraries.",
    "Turn on the project's own switch for CUDA builds alone: --cuda-env NAME=VALUE, such as "
    "CMAKE_ARGS=-DGGML_CUDA=ON, or the cuda-environment and cuda-config-settings settings.",
)


def cuda_needs(loading: Loading) -> dict[str, object] | None:
    """As the audit reports them."""
    check_gpu(loading, verdict := Verdict())
    found = verdict.needs.get("cuda")
    return found if isinstance(found, dict) else None


def _needs(loading: Loading) -> Needs:
    cuda = cuda_needs(loading) or {}
    toolkits, driver = cuda.get("toolkits"), cuda.get("oldest_driver")
    return Needs(
        loading.graphs,
        {graph.root.path for graph in loading.graphs if is_module(graph.root)},
        ON_EVERY_MACHINE,
        (toolkits[0], str(driver)) if driver and isinstance(toolkits, list) else None,
    )


def finish_wheel(
    wheel: Wheel, job: Job, sdk: CudaSdk | None, scratch: Path
) -> tuple[Wheel | None, list[Finding]]:
    """Give a wheel that was just built its label and its guard, where it is to have them."""
    if not (sdk or job.settings.guard):
        return wheel, []
    loading, name = Loading(read_subject(wheel.path), Settings()), wheel.path.name
    programs, needs = unpack_wheel(wheel, folder := scratch / "unpacked"), _needs(loading)
    version, requires = wheel.version, []
    if sdk:
        if not cuda_needs(loading):
            return None, [UNUSED_CUDA]
        names = [link.need.name for link in loading.links if link.missing]
        ties = tie_to_libraries(folder, wheel, sdk, names, bundle=job.settings.bundle_cuda)
        driver = str(oldest_driver(job.cuda, windows=job.target.is_windows))
        cuda = dotted(job.cuda), driver
        needs = replace(needs, cuda=cuda, preload=ties.preload, advice=ties.advice)
        version, requires = labelled(version, job.variant), ties.requires
    findings = []
    if job.settings.guard or needs.preload:
        hint = "Its failures to load will be as terse as Python's own."
        skipped = add_guard(folder, replace(wheel, version=version), needs)[1]
        findings = [
            Finding("not-guarded", "warning", f"{s.what}: {s.reason}", hint) for s in skipped
        ]
    if sdk:
        name = relabel(folder, wheel, version, requires)
    write_wheel(folder, scratch / name, source_date(job), programs)
    return read_wheel(scratch / name), findings


def guard_wheel(wheel: StrPath, *, out: StrPath = "wheelhouse") -> Report:
    """Copy a Windows or Linux wheel with a guard in it. `details` has the `guarded` packages."""
    path = Path(wheel)
    with file_errors(path), tempfile.TemporaryDirectory(prefix="portwright-") as scratch:
        original = read_wheel(path)
        check_out(Path(out), path)
        check_record(subject := read_subject(path), verdict := Verdict())
        if broken := [finding for finding in verdict.findings if finding.severity == "error"]:
            return Report(tuple(broken), details={"guarded": []})  # a new RECORD would hide it
        programs = unpack_wheel(original, folder := Path(scratch, "unpacked"))
        guarded, skipped = add_guard(folder, original, _needs(Loading(subject, Settings())))
        if not guarded:
            raise Failure(
                "not-guarded",
                f"{path.name} has nothing that can be guarded.",
                " ".join(f"{s.what}: {s.reason}" for s in skipped[:3])
                or "A guard is for extension modules and libraries of Windows and Linux.",
            )
        copy = Path(scratch, path.name)
        write_wheel(folder, copy, epoch_from(os.environ), programs)
        artifact = Artifact(deliver(copy, Path(out)))
    return Report((), (artifact,), tuple(skipped), {"guarded": guarded})
