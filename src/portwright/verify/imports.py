"""Import an installed wheel on its target, and explain each import that fails."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from portwright.ecosystem.frameworks import TORCH_LIBRARY
from portwright.formats.wheel import Wheel
from portwright.host.log import Log
from portwright.host.process import last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Failure, Finding, Skipped
from portwright.model.settings import Settings
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import CompletedRun
from portwright.verify.crashes import CrashReader, describe_crash
from portwright.verify.evidence import Evidence
from portwright.verify.import_probe import Import, Probe, Raised, plan_imports, run_probe
from portwright.verify.linkage import missing_dll
from portwright.verify.modules import is_stray, owner_of

MAX_FINDINGS = 10
# A line of Wine's loader trace, with the missing DLL and the file that needs it.
_MISSING_DLL = re.compile(r'Library (\S+) \(which is needed by L"(?:[^"]*\\)?([^"]+)"\) not found')
_LOADER_FAILED = re.compile(r"DLL load failed|Could not find module|WinError 126")
# Errors that lie in the binary itself, and that the package's Python code could not prevent.
_BINARY_FAULT = re.compile(
    r"DLL load failed|undefined symbol|cannot open shared|module export function"
)
_CRASH_HINT = (
    "Look first at {}. On Windows, `portwright check` finds where it takes `long` to be 64 bits "
    "wide."
)
# PyTorch's words when a second library defines an operator, or a namespace of them.
_REGISTERED_TWICE = re.compile(r"same name and overload name multiple times|single TORCH_LIBRARY")
_WINE_STUB = 0x80000100  # EXCEPTION_WINE_STUB: an unimplemented function was called


@dataclass
class _ImportReporter:
    """Turns the results of import probes into `evidence`."""

    venv: VirtualEnv
    wheel: Wheel
    project: Path | None
    log: Log
    evidence: Evidence
    crashes: CrashReader
    _causes: set[object] = field(default_factory=set)

    def _add(self, finding: Finding) -> None:
        # Every module of a package that can't be imported fails in the same place.
        cause = (finding.code, finding.severity, finding.path, finding.line)
        if cause not in self._causes:
            self._causes.add(cause)
            self.evidence.findings.append(finding)

    def _cannot_run(self, reason: str) -> Failure:
        return Failure("no-emulator", reason, f"Test it on {self.venv.target.spec.title}.")

    def _explain_missing_module(self, step: Import, absent: str, raised: Raised) -> Finding:
        """Explain a ModuleNotFoundError by who should have provided the module."""
        message = f"Importing {step.name} raised {raised.error[:500].rstrip('.')}."
        if raised.standard:
            hint = f"Python on this platform has no {absent}. "
            hint += "Import it only where sys.platform allows."
            return Finding("import-failed", "error", message, hint)
        ending = f"/{absent.partition('.')[0]}/__init__.py"
        nested = next((path for path in self.wheel.installed if path.endswith(ending)), None)
        if nested and step.binary and step.binary.startswith(nested.removesuffix(ending) + "/"):
            # As with a vendored project, which its package puts on sys.path when it needs it.
            message = (
                f"{step.name} can be imported only with {nested.removesuffix(ending)} on sys.path."
            )
            hint = (
                "If the package doesn't arrange that, it is broken. A test command would show it."
            )
            return Finding("undeclared-import", "warning", message, hint)
        owner = owner_of(absent, self.wheel, self.venv.site_packages, self.project)
        if owner == "project":
            message = f"{step.name} imports {absent}, which is missing from the wheel."
            hint = (
                "If that is the project's own, it was not built or not packaged for this "
                "platform. Otherwise require the package that has it."
            )
            return Finding("import-failed", "error", message, hint)
        if owner == "dependency":
            hint = f"Require a version of the package that has {absent}."
            return Finding("import-failed", "error", message, hint)
        return Finding(
            "undeclared-import",
            "warning",
            f"{step.name} can't be imported without {absent}, which the wheel does not require.",
            "Add its package to the project's dependencies, or with --with (or test-requires) "
            "finish the check.",
        )

    def _torch_hint(self, step: Import, library: str) -> str | None:
        """Say why a library was not found, if it is one of PyTorch's."""
        if not TORCH_LIBRARY.fullmatch(library):
            return None
        if not (self.venv.site_packages / "torch/lib" / library.lower()).exists():
            return "No torch that has that library is installed. Give one with --with."
        if step.links_torch:
            return None
        return "That library is PyTorch's. The package must import torch before its extension."

    def _explain(self, step: Import, raised: Raised) -> Finding:
        """Explain the exception that an import raised."""
        file = raised.file and raised.file.replace("\\", "/").partition("site-packages/")[2]
        path = file or step.binary
        if raised.absent:
            finding = self._explain_missing_module(step, raised.absent, raised)
            return replace(finding, path=path, line=raised.line)
        errors = f"{raised.error} {raised.cause or ''}"
        if _LOADER_FAILED.search(errors) and (missing := _MISSING_DLL.findall(self.log.tail)):
            own = PurePosixPath(step.binary or "").name.lower()
            dll, needed_by = next((pair for pair in missing if pair[1].lower() == own), missing[0])
            shipped = (member for member in self.wheel.installed if member.endswith(needed_by))
            finding = missing_dll(dll, needed_by, next(shipped, path))
            return replace(finding, hint=self._torch_hint(step, dll) or finding.hint)
        verb = "Loading" if step.kind == "dll" else "Importing"
        message = f"{verb} {step.name} raised {raised.error[:500].rstrip('. ')}."
        if raised.cause:
            message += f" Its cause was {raised.cause[:500].rstrip('. ')}."
        hint = "The log has the traceback."
        if missing_file := re.search(r"(\S+): cannot open shared", raised.error):
            hint = self._torch_hint(step, missing_file[1]) or hint
        return Finding("import-failed", "error", message, hint, path, raised.line)

    def raised(self, step: Import, raised: Raised) -> list[Import]:
        """Record an import's exception, and return the imports to try instead."""
        if raised.absent in self.venv.target.spec.missing_modules:
            raise self._cannot_run(
                f"{step.name} needs {raised.absent}, which Portwright's CPython for it lacks."
            )
        finding = self._explain(step, raised)
        if step.kind == "extension":
            # Without its packages an extension may well raise. It is already not verified.
            is_own_fault = raised.absent or _BINARY_FAULT.search(raised.error)
            if is_own_fault and finding.severity == "error" and not is_stray(step.name, self.wheel):
                self._add(finding)
            return []
        if step.kind == "dll" and self._is_leftover_on_musl(step, raised):
            finding = replace(finding, severity="warning")
        if step.may_be_optional or (step.kind == "module" and is_stray(step.name, self.wheel)):
            finding = replace(finding, severity="warning")
        if finding.severity == "error":
            self._add(finding)
            return []
        if (finding.code, finding.severity, finding.path, finding.line) not in self._causes:
            without = f" without {raised.absent}" if raised.absent else ""
            self.evidence.unverified_reasons.append(f"{step.name} could not be imported{without}.")
        self._add(finding)
        # The package's failure must not hide a crash in its extension.
        return [replace(step, kind="extension")] if step.binary else []

    def _is_leftover_on_musl(self, step: Import, raised: Raised) -> bool:
        """Return whether a library outside every package lacks only one that lies beside it.

        CMake installs such copies by default. glibc would take the one that the package has loaded.
        """
        lacked = re.search(r"Error loading shared library (\S+):", raised.error)
        folder = (step.binary or "").rpartition("/")[0]
        is_outside = f"{folder.partition('/')[0]}/__init__.py" not in self.wheel.installed
        return bool(lacked and is_outside and f"{folder}/{lacked[1]}" in self.wheel.installed)

    def crashed(self, step: Import | None, process: CompletedRun) -> None:
        """Record that Python crashed during an import, or at exit if `step` is None."""
        path = step.binary if step else None
        # Wine stops at the call of an import that Windows would have failed to bind.
        is_unbound = any(finding.code == "missing-symbol" for finding in self.evidence.findings)
        if self.evidence.failed and is_unbound and (process.wine_gap or process.code == _WINE_STUB):
            return
        if gap := process.wine_gap:
            # Under emulation there is not even Microsoft's C runtime.
            if self.venv.target.spec.is_cross:
                raise self._cannot_run(gap.message)
            self._add(replace(gap, path=path))
            return
        if step:
            code = "import-crashed"
            moment = f"loading {step.name}"
            suspect = "what runs on import"
        else:
            code = "exit-crashed"
            moment = "exiting, after everything was imported"
            suspect = "destructors of static objects, and handlers given to atexit or Py_AtExit"
        describe = describe_crash if process.crash else describe_exit
        message = f"Python ended with {describe(process.code)} while {moment}."
        excerpt = last_lines(self.log.tail, 4) or None
        finding = Finding(code, "error", message, _CRASH_HINT.format(suspect), path, None, excerpt)
        if process.crash:
            finding = self.crashes.explain(finding, process.crash, self.venv.home / "temp")
        self._add(finding)

    def exited(self, probe: Probe) -> None:
        """Record how Python exited after the last import."""
        if probe.stacks:
            message = "Python did not exit after the imports."
            hint = "Look for a non-daemon thread, or a handler that waits at exit."
            excerpt = last_lines(probe.stacks, 8)
            self._add(Finding("exit-hung", "warning", message, hint, excerpt=excerpt))
            self.evidence.unverified_reasons.append(message)
        elif probe.process.code:
            self.crashed(None, probe.process)
        if probe.process.unverified_reason:
            self.evidence.unverified_reasons.append(probe.process.unverified_reason)


