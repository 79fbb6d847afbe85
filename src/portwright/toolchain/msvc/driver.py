"""The clang-cl, lld-link and rc of a build that runs on this machine. `main` is run as a program.

They do for Microsoft's options what cc.sh does for GCC's, and leave the same record of each call.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.toolchain.args.clang_cl import (
    MicrosoftCommand,
    chosen_linker,
    microsoft_arguments,
    translate_clang_cl,
    translate_lld_link,
    unknown_options,
)
from portwright.toolchain.args.gnu import NO_WARNINGS
from portwright.toolchain.args.instrumenting import options_needing_a_runtime
from portwright.toolchain.args.rc import translate_rc
from portwright.toolchain.args.windows_cmdline import expand_response_files
from portwright.toolchain.msvc.libraries import resolve_libraries
from portwright.toolchain.wrappers.compile_log import CompileLog

# A longer command line goes into a response file.
_MAX_COMMAND_BYTES = 100_000


@dataclass(frozen=True)
class DriverSettings:
    """What the scripts are told of their build."""

    programs: str
    """The folder of the real clang-cl and lld-link."""
    scripts: str
    flags: Sequence[str]
    """As for clang's GCC-style driver."""
    library_folders: Sequence[str]
    has_openmp: bool
    log_folder: str
    keep_going: bool
    needs_warnings: bool = False


def _with_slashes(path: str) -> str:
    """Build scripts that are written for Visual Studio use backslashes."""
    return path if os.path.lexists(path) else path.replace("\\", "/")


def _run(program: Path, args: Sequence[str]) -> tuple[int, bytes]:
    """Run a tool, and return its exit code and its errors, which are also passed on."""
    with tempfile.NamedTemporaryFile() as file:
        if sum(map(len, args)) > _MAX_COMMAND_BYTES:
            file.write(os.fsencode(subprocess.list2cmdline(args)))
            file.flush()
            args = [f"@{file.name}"]
        result = subprocess.run([program, *args], stderr=subprocess.PIPE, check=False)
    sys.stderr.buffer.write(result.stderr)
    return result.returncode, result.stderr


def _record(
    folder: str, command: MicrosoftCommand, code: int, errors: bytes, ran: Sequence[str]
) -> None:
    """Leave a file for `ScriptCompileLog`, with the call's files as clang would be given them."""
    args = [*command.sources, *command.objects, *(() if command.links else ["-c"])]
    args += ["-o", command.output] if command.output else []
    args += options_needing_a_runtime(command.args)
    dropped = "\n".join([*command.dropped, *unknown_options(errors.decode(errors="replace"))])
    fields = map(os.fsencode, (str(code), Path.cwd(), dropped, str(len(args)), *args, *ran))
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as record:
        record.write(b"\0".join([errors, *fields]))


def _is_probe(settings: DriverSettings, command: MicrosoftCommand) -> bool:
    cwd = Path.cwd()
    sources = tuple(cwd / source for source in command.sources)
    # The project's own files were there before these scripts.
    started = Path(settings.scripts, "clang-cl").stat().st_mtime_ns
    own = frozenset(s for s in sources if s.is_file() and s.stat().st_mtime_ns < started)
    objects = tuple(cwd / name for name in command.objects)
    return CompileLog(own, outputs=set(objects)).is_probe(cwd, sources, objects, command.output)


def _compile_or_link(settings: DriverSettings, command: MicrosoftCommand) -> int:
    if settings.needs_warnings:
        command.args = [arg for arg in command.args if arg not in NO_WARNINGS]
    if "-fopenmp" in command.args and not settings.has_openmp:
        command.args = [arg for arg in command.args if arg != "-fopenmp"]
        command.dropped.append("-fopenmp")
    resolve_libraries(command, Path.cwd(), list(map(Path, settings.library_folders)))
    goes_on = settings.keep_going and command.output and not _is_probe(settings, command)
    has_failed = Path(f"{settings.log_folder}.failed")
    # A link would lack what didn't compile.
    if not (goes_on and not command.sources and has_failed.exists()):
        args = [*command.args, "-ferror-limit=0"] if goes_on else command.args
        line = microsoft_arguments(command, args, settings.flags)
        program = Path(settings.programs, chosen_linker(command, settings.flags) or command.tool)
        code, errors = _run(program, line)
        if settings.log_folder and Path(settings.log_folder).is_dir():
            _record(settings.log_folder, command, code, errors, [str(program), *line])
        if not (code and goes_on and command.sources):
            return code
        has_failed.touch()
    Path(command.output or os.devnull).write_bytes(b"")
    return 0


def main(settings_file: str, tool: str, *given: str) -> int:
    """Run one call of `tool`. The file has the fields of `DriverSettings`, as JSON."""
    settings = DriverSettings(**json.loads(Path(settings_file).read_bytes()))
    args = expand_response_files(given, Path)
    if tool == "rc":
        return subprocess.call([f"{settings.scripts}/windres", *translate_rc(args, _with_slashes)])
    translate = translate_lld_link if tool == "lld-link" else translate_clang_cl
    return _compile_or_link(settings, translate(args, _with_slashes, os.path.lexists))
