"""A virtual environment of a CPython for musl, in which wheels are tested."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.host.context import Context
from portwright.host.folders import link_tree
from portwright.model.findings import Failure
from portwright.model.target import PYTHONS, Target
from portwright.model.wording import join_words
from portwright.pythons.linux_venv import LinuxVirtualEnv
from portwright.pythons.musl.compiling import SUPPLY_ONE, compile_cpython, has_source
from portwright.pythons.musl.supplied import MuslPython, read_supplied
from portwright.pythons.venv import PackageSource
from portwright.runners.musl import LOADER_PREFIX, loader_name
from portwright.runners.native import NativeRunner
from portwright.toolchain.llvm import patch_elf


def fetch_musl_python(context: Context, target: Target) -> MuslPython:
    """Return the user's CPython for a target, or else compile one. Raise Failure if neither."""
    supplied = [read_supplied(context, path) for path in context.musl_pythons]
    if fitting := next(filter(None, (each.for_target(context, target) for each in supplied)), None):
        return fitting
    if not has_source(target.python):
        others = join_words(dict.fromkeys(p.version for p in PYTHONS if has_source(p)))
        message = (
            f"Portwright has no CPython {target.python} for musl, and can compile only {others}."
        )
        if supplied:
            message += f" Of yours, {join_words(map(str, supplied))}."
        raise Failure("no-emulator", message, SUPPLY_ONE)
    return MuslPython(compile_cpython(context, target) / f"bin/python{target.python}")


def _names_musls_loader(file: Path) -> bool:
    with file.open("rb") as stream:
        start = stream.read(4096)
    return start.startswith(b"\x7fELF") and LOADER_PREFIX.encode() in start


class MuslVirtualEnv(LinuxVirtualEnv):
    """A virtual environment on a runner whose starter is from `write_musl_starter`."""

    def __init__(
        self,
        context: Context,
        runner: NativeRunner,
        target: Target,
        cpython: MuslPython,
        packages: PackageSource,
    ) -> None:
        self._context = context
        base = runner.home / "python"
        link_tree(cpython.prefix, base, exclude="bin", deep=False)
        (base / "bin").mkdir()
        (base / "bin/python").symlink_to(cpython.program)
        super().__init__(runner, target, base, packages)

    def _unpack(self, wheel: Wheel, root: Path, packages: Path, python: str) -> None:
        super()._unpack(wheel, root, packages, python)
        if root == self.root and not self.target.spec.emulator:
            self._point_programs_at_loader()

    def _point_programs_at_loader(self) -> None:
        """Let a test start a wheel's own programs, whose interpreter this machine's /lib lacks."""
        loader = self.home / "musl/lib" / loader_name(self.target.platform_info)
        for file in self.root.rglob("*"):
            is_program = file.is_file() and not file.is_symlink() and os.access(file, os.X_OK)
            if is_program and _names_musls_loader(file) and bytes(loader) not in file.read_bytes():
                # It may be a hard link into the cache.
                copy = Path(shutil.copy(file, self.home / "temp/program"))
                patch_elf(self._context, copy, "--set-interpreter", str(loader))
                copy.replace(file)
