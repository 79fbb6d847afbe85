"""`repair`: a copy of a wheel with its libraries, audited before it is delivered."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.audit.examine import examine
from portwright.audit.intake import read_subject
from portwright.audit.loading import Loading
from portwright.formats.wheel import epoch_from, read_wheel
from portwright.host.context import file_errors
from portwright.loader.clean_windows import comes_with_python
from portwright.model.events import Output, Progress, Step, unwatched
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped
from portwright.repair.bundle import bundle, copies_in
from portwright.repair.plan import Plan, plan_repair
from portwright.workflows.audit import caller_settings, provider_search
from portwright.workflows.steps.access import Access, StrPath
from portwright.workflows.steps.delivery import check_out, deliver

# A new RECORD would hide that files were changed.
_BEYOND_REPAIR = ("bad-binary", "bad-record")


def plan_for(loading: Loading, folders: Sequence[Path], *, ambient: bool) -> Plan:
    if not loading.subject.platforms:
        return Plan()
    subject = loading.subject
    plan = plan_repair(loading.links, loading.is_provided, folders, ambient=ambient)
    native = {file.path for file, _ in subject.fitting()}
    others = {file.path for file in subject.files} - native
    plan.foreign = {name for name in subject.names if subject.place(name) in others}
    plan.retag = bool(native) and not any(platform.version for platform in subject.platforms)
    return plan


def _after_trying(finding: Finding, plan: Plan, folders: Sequence[Path]) -> Finding:
    """The audit would advise the very command that was just run."""
    if "portwright repair" in finding.hint and finding.chain:
        looked = " or ".join([*map(str, folders), "this machine's search path"])
        hint = f"No copy that fits is in {looked}. Give its folder with --add-path."
        if finding.chain[-1] in plan.bundle or comes_with_python(finding.chain[-1], None):
            hint = f"delvewheel passes over this file. Put a copy beside {finding.chain[-2]}."
        finding = replace(finding, hint=hint)
    return replace(finding, subject=None)


def repair_wheel(
    wheel: StrPath,
    *,
    out: StrPath = "wheelhouse",
    add_paths: Sequence[StrPath] = (),
    settings: Mapping[str, object] | None = None,
    config: StrPath | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Bundle what a Windows or Linux wheel lacks into a copy. `details` has `bundled`."""
    path, folders, tell = Path(wheel), list(map(Path, add_paths)), progress or unwatched
    with file_errors(path), tempfile.TemporaryDirectory(prefix="portwright-") as scratch:
        original, find = read_wheel(path), provider_search(access, progress)
        if absent := [folder for folder in folders if not folder.is_dir()]:
            raise Failure("missing-file", f"There is no folder {absent[0]}.", "Check --add-path.")
        check_out(Path(out), path)
        chosen = caller_settings(settings, config).resolve(original.name)
        tell(Step(f"Repairing {path}"))
        before = examine(read_subject(path), chosen, find)
        if any(platform.system == "macOS" for platform in before.loading.subject.platforms):
            raise Failure("wrong-wheel", "A wheel for macOS can't be repaired.", "Use delocate.")
        if broken := [finding for finding in before.errors if finding.code in _BEYOND_REPAIR]:
            return Report(tuple(broken), details={"bundled": []})
        plan = plan_for(before.loading, folders, ambient=True)
        plan.retag |= any(finding.code == "too-new-for-tag" for finding in before.errors)
        copy, findings = bundle(
            original,
            plan,
            Path(scratch),
            epoch=epoch_from(os.environ),
            log=lambda data: tell(Output(data.decode(errors="replace"))),
        )
        after = examine(read_subject(copy.path), chosen, find)
        audited = [_after_trying(finding, plan, folders) for finding in after.verdict.findings]
        if after.errors:
            skipped = Skipped(f"Delivering {copy.path.name}", "It still has errors.")
            return Report(tuple(audited), (), (skipped,), {"bundled": []})
        artifact = Artifact(deliver(copy.path, Path(out)))
    details = {"bundled": [str(plan.bundle[name]) for name in copies_in(copy, original, plan)]}
    return Report((*findings, *audited), (artifact,), tuple(after.verdict.skipped), details)
