"""The answer to why, for someone with a GPU or a toolkit in mind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from portwright.advise.answer import Answer, examine
from portwright.advise.builds import Build, best_build, for_toolkit, list_builds
from portwright.advise.question import Question, exact
from portwright.advise.remedies import Remedy, remedy
from portwright.advise.terms import Solution, restated
from portwright.cuda.toolkits import Toolkit
from portwright.cuda.variants import CPU, Hardware, agree, describe, is_runtime, toolkit_in
from portwright.model.findings import Finding, Skipped

GPUS_UNREAD = Skipped(
    "Each wheel's own list of GPUs",
    "Wheels may drop a GPU before the toolkit does; `portwright audit` reads theirs.",
)


def toolkits_of(question: Question, solution: Solution) -> dict[str, Toolkit]:
    """The packages of a solution that are built for a GPU."""
    solver, found = question.solver(), {}
    for name, pin in solution.items():
        named = next(filter(None, map(toolkit_in, pin.extras)), None)
        toolkit = solver.toolkit_of(pin.choice, pin.extras) or named
        # The CUDA libraries that a package brings along are not builds in their own right.
        if toolkit and not (pin.chain and (toolkit_in(name) or is_runtime(name))):
            found[name] = toolkit
    return found


def _rows(
    builds: Sequence[Build], wanted: Toolkit | None, hardware: Hardware | None
) -> Iterator[dict[str, object]]:
    fitting = [build for build in builds if wanted is None or agree(build.toolkit, wanted)]
    for build in fitting or builds:
        obstacle = hardware.obstacle(build.toolkit) if hardware else None
        yield {
            "package": str(restated(build.requirement, "")),
            "built_for": describe(build.toolkit),
            "versions": list(map(str, build.versions)),
            "runs": not obstacle if hardware else None,
            "reason": obstacle and obstacle[1],
        }


def _cannot_run(answer: Answer, hardware: Hardware) -> Iterator[Finding]:
    solution = answer.solution or {}
    for name, toolkit in toolkits_of(answer.question, solution).items():
        if obstacle := hardware.obstacle(toolkit):
            code, words = obstacle
            release = solution[name].choice.release
            message = f"That gets {release}, built for {describe(toolkit)}, which {words}."
            hint = "Use another build" + (", or update the driver." if "driver" in code else ".")
            yield Finding(code, "error", message, hint)


def _best(
    question: Question, builds: Sequence[Build], hardware: Hardware, *, cpu: bool
) -> Remedy | None:
    best = best_build(replace(question, site=replace(question.site, cuda=None)), builds, hardware)
    if not best or (best[0] == CPU and not cpu):
        return None
    return remedy(f"Use the build for {describe(best[0])}", exact(*best[1:]))


def examine_with_gpu(question: Question, hardware: Hardware | None, *, asked: bool) -> Answer:
    """`asked` is for when the user gave the toolkit or the hardware, and it wasn't just found."""
    wanted = question.site.cuda
    builds = list_builds(question, siblings=asked) if asked or hardware or wanted else []
    answer = examine(question if wanted is None else for_toolkit(question, builds, wanted))
    answer.variants = list(_rows(builds, wanted, hardware))
    faults = list(_cannot_run(answer, hardware))[:1] if hardware else []
    answer.findings[:0] = faults
    first = None
    if hardware and (
        faults or (wanted is None and not toolkits_of(question, answer.solution or {}))
    ):
        first = (
            _best(question, builds, hardware, cpu=bool(faults))
            if any(b.toolkit for b in builds)
            else None
        )
        answer.remedies = [] if faults else answer.remedies
    elif wanted is not None and builds and not answer.errors:
        # pip has no --cuda, so even what installs needs a command that selects it.
        first = remedy(f"To get the build for {describe(wanted)}", answer.question)
    answer.remedies[:0] = filter(None, [first])
    if wanted and builds and answer.solution and not toolkits_of(answer.question, answer.solution):
        message = f"No build listed is for {describe(wanted)}, so only the CPU would be used."
        answer.findings.insert(
            0,
            Finding(
                "no-cuda-build",
                "error",
                message,
                "Choose another --cuda, or an older release, whose extras may differ.",
            ),
        )
        answer.remedies = []
    if (asked or wanted) and not builds and not answer.errors:
        message = "No build for CUDA shows in these packages' versions, names, extras or needs."
        hint = "Leave out --cuda, or name their makers' index of builds with --variant-index."
        answer.findings.append(
            Finding("no-cuda-build", "note" if asked else "error", message, hint)
        )
    if hardware and hardware.capabilities and any(build.toolkit for build in builds):
        answer.skipped.append(GPUS_UNREAD)
    return answer