def _is_alternative(step: Import, output: str) -> bool:
    """Return whether a library stopped Python by defining an operator that another had defined.

    A package may ship one library for the CPU and one for CUDA, and load only one of them.
    """
    return step.links_torch and bool(_REGISTERED_TWICE.search(output))


def check_imports(
    venv: VirtualEnv,
    wheel: Wheel,
    settings: Settings,
    log: Log,
    crashes: CrashReader,
    project: Path | None = None,
) -> Evidence:
    """Import every package and extension, and load every DLL.

    `project` is the folder of the source, which tells the project's own modules from others'.
    """
    evidence = Evidence()
    reporter = _ImportReporter(venv, wheel, project, log, evidence, crashes)
    pending = plan_imports(venv, wheel, evidence)
    # So far the findings come from the import tables. As in the audit, `ignore` applies to those.
    evidence.findings = [f for f in evidence.findings if f.code not in settings.ignore]
    if not pending:
        evidence.skipped.append(Skipped(wheel.path.name, "It has nothing to import or load."))
    alone: list[Import] = []
    while pending or alone:
        is_alone = not pending
        steps = pending or [alone.pop(0)]
        probe = run_probe(venv, wheel, steps, settings, log)
        evidence.findings += crashes.of_children(probe.process, venv.home / "temp")
        errors = " ".join(f"{each.error} {each.cause}" for each in probe.results if each)
        evidence.findings += crashes.caught_by_ctypes(probe.process, errors, venv.home / "temp")
        done = len(probe.results)
        pending = steps[done + 1 :]  # after a crash, a new process goes on with the next import
        for step, raised in zip(steps, probe.results, strict=False):
            if raised:
                pending += reporter.raised(step, raised)
            else:
                evidence.loaded.append(step.name if step.kind == "module" else str(step.binary))
        if done == len(steps):
            reporter.exited(probe)
        elif not is_alone and _is_alternative(steps[done], log.tail):
            alone.append(replace(steps[done], kind="dll"))
        else:
            reporter.crashed(steps[done], probe.process)
    evidence.findings.sort(key=lambda finding: finding.severity != "error")
    if more := evidence.findings[MAX_FINDINGS:]:
        reason = "The log has them all."
        evidence.skipped.append(Skipped(f"Listing {len(more)} more modules", reason))
        del evidence.findings[MAX_FINDINGS:]
    return evidence
