"""The programs and variables that give this machine's shell a target's Python and compilers."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from portwright.build.compile_server_setup import serve_compilers_under_wine
from portwright.build.dependencies import fetch_dependencies
from portwright.build.libraries.prefix import Dependencies, PrefixPart
from portwright.build.libraries.variables import build_variables
from portwright.build.toolchain_files import write_toolchain_files
from portwright.build.working_copy import WorkingCopy
from portwright.host.context import Context
from portwright.model.job import Job
from portwright.platforms.base import PythonFiles, support_for
from portwright.pythons.venv import VirtualEnv
from portwright.runners.native import NativeRunner
from portwright.runners.wine.runner import WineRunner
from portwright.toolchain.wrappers.script_file import write_script

STARTER = "on-target"
"""The command that runs any program of the target."""
_PIPES = Path(__file__).parent / "on_target/through_pipes.sh"
_NO_PIP = """\
echo "portwright: pip can't run here. Leave the shell, and open it again with --with NAME." >&2
exit 1
"""


@dataclass(frozen=True)
class ShellSetup:
    """What to add to a shell's environment."""

    variables: Mapping[str, str]
    path: Sequence[Path]

    @property
    def search_path(self) -> str:
        return os.pathsep.join(map(str, self.path))


def python_variables(python: PythonFiles) -> dict[str, str]:
    """Return the variables with which an extension module can be compiled by hand."""
    defines = [f"-D{name}" for name in python.defines]
    link = [f"-L{python.import_libraries}"] if python.import_libraries else []
    return {
        "PYTHON_CFLAGS": shlex.join([f"-I{python.headers}", *defines]),
        "PYTHON_LDFLAGS": shlex.join(link),
        "PYTHON_EXT_SUFFIX": python.extension_suffix,
    }


def _start_under_wine(
    context: Context,
    job: Job,
    dependencies: Dependencies,
    venv: VirtualEnv,
    runner: WineRunner,
    stack: ExitStack,
) -> tuple[list[str], dict[str, str]]:
    """Return the words that start a Windows program, and its variables, which give it `cl`."""
    library_folders = [dependencies.prefix / "bin", dependencies.prefix / "lib"]
    variables = dict(venv.variables)
    path = [*venv.path, *library_folders]
    if not job.target.spec.is_cross:  # the wrappers are x86-64 programs
        tree = runner.home / "src"
        tree.mkdir()
        source = WorkingCopy(tree, tree, frozenset(job.tree.glob("*")))
        compilers = stack.enter_context(
            serve_compilers_under_wine(context, job, source, dependencies, runner, venv, None)
        )
        variables |= compilers.variables
        library_folders = list(compilers.library_folders)
        path = [compilers.wrappers, *venv.path, *compilers.path]
    folders = [runner.target_path(folder) for folder in library_folders if folder.is_dir()]
    line = f"import os; list(map(os.add_dll_directory, {folders!a}))\n"
    venv.add_files({"_portwright_libraries.pth": line})
    start = runner.write_starter(runner.home / "portwright/start-windows", path)
    values = {"start": start, "commands": f"/proc/{os.getpid()}/fd/0"}
    starter = write_script(start.with_name("through-pipes"), _PIPES.read_text("utf-8"), values)
    return [str(starter)], {**variables, "PYTHONIOENCODING": "utf-8"}


@contextmanager
def set_up_shell(
    context: Context, job: Job, built: Sequence[PrefixPart], venv: VirtualEnv
) -> Iterator[ShellSetup]:
    """Write the compilers of `env`, and a script for each program of a test environment."""
    runner, home = venv.runner, venv.home
    names = ["CMakeLists.txt", *(path.name for path in job.tree.glob("*"))]
    dependencies = fetch_dependencies(context, job, built, home)
    files = write_toolchain_files(context, job, dependencies, home / "toolchain", names, None)
    python = support_for(job.target).fetch_python_files(
        context.with_pythons_of(job.settings), job.target
    )
    own = build_variables(job, dependencies)
    variables = {**files.variables, **python_variables(python), **own}
    folder = home / "portwright/shell"
    folder.mkdir()
    with ExitStack() as stack:
        if isinstance(runner, WineRunner):
            start, given = _start_under_wine(context, job, dependencies, venv, runner, stack)
            # Those of this machine's compilers name scripts, which Windows can't run.
            unset = [f"-u{name}" for name in files.variables if name not in own]
            given = {name: value for name, value in given.items() if name not in own}
            programs = {p.stem: runner.target_path(p) for p in venv.scripts.glob("*.exe")}
            programs["python3"] = programs["python"]
        else:
            assert isinstance(runner, NativeRunner)
            start, unset = [str(runner.starter)] if runner.starter else [], []
            libraries = [prefix / "lib" for prefix in files.prefixes]
            given = {**venv.variables, "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
            programs = {program.name: str(program) for program in venv.scripts.iterdir()}
        words = ["env", *unset, *(f"{name}={value}" for name, value in given.items()), *start]
        starter = write_script(folder / STARTER, f'exec {shlex.join(words)} "$@"\n', {})
        for name, program in programs.items():
            values = {"starter": starter, "program": program}
            write_script(folder / name, 'exec "$starter" "$program" "$@"\n', values)
        for name in {"pip", "pip3"} - programs.keys():  # or the user's own would be found
            write_script(folder / name, _NO_PIP, {})
        yield ShellSetup(variables, [folder, files.tools, *files.path])
