"""`repair`: copy a wheel with its libraries bundled, and audit the copy."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from portwright.audit.checks import run_checks
from portwright.audit.reader import read_package
from portwright.formats.wheel import epoch_from, read_wheel
from portwright.host.os_errors import file_errors
from portwright.loader.clean_windows import comes_with_python
from portwright.model.events import Output, Progress, Step, ignore_progress
from portwright.model.findings import Artifact, Failure, Finding, Report, Skipped
from portwright.repair.bundle import bundle, bundled_members
from portwright.repair.plan import RepairPlan
from portwright.workflows.audit import load_audit_settings, provider_search
from portwright.workflows.shared.context import Access, StrPath
from portwright.workflows.shared.delivery import check_out, deliver
from portwright.workflows.shared.repair_plan import plan_wheel_repair
from portwright.workflows.shared.wheel_settings import settings_for_wheel

# Repairing writes a new RECORD, which would hide that files were changed.
_BEYOND_REPAIR = ("bad-binary", "bad-record")


def _with_repair_hint(finding: Finding, plan: RepairPlan, folders: Sequence[Path]) -> Finding:
    """Replace a hint to run `repair`, which was just done, with why that didn't help."""
    if finding.remedy != "bundle":
        return replace(finding, subject=None)
    *_, parent, library = finding.chain
    if plan.relink and library.rpartition("/")[2] in plan.bundle:
        hint = "Only files that are installed into site-packages are patched. Link it statically."
    elif library in plan.bundle or comes_with_python(library, None):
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
    """Copy a Windows, Linux or macOS wheel with its missing libraries bundled.

    The report's `details` list them as `bundled`.
    """
    path = Path(wheel)
    folders = list(map(Path, add_paths))
    tell = progress or ignore_progress
    with file_errors(path), tempfile.TemporaryDirectory(prefix="portwright-") as scratch:
        original = read_wheel(path)
        find = provider_search(access, progress)
        if absent := [folder for folder in folders if not folder.is_dir()]:
            raise Failure("missing-file", f"There is no folder {absent[0]}.", "Check --add-path.")
        check_out(Path(out), path)
        chosen = load_audit_settings(settings, config).resolve(original.name)
        chosen = settings_for_wheel(chosen, original)
        tell(Step(f"Repairing {path}"))
        before = run_checks(read_package(path), chosen, find)
        if broken := [finding for finding in before.errors if finding.code in _BEYOND_REPAIR]:
            return Report(tuple(broken), details={"bundled": []})
        plan = plan_wheel_repair(before.simulation, folders, ambient=True)
        plan.retag |= any(finding.code == "too-new-for-tag" for finding in before.errors)
        copy, findings = bundle(
            original,
            plan,
            Path(scratch),
            epoch=epoch_from(os.environ),
            log=lambda data: tell(Output(data.decode(errors="replace"))),
        )
        after = run_checks(read_package(copy.path), chosen, find)
        audited = [_with_repair_hint(finding, plan, folders) for finding in after.results.findings]
        if after.errors:
            skipped = Skipped(f"Delivering {copy.path.name}", "It still has errors.")
            return Report(tuple(audited), (), (skipped,), {"bundled": []})
        artifact = Artifact(deliver(copy.path, Path(out)))
    details = {
        "bundled": [str(plan.bundle[name]) for name in bundled_members(copy, original, plan)]
    }
    return Report((*findings, *audited), (artifact,), tuple(after.results.skipped), details)
