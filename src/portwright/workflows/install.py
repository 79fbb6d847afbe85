"""`install`: choose the builds that fit this machine, and install them with pip or uv."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.advise.advice import Advice
from portwright.advise.install_choice import accept_compiling, select
from portwright.advise.installer import (
    exact_pins,
    find_installer,
    hashed_requirements,
    installer_variables,
)
from portwright.cuda.variants import parse_toolkit
from portwright.diagnose.interpreter import Interpreter, find_interpreter
from portwright.formats.requirements import quote_argument
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.process import last_lines
from portwright.model.events import Progress, Step
from portwright.model.findings import Failure, Finding, Report
from portwright.model.target import Python
from portwright.workflows.shared.context import Access, StrPath
from portwright.workflows.shared.install_request import (
    find_hardware,
    machine_of,
    open_request,
    read_requirements,
)

_EXCERPT_LINES = 6


def _run_installer(
    context: Context, command: Sequence[str], variables: Mapping[str, str]
) -> Finding | None:
    """Run pip or uv, passing its output on as progress. Return the error if it fails."""
    lines = []
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=variables,
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(redact(line.decode(errors="replace").rstrip()))
                context.progress(Step(lines[-1], detail=True))
        except BaseException:
            process.terminate()
            raise
    if process.returncode == 0:
        return None
    output = "\n".join(lines)
    hint = "See its output above."
    if "externally" in output.lower():  # PEP 668, which pip and uv word differently
        hint = "Create a virtual environment with `python3 -m venv .venv`, and give it as --python."
    excerpt = last_lines(output, _EXCERPT_LINES)
    return Finding("install-failed", "error", "The installer failed.", hint, excerpt=excerpt)


def _run_installer_with_compiler(
    context: Context, command: Sequence[str], variables: Mapping[str, str], python: Interpreter
) -> Finding | None:
    """Run the installer, giving it Portwright's compiler on Windows without Visual Studio."""
    from portwright.build.windows_host import lacks_visual_studio, serve_compilers_on_windows

    is_supported = python.platform == "win-amd64" and python.implementation == "cpython"
    if not is_supported or not lacks_visual_studio():
        return _run_installer(context, command, variables)
    abi = Python(python.version[1], python.free_threaded)
    first_error = None
    # Code that fails to compile in one dialect may compile in the other.
    for dialect in ("gnu", "msvc"):
        with serve_compilers_on_windows(context, abi, dialect) as (compiler_variables, compile_log):
            error = _run_installer(context, command, {**variables, **compiler_variables})
        if not error:
            return None
        first_error = first_error or error
        if not compile_log.failures:
            break
    return first_error


def _fetch_from_dedicated_indexes(advice: Advice, python: Interpreter) -> list[Path]:
    """Download what was chosen from variant and locked indexes, and return it as find-links.

    The installer never sees those indexes, since it would take other packages from them too.
    """
    index = advice.request.catalogue.index
    locations = []
    for name, pin in advice.solution.items():
        is_installed = python.installed.get(name) == str(pin.version)
        if not is_installed and index.dedicated_locations(name):
            path = index.fetch(pin.candidate.file)
            # A local file may have neighbours, but a download has a cache folder to itself.
            is_local = pin.candidate.file.link.url.startswith("file:")
            locations.append(path if is_local else path.parent)
    return locations


def _check_variants(advice: Advice, python: Interpreter) -> Finding | None:
    """Report a package whose old variant the installer kept, taking it to satisfy the pin."""
    installed = find_interpreter(python.executable).installed
    for name, pin in advice.solution.items():
        actual = installed.get(name)
        if not actual or not (pin.version.local or "+" in actual):
            continue
        # Some tools write the dots of a local version as underscores.
        if actual.replace("_", ".") != str(pin.version):
            message = f"The installer left {name} {actual}, though {pin.version} was chosen."
            return Finding("install-failed", "error", message, f"Uninstall {name}, and try again.")
    return None


def _install(
    advice: Advice, installer: Sequence[str], pins: Sequence[str], python: Interpreter
) -> Finding | None:
    """Install a solution and check the result. Return the error, if there is one."""
    request = advice.request
    context = request.catalogue.index.context
    find_links = _fetch_from_dedicated_indexes(advice, python)
    variables = installer_variables(context.network.config, find_links)
    context.step(_display([*installer, *pins]))
    with context.cache.scratch() as scratch:
        command = [*installer, *pins]
        if request.options.hashes:  # only a requirements file can carry them
            file = scratch / "requirements.txt"
            file.write_text(hashed_requirements(request, advice.solution), "utf-8")
            command = [*installer, "-r", str(file)]
        if advice.needs_compiler:
            error = _run_installer_with_compiler(context, command, variables, python)
        else:
            error = _run_installer(context, command, variables)
    return error or _check_variants(advice, python)


def _display(command: Sequence[str]) -> str:
    return " ".join(quote_argument(redact(argument)) for argument in command)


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
    has_pip = "pip" in interpreter.installed
    program = find_installer(installer, interpreter.executable, has_pip=has_pip)
    machine = replace(machine_of(interpreter), cuda=parse_toolkit(cuda) if cuda else None)
    if not program.is_environments_pip:
        machine = replace(machine, pip=None)
    hardware = find_hardware(machine, driver, gpus, detect=True)
    wanted = read_requirements(requirements, files, constraints)
    if wanted.projects or wanted.unread:
        hint = "Install its requirements with Portwright, and then the project with pip."
        raise Failure("bad-requirement", "A folder or a repository can't be installed.", hint)

    with open_request(wanted, machine, access, progress, pre=pre) as request:
        request = replace(
            request,
            options=replace(request.options, installed=interpreter.installed),
            python_command=quote_argument(interpreter.executable),
            has_pip=has_pip,
        )
        advice = accept_compiling(select(request, hardware))
        report = advice.report()
        report = replace(report, skipped=(*wanted.skipped, *report.skipped))
        if advice.errors:
            return replace(report, details={**report.details, "pins": [], "command": None})

        pins = exact_pins(advice.request, advice.solution)
        arguments = list(program.arguments)
        network = request.catalogue.index.context.network
        if network.config.no_index or network.offline:
            arguments.append("--no-index")
        command = _display([*arguments, *pins])
        if not pins:
            outcome = "No requirement applies to this machine."
        elif dry_run:
            outcome = f"It would run: {command}"
        elif error := _install(advice, arguments, pins, interpreter):
            report = replace(report, findings=(error, *report.findings))
            outcome = "It was not installed."
        else:
            outcome = f"Installed for {advice.describe_solution()}."
    details = {"pins": list(map(redact, pins)), "command": command, "outcome": outcome}
    return replace(report, details={**report.details, **details})
