"""Compiler wrappers as shell scripts, for builds that run on this machine."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from portwright.host.context import Context
from portwright.toolchain import scan_deps
from portwright.toolchain.base import Flags, Toolchain, without_unused_warnings
from portwright.toolchain.fortran.compiler import FortranCompiler
from portwright.toolchain.glibc import fetch_native_toolchain
from portwright.toolchain.llvm import BINUTILS
from portwright.toolchain.macos.toolchain import MacosToolchain
from portwright.toolchain.mingw.lookup import find_library
from portwright.toolchain.msvc import driver
from portwright.toolchain.msvc.toolchain import MsvcToolchain
from portwright.toolchain.windows import WindowsToolchain
from portwright.toolchain.wrappers.apple_tools import compiler_prelude, write_apple_tools
from portwright.toolchain.wrappers.script_file import write_script

_CC = Path(__file__).parent / "on_target/cc.sh"
_COMPILERS = {"clang": ("cc", "gcc", "clang"), "clang++": ("c++", "g++", "clang++")}
# With no file, as when it is asked for its version, clang must not be given libraries to link.
_RUN = """\
with_flags() {{
    action=$1
    shift
    case " $* " in
    *" "[!\\ -]* | *" - "*) $action {start} "$@" {last} ;;
    *) $action {start} "$@" ;;
    esac
}}
"""


@dataclass(frozen=True)
class CallLogging:
    """What the compilers' scripts do with each call."""

    folder: Path | None = None
    """Each call leaves a file there, which `ScriptCompileLog` reads."""
    keep_going: bool = False
    """Whether a call for the project's own code that fails is answered as if it had worked."""


def _first_and_last(flags: Flags, prefixes: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Return the arguments that go before a build's own, and those that follow them."""
    defines = [f"-D{define}" for define in flags.defines]
    first = [*flags.target, *flags.compile, *defines, *flags.link]
    last = []
    for prefix in prefixes:
        last += [f"-idirafter{prefix / 'include'}", f"-L{prefix / 'lib'}"]
    return first, [*last, *flags.libraries, *flags.overrides]


def _compiler_script(clang: Path, flags: Flags, prefixes: Sequence[Path]) -> str:
    first, last = _first_and_last(flags, prefixes)
    run = _RUN.format(
        start=shlex.join([str(clang), *without_unused_warnings(first)]),
        last=shlex.join(without_unused_warnings(last)),
    )
    return run + _CC.read_text(encoding="utf-8")


def _write_microsoft_tools(
    folder: Path, toolchain: Toolchain, flags: Flags, prefixes: Sequence[Path], logging: CallLogging
) -> None:
    """Write the tools that take Microsoft's options: clang-cl, lld-link, llvm-lib and rc."""
    first, last = _first_and_last(flags, prefixes)
    libraries = [prefix / "lib" for prefix in prefixes]
    # Build systems leave it to cl to name the OpenMP runtime in its objects, and clang-cl doesn't.
    openmp = find_library("omp", libraries)
    settings = driver.DriverSettings(
        programs=str(toolchain.sysroot / "bin"),
        scripts=str(folder),
        flags=without_unused_warnings([*first, *([str(openmp)] if openmp else []), *last]),
        library_folders=list(map(str, libraries)),
        has_openmp=openmp is not None,
        log_folder=str(logging.folder or ""),
        keep_going=logging.keep_going,
        needs_warnings=flags.needs_warnings,
    )
    file = folder.parent / "msvc.json"
    file.write_text(json.dumps(asdict(settings)), encoding="utf-8")
    for name in ("clang-cl", "lld-link", "rc"):
        write_python_tool(folder / name, driver.__name__, file, name)
    program = {"program": toolchain.llvm / "bin/llvm-lib"}
    write_script(folder / "llvm-lib", 'exec "$program" "$@"\n', program)


def _write_binutils(folder: Path, toolchain: Toolchain, flags: Flags) -> None:
    for name in BINUTILS:
        command = [str(toolchain.llvm / f"bin/llvm-{name}")]
        if name == "windres" and isinstance(toolchain, WindowsToolchain):
            command += toolchain.windres_flags
        if name == "strip":
            command += flags.strip
        write_script(folder / name, f'exec {shlex.join(command)} "$@"\n', {})
    linker = [str(toolchain.llvm / "bin/ld.lld")]
    if emulation := toolchain.spec.toolchain.get("linker_emulation"):
        linker += ["-m", emulation]
    write_script(folder / "ld.lld", f'exec {shlex.join(linker)} "$@"\n', {})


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
    logging: CallLogging | None = None,
    fortran: FortranCompiler | None = None,
) -> None:
    """Write cc, c++, binutils and pkg-config for a target into `folder`.

    `prefixes` are searched for headers and libraries.
    """
    folder.mkdir(parents=True, exist_ok=True)
    flags = toolchain.flags + toolchain.script_flags(folder.parent) + (extra or Flags())
    has_openmp = any(any((prefix / "lib").glob("libomp.*")) for prefix in prefixes)
    logging = logging or CallLogging()
    values = {
        "log_folder": logging.folder or "",
        "keep_going": "yes" if logging.keep_going else "",
        "openmp": "yes" if has_openmp else "",
        "needs_warnings": "yes" if flags.needs_warnings else "",
    }
    prelude = ""
    if isinstance(toolchain, MacosToolchain):
        prelude = compiler_prelude(toolchain)
        write_apple_tools(folder, toolchain)
    for program, names in _COMPILERS.items():
        script = prelude + _compiler_script(toolchain.llvm / "bin" / program, flags, prefixes)
        for name in names:
            write_script(folder / name, script, values)
    if isinstance(toolchain, MsvcToolchain):
        _write_microsoft_tools(folder, toolchain, flags, prefixes, logging)
    if fortran:
        # Build systems run a program to try the compiler, and it must find the shared runtime.
        search = [f"-Wl,-rpath,{p / 'lib'}" for p in prefixes] if fortran.conda_runtime else []
        libraries = json.dumps([fortran.libraries, fortran.openmp_libraries, search])
        start = _python_command(
            "portwright.toolchain.fortran.driver", fortran.program, folder / "cc", libraries
        )
        includes = shlex.join(f"-I{prefix / 'include'}" for prefix in prefixes)
        run = f'with_flags() {{ action=$1; shift; $action {start} "$@" {includes}; }}\n'
        write_script(folder / "gfortran", run + _CC.read_text("utf-8"), {**values, "openmp": "yes"})
    write_python_tool(folder / scan_deps.TOOL, scan_deps.__name__)
    _write_binutils(folder, toolchain, flags)
    _write_pkg_config(folder, toolchain, prefixes)


def write_build_machine_tools(context: Context, folder: Path) -> Toolchain:
    """Write compilers for the programs that a build runs itself, and return their toolchain."""
    toolchain = fetch_native_toolchain(context)
    write_tools(folder, toolchain)
    return toolchain


def _python_command(module: str, *args: object) -> str:
    start = (
        "import sys; sys.path.insert(0, sys.argv.pop(1)); "
        f"from {module} import main; sys.exit(main(*sys.argv[1:]))"
    )
    package_folder = Path(__file__).parents[3]
    return shlex.join(map(str, [sys.executable, "-I", "-S", "-c", start, package_folder, *args]))


def write_python_tool(path: Path, module: str, *args: object) -> Path:
    """Write a script that calls a module's `main` with `args`, and then with its own arguments.

    The module may import only the standard library and modules of Portwright that do the same.
    """
    return write_script(path, f'exec {_python_command(module, *args)} "$@"\n', {})
