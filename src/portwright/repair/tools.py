"""Running delvewheel or auditwheel, which rename and patch the libraries of a plan."""

from __future__ import annotations

import copy
import os
import re
import shutil
import sys
import sysconfig
import zipfile
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

from portwright.formats.wheel import Wheel, rewrite_tags, with_platform_tags
from portwright.host.os_errors import disk_full
from portwright.host.process import Sink, capture, last_lines
from portwright.model.findings import Failure
from portwright.repair.plan import RepairPlan

HIDDEN_SUFFIX = ".aside"
"""Added to the name of a member that a tool must not treat as a binary."""
_STAGE = "libraries"
_OUT = "repaired"


def _input_copy(wheel: Wheel, platform: str | None, hidden: Collection[str], scratch: Path) -> str:
    """Copy a wheel for a tool to work on, and return the copy's path from `scratch`.

    The `hidden` members are renamed, and `platform` replaces the platform tags.
    """
    name = with_platform_tags(wheel.path.name, [platform]) if platform else wheel.path.name
    (scratch / "in").mkdir()
    with zipfile.ZipFile(wheel.path) as old, zipfile.ZipFile(scratch / "in" / name, "w") as new:
        for info in old.infolist():
            entry = copy.copy(info)
            entry.compress_type = zipfile.ZIP_STORED
            if info.filename in hidden:
                entry.filename += HIDDEN_SUFFIX
            # A vendored package's .dist-info, which is deeper, keeps its tags.
            if platform and re.fullmatch(r"[^/]+\.dist-info/WHEEL", info.filename):
                new.writestr(entry, rewrite_tags(old.read(info), name))
            else:
                with old.open(info) as source, new.open(entry, "w") as member:
                    shutil.copyfileobj(source, member)
    return f"in/{name}"


def _run(tool: str, args: list[str], path: str, plan: RepairPlan, scratch: Path, log: Sink) -> Path:
    """Run a repair tool with `path` as its PATH, and return the wheel that it wrote."""
    if not find_spec(tool):
        raise Failure(
            "missing-program",
            f"Repairing this wheel requires {tool}, which is not installed.",
            "Repair Linux wheels on Linux. If this is Linux, reinstall Portwright.",
        )
    # The tool sees only what was chosen, so it can't bundle anything else.
    (scratch / _STAGE).mkdir()
    for name, file in plan.bundle.items():
        shutil.copyfile(file, scratch / _STAGE / name)
    command = [sys.executable, "-P", "-m", tool, "repair", "-w", _OUT, *args]
    env = {**os.environ, "PATH": path, "TMPDIR": str(scratch), "LD_LIBRARY_PATH": ""}
    result = capture(command, cwd=scratch, env=env)
    log(f"\n== {tool}\n{result.text}".encode())
    if not result.code and (written := list(scratch.glob(f"{_OUT}/*.whl"))):
        return written[0]
    if "No space left on device" in result.text:
        raise disk_full(scratch)
    hint = "The end of its output is above; -v shows all of it. A wheel can be repaired only once."
    message = f"{tool} could not bundle the wheel's libraries."
    raise Failure("repair-failed", message, hint, excerpt=last_lines(result.text, 3), exit_code=1)


def run_delvewheel(wheel: Wheel, plan: RepairPlan, scratch: Path, log: Sink) -> Path:
    """Bundle the planned DLLs into a Windows wheel."""
    # The wheel's own DLLs are excluded by name: with --ignore-existing, delvewheel either leaves
    # what they need under its old name, or patches them twice and fails.
    own = {member.rpartition("/")[2] for member in wheel.members}
    exclude = plan.exclude | {
        name for name in own if name.lower().endswith((".dll", ".pyd", ".exe"))
    }
    args = ["--analyze-existing", "--analyze-existing-exes", f"--add-path={_STAGE}"]
    args.append(f"--exclude={os.pathsep.join(sorted(exclude))}")
    return _run(
        "delvewheel",
        [*args, _input_copy(wheel, None, plan.foreign, scratch)],
        "",
        plan,
        scratch,
        log,
    )


def run_auditwheel(wheel: Wheel, platform: str, plan: RepairPlan, scratch: Path, log: Sink) -> Path:
    """Bundle the planned libraries into a Linux wheel.

    The input is retagged to the plain `platform`, since auditwheel keeps tags that no longer hold.
    """
    args = [
        f"--ldpaths={scratch / _STAGE}",
        *(f"--exclude={name}" for name in sorted(plan.exclude)),
    ]
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return _run(
        "auditwheel", [*args, _input_copy(wheel, platform, (), scratch)], path, plan, scratch, log
    )
