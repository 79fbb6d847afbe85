"""`doctor`: explain why a module, a library or a program fails on this machine."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.diagnose.environment import diagnose_environment
from portwright.diagnose.imports import diagnose_import
from portwright.diagnose.interpreter import Interpreter, find_interpreter
from portwright.diagnose.machine import machine_facts
from portwright.diagnose.process_model import NATIVE_FORMAT
from portwright.diagnose.programs import diagnose_program
from portwright.diagnose.python_errors import declared_requirement
from portwright.ecosystem.removals import find_removal
from portwright.ecosystem.well_known import project_of_import
from portwright.formats.requirements import quote_argument
from portwright.host.os_errors import file_errors
from portwright.host.settings import SettingsStack
from portwright.loader.files import DiskFiles
from portwright.loader.findings import damaged_binary
from portwright.model.findings import Failure, Report, Skipped, no_such
from portwright.workflows.audit import audit_files
from portwright.workflows.explain import error_number, explain_code
from portwright.workflows.shared.context import Access, StrPath

IMPORT_SECONDS = 300
PROGRAM_SECONDS = 5
_FILE_NAME = re.compile(r"\.(exe|dll|pyd|dylib|whl|so(\.\d+)*)$", re.IGNORECASE)


def _diagnose_file(
    path: Path, arguments: Sequence[str], python: str | None, timeout: float | None
) -> Report:
    """Try a program or a library, or audit it if it is for another system."""
    file = DiskFiles().find(path.absolute().as_posix(), any_case=False)
    if not file:
        raise no_such("file", path)
    if not file.binary:
        if file.damage or re.search(r"(?i)\.(exe|dll|pyd|dylib|so)$", path.name):
            return Report((damaged_binary(file, "Download it again."),))
        hint = "Pass a module's name, a library or a program. `portwright audit` takes packages."
        raise Failure("unknown-file", f"{path.name} is not a program or a library.", hint)
    if file.binary.format != NATIVE_FORMAT:
        audit = audit_files(path)
        reason = "It is for another system, so it was audited as for a clean machine of that kind."
        return replace(audit, skipped=(Skipped(f"Trying {path.name}", reason), *audit.skipped))
    if file.binary.is_program:
        return diagnose_program(path.resolve(), arguments, timeout or PROGRAM_SECONDS)
    interpreter = find_interpreter(python)
    return diagnose_import("library", str(path.absolute()), interpreter, timeout or IMPORT_SECONDS)


def _with_availability(report: Report, python: Interpreter, access: Access | None) -> Report:
    """Add whether a package that is not installed at all could be installed."""
    module = str(report.details.get("missing_module") or ".")
    finding = next((f for f in report.findings if f.code == "missing-module"), None)
    if "." in module or not finding or module in sys.stdlib_module_names or find_removal(module):
        return report
    from portwright.workflows.why import explain_install  # slow to import

    declared = declared_requirement(finding.path, module) or project_of_import(module)
    try:
        answer = explain_install(declared or module, python=python.executable, access=access)
    except Failure as failure:
        skipped = Skipped(f"Whether {module} can be installed", failure.finding.message)
        return replace(report, skipped=(*report.skipped, skipped))
    if not declared and any(f.code == "unknown-package" for f in answer.findings):
        return report  # modules are often named unlike their packages
    if not answer.exit_code:
        start = "{} -m pip install" if "pip" in python.installed else "uv pip install --python {}"
        installer = start.format(quote_argument(python.executable))
        command = f"{installer} {quote_argument(declared or module)}"
        caution = "" if declared else ", if the package of that name provides this module"
        finding = replace(finding, hint=f"Install it with `{command}`{caution}.")
    details = {**report.details, "remedies": answer.details["remedies"]}
    return Report((finding, *answer.findings), (), answer.skipped, details)


def diagnose_load(
    subject: StrPath | None = None,
    arguments: Sequence[str] = (),
    *,
    python: StrPath | None = None,
    all_installed: bool = False,
    settings: Mapping[str, object] | None = None,
    access: Access | None = None,
) -> Report:
    """Import a module, load a library or start a program in a child process, and explain a failure.

    With no subject, the report's `details` have this machine's facts, as `machine`. With
    `all_installed`, every installed distribution is examined, and none is imported.
    """
    chosen = str(python) if python else None
    timeout = SettingsStack(settings, None).resolve().timeout
    if all_installed:
        if subject is not None:
            raise Failure(
                "usage",
                f"--all examines everything, so it can't be given with {subject}.",
                "Give one or the other.",
            )
        return diagnose_environment(find_interpreter(chosen))
    if subject is None:
        return Report(details={"machine": machine_facts(find_interpreter(chosen))})
    text = str(subject)
    if error_number(text) is not None and not Path(text).is_file():
        return explain_code(text)
    is_name = all(map(str.isidentifier, text.split("."))) and not _FILE_NAME.search(text)
    with file_errors(Path(text)):
        if is_name and not Path(text).is_file() and isinstance(subject, str):
            interpreter = find_interpreter(chosen)
            report = diagnose_import("module", text, interpreter, timeout or IMPORT_SECONDS)
            return _with_availability(report, interpreter, access)
        path = Path(text if Path(text).exists() else shutil.which(text) or text)
        if not path.exists() and re.fullmatch(r"[\w-]+", text):
            hint = f"Pass the name that you import, such as {text.replace('-', '_')}, or a file."
            raise Failure("missing-file", f"{text} is neither a module's name nor a file.", hint)
        return _diagnose_file(path, arguments, chosen, timeout)
