"""Judging the imports of an installed wheel on its target."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from portwright.formats.wheel import Wheel
from portwright.host.context import Log
from portwright.host.process import last_lines
from portwright.loader.clean_windows import describe_exit
from portwright.model.findings import Failure, Finding, Skipped
from portwright.model.settings import Settings
from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import CompletedRun
from portwright.verify.evidence import Evidence
from portwright.verify.linkage import missing_dll
from portwright.verify.modules import is_stray, owner_of
from portwright.verify.probing import Import, Probe, Raised, plan_imports, run_probe

MAX_FINDINGS = 10
_MISSING_DLL = re.compile(r'Library (\S+) \(which is needed by L"(?:[^"]*\\)?([^"]+)"\) not found')
_LOADER_FAILED = re.compile(r"DLL load failed|Could not find module|WinError 126")
# What no package's own code could have prevented.
_OF_THE_BINARY = re.compile(
    r"DLL load failed|undefined symbol|cannot open shared|module export function"
)
_CRASH_HINT = (
    "Look first at {}. On Windows, `portwright check` finds where it takes `long` to be 64 bits "
    "wide."
)
_WINE_STUB = 0x80000100


@dataclass
class _Judge:
    env: VirtualEnv
    wheel: Wheel
    project: Path | None
    log: Log
    evidence: Evidence
    _causes: set[object] = field(default_factory=set)

    def _add(self, finding: Finding) -> None:
        # Every module of a package that can't be imported fails in the same place.
        cause = (finding.code, finding.severity, finding.path, finding.line)
        if cause not in self._causes:
            self._causes.add(cause)
            self.evidence.findings.append(finding)

    def _cannot_run(self, reason: str) -> Failure:
        return Failure("no-emulator", reason, f"Test it on {self.env.target.spec.title}.")

    def _explain_absence(self, step: Import, absent: str, raised: Raised) -> Finding:
        message = f"Importing {step.name} raised {raised.error[:500].rstrip('.')}."
        if raised.standard:
            hint = f"Python on this platform has no {absent}. "
            hint += "Import it only where sys.platform allows."
            return Finding("import-failed", "error", message, hint)
        owner = owner_of(absent, self.wheel, self.env.site_packages, self.project)
        if owner == "project":
            message = f"{step.name} imports {absent}, which the wheel lacks."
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

    def _explain(self, step: Import, raised: Raised) -> Finding:
        file = raised.file and raised.file.replace("\\", "/").partition("site-packages/")[2]
        path = file or step.binary
        if raised.absent:
            finding = self._explain_absence(step, raised.absent, raised)
            return replace(finding, path=path, line=raised.line)
        if _LOADER_FAILED.search(raised.error) and (missing := _MISSING_DLL.findall(self.log.tail)):
            own = PurePosixPath(step.binary or "").name.lower()
            dll, needed_by = next((pair for pair in missing if pair[1].lower() == own), missing[0])
            shipped = (member for member in self.wheel.installed if member.endswith(needed_by))
            return missing_dll(dll, needed_by, next(shipped, path))
        verb = "Loading" if step.kind == "dll" else "Importing"
        message = f"{verb} {step.name} raised {raised.error[:500].rstrip('.')}."
        hint = "The log has the traceback."
        return Finding("import-failed", "error", message, hint, path, raised.line)

    def raised(self, step: Import, raised: Raised) -> list[Import]:
        """Note an exception. Return what is to be tried in place of the import."""
        if raised.absent in self.env.target.spec.missing_modules:
            raise self._cannot_run(
                f"{step.name} needs {raised.absent}, which Portwright's CPython for it lacks."
            )
        finding = self._explain(step, raised)
        if step.kind == "extension":
            # Without its packages an extension may well raise. That is already a doubt.
            is_its_own = raised.absent or _OF_THE_BINARY.search(raised.error)
            if is_its_own and finding.severity == "error" and not is_stray(step.name, self.wheel):
                self._add(finding)
            return []
        if step.kind == "module" and is_stray(step.name, self.wheel):
            finding = replace(finding, severity="warning")
        if finding.severity == "error":
            self._add(finding)
            return []
        if (finding.code, finding.severity, finding.path, finding.line) not in self._causes:
            lacking = f" without {raised.absent}" if raised.absent else ""
            self.evidence.doubts.append(f"{step.name} could not be imported{lacking}.")
        self._add(finding)
        # The package's failure must not hide a crash in its extension.
        return [replace(step, kind="extension")] if step.binary else []

    def crashed(self, step: Import | None, outcome: CompletedRun) -> None:
        """Note the end of Python, in the middle of a step or else while it exited."""
        path = step.binary if step else None
        # Wine stops at the call of an import that Windows would have refused to bind.
        is_unbound = any(finding.code == "missing-symbol" for finding in self.evidence.findings)
        if self.evidence.failed and is_unbound and (outcome.wine_gap or outcome.code == _WINE_STUB):
            return
        if gap := outcome.wine_gap:
            # Under emulation there is not even Microsoft's C runtime.
            if self.env.target.spec.is_cross:
                raise self._cannot_run(gap.message)
            self._add(replace(gap, path=path))
            return
        if step:
            code, moment, suspect = "import-crashed", f"loading {step.name}", "what runs on import"
        else:
            code, moment = "exit-crashed", "exiting, after all was imported"
            suspect = "destructors of static objects, and handlers given to atexit or Py_AtExit"
        message = f"Python ended with {describe_exit(outcome.code)} while {moment}."
        excerpt = last_lines(self.log.tail, 4) or None
        self._add(Finding(code, "error", message, _CRASH_HINT.format(suspect), path, None, excerpt))

    def exited(self, probe: Probe) -> None:
        if probe.stacks:
            message = "Python did not exit after the imports."
            hint = "Look for a thread that is no daemon, or a handler that waits at exit."
            excerpt = last_lines(probe.stacks, 8)
            self._add(Finding("exit-hung", "warning", message, hint, excerpt=excerpt))
            self.evidence.doubts.append(message)
        elif probe.outcome.code:
            self.crashed(None, probe.outcome)
        self.evidence.doubts += filter(None, [probe.outcome.doubt])


def check_imports(
    env: VirtualEnv, wheel: Wheel, settings: Settings, log: Log, project: Path | None = None
) -> Evidence:
    """Import every package and extension, and load every DLL.

    `project` is the folder of the source, which tells the project's own modules from others'.
    """
    evidence = Evidence()
    judge, pending = _Judge(env, wheel, project, log, evidence), plan_imports(env, wheel, evidence)
    # So far they are those of the import tables, which the audit's `ignore` covers too.
    evidence.findings = [f for f in evidence.findings if f.code not in settings.ignore]
    if not pending:
        evidence.skipped.append(Skipped(wheel.path.name, "It has nothing to import or load."))
    while pending:
        probe = run_probe(env, wheel, pending, settings, log)
        done = len(probe.results)
        steps, pending = pending, pending[done + 1 :]
        for step, raised in zip(steps, probe.results, strict=False):
            if raised:
                pending += judge.raised(step, raised)
            else:
                evidence.loaded.append(step.name if step.kind == "module" else str(step.binary))
        if done < len(steps):
            judge.crashed(steps[done], probe.outcome)
        else:
            judge.exited(probe)
    evidence.findings.sort(key=lambda finding: finding.severity != "error")
    if more := evidence.findings[MAX_FINDINGS:]:
        reason = "The log has them all."
        evidence.skipped.append(Skipped(f"Listing {len(more)} more modules", reason))
        del evidence.findings[MAX_FINDINGS:]
    return evidence
