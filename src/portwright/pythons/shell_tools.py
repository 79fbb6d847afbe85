"""The `python` of a virtual environment, as this machine's shell can start it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from portwright.pythons.venv import VirtualEnv
from portwright.runners.wine.runner import WineRunner
from portwright.toolchain.wrappers.script_file import write_script

# Without this, the shell would find the user's own pip, and install into their environment.
_NO_PIP = """\
echo "portwright: pip can't run here. Name the package in build-requires or test-requires, or \\
begin before-build or before-test with 'pip install NAME'." >&2
exit 1
"""


def write_shell_tools(
    venv: VirtualEnv | None, folder: Path, path: Sequence[Path] = ()
) -> list[Path]:
    """Write `python` and `pip` into `folder`, and return the folders for a shell's PATH.

    Windows programs also search `path` for programs and DLLs.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("pip", "pip3"):
        write_script(folder / name, _NO_PIP, {})
    if not venv:
        return [folder]
    if not isinstance(venv.runner, WineRunner):
        return [*venv.path, folder]
    starter = venv.runner.write_starter(folder / "start-windows", [*venv.path, *path])
    programs = {program.stem: program for program in venv.scripts.glob("*.exe")}
    for name, program in {**programs, "python3": programs["python"]}.items():
        values = {"starter": starter, "program": venv.runner.target_path(program)}
        write_script(folder / name, 'exec "$starter" "$program" "$@"\n', values)
    return [folder]
