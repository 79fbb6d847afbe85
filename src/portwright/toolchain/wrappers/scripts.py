"""Compiler wrappers as shell scripts, for builds that run on this machine."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from portwright.toolchain.base import Flags, Toolchain, without_unused_warnings
from portwright.toolchain.llvm import BINUTILS

_CC = Path(__file__).parent / "on_target/cc.sh"
_COMPILERS = {"clang": ("cc", "gcc", "clang"), "clang++": ("c++", "g++", "clang++")}
# With no file, as when it is asked for its version, clang must not be given libraries to link.
_RUN = """\
run() {{
    case " $* " in
    *" "[!\\ -]* | *" - "*) {start} "$@" {last} ;;
    *) {start} "$@" ;;
    esac
}}
"""


def write_script(path: Path, body: str, values: Mapping[str, object]) -> Path:
    """Write a shell script that starts by setting `values` as variables."""
    settings = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    path.write_text(f"#!/bin/sh\n{settings}{body}", encoding="utf-8")
    path.chmod(0o755)
    return path


def _compiler_script(clang: Path, flags: Flags, prefixes: Sequence[Path]) -> str:
    defines = [f"-D{define}" for define in flags.defines]
    first = [*flags.target, *flags.compile, *defines, *flags.link]
    last = []
    for prefix in prefixes:
        last += [f"-idirafter{prefix / 'include'}", f"-L{prefix / 'lib'}"]
    run = _RUN.format(
        start=shlex.join([str(clang), *without_unused_warnings(first)]),
        last=shlex.join(without_unused_warnings([*last, *flags.libraries])),
    )
    return run + _CC.read_text(encoding="utf-8")


def _write_binutils(folder: Path, toolchain: Toolchain) -> None:
    for name in BINUTILS:
        command = [str(toolchain.llvm / f"bin/llvm-{name}")]
        if name == "windres":
            command += [f"--target={toolchain.spec.triple}", f"-I{toolchain.sysroot}/include"]
        write_script(folder / name, f'exec {shlex.join(command)} "$@"\n', {})


def _write_pkg_config(folder: Path, toolchain: Toolchain, prefixes: Sequence[Path]) -> None:
    search = [f"{prefix}/{name}/pkgconfig" for prefix in prefixes for name in ("lib", "share")]
    # An empty PKG_CONFIG_LIBDIR would mean this machine's own folders.
    values = {
        "program": toolchain.llvm / "bin/pkgconf",
        "search": ":".join(search or ["/nonexistent"]),
    }
    write_script(folder / "pkg-config", 'PKG_CONFIG_LIBDIR=$search exec "$program" "$@"\n', values)


def write_tools(
    folder: Path,
    toolchain: Toolchain,
    extra: Flags | None = None,
    prefixes: Sequence[Path] = (),
    log_folder: Path | None = None,
) -> None:
    """Write cc, c++, binutils and pkg-config for a target into `folder`.

    `prefixes` are searched for headers and libraries. With a `log_folder`, each call of a compiler
    leaves a file there, which `ScriptCompileLog` reads.
    """
    folder.mkdir(parents=True, exist_ok=True)
    flags = toolchain.flags + toolchain.script_flags(folder.parent) + (extra or Flags())
    has_openmp = any(any((prefix / "lib").glob("libomp.*")) for prefix in prefixes)
    values = {"log_folder": log_folder or "", "openmp": "yes" if has_openmp else ""}
    for driver, names in _COMPILERS.items():
        script = _compiler_script(toolchain.llvm / "bin" / driver, flags, prefixes)
        for name in names:
            write_script(folder / name, script, values)
    _write_binutils(folder, toolchain)
    _write_pkg_config(folder, toolchain, prefixes)


def write_python_tool(path: Path, module: str, *args: object) -> Path:
    """Write a script that calls a module's `main` with `args`, and then with its own arguments.

    The module may import only the standard library and modules of Portwright that do the same.
    """
    start = (
        "import sys; sys.path.insert(0, sys.argv.pop(1)); "
        f"from {module} import main; sys.exit(main(*sys.argv[1:]))"
    )
    package_folder = Path(__file__).parents[3]
    command = [sys.executable, "-I", "-S", "-c", start, package_folder, *args]
    return write_script(path, f'exec {shlex.join(map(str, command))} "$@"\n', {})
