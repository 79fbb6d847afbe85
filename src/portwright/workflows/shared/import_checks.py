"""The import checks of an installed wheel, which `build` and `test` share."""

from __future__ import annotations

from pathlib import Path

from portwright.check.installed import find_unix_imports
from portwright.formats.wheel import Wheel
from portwright.host.log import Log
from portwright.model.settings import Settings
from portwright.pythons.venv import VirtualEnv
from portwright.verify.crashes import CrashReader
from portwright.verify.evidence import Evidence
from portwright.verify.imports import check_imports
from portwright.verify.redistributable import add_redistributable_if_needed


def check_installed_wheel(
    venv: VirtualEnv,
    wheel: Wheel,
    settings: Settings,
    log: Log,
    crashes: CrashReader,
    *,
    has_command: bool,
    project: Path | None = None,
) -> Evidence:
    """Import an installed wheel, and read the modules that importing it did not reach."""
    notes = add_redistributable_if_needed(venv, wheel)
    evidence = check_imports(venv, wheel, settings, log, crashes, project)
    evidence.findings += (note for note in notes if note.code not in settings.ignore)
    if not evidence.loaded and not evidence.unverified_reasons and not has_command:
        evidence.unverified_reasons.append(
            "It has nothing to import, and there is no test command."
        )
    if venv.target.is_windows and not evidence.failed:
        finding = find_unix_imports(venv.site_packages, wheel.installed)
        if finding and finding.code not in settings.ignore:
            evidence.findings.append(finding)
    return evidence
