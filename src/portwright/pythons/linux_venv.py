"""A virtual environment of Linux CPython."""

from __future__ import annotations

from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.host.cache import Cache
from portwright.model.target import Target
from portwright.pythons.shared_wheels import LARGE_WHEEL_BYTES, SharedWheels
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.runners.base import Command, is_python_script
from portwright.runners.native import NativeRunner
from portwright.toolchain.wrappers.script_file import write_script

_THROUGH_STARTER = 'exec "$start" --as "$0" "$python" "$@"\n'
# A shared copy names no Python, since NVIDIA's wheels take gigabytes and serve them all.
_ANY_PYTHON = "/lib/any-python"


class LinuxVirtualEnv(VirtualEnv):
    """A virtual environment that runs natively or under QEMU."""

    def __init__(
        self, runner: NativeRunner, target: Target, cpython: Path, packages: PackageSource
    ) -> None:
        self._starter = runner.starter
        root = runner.home / "env"
        # When it cross-compiles, maturin reads the version from the interpreter's name.
        python = root / f"bin/python{target.python}"
        site_packages = root / f"lib/python{target.python}/site-packages"
        super().__init__(runner, target, cpython, packages, python, site_packages)

    def share_large_wheels(self, cache: Cache) -> SharedWheels:
        """Have large wheels, such as PyTorch's, unpacked only once."""
        renamed = _ANY_PYTHON, f"/lib/python{self.target.python}"
        self.shared = SharedWheels(
            cache, self.root, "linux", min_bytes=LARGE_WHEEL_BYTES, renamed=renamed
        )
        return self.shared

    def _unpack_to_share(self, wheel: Wheel, root: Path) -> None:
        self._unpack(wheel, root, Path(f"{root}{_ANY_PYTHON}/site-packages"), _ANY_PYTHON)
        for script in filter(Path.is_file, root.glob("bin/*")):
            first, _, rest = script.read_bytes().partition(b"\n")
            if first == f"#!{_ANY_PYTHON}".encode():
                script.write_bytes(b"#!/usr/bin/env python\n" + rest)

    def _add_python(self) -> None:
        python, program = self.target.python, self.base / "bin/python"
        for name in {"python", "python3", f"python{python.version}", f"python{python}"}:
            (self.scripts / name).unlink(missing_ok=True)
            if self._starter:  # a script, so that this machine's own shell can start it too
                values = {"start": self._starter, "python": program}
                write_script(self.scripts / name, _THROUGH_STARTER, values)
            else:
                (self.scripts / name).symlink_to(program)
        self._write_config(self.base / "bin")

    def _resolve_program(self, command: Command) -> list[str]:
        program = command.args[0]
        if command.names_a_file and is_python_script(command.cwd / program):
            return [self.python, program]
        return [self.python if program == "python" else program]
