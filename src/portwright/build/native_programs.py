"""The programs of a Windows build that run on this machine: sh, make, cargo and rustc."""

from __future__ import annotations

import os
import re
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from portwright.build.libraries.prefix import Dependencies
from portwright.build.libraries.variables import build_variables
from portwright.build.toolchain_files import script_options, write_toolchain_files
from portwright.build.working_copy import WorkingCopy
from portwright.host.context import Context
from portwright.model.job import Job
from portwright.model.platform_table import BUILD_MACHINE
from portwright.pythons.shell_tools import write_shell_tools
from portwright.pythons.venv import VirtualEnv
from portwright.pythons.windows import python_defines
from portwright.runners.base import inherited_variables
from portwright.toolchain.base import Flags
from portwright.toolchain.cuda.sdk import CudaSdk
from portwright.toolchain.wrappers.cargo import rust_handlers
from portwright.toolchain.wrappers.script_file import write_script
from portwright.toolchain.wrappers.server import Call, Handler
from portwright.toolchain.wrappers.shell import (
    compile_exec_library,
    shell_handlers,
    variables_of_call,
)

# Makefiles ask `uname` which system they build for. This is the answer of MSYS2.
_UNAME = """\
case "$*" in
"" | -s) echo MINGW64_NT-10.0 ;;
-m) echo "$machine" ;;
*) command -p uname "$@" ;;
esac
"""


@dataclass
class NativePrograms:
    """Sets up compilers for these programs when the first is called, as most builds call none."""

    context: Context
    job: Job
    source: WorkingCopy
    dependencies: Dependencies
    venv: VirtualEnv
    sdk: CudaSdk | None
    folder: Path
    dll_folders: list[Path]
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _variables: dict[str, str] = field(default_factory=dict)
    _path: list[Path] = field(default_factory=list)
    _shell_path: list[Path] = field(default_factory=list)

    @property
    def log_folder(self) -> Path:
        """Where their compilers leave a record of each call."""
        return self.folder / "calls"

    def _set_up(self) -> None:
        job, base = self.job, self.venv.base
        python = Flags(
            compile=[f"-idirafter{base / 'include'}"],
            defines=python_defines(job.target.python),
            libraries=[f"-L{base / 'libs'}"],
        )
        options = script_options(self.context, job, self.venv.home, self.log_folder, python)
        files = write_toolchain_files(
            self.context, job, self.dependencies, self.folder, self.source.names, self.sdk, options
        )
        shell = self.folder / "shell"
        self._path = [*write_shell_tools(self.venv, self.folder / "python", self.dll_folders)]
        self._path += files.path
        self._shell_path = [files.tools, shell]
        shell.mkdir()
        write_script(shell / "uname", _UNAME, {"machine": job.target.spec.meson_cpu_family})
        self._variables = {
            **files.variables,
            "HOME": os.environ.get("HOME", str(self.venv.home)),
            "TMPDIR": str(self.venv.home / "temp"),
            "ac_cv_build": BUILD_MACHINE.triple,  # or configure would take it from that `uname`
            "PYO3_PYTHON": str(self.folder / "python/python"),
            # PyO3's build script would otherwise describe this machine's Python.
            "PYO3_CROSS_PYTHON_VERSION": str(job.target.python),
            "PYO3_CROSS_LIB_DIR": str(base / "libs"),
        }

    def variables(self, call: Call, *, for_shell: bool = False) -> dict[str, str]:
        """Return the environment for a call. Cargo's has this machine's own `cc` on its PATH."""
        with self._lock:
            if not self._variables:
                self._set_up()
        prefix = self.dependencies.prefix
        # Windows ignores the case of names, so those of the settings are given again as written.
        given = build_variables(self.job, replace(self.dependencies, seen_as=str(prefix)))
        ours = {name: given.get(name, value) for name, value in self._variables.items()}
        path = [*(self._shell_path if for_shell else ()), *self._path]
        search = os.pathsep.join([*map(str, path), os.environ.get("PATH", os.defpath)])
        return {**inherited_variables(), **given, **variables_of_call(call), **ours, "PATH": search}

    def _shell_variables(self, call: Call) -> dict[str, str]:
        variables = self.variables(call, for_shell=True)
        if not self.job.target.spec.is_cross:
            variables["LD_PRELOAD"] = str(compile_exec_library(self.context))
            variables["PORTWRIGHT_START_WINDOWS"] = str(self.folder / "python/start-windows")
        return variables

    def handlers(self) -> dict[str, Handler]:
        """Return the compile server's handlers for these programs."""
        self.log_folder.mkdir(parents=True)
        # Libraries install scripts such as xml2-config, which tell a build their flags.
        programs = (self.dependencies.prefix / "bin").iterdir()
        scripts = {path.name: path for path in programs if re.fullmatch(r".+[-_]config", path.name)}
        handlers = shell_handlers(self._shell_variables, scripts)
        if "Cargo.toml" in self.source.names:
            handlers |= rust_handlers(self.variables)
        return handlers
