"""A copy of a target's CPython that has ASan loaded from its start.

LD_PRELOAD would also reach QEMU, Wine and the shell, and Windows has nothing like it.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from portwright.host.context import Context
from portwright.host.folders import link_tree
from portwright.model.job import Job
from portwright.model.settings import Settings
from portwright.platforms.base import toolchain_for
from portwright.pythons.venv import VirtualEnv
from portwright.toolchain.llvm import patch_elf, run_tool
from portwright.toolchain.sanitizers.flags import compiler_rt_flags
from portwright.toolchain.sanitizers.runtimes import asan_library

_SOURCE = Path(__file__).parent / "on_target/asan_start.c"


def _compile(context: Context, venv: VirtualEnv, args: list[str], output: Path) -> None:
    toolchain = toolchain_for(context, Job("python", venv.home, ".", venv.target, Settings()))
    flags = toolchain.flags + compiler_rt_flags(context, toolchain)
    whole = [*flags.target, *flags.compile, *flags.link, str(_SOURCE), *args, *flags.libraries]
    run_tool(context, toolchain.llvm / "bin/clang", [*whole, "-o", str(output)], output.parent)


def load_asan_first(context: Context, venv: VirtualEnv, options: str, test_log: str) -> None:
    """Make an environment's Python start with ASan, which has `options` as its defaults."""
    copy = venv.home / "python-asan"
    if venv.base == copy:
        return
    library = asan_library(context, venv.target.spec)
    original = venv.base.resolve()
    defines = [
        f"-D{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in (("OPTIONS", options), ("TEST_LOG", test_log))
    ]
    if venv.target.is_windows:
        link_tree(original, copy, exclude="", deep=False)
        (copy / library.name).symlink_to(library)
        python = original / f"libs/{venv.target.python.library}.lib"
        # ASan's frames are larger, so Python's limit on recursion needs more stack.
        args = ["-fsanitize=address", "-municode", "-Wl,--stack,16000000", str(python)]
        _compile(context, venv, [*defines, *args], copy / "asan.exe")
        for program in copy.glob("python*.exe"):
            program.unlink()
            shutil.copy(copy / "asan.exe", program)
    else:
        link_tree(original, copy, exclude="bin", deep=False)
        (copy / "bin").mkdir()
        program = Path(shutil.copy(original / "bin/python", copy / "bin"))
        start = copy / "bin/asan_start.so"
        _compile(context, venv, [*defines, "-shared"], start)
        for needed in (library, start):  # each goes before the others
            patch_elf(context, program, "--add-needed", str(needed))
    venv.use_base(copy)
