"""Carrying out a plan with delvewheel or auditwheel, which rename, patch and pack."""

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

from portwright.formats.wheel import Wheel
from portwright.host.context import disk_full
from portwright.host.process import Sink, capture, last_lines
from portwright.model.findings import Failure
from portwright.repair.plan import Plan

ASIDE = ".aside"
"""Ends the name of a member that a tool must not take for a binary."""
_STAGE, _OUT = "libraries", "repaired"


def _prepared(wheel: Wheel, platform: str | None, aside: Collection[str], scratch: Path) -> str:
    """A copy for a tool to work on, perhaps with another platform tag."""
    name = re.sub(r"[^-]+$", f"{platform}.whl", wheel.path.name) if platform else wheel.path.name
    (scratch / "in").mkdir()
    with zipfile.ZipFile(wheel.path) as old, zipfile.ZipFile(scratch / "in" / name, "w") as new:
        for info in old.infolist():
            own = copy.copy(info)
            own.filename += ASIDE * (info.filename in aside)
            own.compress_type = zipfile.ZIP_STORED
            if platform and info.filename.endswith(".dist-info/WHEEL"):
                tagged = rb"(?m)^(Tag: [^-]+-[^-]+-)\S+"
                text = re.sub(tagged, rb"\g<1>" + platform.encode(), old.read(info))
                new.writestr(own, b"".join(dict.fromkeys(text.splitlines(keepends=True))))
            else:
                with old.open(info) as source, new.open(own, "w") as member:
                    shutil.copyfileobj(source, member)
    return f"in/{name}"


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
    hint = "Its last words are above, and -v shows all. A wheel can be repaired only once."
    message = f"{tool} could not bundle the wheel's libraries."
    raise Failure("repair-failed", message, hint, excerpt=last_lines(result.text, 3), exit_code=1)


def delvewheel(wheel: Wheel, plan: Plan, scratch: Path, log: Sink) -> Path:
    # The wheel's own DLLs are excluded by name: with --ignore-existing, delvewheel either leaves
    # what they need under its old name, or patches them twice and fails.
    own = {member.rpartition("/")[2] for member in wheel.members}
    leave = plan.leave | {name for name in own if name.lower().endswith((".dll", ".pyd", ".exe"))}
    args = ["--analyze-existing", "--analyze-existing-exes", f"--add-path={_STAGE}"]
    args.append(f"--exclude={os.pathsep.join(sorted(leave))}")
    return _run(
        "delvewheel", [*args, _prepared(wheel, None, plan.foreign, scratch)], "", plan, scratch, log
    )


def auditwheel(wheel: Wheel, platform: str, plan: Plan, scratch: Path, log: Sink) -> Path:
    """It is given the plain `platform`, since it would keep tags that no longer hold."""
    args = [f"--ldpaths={scratch / _STAGE}", *(f"--exclude={name}" for name in sorted(plan.leave))]
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return _run(
        "auditwheel", [*args, _prepared(wheel, platform, (), scratch)], path, plan, scratch, log
    )
