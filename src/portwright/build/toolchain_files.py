"""A target's toolchain as scripts and files of this machine, for any build system to use."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from portwright.build.compiler_setup import CMAKE_VARIABLES, CompilerSetup
from portwright.build.dependencies import fetch_dependencies
from portwright.build.working_copy import WorkingCopy
from portwright.host.context import Context
from portwright.model.job import Job
from portwright.model.platform_table import BUILD_MACHINE
from portwright.model.settings import Settings
from portwright.model.target import Target
from portwright.platforms.base import support_for
from portwright.runners.qemu import write_starter
from portwright.toolchain.base import Flags, Toolchain
from portwright.toolchain.cmake import fetch_cmake
from portwright.toolchain.cuda.sdk import (
    CMAKE_ARCHITECTURES,
    CudaSdk,
    cuda_variables,
    write_compilers,
)
from portwright.toolchain.glibc import fetch_native_toolchain
from portwright.toolchain.rust.cargo import cargo_variables
from portwright.toolchain.rust.install import find_rust
from portwright.toolchain.wrappers.compile_log import ScriptCompileLog
from portwright.toolchain.wrappers.cross_files import cmake_toolchain_file, meson_cross_file
from portwright.toolchain.wrappers.scripts import write_tools

_MAY_USE_CMAKE = frozenset({"CMakeLists.txt", "meson.build", "Cargo.toml"})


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


def _set_up_rust(
    context: Context, toolchain: Toolchain, folder: Path, *, debug: bool
) -> tuple[Path, dict[str, str]]:
    """Return the folder of cargo and rustc, and the variables that point them at the target."""
    triple = toolchain.spec.rust_triple
    programs = find_rust(context, triple)
    variables = {
        "RUSTC": str(programs / "rustc"),
        "CARGO": str(programs / "cargo"),
        "CARGO_BUILD_TARGET": triple,
    }
    if toolchain.spec is not BUILD_MACHINE:  # build scripts and macros are for this machine
        native = fetch_native_toolchain(context)
        write_tools(folder / "host", native)
        variables |= cargo_variables(folder / "host", native)
    return programs, variables | cargo_variables(folder / "bin", toolchain, debug=debug)


def _tool_variables(folder: Path, toolchain: Toolchain) -> dict[str, str]:
    tools = {"CC": "cc", "CXX": "c++", "AR": "ar", "PKG_CONFIG": "pkg-config"}
    variables = {name: str(folder / "bin" / tool) for name, tool in tools.items()}
    variables |= {"CMAKE_TOOLCHAIN_FILE": str(folder / "toolchain.cmake"), **CMAKE_VARIABLES}
    if toolchain.spec.binary_format == "PE" or not shutil.which("make"):
        variables["CMAKE_GENERATOR"] = "Ninja"
    if toolchain.spec is not BUILD_MACHINE:
        # A configure script then runs nothing that it compiles.
        variables["host_alias"] = toolchain.spec.triple
    return variables


def write_toolchain_files(
    context: Context,
    target: Target,
    settings: Settings,
    folder: Path,
    names: Collection[str],
    sdk: CudaSdk | None,
    options: ScriptOptions | None = None,
) -> ToolchainFiles:
    """Write a target's compiler wrappers and cross files into `folder`.

    `names` are the project's file names, which tell whether to fetch Rust and CMake.
    """
    options = options or ScriptOptions()
    support = support_for(target)
    folder.mkdir(parents=True, exist_ok=True)
    toolchain = support.fetch_toolchain(context, target)
    dependencies = fetch_dependencies(context, target, settings)
    prefixes = [dependencies.libraries / support.conda_root] if dependencies.libraries else []
    prefixes += toolchain.runtime_prefixes
    tools = folder / "bin"
    flags = options.flags
    emulator = None
    variables = _tool_variables(folder, toolchain)
    path = []
    if sdk:
        nvcc = sdk.lay_out(folder / "cuda", str(folder / "cuda"), lazy=options.lazy_cuda)
        write_compilers(nvcc, tools)
        flags += Flags(libraries=[f"-L{nvcc.libraries}"])
        variables |= cuda_variables(nvcc, "")
        path.append(folder / "cuda/bin")
    write_tools(tools, toolchain, flags, prefixes, options.log_folder)
    if "Cargo.toml" in names:
        programs, for_cargo = _set_up_rust(context, toolchain, folder, debug=options.debug)
        path.append(programs)
        variables |= for_cargo
    if not _MAY_USE_CMAKE.isdisjoint(names):
        path.append(fetch_cmake(context, BUILD_MACHINE.name) / "bin")
        if target.spec.emulator and target.spec.binary_format == BUILD_MACHINE.binary_format:
            emulator = write_starter(
                context, target.spec.emulator, folder / "run", toolchain.sysroot
            )
    if dependencies.tools:
        path.append(dependencies.tools)
    files = ToolchainFiles(folder, toolchain, prefixes, variables, path)
    for_cmake = cmake_toolchain_file(tools, toolchain, prefixes, emulator)
    files.cmake_file.write_text(for_cmake + (CMAKE_ARCHITECTURES if sdk else ""), "utf-8")
    files.cross_file.write_text(meson_cross_file(tools, target.spec, emulator), "utf-8")
    return files


def script_compilers(
    context: Context, job: Job, source: WorkingCopy, sdk: CudaSdk | None, *, for_programs: bool
) -> CompilerSetup:
    """Set up the compilers for a build that runs on this machine."""
    home = source.tree.parent
    log_folder = home / "tools/calls"
    log_folder.mkdir(parents=True)
    debug = for_programs and job.settings.profile == "debug"
    flags = Flags(
        # Binaries must not name this machine's folders.
        compile=[
            f"-ffile-prefix-map={context.cache.root}=portwright",
            f"-ffile-prefix-map={home}=",
        ],
        link=[] if debug else ["-Wl,--strip-debug"],
    )
    options = ScriptOptions(flags=flags, log_folder=log_folder, debug=debug, lazy_cuda=for_programs)
    files = write_toolchain_files(
        context, job.target, job.settings, home / "tools", source.names, sdk, options
    )
    variables = dict(files.variables)
    if not for_programs:  # their paths would end up in wheels that record how they were built
        variables |= {"CC": "cc", "CXX": "c++", "AR": "ar"}
    shared = support_for(job.target).shared_library_folder
    library_folders = [prefix / shared for prefix in files.prefixes]
    if sdk:
        library_folders.append(sdk.shared_folder())
    return CompilerSetup(
        variables,
        files.tools,
        files.path,
        library_folders,
        ScriptCompileLog(source.files, folder=log_folder),
        files.cross_file if job.target.spec.is_cross else None,
    )
