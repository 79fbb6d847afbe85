"""The flags that instrument a build, and the variables for the programs that it runs itself."""

from __future__ import annotations

from pathlib import Path

from portwright.host.context import Context
from portwright.model.job import Job
from portwright.toolchain.base import Flags, Toolchain
from portwright.toolchain.sanitizers.kinds import instrumented_for
from portwright.toolchain.sanitizers.runtimes import (
    asan_library,
    compile_undefined_runtime,
    fetch_compiler_rt,
)

LOG_VARIABLE = "PORTWRIGHT_SANITIZER_LOG"
"""Names the file to which undefined.c adds its reports."""
# conda-forge's runtimes for Windows were compiled for Microsoft's static C runtime.
_NOT_FOR_MINGW = [f"-Wl,-Xlink=-nodefaultlib:{name}.lib" for name in ("libcmt", "oldnames", "uuid")]


def compiler_rt_flags(context: Context, toolchain: Toolchain) -> Flags:
    """Return the flags by which clang finds and links LLVM's runtimes."""
    folder = fetch_compiler_rt(context, toolchain.spec)
    return Flags(
        compile=[f"-resource-dir={folder}", f"-isystem{folder / 'headers'}"],
        link=_NOT_FOR_MINGW if toolchain.spec.binary_format == "PE" else [],
    )


def sanitizer_flags(context: Context, job: Job, toolchain: Toolchain) -> Flags:
    """Return the flags for the sanitizers that a job asks for.

    They come before the project's own, so that its -fno-sanitize=CHECK counts.
    """
    names = [name for name in job.settings.sanitize if name != "coverage"]
    kinds = instrumented_for(job.settings)
    flags = Flags(compile=[f"-fsanitize={name}" for name in names], strip=["--no-strip-all"])
    if "undefined" in kinds:
        # CPython's own flags, and those that imitate cl, would make overflow defined.
        flags += Flags(overrides=["-fstrict-overflow", "-fno-wrapv"])
        flags += Flags(compile=["-fno-rtlib-defaultlib"])
        if "function" not in names:  # Python's C API has functions called through other types
            flags += Flags(compile=["-fno-sanitize=function"])
    if "address" in kinds:
        # Its runtime also serves `undefined`.
        flags += Flags(link=["-shared-libasan"], overrides=["-fno-omit-frame-pointer"])
        if job.target.is_windows:  # padded globals would clash with libstdc++'s copies of them
            flags += Flags(compile=["-mllvm", "-asan-globals=0"])
    elif "undefined" in kinds:
        runtime = compile_undefined_runtime(context, toolchain)
        flags += Flags(link=["-fno-sanitize-link-runtime"], libraries=[f"--for-linker={runtime}"])
    if "coverage" in kinds:
        flags += Flags(compile=["-fprofile-instr-generate", "-fcoverage-mapping"])
        if job.target.is_windows:  # nothing refers to the sections that map counts to lines
            flags += Flags(overrides=["-Wl,--no-gc-sections"])
    if kinds - {"undefined"}:
        flags += compiler_rt_flags(context, toolchain)
    return flags


def runtime_folders(context: Context, job: Job) -> list[Path]:
    """List the folders of the shared runtimes that a job's binaries need."""
    if "address" not in job.settings.sanitize:
        return []
    return [asan_library(context, job.target.spec).parent]


def variables_while_building(context: Context, job: Job, temporary: str) -> dict[str, str]:
    """Return the variables that keep a build's own programs, such as generators, undisturbed."""
    if not job.settings.sanitize:
        return {}
    variables = {
        LOG_VARIABLE: f"{temporary}/undefined",
        "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0",
        "LLVM_PROFILE_FILE": f"{temporary}/build.profraw",
    }
    if not job.target.is_windows and (folders := runtime_folders(context, job)):
        variables["LD_LIBRARY_PATH"] = str(folders[0])
    return variables
