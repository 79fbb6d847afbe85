"""`repair`: copy a wheel with its libraries bundled, and audit the copy."""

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
from portwright.repair.bundle import bundle, bundled_members
from portwright.repair.plan import RepairPlan, plan_repair
from portwright.workflows.audit import caller_settings, provider_search
from portwright.workflows.steps.access import Access, StrPath
from portwright.workflows.steps.delivery import check_out, deliver

# Repairing writes a new RECORD, which would hide that files were changed.
_BEYOND_REPAIR = ("bad-binary", "bad-record")


def plan_for(simulation: Loading, folders: Sequence[Path], *, ambient: bool) -> RepairPlan:
    """Plan a wheel's repair. With `ambient`, this machine's search path is used after `folders`."""
    if not simulation.package.platforms:
        return RepairPlan()
    package = simulation.package
    plan = plan_repair(simulation.edges, simulation.is_provided, folders, ambient=ambient)
    native = {file.path for file, _ in package.matching_binaries()}
    others = {file.path for file in package.files} - native
    plan.foreign = {name for name in package.names if package.install_path(name) in others}
    plan.retag = bool(native) and not any(platform.version for platform in package.platforms)
    return plan


def _with_repair_hint(finding: Finding, plan: RepairPlan, folders: Sequence[Path]) -> Finding:
    """Replace a hint to run `repair`, which was just done, with why that didn't help."""
    if finding.remedy != "bundle":
        return replace(finding, subject=None)
    *_, parent, library = finding.chain
    if library in plan.bundle or comes_with_python(library, None):
        hint = f"delvewheel skips this file. Put a copy beside {parent}."
    else:
        searched = " or ".join([*map(str, folders), "this machine's search path"])
        hint = f"No suitable copy is in {searched}. Pass its folder with --add-path."
    return replace(finding, hint=hint, remedy=None, subject=None)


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
    """Copy a Windows or Linux wheel with its missing libraries bundled.

    The report's `details` list them as `bundled`.
    """
    path = Path(wheel)
    folders = list(map(Path, add_paths))
    tell = progress or unwatched
    with file_errors(path), tempfile.TemporaryDirectory(prefix="portwright-") as scratch:
        original = read_wheel(path)
        find = provider_search(access, progress)
        if absent := [folder for folder in folders if not folder.is_dir()]:
            raise Failure("missing-file", f"There is no folder {absent[0]}.", "Check --add-path.")
        check_out(Path(out), path)
        chosen = caller_settings(settings, config).resolve(original.name)
        tell(Step(f"Repairing {path}"))
        before = examine(read_subject(path), chosen, find)
        if any(platform.system == "macOS" for platform in before.simulation.package.platforms):
            raise Failure("wrong-wheel", "A wheel for macOS can't be repaired.", "Use delocate.")
        if broken := [finding for finding in before.errors if finding.code in _BEYOND_REPAIR]:
            return Report(tuple(broken), details={"bundled": []})
        plan = plan_for(before.simulation, folders, ambient=True)
        plan.retag |= any(finding.code == "too-new-for-tag" for finding in before.errors)
        copy, findings = bundle(
            original,
            plan,
            Path(scratch),
            epoch=epoch_from(os.environ),
            log=lambda data: tell(Output(data.decode(errors="replace"))),
        )
        after = examine(read_subject(copy.path), chosen, find)
        audited = [_with_repair_hint(finding, plan, folders) for finding in after.verdict.findings]
        if after.errors:
            skipped = Skipped(f"Delivering {copy.path.name}", "It still has errors.")
            return Report(tuple(audited), (), (skipped,), {"bundled": []})
        artifact = Artifact(deliver(copy.path, Path(out)))
    details = {
        "bundled": [str(plan.bundle[name]) for name in bundled_members(copy, original, plan)]
    }
    return Report((*findings, *audited), (artifact,), tuple(after.verdict.skipped), details)
