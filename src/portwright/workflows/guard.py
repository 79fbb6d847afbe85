"""`guard`: copy a wheel with a module that explains load failures."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from portwright.audit.reader import read_package
from portwright.audit.record import check_record
from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.formats.wheel import (
    epoch_from,
    read_wheel,
    unpack_wheel,
    write_wheel,
)
from portwright.host.os_errors import file_errors
from portwright.model.findings import Artifact, Failure, Report
from portwright.model.settings import Settings
from portwright.repair.guard import add_guard
from portwright.workflows.shared.context import StrPath
from portwright.workflows.shared.delivery import check_out, deliver
from portwright.workflows.shared.guard_inputs import guard_inputs


def guard_wheel(wheel: StrPath, *, out: StrPath = "wheelhouse") -> Report:
    """Copy a Windows, Linux or macOS wheel with a guard added.

    The report's `details` list the packages as `guarded`.
    """
    path = Path(wheel)
    with file_errors(path), tempfile.TemporaryDirectory(prefix="portwright-") as scratch:
        original = read_wheel(path)
        check_out(Path(out), path)
        package = read_package(path)
        results = AuditResults()
        check_record(package, results)
        if broken := [finding for finding in results.findings if finding.severity == "error"]:
            return Report(tuple(broken), details={"guarded": []})  # a new RECORD would hide it
        folder = Path(scratch, "unpacked")
        programs = unpack_wheel(original, folder)
        guarded, skipped = add_guard(
            folder, original, guard_inputs(LoadSimulation(package, Settings()))
        )
        if not guarded:
            raise Failure(
                "not-guarded",
                f"{path.name} has nothing that can be guarded.",
                " ".join(f"{s.what}: {s.reason}" for s in skipped[:3])
                or "A guard is for extension modules and libraries of Windows, Linux and macOS.",
            )
        copy = Path(scratch, path.name)
        write_wheel(folder, copy, epoch_from(os.environ), programs)
        artifact = Artifact(deliver(copy, Path(out)))
    return Report((), (artifact,), tuple(skipped), {"guarded": guarded})
