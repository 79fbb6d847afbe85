"""A target's toolchain as scripts and files of this machine, for any build system to use."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.build.compiler_setup import CMAKE_VARIABLES, CompilerSetup
from portwright.build.job_flags import job_flags
from portwright.build.libraries.prefix import Dependencies
from portwright.build.libraries.variables import include_folders
from portwright.build.rust_setup import set_up_rust
from portwright.build.working_copy import WorkingCopy
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.model.events import Output
from portwright.model.job import Job
from portwright.model.platform_table import BUILD_MACHINE
from portwright.platforms.base import support_for
from portwright.toolchain.base import Flags, Toolchain
from portwright.toolchain.cmake import fetch_cmake
from portwright.toolchain.cuda.sdk import (
    CMAKE_ARCHITECTURES,
    CudaSdk,
    cuda_variables,
    write_compilers,
)
from portwright.toolchain.debug_info import debug_info_variables, is_debug, rustc_debug_info
from portwright.toolchain.macos.install import MACH_O_TOOLS
from portwright.toolchain.macos.toolchain import DEPLOYMENT_TARGET, LINKER, MacosToolchain
from portwright.toolchain.sanitizers.flags import runtime_folders, variables_while_building
from portwright.toolchain.sanitizers.kinds import instrumented_for
from portwright.toolchain.wrappers.compile_log import ScriptCompileLog
from portwright.toolchain.wrappers.cross_files import (
    cmake_toolchain_file,
    cmake_uses_clang_cl,
    meson_cross_file,
    module_settings,
    write_refusing_emulator,
)
from portwright.toolchain.wrappers.script_file import write_script
from portwright.toolchain.wrappers.scripts import (
    CallLogging,
    write_build_machine_tools,
    write_tools,
)

_MAY_USE_CMAKE = frozenset({"CMakeLists.txt", "meson.build", "Cargo.toml"})
_MAY_USE_MAKE = frozenset({"configure", "configure.ac"})


@dataclass(frozen=True)
class ToolchainFiles:
    """A folder of compiler wrappers and cross files, and the variables that point to them."""

    folder: Path
    toolchain: Toolchain
    prefixes: Sequence[Path]
    """Folders whose include/ and lib/ the compilers search."""
    variables: Mapping[str, str]
    path: Sequence[Path]
    """The folders of programs for this machine, such as cargo and cmake."""

    @property
    def tools(self) -> Path:
        return self.folder / "bin"

    @property
    def cmake_file(self) -> Path:
        return self.folder / "toolchain.cmake"

    @property
    def cross_file(self) -> Path:
        return self.folder / "cross.ini"


@dataclass(frozen=True, kw_only=True)
class ScriptOptions:
    """How the scripts for one build differ from those that `env` writes."""

    flags: Flags = Flags()  # noqa: RUF009 - it is frozen
    log_folder: Path | None = None
    debug: bool = False
    """Whether Rust's links for Windows keep their debug information."""
    lazy_cuda: bool = False
    """Whether NVIDIA's libraries are loaded when they are first called."""
    keep_going: bool = False
    for_python: bool = True
    """Whether what is linked may be a Python extension."""


def script_options(
    context: Context, job: Job, home: Path, log_folder: Path, extra: Flags, *, debug: bool = False
) -> ScriptOptions:
    """Return the options for the scripts of a build in the private folder `home`."""
    flags = Flags(
        # Binaries must not name this machine's folders.
        compile=[
            f"-ffile-prefix-map={context.cache.root}=portwright",
            f"-ffile-prefix-map={home}=",
        ],
    )
    keep_going = job.settings.keep_going
    return ScriptOptions(
        flags=flags + job_flags(context, job, home) + extra,
        log_folder=log_folder,
        debug=debug,
        keep_going=keep_going,
    )


