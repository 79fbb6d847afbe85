"""Starting a user's command under gdb, with its symbols and its source."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from portwright.pythons.venv import VirtualEnv
from portwright.runners.base import Command
from portwright.runners.gdb import Gdb
from portwright.runners.native import NativeRunner
from portwright.runners.wine.runner import WineRunner
from portwright.toolchain.glibc import fetch_sysroot
from portwright.verify.symbols import Symbols


def _quoted(path: object) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _source_commands(symbols: Symbols, cwd: Path) -> Iterator[str]:
    """Tell gdb that the current folder is the project's."""
    roots = symbols.roots()
    # Under Wine, sources are named from the build folder, which is outside the project or in it.
    outside = [root.removeprefix("C:/") for root in roots if root.startswith("C:/")]
    roots += ("../" * depth + root for depth in range(5, 0, -1) for root in outside)
    roots += ("/".join([".."] * depth) for depth in range(5, 0, -1))
    for root in roots:
        yield f"set substitute-path {_quoted(root)} {_quoted(cwd)}"


def _without_launcher(venv: VirtualEnv, command: Command) -> Command:
    """Start Windows' Python itself. Wine's debugger would stay in the launcher that starts it."""
    program, *args = command.args
    script = venv.scripts / f"{program.removesuffix('.exe')}.exe"
    if program != venv.python:
        if script.parent != venv.scripts or not script.is_file():
            return command
        args.insert(0, venv.runner.target_path(script))  # a console script ends in a zip file
    suffix = f"{venv.target.python.version}t" if venv.target.python.free_threaded else ""
    candidates = (venv.base / f"python{suffix}.exe", venv.base / "python.exe")
    python = venv.runner.target_path(next(filter(Path.exists, candidates)))
    env = {**command.env, "__PYVENV_LAUNCHER__": venv.python}
    return replace(command, args=[python, *args], env=env)


def _as_qemu_sees(sysroot: Path, root: Path) -> Path:
    """Make a root folder with the sysroot's folders, and this machine's for the rest."""
    root.mkdir()
    tops = {top.name: top for top in (*Path("/").iterdir(), *sysroot.iterdir())}
    for name, top in tops.items():
        (root / name).symlink_to(top)
    return root


def debug_command(gdb: str, venv: VirtualEnv, command: Command, symbols: Symbols) -> int:
    """Run a command of a test environment under gdb, and return gdb's exit code."""
    runner = venv.runner
    setup = list(_source_commands(symbols, command.cwd))
    command = venv.activated(command)
    if isinstance(runner, WineRunner):
        return Gdb(gdb, setup).under_wine(runner, _without_launcher(venv, command))
    assert isinstance(runner, NativeRunner)
    folder = venv.home / "portwright/debug"
    symbols.unpack_for_gdb(folder)
    setup.append(f"set debug-file-directory {folder}")
    sysroot = fetch_sysroot(symbols.context, venv.target.platform_info)
    runner = replace(runner, crash_reporter=None)
    if not venv.target.spec.is_cross:
        setup.append(f"add-auto-load-safe-path {sysroot}")  # for its libthread_db
        return Gdb(gdb, setup).natively(runner, command)
    program = command.cwd / command.args[0]
    is_own = program.is_file() and not program.is_relative_to(venv.root)
    setup += [
        f"set sysroot {_as_qemu_sees(sysroot, venv.home / 'portwright/root')}",
        f"file {_quoted(program if is_own else venv.base / 'bin/python')}",
    ]
    return Gdb(gdb, setup).under_qemu(runner, command)
