"""Setting up the compile server, through which a Windows build reaches its compilers."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from portwright.build.compiler_setup import CMAKE_VARIABLES, CompilerSetup
from portwright.build.job_flags import job_flags
from portwright.build.libraries.prefix import Dependencies
from portwright.build.libraries.variables import include_folders
from portwright.build.native_programs import NativePrograms
from portwright.build.toolchain_files import new_compile_log
from portwright.build.visual_studio import set_up_prompt
from portwright.build.working_copy import WorkingCopy
from portwright.host.context import Context
from portwright.host.winpaths import Drives
from portwright.model.job import Job
from portwright.pythons.venv import VirtualEnv
from portwright.pythons.windows import python_defines
from portwright.runners.wine.runner import WineRunner
from portwright.toolchain.args.cmake import translate_cmake, unmet_cmake_options
from portwright.toolchain.base import Flags
from portwright.toolchain.cmake import fetch_cmake
from portwright.toolchain.cuda.sdk import CMAKE_ARCHITECTURES, CudaSdk, cuda_variables
from portwright.toolchain.mingw.newer_headers import fetch_newer_headers
from portwright.toolchain.sanitizers.flags import runtime_folders, variables_while_building
from portwright.toolchain.windows import WindowsToolchain, fetch_windows_toolchain
from portwright.toolchain.wrappers.ccache import fetch_ccache
from portwright.toolchain.wrappers.clang import Clang
from portwright.toolchain.wrappers.compile_log import CompileLog
from portwright.toolchain.wrappers.compiler_handlers import CompilerHandlers
from portwright.toolchain.wrappers.cross_files import (
    WINDOWS_CMAKE_FILES,
    cmake_uses_clang_cl,
    meson_cross_file,
    module_settings,
)
from portwright.toolchain.wrappers.fortran_handler import fortran_handler
from portwright.toolchain.wrappers.msvc_handlers import MsvcHandlers
from portwright.toolchain.wrappers.server import Call, Handler, serve, write_wrappers
from portwright.toolchain.wrappers.tools import program_handlers

_VARIABLES = {
    "CC": "cc",
    "CXX": "c++",
    "CMAKE_GENERATOR": "Ninja",
    # `cmake --install` takes the first of these, and Release under Visual Studio.
    "CMAKE_CONFIGURATION_TYPES": "Release;Debug;RelWithDebInfo;MinSizeRel",
    "CMAKE_TOOLCHAIN_FILE": "C:/portwright/toolchain.cmake",
    **CMAKE_VARIABLES,
}


@contextmanager
def start_server(drives: Drives, handlers: Mapping[str, Handler]) -> Iterator[dict[str, str]]:
    """Answer the wrappers' calls, and yield the variables by which a build reaches them."""
    with serve(drives, handlers) as address:
        yield {
            "PORTWRIGHT_COMPILE_SERVER": address,
            "DISTUTILS_USE_SDK": "1",  # setuptools then takes cl and link from PATH
            "MSSDK": "1",
            "PYTHONUTF8": "1",  # a setup.py written on Linux reads its README as UTF-8
        }


