"""Starting a program, and explaining how it went."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.cuda.toolkits import cuda_library
from portwright.diagnose.child import Ending, start
from portwright.diagnose.crashes import explain_crash
from portwright.diagnose.machine import wine_version
from portwright.diagnose.process import Process
from portwright.formats.binary import Binary, Need
from portwright.host.process import last_lines
from portwright.loader.faults import missing
from portwright.loader.files import File, OnDisk
from portwright.loader.graph import Link
from portwright.model.findings import Finding, Report

_DELAY_LOAD_FAILED = (0xC06D007E, 0xC06D007F)


def _refused(file: File, binary: Binary, error: OSError) -> Finding:
    if binary.interpreter and not Path(binary.interpreter).exists():
        name = Path(binary.interpreter).name
        finding = missing(name, file.name, file.path, windows=False, here=True)
        message = f"{file.name} is for {binary.machine}, and its loader {name} is not here."
        return replace(finding, message=message)
    if isinstance(error, PermissionError):
        hint = "Make it executable with `chmod +x`, on a disk that isn't mounted noexec."
        return Finding("cannot-start", "error", f"{file.name} may not be started.", hint, file.path)
    message = f"{file.name} is for {binary.machine}, and this machine refused it: {error.strerror}."
    return Finding(
        "wrong-architecture", "error", message, "Use the build for this machine.", file.path
    )


def _by_name(process: Process, file: File, binary: Binary) -> Iterator[Finding]:
    """The usual cause when a program ends at once, and without a word."""
    loader = process.loader(binary)
    for user in process.files(file.path):
        for name in sorted(user.binary.names_in_text if user.binary else ()):
            if cuda_library(name) and loader.locate(Link((file, user), Need(name))).missing:
                found = missing(
                    name, user.name, user.path, windows=binary.format == "PE", here=True
                )
                yield replace(
                    found,
                    severity="warning",
                    message=found.message.replace(" needs ", " may load ", 1),
                )


def _explain(process: Process, file: File, binary: Binary, ending: Ending) -> list[Finding]:
    faults = process.faults(file.path)
    if ending.code in _DELAY_LOAD_FAILED:
        faults = [replace(fault, severity="error") for fault in faults]
    if not ending.code:
        # Linux binds functions late, and Wine lets a missing one pass, where Windows would not.
        strict = wine_version() is not None
        return [
            f if strict and f.code != "missing-dll" else replace(f, severity="warning")
            for f in faults
        ]
    if any(fault.severity == "error" for fault in faults):
        return faults
    faults += _by_name(process, file, binary)
    if ending.crashed:
        return [
            *explain_crash(file.name, ending, process.files(file.path), "program-crashed"),
            *faults,
        ]
    message = f"{file.name} loads, and then ends with {ending}."
    hint = "If it needs arguments, give them after --."
    excerpt = last_lines(ending.output, 4) or None
    return [
        Finding("command-failed", "warning", message, hint, file.path, excerpt=excerpt),
        *faults,
    ]


def diagnose_program(path: Path, arguments: Sequence[str], seconds: float) -> Report:
    process = Process(str(path), disk=OnDisk(contents=True))
    file = process.read(str(path))
    assert file and file.binary
    try:
        ending = start([str(path), *arguments], seconds)
    except OSError as error:
        details = {"outcome": f"{file.name} does not start.", "exit_code": None}
        return Report((_refused(file, file.binary, error),), details=details)
    outcome = f"{file.name} ended with {ending}."
    if ending.code is None:
        outcome = f"{file.name} starts. It was stopped after {seconds:g} seconds."
    findings = tuple(_explain(process, file, file.binary, ending))
    return Report(findings, details={"outcome": outcome, "exit_code": ending.code})
