"""What `install` picks for a machine, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from portwright.advise.answer import Answer, examine
from portwright.advise.builds import Build, best_build, for_toolkit, list_builds
from portwright.advise.catalogue import by_name
from portwright.advise.causes import explain_blocker
from portwright.advise.gpu_answer import GPUS_UNREAD, examine_with_gpu, toolkits_of
from portwright.advise.question import Question, exact, pinned
from portwright.advise.terms import Blocker, Solution
from portwright.cuda.toolkits import Toolkit
from portwright.cuda.variants import CPU, OTHER, Hardware, describe, implied_toolkit, toolkit_in
from portwright.model.findings import Finding
from portwright.model.wording import series


def _passed_over(
    question: Question, builds: Sequence[Build], hardware: Hardware, chosen: Toolkit
) -> Iterator[str]:
    for toolkit in dict.fromkeys(
        b.toolkit for b in builds if b.toolkit > chosen and b.toolkit != OTHER
    ):
        if obstacle := hardware.obstacle(toolkit):
            yield f"That for {describe(toolkit)} {obstacle[1]}."
            continue
        solver = for_toolkit(question, builds, toolkit).solver(sources=False)
        if isinstance(found := solver.solve(), Blocker):
            yield f"For {describe(toolkit)}, {explain_blocker(solver, found, guess=False).message}"
        else:
            yield f"That for {describe(toolkit)} is of an older release."


def _choice(
    question: Question, builds: Sequence[Build], hardware: Hardware | None, chosen: Toolkit
) -> Finding:
    if not hardware:
        message = "No NVIDIA driver answers on this machine, so no GPU will be used."
        hint = "If it has a GPU, see what nvidia-smi says: after an update, the driver needs a "
        hint += "reboot. Or describe the GPU with --driver and --gpu."
        return Finding("cpu-build", "warning", f"{message} The build for the CPU is taken.", hint)
    reasons = "".join(
        f" {reason}" for reason in list(_passed_over(question, builds, hardware, chosen))[:6]
    )
    if chosen == CPU:
        message = f"No CUDA build runs with {hardware}, so the GPU will not be used.{reasons}"
        return Finding(
            "cpu-build", "warning", message, "`portwright why --driver` lists the builds."
        )
    message = f"The build for {describe(chosen)} is the best that runs with {hardware}.{reasons}"
    return Finding("variant-chosen", "note", message, "--cuda chooses another.")


def _cuda_elsewhere(question: Question, solution: Solution) -> Iterator[Finding]:
    """Such as a package that brings CUDA on Linux, and is built for the CPU everywhere else."""
    for name in (name for name in by_name(question.roots) if name in solution):
        requires = question.catalogue.metadata(solution[name].choice).requires
        if implied_toolkit(r for r in requires if "extra" not in str(r.marker)):
            message = (
                f"{solution[name].choice.release} brings CUDA only on other platforms, so this "
                f"build likely can't use the GPU."
            )
            hint = f"If its makers have an index of CUDA builds, add --variant-index {name}=URL."
            yield Finding("cpu-build", "warning", message, hint)


def _settled(question: Question) -> Answer:
    """Older releases with wheels are taken in place of compiling, and named as old."""
    answer = examine(question)
    settled = pinned(question) if answer.errors and answer.solution else None
    if not settled or not answer.solution:
        return answer
    before, roots = answer.solution, by_name(question.roots)
    if any(
        settled[1][n].version != before[n].version and not before[n].compiles
        for n in roots
        if n in before
    ):
        return answer  # going back in one package to spare another's compiling is the user's call
    result = examine(settled[0], remedies=False)
    for cause in answer.errors:
        if pin := settled[1].get(Requirement(cause.chain[-1]).name):
            message = f"{pin.choice.release} is taken, though it is not the newest: {cause.message}"
            result.findings.append(
                Finding("old-release", "warning", message, "Pin a version to refuse that.")
            )
    return result


def _names_a_toolkit(root: Requirement) -> bool:
    return any(map(toolkit_in, (root.name, *root.extras, str(root.specifier).partition("+")[2])))


def _as_named(question: Question, hardware: Hardware | None) -> Answer:
    answer = examine_with_gpu(question, hardware, asked=False)
    if not hardware and (own := toolkits_of(answer.question, answer.solution or {})):
        message = f"{series(own)} is built for a GPU, and no NVIDIA driver answers here."
        answer.findings.append(
            Finding("needs-gpu-driver", "warning", message, "Install the driver.")
        )
    return answer


def _each_alone(question: Question, hardware: Hardware | None) -> Answer:
    """For packages that share no toolkit: one process can load several."""
    findings = []
    for root in (root for root in question.roots if not _names_a_toolkit(root) and not root.url):
        alone = replace(question, roots=(root,))
        builds = list_builds(alone, siblings=False)
        if any(b.toolkit for b in builds) and (best := best_build(alone, builds, hardware)):
            finding = _choice(alone, builds, hardware, best[0])
            findings.append(replace(finding, message=f"{root.name}: {finding.message}"))
            for pin in exact(*best[1:]).roots:
                question = question.having(pin)
    answer = _as_named(question, hardware)
    answer.findings += findings
    return answer


def _select(question: Question, hardware: Hardware | None) -> Answer:
    if question.site.cuda is not None:
        return _as_named(question, hardware)
    if any(map(_names_a_toolkit, question.roots)):
        return _each_alone(question, hardware)
    builds = list_builds(question, siblings=False)
    if not any(build.toolkit for build in builds):
        answer = _settled(question)
        if hardware and answer.errors:  # another name may have the builds
            return examine_with_gpu(question, hardware, asked=True)
        if hardware and answer.solution:
            answer.findings += _cuda_elsewhere(question, answer.solution)
        return answer
    best = best_build(question, builds, hardware)
    several = hardware and question.roots[1:] and not (best and best[0])
    if several and not (answer := _each_alone(question, hardware)).errors:
        return answer
    if not best:
        answer = examine_with_gpu(question, hardware, asked=True)
        return answer if answer.errors else examine(for_toolkit(question, builds, CPU))
    answer, finding = _settled(best[1]), _choice(question, builds, hardware, best[0])
    if best[0] == CPU and (unused := toolkits_of(best[1], best[2])):
        start = finding.message.removesuffix(" The build for the CPU is taken.")
        message = f"{start} {series(unused)} brings CUDA's libraries all the same."
        finding = replace(finding, message=message)
    answer.findings.insert(0, finding)
    answer.skipped += [GPUS_UNREAD] if best[0] and hardware and hardware.capabilities else []
    return answer


def select(question: Question, hardware: Hardware | None) -> Answer:
    answer = _select(question, hardware)
    return answer if answer.errors else replace(answer, remedies=[], variants=[])
