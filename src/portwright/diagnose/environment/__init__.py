"""Examine what an interpreter has installed, without importing any of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from portwright.cuda.detect import detect_nvidia
from portwright.diagnose.attempt import AttemptEvent, ImportAttempt
from portwright.diagnose.environment.extensions import extension_problems
from portwright.diagnose.environment.files import missing_files, overlaps
from portwright.diagnose.environment.frameworks import FrameworkSymbols
from portwright.diagnose.environment.gpu_builds import gpu_problems, mixed_builds
from portwright.diagnose.environment.pins import broken_pins
from portwright.diagnose.environment.problems import InstalledSet, fixing_commands
from portwright.diagnose.interpreter import UNDER_ROSETTA, Interpreter
from portwright.model.findings import Finding, Report, Skipped, has_errors


def diagnose_environment(python: Interpreter) -> Report:
    """Report what is broken among all the installed distributions, and the commands to fix it."""
    installed = InstalledSet(python)
    names = list(installed.distributions)
    problems = [
        *broken_pins(installed, names),
        *overlaps(installed, names),
        *missing_files(installed, names),
        *mixed_builds(installed, names),
        *gpu_problems(installed, names, detect_nvidia),
        *extension_problems(installed),
    ]
    findings = [UNDER_ROSETTA] if python.translated else []
    found = dict.fromkeys(problem.finding for problem in problems)
    findings += sorted(found, key=lambda finding: finding.severity != "error")
    count = f"{len(names)} distribution{'' if len(names) == 1 else 's'}"
    outcome = f"{count} of {python} ({python.executable}) examined, and none imported."
    if not has_errors(findings):
        outcome += " No error was found."
    remedies = []
    if commands := fixing_commands(installed, problems):
        change = "To fix what commands can"
        remedies.append({"change": change, "commands": commands, "installs": {}, "verified": False})
    skipped = []
    if python.macos:
        skipped.append(Skipped("The system's own libraries", "macOS has no files of them to read."))
    details = {"outcome": outcome, "remedies": remedies}
    return Report(tuple(findings), skipped=tuple(skipped), details=details)


def _with_framework(installed: InstalledSet, attempt: ImportAttempt, finding: Finding) -> Finding:
    """Say whose a missing symbol or library is, if it is PyTorch's. The code stays."""
    if finding.code not in ("missing-symbol", "missing-library", "missing-dll") or not finding.path:
        return finding
    process = attempt.process({})
    file = process.read(finding.path)
    mismatch = FrameworkSymbols(installed, process).explain(file) if file else None
    return replace(finding, message=mismatch.message, hint=mismatch.hint) if mismatch else finding


def around_import(attempt: ImportAttempt, findings: Sequence[Finding]) -> list[Finding]:
    """Add, as warnings, what is wrong with the installation of the packages in an import."""
    ending: AttemptEvent = next(iter((*attempt.of("done"), *attempt.of("raised"))), {})
    installed = InstalledSet(attempt.python)
    absent = (ending.get("absent") or "").partition(".")[0]
    involved = installed.providers(
        [attempt.name.partition(".")[0], absent, *ending.get("packages", ())]
    )
    imported = installed.providers(ending.get("imported", ()))
    problems = [
        *overlaps(installed, [*involved, *imported]),
        *mixed_builds(installed, [*involved, *imported]),
        *gpu_problems(installed, [*involved, *imported], detect_nvidia),
    ]
    pins = list(broken_pins(installed, involved))
    # A requirement that is not installed at all has been reported as a missing module.
    problems += (each for each in pins if not (absent and each.is_absence))
    if has_errors(findings):
        problems += missing_files(installed, involved)
    findings = [_with_framework(installed, attempt, finding) for finding in findings]
    added = [replace(problem.finding, severity="warning") for problem in problems]
    if attempt.python.translated and has_errors(findings):
        added.append(UNDER_ROSETTA)
    if any(each.code == "missing-files" for each in added):
        hint = "Its package is incomplete; see below."
        findings = [
            replace(f, hint=hint) if f.code == "missing-module" and absent else f for f in findings
        ]
    return [*findings, *added]
