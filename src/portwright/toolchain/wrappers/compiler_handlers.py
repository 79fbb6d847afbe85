"""Handle a Windows build's calls of cl, link, cc, c++ and nvcc with clang."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from portwright.host.hashes import digest
from portwright.toolchain import scan_deps
from portwright.toolchain.args.cl import translate_cl
from portwright.toolchain.args.gnu import ClangCommand, translate_gnu
from portwright.toolchain.args.link import MSVC_RUNTIMES, translate_link
from portwright.toolchain.args.nvcc import UnsupportedOptionError
from portwright.toolchain.args.nvcc_steps import OWN_STEPS
from portwright.toolchain.args.windows_cmdline import split_command_line
from portwright.toolchain.cuda.nvcc import FOR_CMAKE, Nvcc
from portwright.toolchain.mingw.header_fixups import HeaderFixups
from portwright.toolchain.mingw.lookup import find_library
from portwright.toolchain.wrappers.ccache import Ccache
from portwright.toolchain.wrappers.clang import Clang
from portwright.toolchain.wrappers.compile_log import MAX_ERROR_BYTES, CompileFailure
from portwright.toolchain.wrappers.precompile import COMPILE_SLOTS, Precompiler
from portwright.toolchain.wrappers.server import Call, Handler

_BANNER = "Portwright's clang, in place of C/C++ Optimizing Compiler Version 19.44.35207 for {}\n"


def _args_from_variables(call: Call, *names: str) -> list[str]:
    return [word for name in names for word in split_command_line(call.env.get(name, ""))]


def folders_from_variable(call: Call, name: str) -> list[str]:
    return [folder for folder in call.env.get(name, "").split(";") if folder]


def cl_arguments(
    call: Call, args: list[str], first: Sequence[str] = (), last: Sequence[str] = ()
) -> list[str]:
    """Add to a call of cl what its environment variables have, and other compiler's options."""
    # setuptools ignores CFLAGS on Windows, but someone on Linux expects them to count.
    cxx = any(arg.startswith(("/Tp", "-Tp")) for arg in args)
    after = _args_from_variables(call, "CPPFLAGS", "CXXFLAGS" if cxx else "CFLAGS", "_CL_")
    end = next((n for n, arg in enumerate(args) if arg in ("/link", "-link", "--")), len(args))
    return [*first, *_args_from_variables(call, "CL"), *args[:end], *after, *last, *args[end:]]


def link_arguments(call: Call) -> list[str]:
    """Return the arguments of a call of link, with those that its environment variables add."""
    return [
        *_args_from_variables(call, "LINK"),
        *call.args_with_wildcards(),
        *_args_from_variables(call, "LDFLAGS", "_LINK_"),
    ]


def _cl_commands(call: Call, args: list[str]) -> list[list[str]]:
    """Translate a call of cl into commands for clang."""
    commands = translate_cl(cl_arguments(call, args))
    includes = [f"-isystem{folder}" for folder in folders_from_variable(call, "INCLUDE")]
    return [[*command, *includes] for command in commands]


