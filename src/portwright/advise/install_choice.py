"""Choose the releases and CUDA builds that `install` installs, and say why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from portwright.advise.advice import Advice, advise
from portwright.advise.blocker_findings import explain_blocker
from portwright.advise.cuda_builds import (
    CudaBuild,
    best_build,
    gpu_packages,
    has_gpu_builds,
    list_builds,
    request_toolkit,
)
from portwright.advise.gpu_advice import GPU_ARCHITECTURES_UNCHECKED, advise_with_gpu
from portwright.advise.request import InstallRequest, pin_to_wheels, pin_variants
from portwright.advise.requirements import by_project
from portwright.advise.solution import Blocker, Solution
from portwright.cuda.hardware import GpuHardware
from portwright.cuda.toolkits import Toolkit
from portwright.cuda.variants import (
    CPU,
    OTHER_VENDOR,
    describe_toolkit,
    implied_toolkit,
    toolkit_in,
)
from portwright.model.findings import Finding
from portwright.model.wording import join_words

_MAX_TOOLKITS_EXPLAINED = 6


def _why_not_toolkit(
    request: InstallRequest, builds: Sequence[CudaBuild], hardware: GpuHardware, toolkit: Toolkit
) -> str:
    if problem := hardware.incompatibility(toolkit):
        return f"The build for {describe_toolkit(toolkit)} {problem.reason}."
    solver = request_toolkit(request, builds, toolkit).without_compiling().solver()
    result = solver.solve()
    if isinstance(result, Blocker):
        cause = explain_blocker(solver.finder, result, suggest=False)
        return f"For {describe_toolkit(toolkit)}, {cause.message}"
    return f"The build for {describe_toolkit(toolkit)} is of an older release."


def _explain_choice(
    request: InstallRequest,
    builds: Sequence[CudaBuild],
    hardware: GpuHardware | None,
    chosen: Toolkit,
    *,
    project: str | None = None,
    unused_cuda: Sequence[str] = (),
) -> Finding:
    """Say which toolkit was chosen, and why no newer one was.

    `project` is the one that the choice is for, if it is not for all. `unused_cuda` has those
    that install CUDA although the GPU won't be used.
    """
    prefix = f"{project}: " if project else ""
    notes = []
    if hardware:
        newer = dict.fromkeys(b.toolkit for b in builds if b.toolkit > max(chosen, OTHER_VENDOR))
        for toolkit in list(newer)[:_MAX_TOOLKITS_EXPLAINED]:
            notes.append(_why_not_toolkit(request, builds, hardware, toolkit))
    if unused_cuda:
        notes.append(f"{join_words(unused_cuda)} still installs CUDA's libraries.")
    elif not hardware:
        notes.append("The CPU build was chosen.")

    if not hardware:
        summary = "No NVIDIA driver was detected on this machine, so no GPU will be used."
        hint = (
            "If it has a GPU, check what nvidia-smi says: a driver update needs a reboot. "
            "Or describe the GPU with --driver and --gpu."
        )
    elif chosen == CPU:
        summary = f"No CUDA build runs with {hardware}, so the GPU will not be used."
        hint = "`portwright why --driver` lists the builds."
    else:
        summary = f"The build for {describe_toolkit(chosen)} is the best that runs with {hardware}."
        hint = "Use --cuda to choose another."
    message = prefix + " ".join([summary, *notes])
    if chosen == CPU:
        return Finding("cpu-build", "warning", message, hint)
    return Finding("variant-chosen", "note", message, hint)


def _cuda_only_elsewhere(request: InstallRequest, solution: Solution) -> Iterator[Finding]:
    """Warn of a package that depends on CUDA on other platforms only, as is common for Linux."""
    for name in by_project(request.roots):
        if name not in solution:
            continue
        pin = solution[name]
        requires = request.catalogue.metadata(pin.candidate).requires
        if implied_toolkit(each for each in requires if "extra" not in str(each.marker)):
            message = (
                f"{pin.release} depends on CUDA only on other platforms, so this build probably "
                "can't use the GPU."
            )
            hint = f"If the project has an index of CUDA builds, add --variant-index {name}=URL."
            yield Finding("cpu-build", "warning", message, hint)


def _prefer_wheels(request: InstallRequest) -> Advice:
    """Advise on a request, but choose older releases with wheels over compiling, and warn."""
    advice = advise(request)
    pinned = pin_to_wheels(request) if advice.errors and advice.solution else None
    if not pinned:
        return advice
    for name in by_project(request.roots):
        pin = advice.solution.get(name)
        if pin and not pin.needs_compiler and pinned.solution[name].version != pin.version:
            # Downgrading one package to avoid compiling another is for the user to decide.
            return advice
    result = advise(pinned.request, with_remedies=False)
    for error in advice.errors:
        if pin := pinned.solution.get(Requirement(error.chain[-1]).name):
            message = f"{pin.release} was chosen, though it is not the newest: {error.message}"
            hint = "Pin a version to prevent that."
            result.findings.append(Finding("old-release", "warning", message, hint))
    return result


def _names_a_toolkit(root: Requirement) -> bool:
    local_version = str(root.specifier).partition("+")[2]
    return any(map(toolkit_in, (root.name, *root.extras, local_version)))


def _select_as_requested(request: InstallRequest, hardware: GpuHardware | None) -> Advice:
    """Check the builds that the request itself selects."""
    advice = advise_with_gpu(request, hardware, explicit=False)
    if not hardware and (packages := gpu_packages(advice.request, advice.solution)):
        message = f"{join_words(packages)} is built for a GPU, and no NVIDIA driver was detected."
        finding = Finding("needs-gpu-driver", "warning", message, "Install the driver.")
        advice.findings.append(finding)
    return advice


def _select_separately(request: InstallRequest, hardware: GpuHardware | None) -> Advice:
    """Choose a toolkit for each requested project. One process can load several toolkits."""
    choices = []
    pinned = request
    for root in request.roots:
        if root.url or _names_a_toolkit(root):
            continue
        alone = replace(request, roots=(root,))
        builds = list_builds(alone, siblings=False)
        if has_gpu_builds(builds) and (best := best_build(alone, builds, hardware)):
            choices.append(
                _explain_choice(alone, builds, hardware, best.toolkit, project=root.name)
            )
            for pin in pin_variants(best.request, best.solution).roots:
                pinned = pinned.with_requirement(pin)
    advice = _select_as_requested(pinned, hardware)
    advice.findings += choices
    return advice


def _select_without_gpu_builds(request: InstallRequest, hardware: GpuHardware | None) -> Advice:
    advice = _prefer_wheels(request)
    if hardware and advice.errors:
        # A sibling project may have the builds, which is worth suggesting.
        return advise_with_gpu(request, hardware, explicit=True)
    if hardware:
        advice.findings += _cuda_only_elsewhere(request, advice.solution)
    return advice


def _select_one_toolkit(
    request: InstallRequest, builds: Sequence[CudaBuild], hardware: GpuHardware | None
) -> Advice:
    """Choose one toolkit for all projects, unless only separate ones would use the GPU."""
    best = best_build(request, builds, hardware)
    uses_gpu = best is not None and best.toolkit != CPU
    if hardware and not uses_gpu and len(request.roots) > 1:
        advice = _select_separately(request, hardware)
        if not advice.errors:
            return advice
    if not best:
        advice = advise_with_gpu(request, hardware, explicit=True)
        return advice if advice.errors else advise(request.with_cuda(CPU))
    advice = _prefer_wheels(best.request)
    unused_cuda = [] if uses_gpu else list(gpu_packages(best.request, best.solution))
    choice = _explain_choice(request, builds, hardware, best.toolkit, unused_cuda=unused_cuda)
    advice.findings.insert(0, choice)
    if uses_gpu and hardware and hardware.capabilities:
        advice.skipped.append(GPU_ARCHITECTURES_UNCHECKED)
    return advice


def select(request: InstallRequest, hardware: GpuHardware | None) -> Advice:
    """Choose what to install. Remedies and the list of builds are kept only with an error."""
    if request.machine.cuda is not None:
        advice = _select_as_requested(request, hardware)
    elif any(map(_names_a_toolkit, request.roots)):
        advice = _select_separately(request, hardware)
    elif has_gpu_builds(builds := list_builds(request, siblings=False)):
        advice = _select_one_toolkit(request, builds, hardware)
    else:
        advice = _select_without_gpu_builds(request, hardware)
    return advice if advice.errors else replace(advice, remedies=[], variants=[])


def accept_compiling(advice: Advice) -> Advice:
    """Turn the errors into notes, if all that they say is that something must be compiled."""
    if not advice.errors or any(error not in advice.about_compiling for error in advice.errors):
        return advice
    hint = "It will be compiled here. `portwright why` lists the ways to avoid that."
    notes = [replace(error, severity="note", hint=hint) for error in advice.errors]
    others = [finding for finding in advice.findings if finding not in advice.about_compiling]
    return replace(advice, findings=[*notes, *others], remedies=[], variants=[])
