"""Handle a Windows build's calls of binutils, git, pkg-config and other build tools."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from portwright.host.process import capture, relay
from portwright.toolchain.args.masm import simplify_masm
from portwright.toolchain.args.rc import translate_rc
from portwright.toolchain.llvm import BINUTILS
from portwright.toolchain.mingw.toolchain import MingwToolchain
from portwright.toolchain.windows import WindowsToolchain
from portwright.toolchain.wrappers.server import Call, Handler

_GIT_PATH_OPTIONS = ("-C", "--git-dir", "--work-tree")
_MASM_MACROS = Path(__file__).with_name("on_target") / "masm"
# ml64's options for listings, warnings, debug information and the case of names.
_ML_IGNORED = re.compile(r"[/-](Fl.*|W[0-3X]|Z[dif]|C[pux]|coff|errorReport:.*|quiet)")


def with_host_paths(call: Call, arg: str) -> str:
    """Convert a Windows path in an argument of a tool whose options are not known."""
    # Each pattern is an optional prefix, such as -I or --out=, and then the path.
    if absolute := re.fullmatch(r"(|-\w|-.*[=,:])([A-Za-z]:[\\/].*)", arg):
        return absolute[1] + call.to_host(absolute[2])
    if relative := re.fullmatch(r"(--[\w-]+=|-\w|)([^-].*\\.*)", arg):
        path = call.to_host(relative[2])
        if (call.cwd / path).parent.is_dir():
            return relative[1] + path
    return arg


def execute(
    call: Call, command: Sequence[str | Path], env: Mapping[str, str], *, rewrite: bool = False
) -> int:
    """Run a command for a call. With `rewrite`, paths in its output become Windows paths."""

    def stdout(data: bytes) -> None:
        call.stdout(call.drives.rewrite(data) if rewrite else data)

    with call.children.spawn(command, call.cwd, env) as process:
        return relay(process, stdout, call.stderr, stdin=call.open_stdin()) or 0


def _native(program: Path, env: Mapping[str, str], before: Sequence[str], call: Call) -> int:
    """Run a Linux program, with `before` in front of the call's own arguments."""
    args = [with_host_paths(call, arg) for arg in call.expanded_args()]
    return execute(call, [program, *before, *args], env)


def _microsoft_args(call: Call) -> list[str]:
    """Translate the paths for lib or ml64. Their options start with a slash, so none may."""
    args = []
    for arg in call.args_with_wildcards():
        match = re.fullmatch(r"(?i)([/-](?:out:|def:|libpath:|list:|Fo|I)|(?![/-]))(.+)", arg)
        if match:
            args.append(match[1] + os.path.relpath(call.cwd / call.to_host(match[2]), call.cwd))
        else:
            args.append(arg)
    return args


def _lib(program: Path, call: Call) -> int:
    return execute(call, [program, *_microsoft_args(call)], {})


def _ml64(program: Path, call: Call) -> int:
    """Assemble each file from a copy in the part of MASM that llvm-ml knows."""
    args = [arg for arg in _microsoft_args(call) if not _ML_IGNORED.fullmatch(arg)]
    sources = [arg for arg in args if arg.lower().endswith(".asm") and arg[0] not in "-/"]
    options = [arg for arg in args if arg not in sources]
    with tempfile.TemporaryDirectory(dir=call.drives.c / "temp") as folder:
        for source in sources:
            file = call.cwd / source
            copy = Path(folder, file.name)
            copy.write_text(simplify_masm(file.read_text("latin-1")), "latin-1")
            search = (f"-I{os.path.relpath(f, call.cwd)}" for f in (file.parent, _MASM_MACROS))
            command: list[str | Path] = [
                program,
                f"-Fo{file.stem}.obj",  # an option of the call's own overrides this
                *options,
                *search,
                os.path.relpath(copy, call.cwd),
            ]
            if code := execute(call, command, {}):
                return code
    return 0 if sources else execute(call, [program, *options], {})


def _rc(windres: Sequence[str | Path], call: Call) -> int:
    """Run Microsoft's resource compiler as windres."""
    return execute(call, [*windres, *translate_rc(call.expanded_args(), call.to_host)], {})


def _git(program: str, call: Call) -> int:
    """Run git, as version plugins do.

    Only the paths of the repository are converted. Other arguments and output are data.
    """
    args = list(call.args)
    for position, arg in enumerate(args):
        if arg.startswith(_GIT_PATH_OPTIONS) or args[position - 1] in _GIT_PATH_OPTIONS:
            args[position] = with_host_paths(call, arg)
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {name: value for name, value in os.environ.items() if name.startswith("GIT_SSL")}
    env["GIT_CEILING_DIRECTORIES"] = str(call.drives.c)
    return execute(call, [program, *args], env, rewrite="rev-parse" in args)


def _pkg_config(program: Path, call: Call) -> int:
    """Run pkgconf on the build's PKG_CONFIG_PATH alone, never on this machine's folders."""
    listed = filter(None, call.env.get("PKG_CONFIG_PATH", "").split(";"))
    folders = [os.path.relpath(call.cwd / call.to_host(folder), call.cwd) for folder in listed]
    env = {"PKG_CONFIG_LIBDIR": os.pathsep.join(folders) or os.devnull}
    return execute(call, [program, *call.args], env, rewrite=True)


def zig_handlers(toolchain: MingwToolchain) -> dict[str, Handler]:
    """Return the handlers for lib and rc on a Windows machine, where Zig has both."""

    def answer(call: Call) -> int:
        assert toolchain.zig
        result = capture([toolchain.zig.program, call.tool, *call.args], cwd=call.cwd)
        call.stdout(result.stdout)
        call.stderr(result.stderr)
        return result.code

    return dict.fromkeys(("lib", "rc"), answer)


def program_handlers(
    toolchain: WindowsToolchain, build_tools: Path | None, strip: Sequence[str] = ()
) -> dict[str, Handler]:
    """Return the handlers for everything but the compilers, including those in `build_tools`."""
    handlers: dict[str, Handler] = {}
    if build_tools:
        env = {
            **os.environ,
            "PATH": f"{build_tools}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        }
        for program in filter(Path.is_file, build_tools.glob("*")):
            # A Linux Python or CMake would configure the project for Linux.
            if not re.match(r"python|pip|cmake|ninja", program.name):
                handlers[program.name.lower()] = partial(_native, program, env, ())
    options = {"windres": toolchain.windres_flags, "strip": strip}
    for name in BINUTILS:
        before = options.get(name, ())
        program = toolchain.program(f"llvm-{name}")
        handlers[name] = handlers[program.name] = partial(_native, program, {}, before)
    if git := shutil.which("git"):
        handlers["git"] = partial(_git, git)
    if not isinstance(toolchain, MingwToolchain):  # the name that goes with clang-cl
        handlers["llvm-lib"] = partial(_lib, toolchain.program("llvm-lib"))
    return handlers | {
        "ld.lld": partial(
            _native,
            toolchain.program("ld.lld"),
            {},
            ("-m", toolchain.spec.toolchain["linker_emulation"]),
        ),
        "lib": partial(_lib, toolchain.program("llvm-lib")),
        "ml64": partial(_ml64, toolchain.program("llvm-ml64")),
        "rc": partial(_rc, [toolchain.program("llvm-windres"), *options["windres"]]),
        "pkg-config": partial(_pkg_config, toolchain.program("pkgconf")),
    }