@dataclass(frozen=True)
class CompilerHandlers:
    """The compile server's handlers for the compilers and the linker."""

    clang: Clang
    keep_going: bool = False
    """Whether a call for the project's own code that fails is answered as if it had worked."""
    _precompiler: Precompiler = field(default_factory=Precompiler)
    _fixups: dict[Hashable, HeaderFixups] = field(default_factory=dict)
    """The header fixups that precompiling found, for the build's own call to start from."""

    def handlers(self, drive_c: Path | None) -> Mapping[str, Handler]:
        """Return the handler for each tool's name. `drive_c` is given under Wine."""
        if drive_c:  # generated code includes files by their Windows paths
            (self.clang.scratch / "drives").mkdir()
            (self.clang.scratch / "drives/C:").symlink_to(drive_c)
        gnu = dict.fromkeys(("cc", "c++", "gcc", "g++", "clang", "clang++"), self._gnu)
        return {
            **gnu,
            "cl": self._cl,
            "link": self._link,
            scan_deps.TOOL: self._scan_for_modules,
            "portwright-precompile": self._schedule_precompiles,
        }

    def cuda_handlers(self, nvcc: Nvcc, ar: Handler) -> Mapping[str, Handler]:
        """Return the handlers for nvcc and clang-cuda."""

        def answer(call: Call) -> int:
            def locate(name: str) -> Path:
                return call.cwd / call.to_host(name)

            def read(name: str) -> str:
                return locate(name).read_text("utf-8", "replace")

            try:
                steps = nvcc.answer(call.tool, call.args, read, call.env)
            except (UnsupportedOptionError, ValueError) as error:
                call.stderr(f"nvcc: error: {error}\n".encode(errors="replace"))
                return 1
            if isinstance(steps, str):
                call.stdout(steps.encode())
                return 0
            for tool, *args in steps:
                if tool in OWN_STEPS:
                    code, messages = nvcc.perform([tool, *args], locate)
                    call.stderr(messages.encode(errors="replace"))
                else:
                    handler = ar if tool == "ar" else self._gnu
                    code = handler(replace(call, tool=tool, args=args))
                if code:
                    return code
            return 0

        return dict.fromkeys(("nvcc", FOR_CMAKE), answer)

    def _gnu(self, call: Call) -> int:
        args = call.expanded_args()
        compiles_a_file = "-c" in args and "-" not in args
        with COMPILE_SLOTS if compiles_a_file else nullcontext():
            return self._run(call, args, cxx=call.tool.endswith("++"), as_cl=False)

    def _scan_for_modules(self, call: Call) -> int:
        (_, *args), output = scan_deps.preprocess_command(call.args)
        with tempfile.TemporaryDirectory(dir=self.clang.scratch) as folder:
            code = Path(folder, "code.ii")
            if failed := self._gnu(replace(call, tool="c++", args=[*args, "-o", str(code)])):
                return failed
            described = scan_deps.describe_modules(code.read_text("utf-8", "replace"), output)
        call.stdout(described.encode())
        return 0

    def _cl(self, call: Call) -> int:
        args = call.args_with_wildcards()
        commands = _cl_commands(call, args)
        if not commands:
            # Build systems read the processor from the banner, where cl writes x64 or ARM64.
            arch = self.clang.toolchain.spec.toolchain["msvc_arch"].replace("arm", "ARM")
            call.stderr(_BANNER.format(arch).encode())
            return 2 if args else 0
        for words in commands:
            command = translate_gnu(words, call.to_host, os.path.lexists)
            self._precompiler.wait_for(self._key(call, command))
            if code := self._run_command(call, command, cxx="-x" not in words, as_cl=True):
                return code
        return 0

    def _key(self, call: Call, command: ClangCommand) -> Hashable:
        """Return what a precompile has in common with the call that it is for."""
        return (call.cwd, *command.args, *command.sources)

    def _upcoming(self, call: Call, args: list[str]) -> Iterator[ClangCommand]:
        """Yield the commands that a call of cl with these arguments will run."""
        for words in _cl_commands(call, args):
            yield translate_gnu(words, call.to_host, os.path.lexists)

    def _redirect(self, command: ClangCommand, output: Path) -> None:
        command.args[command.args.index("-o") + 1] = str(output)

    def _schedule_precompiles(self, call: Call) -> int:
        """Start on the calls of cl that are to come. The argument is a JSON file listing them."""
        upcoming = []
        if self.clang.ccache:  # nothing else would keep the objects
            upcoming = json.loads(Path(call.to_host(call.args[0])).read_bytes())
        sized: list[tuple[int, Hashable, Callable[[], object]]] = []
        for cl_args in upcoming:
            for command in self._upcoming(call, cl_args):
                if not Ccache.can_cache(command):
                    continue
                source = call.cwd / command.sources[0]
                if source.is_file():
                    work = partial(self._precompile, call, command)
                    sized.append((source.stat().st_size, self._key(call, command), work))
        # The largest first, so that none is left to compile alone at the end.
        sized.sort(key=lambda each: -each[0])
        self._precompiler.expect({key: work for _, key, work in sized})
        return 0

    def _precompile(self, call: Call, command: ClangCommand) -> None:
        """Compile a file into ccache, with its object sent to a scratch folder."""
        fixups = self.clang.new_fixups()
        self._fixups[self._key(call, command)] = fixups
        name = digest(*command.args, *command.sources)
        self._redirect(command, self.clang.scratch / f"{name}.obj")
        self.clang.run(call, command, fixups, cxx=False, as_cl=True)

    def _link(self, call: Call) -> int:
        args = link_arguments(call)
        folders = [f"-L{folder}" for folder in folders_from_variable(call, "LIB")]
        return self._run(call, [*translate_link(args), *folders], cxx=True, as_cl=True)

    def _run(self, call: Call, args: Sequence[str], *, cxx: bool, as_cl: bool) -> int:
        command = translate_gnu(args, call.to_host, os.path.lexists)
        return self._run_command(call, command, cxx=cxx, as_cl=as_cl)

    def _run_command(self, call: Call, command: ClangCommand, *, cxx: bool, as_cl: bool) -> int:
        """Run one clang command, log it, and send its output back. Return its exit code."""
        sources = tuple(Path(os.path.normpath(call.cwd / path)) for path in command.sources)
        objects = tuple(Path(os.path.normpath(call.cwd / path)) for path in command.objects)
        probe = self.clang.compile_log.is_probe(call.cwd, sources, objects, command.output)
        if "-fopenmp" in command.args and not self.clang.openmp:
            command.args = [arg for arg in command.args if arg != "-fopenmp"]
            self.clang.compile_log.serial_openmp |= not probe
            self.clang.compile_log.asked_for_openmp = True
        libraries = self._resolve_libraries(call, command) if command.links else ()
        fixups = self._fixups.pop(self._key(call, command), None)
        if probe:
            fixups = None
        elif fixups is None or fixups.is_outdated():  # as after an edit in `dev`
            fixups = self.clang.new_fixups()
        goes_on = self.keep_going and not probe
        if goes_on and command.links and not sources and self.clang.compile_log.real_failures:
            return self._pretend(call, command)  # it would lack what didn't compile
        if goes_on and sources:
            command.args.append("-ferror-limit=0")
        attempt = self.clang.run(call, command, fixups, cxx=cxx, as_cl=as_cl)
        result = attempt.result
        dropped = [*command.dropped, *attempt.dropped]
        self.clang.compile_log.show_call(attempt.command, dropped)
        if not probe:
            self.clang.compile_log.note_options(command.args, dropped, sources)
        if result.code:
            errors = result.stderr[:MAX_ERROR_BYTES].decode(errors="replace")
            self.clang.compile_log.add_failure(
                CompileFailure(errors, call.cwd, sources, libraries, as_cl, probe)
            )
        elif command.output and not probe:
            output = Path(os.path.normpath(call.cwd / command.output))
            self.clang.compile_log.add_success(output, linked=command.links)
            self.clang.compile_log.linked_libraries.update(map(str, libraries))
            printed = result.stderr.decode(errors="replace")
            self.clang.compile_log.note_warnings(call.cwd, printed, sources)
            if features := [arg for arg in attempt.added if arg.startswith("-m")]:
                self.clang.compile_log.added_features[sources[0]] = features
        # Build systems read the linker, the search folders and the headers used from these.
        if command.dependency_file and (path := call.cwd / command.dependency_file).is_file():
            path.write_bytes(call.drives.rewrite(path.read_bytes()))
        has_paths = command.links or "-showIncludes" in command.args
        call.stdout(self._for_windows(call, result.stdout) if has_paths else result.stdout)
        call.stderr(self._for_windows(call, result.stderr))
        return self._pretend(call, command) if goes_on and result.code else result.code

    def _pretend(self, call: Call, command: ClangCommand) -> int:
        """Leave an empty file in place of a call's output, and report success."""
        if command.output:
            output = Path(os.path.normpath(call.cwd / command.output))
            output.write_bytes(b"")
            self.clang.compile_log.outputs.add(output)
        return 0

    def _for_windows(self, call: Call, output: bytes) -> bytes:
        """Rewrite the paths in a tool's output as Windows paths."""
        linker = os.fsencode(self.clang.toolchain.program("ld.lld"))
        return call.drives.rewrite(output.replace(linker, b"C:/tools/ld.lld"))

    def _resolve_libraries(self, call: Call, command: ClangCommand) -> tuple[Path, ...]:
        """Replace library names by paths, as lld may not find them, and return those paths."""
        folders = self.clang.library_search_path(call, command)
        libraries = []
        replaced = []
        for position, arg in enumerate(command.args):
            path = call.cwd / arg
            if arg.startswith("-l"):
                found = find_library(re.sub(r"(?i)\.lib$", "", arg[2:]), folders)
            elif arg in command.objects and path.suffix.lower() == ".lib":
                nearby = [path.parent] if "/" in arg else [call.cwd, *folders]
                found = path if path.is_file() else find_library(path.stem, nearby)
                if not found and MSVC_RUNTIMES.fullmatch(arg[: -len(".lib")]):
                    replaced.append(arg)  # by MinGW's, as in a call of link
            else:
                continue
            if found:
                libraries.append(found)
                # Through -Xlinker, so that an earlier `-x c` doesn't make it a source.
                command.args[position] = f"--for-linker={found}"
        command.args = [arg for arg in command.args if arg not in replaced]
        command.objects = [arg for arg in command.objects if arg not in replaced]
        return tuple(libraries)