def _tool_variables(folder: Path, toolchain: Toolchain) -> dict[str, str]:
    tools = {"CC": "cc", "CXX": "c++", "AR": "ar", "PKG_CONFIG": "pkg-config"}
    is_windows = toolchain.spec.binary_format == "PE"
    if toolchain.spec is not BUILD_MACHINE:  # or configure would take this machine's
        tools |= {name.upper(): name for name in ("ranlib", "nm", "strip", "objdump", "objcopy")}
        tools["LD"] = LINKER if isinstance(toolchain, MacosToolchain) else "ld.lld"
    if isinstance(toolchain, MacosToolchain):
        tools |= {name.upper(): name for name in MACH_O_TOOLS if name != "libtool"}
    if is_windows:
        tools |= {"DLLTOOL": "dlltool", "WINDRES": "windres", "RC": "windres"}
    variables = {name: str(folder / "bin" / tool) for name, tool in tools.items()}
    variables |= {"CMAKE_TOOLCHAIN_FILE": str(folder / "toolchain.cmake"), **CMAKE_VARIABLES}
    if isinstance(toolchain, MacosToolchain):
        variables["ac_cv_build"] = BUILD_MACHINE.triple  # or configure would believe `uname`
        variables["SDKROOT"] = str(toolchain.sysroot)
        variables[DEPLOYMENT_TARGET] = os.environ.get(DEPLOYMENT_TARGET) or toolchain.floor
    if is_windows or not shutil.which("make"):
        variables["CMAKE_GENERATOR"] = "Ninja"
    if is_windows:
        # libtool would make no DLL, because MinGW's runtime libraries are static here.
        variables["lt_cv_deplibs_check_method"] = "pass_all"
    if toolchain.spec is not BUILD_MACHINE:
        # A configure script then runs nothing that it compiles.
        variables["host_alias"] = toolchain.spec.triple
    return variables


def _library_programs(prefix: Path, folder: Path, emulator: Callable[[], Path | None]) -> None:
    """Put programs such as xml2-config into `folder`, where they hide this machine's own."""
    folder.mkdir(exist_ok=True)
    for program in (prefix / "bin").iterdir():
        if re.fullmatch(r".+[-_]config", program.name):
            values = {"start": emulator() or "", "program": program}
            write_script(folder / program.name, 'exec ${start:+"$start"} "$program" "$@"\n', values)


def write_toolchain_files(
    context: Context,
    job: Job,
    dependencies: Dependencies,
    folder: Path,
    names: Collection[str],
    sdk: CudaSdk | None,
    options: ScriptOptions | None = None,
) -> ToolchainFiles:
    """Write a target's compiler wrappers and cross files into `folder`.

    `names` are the project's file names, which tell whether to fetch Rust and CMake.
    """
    options = options or ScriptOptions()
    spec = job.target.spec
    folder.mkdir(parents=True, exist_ok=True)
    support = support_for(job.target)
    toolchain = support.fetch_toolchain(context, job)
    prefixes = [dependencies.prefix, *toolchain.runtime_prefixes]
    tools = folder / "bin"
    flags = options.flags + dependencies.flags
    flags += Flags(libraries=[f"-idirafter{f}" for f in include_folders(dependencies.prefix)[1:]])
    if options.for_python:
        flags += Flags(libraries=support.python_link_flags(context, job.target))
    variables = _tool_variables(folder, toolchain)
    path = [folder / "libraries"]

    def write_emulator() -> Path | None:
        return support.write_emulator(context, toolchain, folder / "run")

    if sdk:
        nvcc = sdk.lay_out(folder / "cuda", str(folder / "cuda"), lazy=options.lazy_cuda)
        write_compilers(nvcc, tools)
        flags += Flags(libraries=[f"-L{nvcc.libraries}"])
        variables |= cuda_variables(nvcc, "")
        path.append(folder / "cuda/bin")
    logging = CallLogging(options.log_folder, options.keep_going)
    write_tools(tools, toolchain, flags, prefixes, logging, dependencies.fortran)
    _library_programs(dependencies.prefix, folder / "libraries", write_emulator)
    if dependencies.fortran:
        variables |= dict.fromkeys(("FC", "F77"), str(tools / "gfortran"))
    if "Cargo.toml" in names:
        version = job.settings.rust_toolchain
        # The crate `cmake` passes the options of the crate `cc` on, so both need the same compiler.
        clang_cl = cmake_uses_clang_cl(toolchain, with_cuda=sdk is not None)
        is_build = options.log_folder is not None  # and not `env`
        programs, for_cargo = set_up_rust(
            context,
            toolchain,
            version,
            folder,
            debug=options.debug,
            debug_info=rustc_debug_info(job) if is_build and not job.target.is_macos else None,
            clang_cl=clang_cl,
        )
        path.append(programs)
        variables |= for_cargo
        if is_build:
            variables |= debug_info_variables(job)
    if not _MAY_USE_MAKE.isdisjoint(names) and spec is not BUILD_MACHINE:
        # The names by which a cross build asks for the compiler of its own helper programs.
        write_build_machine_tools(context, folder / "host")
        variables |= dict.fromkeys(("CC_FOR_BUILD", "BUILD_CC"), str(folder / "host/cc"))
    emulator = None
    if not _MAY_USE_CMAKE.isdisjoint(names):
        path.append(fetch_cmake(context, BUILD_MACHINE.name) / "bin")
        emulator = write_emulator()
    if dependencies.tools:
        path.append(dependencies.tools)
    files = ToolchainFiles(folder, toolchain, prefixes, variables, path)
    in_cmake = emulator
    if spec.is_cross and not (emulator or job.target.is_windows):
        in_cmake = write_refusing_emulator(folder / "run", options.log_folder)
    for_cmake = cmake_toolchain_file(tools, toolchain, prefixes, in_cmake, with_cuda=bool(sdk))
    for_cmake += module_settings(names)
    files.cmake_file.write_text(for_cmake + (CMAKE_ARCHITECTURES if sdk else ""), "utf-8")
    has_fortran = dependencies.fortran is not None
    files.cross_file.write_text(
        meson_cross_file(
            tools, spec, emulator, fortran=has_fortran, msvc=job.settings.abi == "msvc"
        ),
        "utf-8",
    )
    return files


