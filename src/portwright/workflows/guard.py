"""`guard`: copy a wheel with a module that explains load failures. Builds end with this too."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from portwright.audit.gpu import check_gpu
from portwright.audit.intake import read_subject
from portwright.audit.loading import ON_EVERY_MACHINE, Loading
from portwright.audit.package import is_extension_module
from portwright.audit.record import check_record
from portwright.audit.results import AuditResults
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
from portwright.repair.cuda_variant import add_cuda_dependencies, with_local_label
from portwright.repair.guard import GuardInputs, add_guard
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.workflows.steps.access import StrPath
from portwright.workflows.steps.delivery import check_out, deliver

UNUSED_CUDA = Finding(
    "cuda-unused",
    "error",
    "It was built with CUDA available, but has no GPU code and links none of NVIDIA's libraries.",
    "Turn on the project's own switch for CUDA builds alone: --cuda-env NAME=VALUE, such as "
    "CMAKE_ARGS=-DGGML_CUDA=ON, or the cuda-environment and cuda-config-settings settings.",
)


def cuda_needs(simulation: Loading) -> dict[str, object] | None:
    """Return what a wheel needs of CUDA, as the audit reports it."""
    results = AuditResults()
    check_gpu(simulation, results)
    found = results.needs.get("cuda")
    return found if isinstance(found, dict) else None


def _guard_inputs(simulation: Loading) -> GuardInputs:
    cuda = cuda_needs(simulation) or {}
    toolkits = cuda.get("toolkits")
    driver = cuda.get("oldest_driver")
    return GuardInputs(
        simulation.graphs,
        {graph.root.path for graph in simulation.graphs if is_extension_module(graph.root)},
        ON_EVERY_MACHINE,
        (toolkits[0], str(driver)) if driver and isinstance(toolkits, list) else None,
    )


def finish_wheel(
    wheel: Wheel, job: Job, sdk: CudaSdk | None, scratch: Path
) -> tuple[Wheel | None, list[Finding]]:
    """Add the CUDA label, CUDA requirements and guard to a new wheel, as its job asks.

    The wheel is None if a CUDA build turns out to have no CUDA in it.
    """
    if not (sdk or job.settings.guard):
        return wheel, []
    simulation = Loading(read_subject(wheel.path), Settings())
    folder = scratch / "unpacked"
    programs = unpack_wheel(wheel, folder)
    needs = _guard_inputs(simulation)
    version = wheel.version
    requires = []
    if sdk:
        if not cuda_needs(simulation):
            return None, [UNUSED_CUDA]
        names = [edge.need.name for edge in simulation.edges if edge.missing]
        libraries = add_cuda_dependencies(
            folder, wheel, sdk, names, bundle=job.settings.bundle_cuda
        )
        driver = str(oldest_driver(job.cuda, windows=job.target.is_windows))
        cuda = dotted(job.cuda), driver
        needs = replace(needs, cuda=cuda, preload=libraries.preload, advice=libraries.advice)
        version = with_local_label(version, job.variant)
        requires = libraries.requires
    findings = []
    if job.settings.guard or needs.preload:
        hint = "If it fails to load, users will see only Python's own error."
        skipped = add_guard(folder, replace(wheel, version=version), needs)[1]
        findings = [
            Finding("not-guarded", "warning", f"{s.what}: {s.reason}", hint) for s in skipped
        ]
    name = relabel(folder, wheel, version, requires) if sdk else wheel.path.name
    write_wheel(folder, scratch / name, source_date(job), programs)
    return read_wheel(scratch / name), findings


def guard_wheel(wheel: StrPath, *, out: StrPath = "wheelhouse") -> Report:
    """Copy a Windows or Linux wheel with a guard added.

    The report's `details` list the packages as `guarded`.
    """
    path = Path(wheel)
    with file_errors(path), tempfile.TemporaryDirectory(prefix="portwright-") as scratch:
        original = read_wheel(path)
        check_out(Path(out), path)
        package = read_subject(path)
        results = AuditResults()
        check_record(package, results)
        if broken := [finding for finding in results.findings if finding.severity == "error"]:
            return Report(tuple(broken), details={"guarded": []})  # a new RECORD would hide it
        folder = Path(scratch, "unpacked")
        programs = unpack_wheel(original, folder)
        guarded, skipped = add_guard(folder, original, _guard_inputs(Loading(package, Settings())))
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
