"""`install`: the build that fits this machine, through pip or uv."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from portwright.advise.answer import Answer
from portwright.advise.handover import installer_command, installer_variables, pins_of, with_hashes
from portwright.advise.selection import select
from portwright.cuda.variants import parse_toolkit
from portwright.diagnose.interpreter import Interpreter, find_interpreter
from portwright.formats.requirements import quoted
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.process import last_lines
from portwright.model.events import Progress, Step
from portwright.model.findings import Failure, Finding, Report
from portwright.model.target import Python
from portwright.workflows.steps.access import Access, StrPath
from portwright.workflows.steps.query import find_hardware, open_question, read_wanted, site_of


def _hand_over(
    context: Context, command: Sequence[str], variables: Mapping[str, str]
) -> Finding | None:
    pipe, lines = subprocess.PIPE, []
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=subprocess.STDOUT, env=variables
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(redact(line.decode(errors="replace").rstrip()))
                context.progress(Step(lines[-1], detail=True))
        except BaseException:
            process.terminate()
            raise
    if not process.returncode:
        return None
    hint = "Its own words are above."
    if any("externally" in line.lower() for line in lines):
        hint = "Make an environment with `python3 -m venv .venv`, and give it with --python."
    excerpt = last_lines("\n".join(lines), 6)
    return Finding("install-failed", "error", "The installer failed.", hint, excerpt=excerpt)


def _accepting_sources(answer: Answer) -> Answer:
    """Where nothing but wheels is lacking, the installer is let compile."""
    if not answer.errors or any(error not in answer.of_compiling for error in answer.errors):
        return answer
    hint = "It is compiled here. `portwright why` lists the ways to do without."
    notes = [replace(error, severity="note", hint=hint) for error in answer.errors]
    others = [finding for finding in answer.findings if finding not in answer.of_compiling]
    return replace(answer, findings=[*notes, *others], remedies=[], variants=[])


def _compiling(
    context: Context, command: Sequence[str], variables: Mapping[str, str], python: Interpreter
) -> Finding | None:
    """Lend the installer a compiler, on a Windows that has none."""
    from portwright.build.windows_host import lacks_visual_studio, serve_compilers_on_windows

    if (python.platform, python.implementation) != (
        "win-amd64",
        "cpython",
    ) or not lacks_visual_studio():
        return _hand_over(context, command, variables)
    faults = []
    for dialect in ("gnu", "msvc"):
        with serve_compilers_on_windows(
            context, Python(python.version[1], python.free_threaded), dialect
        ) as (
            tools,
            compile_log,
        ):
            faults.append(_hand_over(context, command, {**variables, **tools}))
        if not faults[-1] or not compile_log.failures:
            break
    return faults[-1] and faults[0]


def _reserved_folders(answer: Answer, python: Interpreter) -> list[Path]:
    """The installer never sees an index for variants, only the files that were chosen from it."""
    index, solution = answer.question.catalogue.index, answer.solution or {}
    due = (pin for name, pin in solution.items() if python.installed.get(name) != str(pin.version))
    folders = []
    for file in (pin.choice.file for pin in due if index.reserved_for(pin.choice.release.name)):
        path = index.fetch(file)
        folders.append(path if file.link.url.startswith("file:") else path.parent)
    return folders


def _check_result(answer: Answer, python: Interpreter) -> Finding | None:
    now = find_interpreter(python.executable).installed
    for name, pin in (answer.solution or {}).items():
        got = now.get(canonicalize_name(name))
        if got and "+" in got + str(pin.version) and got.replace("_", ".") != str(pin.version):
            message = f"The installer left {name} {got}, where {pin.version} was chosen."
            return Finding("install-failed", "error", message, f"Uninstall {name}, and try again.")
    return None


def install_packages(
    *requirements: StrPath,
    files: Sequence[StrPath] = (),
    constraints: Sequence[StrPath] = (),
    python: StrPath | None = None,
    cuda: str | None = None,
    driver: str | None = None,
    gpus: Sequence[str] = (),
    pre: bool = False,
    installer: str | None = None,
    dry_run: bool = False,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Choose the builds that this machine can run, and have pip or uv install exactly those.

    The report's `details` are those of `explain_install`, with `pins` and `command`.
    """
    if installer not in (None, "pip", "uv"):
        raise Failure("bad-setting", f"{installer!r} is not an installer.", "Use pip or uv.")
    interpreter = find_interpreter(None if python is None else str(python))
    start = installer_command(installer, interpreter.executable, "pip" in interpreter.installed)
    site = replace(site_of(interpreter), cuda=parse_toolkit(cuda) if cuda else None)
    site = site if start[:3] == [interpreter.executable, "-m", "pip"] else replace(site, pip=None)
    hardware = find_hardware(site, driver, gpus, detect=True)
    wanted = read_wanted(requirements, files, constraints)
    if wanted.projects or wanted.unread:
        hint = "Install its requirements with Portwright, and then the project with pip."
        raise Failure("bad-requirement", "A folder or a repository can't be installed.", hint)
    with open_question(wanted, site, access, progress, pre=pre) as question:
        rules = replace(question.rules, installed=interpreter.installed)
        python, has_pip = quoted(interpreter.executable), "pip" in interpreter.installed
        answer = select(replace(question, rules=rules, python=python, has_pip=has_pip), hardware)
        compiles = any(pin.compiles for pin in (answer.solution or {}).values())
        answer = _accepting_sources(answer)
        report = answer.report()
        report = replace(report, skipped=(*wanted.skipped, *report.skipped))
        if answer.errors or answer.solution is None:
            return replace(report, details={**report.details, "pins": [], "command": None})
        context, pins = question.catalogue.index.context, pins_of(answer.question, answer.solution)
        config = context.network.config
        start += ["--no-index"] * (config.no_index or context.network.offline)
        shown = " ".join(quoted(redact(word)) for word in (*start, *pins))
        outcome, fault = f"It would run: {shown}", None
        if not pins:
            outcome = "No requirement applies to this machine."
        elif not dry_run:
            variables = installer_variables(config, _reserved_folders(answer, interpreter))
            context.step(shown)
            with context.cache.scratch() as scratch:
                hashed = scratch / "requirements.txt"
                if wanted.hashes:
                    hashed.write_text(with_hashes(answer.question, answer.solution, pins), "utf-8")
                command = [*start, *(["-r", str(hashed)] if wanted.hashes else pins)]
                fault = (
                    _compiling(context, command, variables, interpreter)
                    if compiles
                    else _hand_over(context, command, variables)
                )
                fault = fault or _check_result(answer, interpreter)
            done = str(report.details["outcome"]).replace("It installs", "Installed", 1)
            outcome = "It was not installed." if fault else done
    details = {"pins": list(map(redact, pins)), "command": shown, "outcome": outcome}
    findings = (*filter(None, [fault]), *report.findings)
    return replace(report, findings=findings, details={**report.details, **details})
