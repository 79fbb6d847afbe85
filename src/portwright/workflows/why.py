"""`why`: the cause of an install's failure, and what would work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from portwright.advise.catalogue import Release
from portwright.advise.gpu_answer import examine_with_gpu
from portwright.advise.logs import Reading, read_log
from portwright.advise.question import Question, clean
from portwright.advise.site import Machine
from portwright.advise.wheel_causes import requires_python, why_no_wheel
from portwright.cuda.variants import parse_toolkit
from portwright.index.pages import IndexLink, allows_python, file_of
from portwright.model.events import Progress
from portwright.model.findings import Failure, Finding, Report, Skipped
from portwright.model.platform import Platform
from portwright.model.target import Python
from portwright.model.wording import series
from portwright.workflows.steps.access import Access, StrPath
from portwright.workflows.steps.query import find_hardware, find_site, open_question, read_wanted

_OTHER_PYTHONS = range(8, 16)


def _refused_wheels(reading: Reading, site: Machine) -> Iterator[Finding]:
    """Its project's release of the same version is then looked at too."""
    for file in filter(None, (file_of(IndexLink(name)) for name in reading.wheels)):
        reading.requirements.append(f"{file.name}=={file.version.public}")
        if cause := why_no_wheel([Release(file.name, file.version, (file,))], site):
            message = f"{file.filename} is not for {site}: the file {cause.words}."
            yield Finding(
                cause.code, "error", message, "Let pip choose the file, by the name alone."
            )


def _assumptions(
    reading: Reading, site: Machine, target: str | None, python: StrPath | None
) -> Iterator[Skipped]:
    unknown = {
        "--target": not (target or reading.platform),
        "--python": not (python or reading.python),
    }
    if options := [option for option, lacking in unknown.items() if lacking]:
        reason = f"{site} was taken. Give {' and '.join(options)} if that is wrong."
        yield Skipped("Telling the machine from the log", reason)


def _unexplained(reading: Reading, question: Question) -> Iterator[Finding]:
    """The log shows a failure, and yet the request resolves."""
    if reading.unbuilt:
        message = f"The log shows that the build of {series(reading.unbuilt)} failed."
        hint = "The cause is in the build's own output, above that line."
        yield Finding("build-failed", "error", message, hint)
        return
    site = replace(question.site, pip=None)
    others = [replace(site, python=Python(minor), patch=99) for minor in _OTHER_PYTHONS]
    others += [replace(site, platform=Platform.parse("win32"))] * (
        site.platform.arch == "win_amd64"
    )
    failing = (str(other) for other in others if not clean(replace(question, site=other)))
    where = "; ".join(failing)
    message = f"The log shows a failure, but for {question.site} there is none today."
    message += f" It would fail for {where}." * bool(where)
    hint = "Give the machine's own --python, --target and --pip."
    yield Finding("log-unexplained", "warning", message, hint)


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
    reading = read_log(log) if log is not None else Reading()
    site, command, has_pip = find_site(
        target or reading.platform, python or reading.python, pip or reading.pip
    )
    site = replace(site, cuda=parse_toolkit(cuda)) if cuda else site
    hardware = find_hardware(site, driver, gpus, detect=not target and log is None)
    first = (*reading.findings, *_refused_wheels(reading, site))
    if log is not None and not (requirements or files or reading.requirements):
        if first:
            return Report(first)
        hint = "Paste all that pip or uv printed, or name the requirement as well."
        raise Failure("bad-requirement", "The log names no package that failed.", hint)
    wanted = read_wanted(
        requirements or (reading.requirements if not files else ()), files, constraints
    )
    if not allows_python(wanted.requires_python, site.version):
        cause = requires_python(site, wanted.requires_python or "")
        first = (*first, Finding(cause.code, "error", f"The project {cause.words}.", cause.hint))
    try:
        with open_question(wanted, site, access, progress, pre=pre or reading.pre) as question:
            question = replace(question, python=command, has_pip=has_pip)
            answer = examine_with_gpu(question, hardware, asked=bool(cuda or driver or gpus))
            if reading.failed and not (first or answer.errors):
                answer.findings[:0] = _unexplained(reading, question)
            report = answer.report()
    except Failure as failure:
        if not first:
            raise
        return Report(first, skipped=(Skipped("Looking at the index", failure.finding.message),))
    assumed = _assumptions(reading, site, target, python) if log is not None else ()
    skipped = (*assumed, *reading.skipped, *wanted.skipped, *report.skipped)
    details = dict(report.details)
    if (first or log is not None) and not report.exit_code:
        details["outcome"] = f"As far as the index goes, i{str(details['outcome'])[1:]}"
    return Report((*first, *report.findings), (), skipped, details)