@dataclass
class _Setup:
    """What has been gathered for one build under Wine."""

    context: Context
    job: Job
    runner: WineRunner
    venv: VirtualEnv
    toolchain: WindowsToolchain
    prefix: Path
    """The folder of the libraries' include/ and lib/."""
    variables: dict[str, str] = field(default_factory=_VARIABLES.copy)
    handlers: dict[str, Handler] = field(default_factory=dict)
    path: list[Path] = field(default_factory=list)
    cmake_lines: list[str] = field(default_factory=list)

    @property
    def own_folder(self) -> Path:
        return self.runner.home / "portwright"

    @property
    def is_msvc(self) -> bool:
        return self.job.settings.abi == "msvc"

    def choose_clang_cl(self, *, with_cuda: bool) -> None:
        """Have build systems use the compiler that takes cl's options."""
        self.variables |= dict.fromkeys(("CC", "CXX"), "clang-cl")
        rules = "${CMAKE_CURRENT_LIST_DIR}/msvc_rules.cmake"
        self.cmake_lines.append(f'set(CMAKE_USER_MAKE_RULES_OVERRIDE "{rules}")\n')
        # A Visual Studio prompt would name these in its variables. FindOpenMP looks there too.
        searched = {
            "INCLUDE": self.toolchain.system_include_folders,
            "LIBRARY": [self.toolchain.sysroot / "lib"],
        }
        for kind, folders in searched.items():
            paths = (self.runner.target_path(folder).replace("\\", "/") for folder in folders)
            self.cmake_lines += (
                f"list(APPEND CMAKE_SYSTEM_{kind}_PATH [=[{path}]=])\n" for path in paths
            )
        if not cmake_uses_clang_cl(self.toolchain, with_cuda=with_cuda):
            self.cmake_lines += ["set(ENV{CC} cc)\n", "set(ENV{CXX} c++)\n"]

    def add_cmake(self, compile_log: CompileLog) -> None:
        pinned = self.runner.mount(fetch_cmake(self.context, self.venv.target.spec.name)) / "bin"
        self.path.append(pinned)

        def cmake(call: Call) -> int:
            # A project that lists cmake among its build requirements gets that version.
            own = self.venv.site_packages / "cmake/data/bin/cmake.exe"
            program = call.drives.to_windows(own if own.exists() else pinned / "cmake.exe")
            arch = self.toolchain.spec.toolchain["msvc_arch"]
            compile_log.note_options((), unmet_cmake_options(call.args, arch), ())
            return call.run_under_wine([program, *translate_cmake(call.args)])

        self.handlers["cmake"] = cmake

    def set_target_processor(self) -> Path:
        """Tell each build system the processor of a cross build. Return Meson's cross file."""
        # If CMake knew that it cross-compiles, it would install NTFS streams, which Wine lacks.
        machine = self.job.target.platform_info.markers["platform_machine"]
        self.cmake_lines.append(f"set(CMAKE_HOST_SYSTEM_PROCESSOR {machine})\n")
        cross_file = self.own_folder / "cross.ini"
        text = meson_cross_file(Path(), self.job.target.spec, None, msvc=self.is_msvc)
        cross_file.write_text(text, "utf-8")
        return cross_file

    def add_compiler(
        self, source: WorkingCopy, log_folder: Path, extra: Flags, *, with_cuda: bool
    ) -> CompilerHandlers:
        drive_c = self.runner.home
        scratch = self.own_folder / "compiler"
        scratch.mkdir()
        library_folders = [self.venv.base / "libs", self.prefix / "lib"]
        if with_cuda:
            library_folders.append(drive_c / "cuda/lib/x64")
        clang = Clang(
            self.toolchain,
            "gnu" if self.job.settings.dialect == "auto" else self.job.settings.dialect,
            new_compile_log(self.context, self.job, source, log_folder),
            scratch,
            hidden_paths=[
                (self.context.cache.root, "portwright"),
                (Path(__file__).parents[1], "portwright"),
                (drive_c, "C:"),
            ],
            defines=python_defines(self.job.target.python),
            include_folders=include_folders(self.prefix),
            library_folders=library_folders,
            ccache=fetch_ccache(self.context, drive_c, self.toolchain.llvm.name, source.tree),
            newer_headers=partial(fetch_newer_headers, self.context),
            extra=job_flags(self.context, self.job, drive_c) + extra,
        )
        kind = MsvcHandlers if self.is_msvc else CompilerHandlers
        compiler = kind(clang, self.job.settings.keep_going)
        self.handlers |= compiler.handlers(drive_c)
        return compiler

    def add_cuda(self, sdk: CudaSdk, compiler: CompilerHandlers) -> None:
        root = self.runner.home / "cuda"
        nvcc = sdk.lay_out(root, "C:/cuda", lazy=False)
        handlers = compiler.cuda_handlers(nvcc, self.handlers["ar"])
        # Projects find the toolkit from the path of nvcc, so it doesn't go with the other wrappers.
        write_wrappers(self.context, root / "bin", list(handlers))
        self.handlers |= handlers
        self.variables |= cuda_variables(nvcc, ".exe")
        self.path.append(root / "bin")
        self.cmake_lines.append(CMAKE_ARCHITECTURES)

    def write_cmake_files(self) -> None:
        for file in WINDOWS_CMAKE_FILES.glob("*.cmake"):
            shutil.copy(file, self.own_folder)
        with (self.own_folder / "toolchain.cmake").open("a", encoding="utf-8") as toolchain_file:
            toolchain_file.writelines(self.cmake_lines)


@contextmanager
def serve_compilers_under_wine(
    context: Context,
    job: Job,
    source: WorkingCopy,
    dependencies: Dependencies,
    runner: WineRunner,
    venv: VirtualEnv,
    sdk: CudaSdk | None,
) -> Iterator[CompilerSetup]:
    """Set up the compilers and libraries for a build that runs under Wine."""
    # On drive C:, the toolchain has the same plain paths on every machine.
    toolchain = fetch_windows_toolchain(context, job).relocated(runner.mount)
    setup = _Setup(context, job, runner, venv, toolchain, dependencies.prefix)
    names = source.names
    setup.variables |= set_up_prompt(runner.home, toolchain.spec.toolchain["msvc_arch"])
    if setup.is_msvc:
        setup.choose_clang_cl(with_cuda=sdk is not None)
    cross_file = setup.set_target_processor() if job.target.spec.is_cross else None
    setup.cmake_lines.append(module_settings(names))
    dll_folders = [prefix / "bin" for prefix in (*toolchain.runtime_prefixes, setup.prefix)]
    dll_folders += [setup.prefix / "lib", *runtime_folders(context, job)]
    folder = setup.own_folder / "native"
    native = NativePrograms(context, job, source, dependencies, venv, sdk, folder, dll_folders)
    setup.handlers |= native.handlers()
    compiler = setup.add_compiler(
        source, native.log_folder, dependencies.flags, with_cuda=sdk is not None
    )
    if names & {"CMakeLists.txt", "meson.build"}:
        setup.add_cmake(compiler.clang.compile_log)
    programs = program_handlers(toolchain, dependencies.tools, compiler.clang.extra.strip)
    setup.handlers = programs | setup.handlers
    setup.variables |= variables_while_building(context, job, "C:/temp")
    if dependencies.fortran:
        cc = setup.handlers["cc"]
        setup.handlers["gfortran"] = fortran_handler(dependencies.fortran, compiler.clang, cc)
        setup.variables |= dict.fromkeys(("FC", "F77"), "gfortran")
    wrappers = runner.home / "tools"
    write_wrappers(context, wrappers, list(setup.handlers))
    if sdk:
        setup.add_cuda(sdk, compiler)
        dll_folders.append(sdk.shared_folder())
    setup.write_cmake_files()
    with start_server(runner.drives, setup.handlers) as variables:
        yield CompilerSetup(
            setup.variables | variables,
            wrappers,
            [*setup.path, *dll_folders],
            dll_folders,
            compiler.clang.compile_log,
            cross_file,
            handlers=setup.handlers,
        )
