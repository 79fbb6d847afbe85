"""Starting a program, and explaining the result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.cuda.toolkits import cuda_library
from portwright.diagnose.child import ChildResult, run_child
from portwright.diagnose.crashes import explain_crash
from portwright.diagnose.machine import wine_version
from portwright.diagnose.openmp import ABORT_MESSAGE, explain_abort
from portwright.diagnose.process_model import SIGN_AGAIN, ProcessModel
from portwright.formats.binary import Binary, NeededLibrary
from portwright.host.process import last_lines
from portwright.loader.files import BinaryFile, DiskFiles
from portwright.loader.findings import missing_library
from portwright.loader.graph import LoadEdge
from portwright.loader.macos_findings import signature_findings
from portwright.model.findings import Finding, Report

_DELAY_LOAD_FAILED = (0xC06D007E, 0xC06D007F)


def _start_failure(file: BinaryFile, binary: Binary, error: OSError) -> Finding:
    """Explain why the system would not start a program."""
    if binary.interpreter and not Path(binary.interpreter).exists():
        name = Path(binary.interpreter).name
        finding = missing_library(name, file.name, file.path, windows=False, on_this_machine=True)
        message = f"{file.name} is for {binary.machine}, and its loader {name} is missing."
        return replace(finding, message=message)
    for refusal in signature_findings([file], SIGN_AGAIN):
        if refusal.severity == "error":
            return refusal
    if isinstance(error, PermissionError):
        hint = "Make it executable with `chmod +x`, on a disk that isn't mounted noexec."
        return Finding("cannot-start", "error", f"{file.name} is not executable.", hint, file.path)
    message = (
        f"{file.name} is for {binary.machine}, and this machine can't run it: {error.strerror}."
    )
    return Finding(
        "wrong-architecture", "error", message, "Use the build for this machine.", file.path
    )


def _missing_cuda_libraries(
    process: ProcessModel, file: BinaryFile, binary: Binary
) -> Iterator[Finding]:
    """Warn of missing CUDA libraries that strings name: the usual cause of a silent exit."""
    loader = process.loader(binary)
    for user in process.files(file.path):
        for name in sorted(user.binary.names_in_strings if user.binary else ()):
            edge = LoadEdge((file, user), NeededLibrary(name))
            if cuda_library(name) and loader.locate(edge).missing:
                finding = missing_library(
                    name,
                    user.name,
                    user.path,
                    windows=file.is_pe,
                    on_this_machine=True,
                    linked=False,
                )
                yield replace(finding, severity="warning")


def _explain(
    process: ProcessModel, file: BinaryFile, binary: Binary, result: ChildResult
) -> list[Finding]:
    """Return the findings for a program that was started."""
    if result.code and ABORT_MESSAGE in result.output:
        return [explain_abort(file.name, process, (each.path for each in process.files(file.path)))]
    faults = process.faults(file.path)
    if result.code in _DELAY_LOAD_FAILED:
        faults = [replace(fault, severity="error") for fault in faults]
    if not result.code:
        # Linux binds functions late, and Wine lets a missing one pass, where Windows would not.
        strict = wine_version() is not None
        return [
            f if strict and f.code != "missing-dll" else replace(f, severity="warning")
            for f in faults
        ]
    if any(fault.severity == "error" for fault in faults):
        return faults
    faults += _missing_cuda_libraries(process, file, binary)
    if result.crashed:
        return [
            *explain_crash(file.name, result, process.files(file.path), "program-crashed"),
            *faults,
        ]
    message = f"{file.name} loads, and then ends with {result}."
    hint = "If it needs arguments, pass them after --."
    excerpt = last_lines(result.output, 4) or None
    return [
        Finding("command-failed", "warning", message, hint, file.path, excerpt=excerpt),
        *faults,
    ]


def diagnose_program(path: Path, arguments: Sequence[str], seconds: float) -> Report:
    """Run a program for at most `seconds`, and explain any failure."""
    process = ProcessModel(str(path), disk=DiskFiles(contents=True))
    file = process.read(str(path))
    assert file
    if file.is_mach_o and not file.for_mac(process.machine) and (intel := file.for_mac("x86_64")):
        # Rosetta runs a program that has only Intel's code.
        process, file = replace(process, machine="x86_64"), intel
    assert file.binary
    try:
        result = run_child([str(path), *arguments], seconds)
    except OSError as error:
        details = {"outcome": f"{file.name} does not start.", "exit_code": None}
        return Report((_start_failure(file, file.binary, error),), details=details)
    outcome = f"{file.name} ended with {result}."
    if result.code is None:
        outcome = f"{file.name} starts. It was stopped after {seconds:g} seconds."
    findings = tuple(_explain(process, file, file.binary, result))
    return Report(findings, details={"outcome": outcome, "exit_code": result.code})
