"""Extend the advice on a request with what a GPU, a driver or --cuda means for it."""

from __future__ import annotations

from collections.abc import Sequence

from portwright.advise.advice import Advice, advise
from portwright.advise.cuda_builds import (
    CudaBuild,
    best_build,
    gpu_packages,
    has_gpu_builds,
    list_builds,
    request_toolkit,
)
from portwright.advise.remedies import Remedy, verify
from portwright.advise.request import InstallRequest, pin_variants
from portwright.advise.requirements import rewrite
from portwright.cuda.hardware import GpuHardware
from portwright.cuda.toolkits import Toolkit
from portwright.cuda.variants import CPU, describe_toolkit, toolkits_match
from portwright.model.findings import Finding, Skipped

GPU_ARCHITECTURES_UNCHECKED = Skipped(
    "Each wheel's own list of GPU architectures",
    "A wheel may drop a GPU before the toolkit does; `portwright audit` reads its list.",
)


def _variant_rows(
    builds: Sequence[CudaBuild], wanted: Toolkit | None, hardware: GpuHardware | None
) -> list[dict[str, object]]:
    """List the builds for the wanted toolkit as JSON, or all builds if none is for it."""
    matching = [b for b in builds if wanted is None or toolkits_match(b.toolkit, wanted)]
    rows: list[dict[str, object]] = []
    for build in matching or builds:
        problem = hardware.incompatibility(build.toolkit) if hardware else None
        rows.append(
            {
                "package": str(rewrite(build.requirement, "")),
                "built_for": describe_toolkit(build.toolkit),
                "versions": list(map(str, build.versions)),
                "runs": (problem is None) if hardware else None,
                "reason": problem.reason if problem else None,
            }
        )
    return rows


def _incompatible_build(advice: Advice, hardware: GpuHardware) -> Finding | None:
    """Report the first package in the solution that the driver or a GPU can't run."""
    for name, toolkit in gpu_packages(advice.request, advice.solution).items():
        if problem := hardware.incompatibility(toolkit):
            release = advice.solution[name].release
            built_for = describe_toolkit(toolkit)
            message = f"That gets {release}, built for {built_for}, which {problem.reason}."
            if problem.code == "driver-too-old":
                hint = "Use another build, or update the driver."
            else:
                hint = "Use another build."
            return Finding(problem.code, "error", message, hint)
    return None


def _switch_build(
    request: InstallRequest, builds: Sequence[CudaBuild], hardware: GpuHardware, *, allow_cpu: bool
) -> Remedy | None:
    """Suggest the best build for the hardware."""
    if not has_gpu_builds(builds):
        return None
    best = best_build(request.with_cuda(None), builds, hardware)
    if not best or (best.toolkit == CPU and not allow_cpu):
        return None
    change = f"Use the build for {describe_toolkit(best.toolkit)}"
    return verify(change, pin_variants(best.request, best.solution))


def advise_with_gpu(
    request: InstallRequest, hardware: GpuHardware | None, *, explicit: bool
) -> Advice:
    """Advise on a request, list its CUDA builds, and check that the chosen one runs.

    `explicit` means that the user asked about a toolkit or hardware, not that it was detected.
    """
    wanted = request.machine.cuda
    builds = list_builds(request, siblings=explicit) if explicit or hardware or wanted else []
    advice = advise(request if wanted is None else request_toolkit(request, builds, wanted))
    advice.variants = _variant_rows(builds, wanted, hardware)

    remedy = None
    if hardware and (incompatible := _incompatible_build(advice, hardware)):
        advice.findings.insert(0, incompatible)
        advice.remedies = []
        remedy = _switch_build(request, builds, hardware, allow_cpu=True)
    elif hardware and wanted is None and not gpu_packages(request, advice.solution):
        remedy = _switch_build(request, builds, hardware, allow_cpu=False)
    elif wanted is not None and builds and not advice.errors:
        # pip has no --cuda, so even a build that installs needs a command that selects it.
        remedy = verify(f"To get the build for {describe_toolkit(wanted)}", advice.request)
    if remedy:
        advice.remedies.insert(0, remedy)

    if wanted and builds and advice.solution and not gpu_packages(advice.request, advice.solution):
        message = (
            f"No listed build is for {describe_toolkit(wanted)}, so only the CPU would be used."
        )
        hint = "Choose another --cuda, or an older release, whose extras may differ."
        advice.findings.insert(0, Finding("no-cuda-build", "error", message, hint))
        advice.remedies = []
    if (explicit or wanted) and not builds and not advice.errors:
        message = "These packages' versions, names, extras and dependencies show no CUDA build."
        hint = "Leave out --cuda, or add the project's own index of builds with --variant-index."
        finding = Finding("no-cuda-build", "note" if explicit else "error", message, hint)
        advice.findings.append(finding)
    if hardware and hardware.capabilities and has_gpu_builds(builds):
        advice.skipped.append(GPU_ARCHITECTURES_UNCHECKED)
    return advice
