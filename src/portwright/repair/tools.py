"""Carrying out a plan with delvewheel or auditwheel, which rename, patch and pack."""

from __future__ import annotations

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.host.context import disk_full
from portwright.host.process import Sink, capture, last_lines
from portwright.model.findings import Failure
from portwright.repair.plan import Plan

_STAGE, _OUT = "libraries", "repaired"


def _run(tool: str, args: list[str], path: str, plan: Plan, scratch: Path, log: Sink) -> Path:
    if not find_spec(tool):
        raise Failure(
            "missing-program",
            f"Repairing this wheel takes {tool}, which is not installed here.",
            "Repair Linux wheels on Linux. If this is Linux, install Portwright again.",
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
    hint = "Name the library that it stops at in --external, or start from an unrepaired wheel."
    message = f"{tool} could not bundle the wheel's libraries."
    raise Failure("repair-failed", message, hint, excerpt=last_lines(result.text, 3), exit_code=1)


def delvewheel(wheel: Wheel, plan: Plan, scratch: Path, log: Sink) -> Path:
    # The wheel's own DLLs are excluded by name: with --ignore-existing, delvewheel either leaves
    # what they need under its old name, or patches them twice and fails.
    own = {member.rpartition("/")[2] for member in wheel.members}
    leave = plan.leave | {name for name in own if name.lower().endswith((".dll", ".pyd", ".exe"))}
    args = ["--analyze-existing", "--analyze-existing-exes", f"--add-path={_STAGE}"]
    args.append(f"--exclude={os.pathsep.join(sorted(leave))}")
    return _run("delvewheel", [*args, str(wheel.path.absolute())], "", plan, scratch, log)


def auditwheel(wheel: Wheel, plan: Plan, scratch: Path, log: Sink) -> Path:
    args = [f"--ldpaths={scratch / _STAGE}", *(f"--exclude={name}" for name in sorted(plan.leave))]
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return _run("auditwheel", [*args, str(wheel.path.absolute())], path, plan, scratch, log)