def new_compile_log(
    context: Context, job: Job, source: WorkingCopy, folder: Path
) -> ScriptCompileLog:
    """Start the log of a build's compiler calls, whose scripts leave their records in `folder`."""

    def show(lines: str) -> None:
        # Not through the job's log, whose end is read for the cause of a failure.
        context.progress(Output(redact(lines).encode(errors="replace").decode()))

    return ScriptCompileLog(
        source.files,
        folder=folder,
        msvc_abi=job.settings.abi == "msvc",
        runtimes=instrumented_for(job.settings),
        show=show,
    )


def script_compilers(
    context: Context,
    job: Job,
    source: WorkingCopy,
    dependencies: Dependencies,
    sdk: CudaSdk | None,
    *,
    for_programs: bool,
) -> CompilerSetup:
    """Set up the compilers for a build that runs on this machine."""
    home = source.tree.parent
    log_folder = home / "tools/calls"
    log_folder.mkdir(parents=True)
    debug = for_programs and is_debug(job.settings)
    options = script_options(context, job, home, log_folder, Flags(), debug=debug)
    options = replace(options, lazy_cuda=for_programs, for_python=not for_programs)
    files = write_toolchain_files(
        context, job, dependencies, home / "tools", source.names, sdk, options
    )
    variables = {**files.variables, **variables_while_building(context, job, str(home / "temp"))}
    if not for_programs:  # their paths would end up in wheels that record how they were built
        variables |= {"CC": "cc", "CXX": "c++", "AR": "ar"}
        variables |= dict.fromkeys(variables.keys() & {"FC", "F77"}, "gfortran")
    shared = support_for(job.target).shared_library_folder
    library_folders = [prefix / shared for prefix in files.prefixes]
    library_folders += [dependencies.prefix / "lib", *runtime_folders(context, job)]
    if sdk:
        library_folders.append(sdk.shared_folder())
    return CompilerSetup(
        variables,
        files.tools,
        files.path,
        library_folders,
        new_compile_log(context, job, source, log_folder),
        files.cross_file if job.target.spec.is_cross else None,
    )
