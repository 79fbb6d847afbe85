"""`why`: explain why an installation fails, and what would work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from portwright.advise.catalogue import Release
from portwright.advise.gpu_advice import advise_with_gpu
from portwright.advise.installer_output import InstallerLog, read_log
from portwright.advise.machine import LATEST_PATCH, Machine
from portwright.advise.request import InstallRequest, solve_if_no_compiling
from portwright.advise.wheel_mismatch import unsupported_python, why_no_wheel
from portwright.cuda.variants import parse_toolkit
from portwright.index.pages import IndexFile, IndexLink, allows_python, parse_link
from portwright.model.events import Progress
from portwright.model.findings import Failure, Finding, Report, Skipped
from portwright.model.platform import Platform
from portwright.model.target import Python
from portwright.model.wording import join_words
from portwright.workflows.shared.context import Access, StrPath
from portwright.workflows.shared.install_request import (
    find_hardware,
    find_target,
    open_request,
    read_requirements,
)

# The Pythons that a log may have come from, if it resolves for the one that was assumed.
_LIKELY_MINORS = range(8, 16)


def _explain_unsupported(wheels: Sequence[IndexFile], machine: Machine) -> Iterator[Finding]:
    for wheel in wheels:
        if problem := why_no_wheel([Release(wheel.name, wheel.version, (wheel,))], machine):
            message = f"{wheel.filename} is not for {machine}: the file {problem.reason}."
            hint = "Give pip the project's name, and let it choose the file."
            yield Finding(problem.code, "error", message, hint)


def _assumptions(machine: Machine, target: str | None, python: StrPath | None) -> list[Skipped]:
    """Say what was assumed, if neither the options nor the log gave it."""
    missing = [name for name, value in (("--target", target), ("--python", python)) if not value]
    if not missing:
        return []
    reason = f"{machine} was assumed. Give {' and '.join(missing)} if that is wrong."
    return [Skipped("Identifying the machine from the log", reason)]


def _unexplained_failure(logged: InstallerLog, request: InstallRequest) -> Finding:
    """Report a log that shows a failure although its request resolves."""
    if logged.failed_builds:
        message = f"The log shows that the build of {join_words(logged.failed_builds)} failed."
        hint = "The cause is in the build's own output, above that line."
        return Finding("build-failed", "error", message, hint)
    machine = replace(request.machine, pip=None)
    similar = [replace(machine, python=Python(m), patch=LATEST_PATCH) for m in _LIKELY_MINORS]
    if machine.platform.arch == "win_amd64":
        # A log from a 32-bit Python often looks the same.
        similar.append(replace(machine, platform=Platform.parse("win32")))
    failing = [str(m) for m in similar if not solve_if_no_compiling(replace(request, machine=m))]
    message = f"The log shows a failure, but for {request.machine} there is none today."
    if failing:
        message += f" It would fail for {'; '.join(failing)}."
    hint = "Give the machine's own --python, --target and --pip."
    return Finding("log-unexplained", "warning", message, hint)


def explain_install(
    *requirements: StrPath,
    files: Sequence[StrPath] = (),
    constraints: Sequence[StrPath] = (),
    log: str | None = None,
    target: str | None = None,
    python: StrPath | None = None,
    pip: str | None = None,
    cuda: str | None = None,
    driver: str | None = None,
    gpus: Sequence[str] = (),
    pre: bool = False,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Say whether requirements install on a machine, why not, and what would work.

    `log` is the text that pip or uv printed. Nothing is built or run. The report's `details` have
    `target`, `remedies`, `packages`, `variants` and `outcome`.
    """
    has_log = log is not None
    logged = InstallerLog() if log is None else read_log(log)
    target = target or logged.platform
    python = python or logged.python
    machine, python_command, has_pip = find_target(target, python, pip or logged.pip)
    if cuda:
        machine = replace(machine, cuda=parse_toolkit(cuda))
    hardware = find_hardware(machine, driver, gpus, detect=not target and not has_log)

    wheels = list(filter(None, (parse_link(IndexLink(name)) for name in logged.unsupported_wheels)))
    # These need no index, so they come first, and are reported even if it can't be reached.
    local_findings = [*logged.findings, *_explain_unsupported(wheels, machine)]
    if has_log and not (requirements or files):
        # The index may have another wheel of the release that was rejected.
        same_releases = [f"{wheel.name}=={wheel.version.public}" for wheel in wheels]
        requirements = (*logged.requirements, *same_releases)
        if not requirements and local_findings:
            return Report(tuple(local_findings))
        if not requirements:
            hint = "Paste everything that pip or uv printed, or name the requirement as well."
            raise Failure("bad-requirement", "The log names no package that failed.", hint)
    wanted = read_requirements(requirements, files, constraints)
    if not allows_python(wanted.requires_python, machine.python_version):
        problem = unsupported_python(machine, wanted.requires_python or "")
        message = f"The project {problem.reason}."
        local_findings.append(Finding(problem.code, "error", message, problem.hint))

    try:
        with open_request(wanted, machine, access, progress, pre=pre or logged.pre) as request:
            request = replace(request, python_command=python_command, has_pip=has_pip)
            advice = advise_with_gpu(request, hardware, explicit=bool(cuda or driver or gpus))
            if logged.failed and not (local_findings or advice.errors):
                advice.findings.insert(0, _unexplained_failure(logged, request))
            report = advice.report()
    except Failure as failure:
        if not local_findings:
            raise
        not_checked = Skipped("Checking the index", failure.finding.message)
        return Report(tuple(local_findings), skipped=(not_checked,))

    assumptions = _assumptions(machine, target, python) if has_log else []
    skipped = (*assumptions, *logged.skipped, *wanted.skipped, *report.skipped)
    details = dict(report.details)
    if (local_findings or has_log) and not advice.errors:
        solution = advice.describe_solution()
        details["outcome"] = f"Judging by the index alone, it installs for {solution}."
    return Report((*local_findings, *report.findings), skipped=skipped, details=details)
