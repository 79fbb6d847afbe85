"""Run clang for Windows, and retry with fixes when it fails where Microsoft's tools would not."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from portwright.host.hashes import digest
from portwright.host.process import Completed
from portwright.model.settings import Dialect
from portwright.model.target import Python
from portwright.toolchain.args.clang_cl import (
    MicrosoftCommand,
    chosen_linker,
    microsoft_arguments,
    unknown_options,
)
from portwright.toolchain.args.gnu import NO_WARNINGS, ClangCommand
from portwright.toolchain.args.retry_flags import duplicate_symbols, feature_flags, relax
from portwright.toolchain.base import Flags, without_unused_warnings
from portwright.toolchain.llvm import bare_variables
from portwright.toolchain.mingw.dialect_headers import GCC_MACROS, write_dialect_headers
from portwright.toolchain.mingw.header_fixups import HeaderFixups, inline_functions
from portwright.toolchain.mingw.link_fixups import (
    system_libraries_for,
    undefined_symbols,
)
from portwright.toolchain.mingw.lookup import AliasFolder, find_library
from portwright.toolchain.mingw.toolchain import SUPPORT_LIBRARY, MingwToolchain
from portwright.toolchain.windows import WindowsToolchain
from portwright.toolchain.wrappers.ccache import Ccache, lock_for_source
from portwright.toolchain.wrappers.compile_log import CompileLog
from portwright.toolchain.wrappers.server import Call

MAX_ATTEMPTS = 60
# A longer command line goes into a response file.
MAX_COMMAND_BYTES = 20_000 if sys.platform == "win32" else 100_000
_STRICT_HEADERS_LOCK = threading.Lock()
_MISSING_HEADER = re.compile(r"^(.+?):\d+:\d+: fatal error: '(.+)' file not found", re.MULTILINE)
_MISSING_LIBRARY = re.compile(r"error: could not open '([^']+)'")


@dataclass(frozen=True)
class LastAttempt:
    """How a command ended, after any retries."""

    result: Completed
    command: Sequence[str]
    """The program that ran, and all its arguments."""
    added: Sequence[str]
    """The arguments that the retries added."""
    dropped: Sequence[str]
    """The options that the compiler did not know."""


@dataclass(frozen=True)
class Clang:
    """clang with the flags, search folders and compile log of one build."""

    toolchain: WindowsToolchain
    dialect: Dialect
    compile_log: CompileLog
    scratch: Path
    """A folder of the build's own."""
    hidden_paths: Sequence[tuple[Path, str]]
    """Folders of this machine, and the names that replace them in binaries. A later one wins."""
    defines: Sequence[str]
    include_folders: Sequence[Path]
    library_folders: Sequence[Path]
    python: Python | None = None
    """Set for a user's own CPython, whose pyconfig.h links its import library only under MSVC."""
    ccache: Ccache | None = None
    newer_headers: Callable[[], Sequence[Path]] | None = None
    """Fetches the Windows API's headers in a newer version than the sysroot has."""
    extra: Flags = Flags()  # noqa: RUF009 - it is frozen
    """What the build's dependencies add to the toolchain's flags."""

    def new_fixups(self) -> HeaderFixups:
        return HeaderFixups(self.toolchain, self.scratch, self.newer_headers)

    @cached_property
    def openmp(self) -> Path | None:
        """The OpenMP library, if the build has one."""
        return find_library(
            "omp",
            [
                *self.library_folders,
                *(prefix / "lib" for prefix in self.toolchain.runtime_prefixes),
            ],
        )

    @cached_property
    def _dialect_flags(self) -> Flags:
        """What makes MinGW's toolchain look like MSVC to the code that is compiled through cl."""
        toolchain = self.toolchain
        if self.dialect == "gnu" or not isinstance(toolchain, MingwToolchain):
            return Flags()
        if self.dialect == "msvc":
            return toolchain.msvc_dialect_flags
        folder = self.scratch / "msvc-strict"
        with _STRICT_HEADERS_LOCK:
            if not folder.exists():
                write_dialect_headers(toolchain, folder, restore_gcc=True)
        hidden = [f"-isystem{folder}", *(f"-U{name}" for name in GCC_MACROS)]
        return replace(toolchain.msvc_dialect_flags, compile=hidden)

    def library_search_path(self, call: Call, command: ClangCommand) -> list[Path]:
        """Return the folders in which a link looks for libraries, in order."""
        given = [call.cwd / folder for folder in command.library_folders]
        return [*given, *self.library_folders, *self.toolchain.library_folders]

    def _flags(
        self, call: Call, command: ClangCommand, aliases: AliasFolder, *, as_cl: bool
    ) -> list[str]:
        """Return the arguments that go before the project's own."""
        own = self.toolchain.flags + self.extra
        if as_cl:
            own += self._dialect_flags
        flags = [*own.target, *own.compile]
        flags += [f"-ffile-prefix-map={old}={new}" for old, new in self.hidden_paths]
        flags.append(f"-ffile-prefix-map={call.cwd}=.")
        defined = {arg.partition("=")[0] for arg in command.args}
        defines = [f"-D{define}" for define in (*own.defines, *self.defines)]
        flags += [define for define in defines if define.partition("=")[0] not in defined]
        if self.python and command.sources:
            is_stable = "-DPy_LIMITED_API" in defined and not self.python.free_threaded
            library = "python3" if is_stable else self.python.library
            flags += ["-Xclang", f"--dependent-lib={library}.lib"]
        last = [*self.include_folders, *self.toolchain.extra_include_folders]
        for path in (*last, self.scratch / "drives", aliases.folder):
            flags += ["-idirafter", str(path)]  # as one word, ccache would tell Pythons apart by it
        if command.links:
            flags += own.link
        return without_unused_warnings(flags)

    def run(
        self,
        call: Call,
        command: ClangCommand,
        fixups: HeaderFixups | None,
        *,
        cxx: bool,
        as_cl: bool,
    ) -> LastAttempt:
        """Run a command until it succeeds, or no alias, retry flag or header fixup would help.

        A feature probe has no `fixups`, so that it sees its own failure.
        """
        # Calls with the same search path share their aliases.
        search = [*command.include_folders, *(str(Path(path).parent) for path in command.sources)]
        plain = (path.removeprefix(str(call.drives.c)) for path in (str(call.cwd), *search))
        is_mingw = isinstance(self.toolchain, MingwToolchain)
        aliases = AliasFolder(self.scratch / digest(*plain), for_mingw=is_mingw)
        before = self._flags(call, command, aliases, as_cl=as_cl)
        after = []
        if command.links and (command.sources or command.objects):
            folders = [*self.library_folders, *self.toolchain.library_folders, aliases.folder]
            # By its path, since under -static the linker would look for no import library.
            after = [f"--for-linker={self.openmp}"] if self.openmp else []
            after += [f"-L{folder}" for folder in folders]
            after += [*self.extra.libraries, *self.toolchain.flags.libraries]
        if self.extra.overrides:
            after += without_unused_warnings(self.extra.overrides)
        stdin = call.read_stdin() if "-" in command.sources else b""
        silencing = NO_WARNINGS if self.extra.needs_warnings else ()
        args = given = [arg for arg in command.args if arg not in silencing]
        is_c_for_cl = as_cl and "c" in args
        aliased: set[str] = set()
        may_cache = fixups and "CCACHE_DISABLE" not in call.env
        ccache = self.ccache if may_cache and Ccache.can_cache(command) else None
        whole_command = [*before, *args]
        recalled = ccache.failures.recall(call.cwd, whole_command) if ccache else []
        if fixups and not fixups.learnt_from:
            fixups.recall(recalled, call.cwd, is_c_for_cl=is_c_for_cl)
        if ccache:
            searched = [*(call.cwd / folder for folder in search), *self.include_folders]
            before.append(ccache.search_path_flag(searched))
        started: list[str] = []

        def run(program: Path, words: list[str]) -> Completed:
            started[:] = [str(program), *words]
            return self._start(call, stdin, ccache, program, words)

        for _ in range(MAX_ATTEMPTS):
            with lock_for_source(call.cwd / command.sources[0]) if ccache else nullcontext():
                if isinstance(command, MicrosoftCommand):
                    whole = microsoft_arguments(command, args, [*before, *after])
                    tool = chosen_linker(command, before) or self.toolchain.program(command.tool)
                    result = run(Path(tool), whole)
                else:
                    whole = [*(fixups.flags if fixups else ()), *before, *args, *after]
                    result = self.toolchain.clang(run, whole, cxx=cxx, links=command.links)
            errors = result.stderr.decode(errors="replace") if result.code > 0 else ""
            if self._add_aliases(call, command, errors, aliases, aliased):
                continue
            if not is_mingw:  # the other fixes are for what MinGW does otherwise than MSVC
                missed = [flag for flag in feature_flags(errors) if flag not in args]
                if not as_cl or not missed:
                    break
                args = [*args, *missed]
            elif as_cl and (relaxed := relax(args, errors)) != args:
                args = relaxed
                if fixups and (merged := set(duplicate_symbols(errors, but_in=SUPPORT_LIBRARY))):
                    # Only the project's own duplicates are worth a warning.
                    merged -= inline_functions(self.toolchain.sysroot)
                    self.compile_log.merged_symbols |= merged
            elif fixups and (more := self._lacked_libraries(errors, args)):
                args = [*args, *more]
            elif fixups and not result.code:
                if not fixups.lacked_intrinsics(result.stderr.decode(errors="replace")):
                    break
            elif not fixups or not fixups.learn(errors, call.cwd, is_c_for_cl=is_c_for_cl):
                break
        if ccache and fixups and not result.code and fixups.learnt_from != recalled:
            ccache.failures.remember(call.cwd, whole_command, fixups.learnt_from)
        dropped = [arg for arg in given if arg not in args]
        dropped += unknown_options(result.stderr.decode(errors="replace"))
        return LastAttempt(result, started, [arg for arg in args if arg not in given], dropped)

    def _lacked_libraries(self, errors: str, args: Sequence[str]) -> list[str]:
        """Return the options for the system's libraries that have a link's undefined symbols."""
        options = system_libraries_for(undefined_symbols(errors), self.toolchain.sysroot)
        return [option for option in options if option not in args]

    def _add_aliases(
        self,
        call: Call,
        command: ClangCommand,
        errors: str,
        aliases: AliasFolder,
        aliased: set[str],
    ) -> bool:
        """Add aliases for the files that were not found, and return whether any was new."""
        before = len(aliased)
        given = [call.cwd / folder for folder in command.include_folders]
        system = [*self.include_folders, *self.toolchain.system_include_folders]
        system += self.toolchain.extra_include_folders
        for includer, name in _MISSING_HEADER.findall(errors):
            folders = [(call.cwd / includer).parent, *given, *system]
            if aliases.add_header(name, folders, call.drives):
                aliased.add(name)
        for name in _MISSING_LIBRARY.findall(errors):
            if aliases.add_library(name, self.library_search_path(call, command)):
                aliased.add(name)
        return len(aliased) > before

    def _start(
        self, call: Call, stdin: bytes, ccache: Ccache | None, program: Path, args: list[str]
    ) -> Completed:
        """Run the compiler once, through ccache and a response file where they apply."""
        env = {
            "PATH": str(program.parent),
            **bare_variables(self.scratch),
            "SOURCE_DATE_EPOCH": call.env.get("SOURCE_DATE_EPOCH", "0"),
        }
        if sum(map(len, args)) > MAX_COMMAND_BYTES:
            kept = 1 if program.name == "zig.exe" else 0  # Zig's first argument names the tool
            with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
                quoted = ('"' + re.sub(r'([\\"])', r"\\\1", arg) + '"\n' for arg in args[kept:])
                is_microsofts = program.name.startswith(("clang-cl", "lld-link"))
                text = subprocess.list2cmdline(args) if is_microsofts else "".join(quoted)
                file.write(os.fsencode(text))
            args = [*args[:kept], f"@{file.name}"]
        if ccache:
            env |= {**ccache.variables, "CCACHE_COMPILERTYPE": program.name.rstrip("+")}
            args = [str(program), *args]
            program = ccache.program
        with call.children.spawn([program, *args], call.cwd, env) as process:
            stdout, stderr = process.communicate(stdin)
        return Completed(process.returncode, stdout, stderr)
