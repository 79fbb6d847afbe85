"""Handle a Windows build's calls of gfortran."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portwright.toolchain.args.gfortran import split_gfortran
from portwright.toolchain.args.gnu import translate_gnu
from portwright.toolchain.fortran.compiler import FortranCompiler
from portwright.toolchain.wrappers.clang import Clang
from portwright.toolchain.wrappers.compile_log import CompileFailure
from portwright.toolchain.wrappers.server import Call, Handler
from portwright.toolchain.wrappers.tools import with_host_paths


def _compile(
    compiler: FortranCompiler, clang: Clang, call: Call, args: list[str], dropped: Sequence[str]
) -> int:
    """Run gfortran itself, and log the call."""
    command = translate_gnu(args, str, lambda path: True)
    flags = ["-fdiagnostics-color=never", f"-ffile-prefix-map={call.drives.c}=C:"]
    flags += [f"-I{folder}" for folder in clang.include_folders]
    env = {"PATH": os.defpath, "TMPDIR": str(clang.scratch), "LC_ALL": "C"}
    with call.children.spawn([compiler.program, *args, *flags], call.cwd, env) as process:
        stdout, stderr = process.communicate(call.read_stdin() if "-" in args else b"")
    sources = tuple(Path(os.path.normpath(call.cwd / path)) for path in command.sources)
    log = clang.compile_log
    probe = log.is_probe(call.cwd, sources, (), command.output)
    log.show_call([str(compiler.program), *args, *flags], dropped)
    errors = stderr.decode(errors="replace")
    if process.returncode:
        log.add_failure(CompileFailure(errors, call.cwd, sources, (), False, probe))
    elif command.output and not probe:
        log.add_success(Path(os.path.normpath(call.cwd / command.output)), linked=False)
        log.note_options(args, dropped, sources)
        log.note_warnings(call.cwd, errors, sources)
    if command.dependency_file and (path := call.cwd / command.dependency_file).is_file():
        path.write_bytes(call.drives.rewrite(path.read_bytes()))
    call.stdout(call.drives.rewrite(stdout))
    call.stderr(call.drives.rewrite(stderr))
    return process.returncode


def fortran_handler(compiler: FortranCompiler, clang: Clang, cc: Handler) -> Handler:
    """Return the handler for gfortran, which has `cc` do its links."""

    def answer(call: Call) -> int:
        with tempfile.TemporaryDirectory(dir=clang.scratch) as scratch:
            steps = split_gfortran(call.expanded_args(), scratch)
            for args in steps.compiles:
                translated = [with_host_paths(call, arg) for arg in args]
                if code := _compile(compiler, clang, call, translated, steps.dropped):
                    return code
            if steps.link is None:
                return 0
            openmp = compiler.openmp_libraries if steps.openmp else ()
            return cc(replace(call, tool="cc", args=[*steps.link, *openmp, *compiler.libraries]))

    return answer
