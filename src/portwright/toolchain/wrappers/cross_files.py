"""CMake's toolchain file and Meson's cross file, which name the compiler wrappers."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from portwright.model.platform_table import BUILD_MACHINE, PlatformSpec
from portwright.toolchain.base import Toolchain
from portwright.toolchain.macos.toolchain import MacosToolchain
from portwright.toolchain.msvc.toolchain import MsvcToolchain
from portwright.toolchain.wrappers.compile_log import NOT_RUN_SUFFIX
from portwright.toolchain.wrappers.script_file import write_script

WINDOWS_CMAKE_FILES = Path(__file__).with_name("on_target")
"""Has toolchain.cmake, for a CMake that runs under Wine, and the rules.cmake that it names."""
_ASK_PYTHON = Path(__file__).with_name("on_target") / "ask_python.cmake"
_MODULE_SUFFIXES = (".cppm", ".ixx", ".mpp", ".cxxm", ".ccm", ".c++m")
_CMAKE_TOOLS = {
    "CMAKE_C_COMPILER": "cc",
    "CMAKE_CXX_COMPILER": "c++",
    "CMAKE_ASM_COMPILER": "cc",
    "CMAKE_CXX_COMPILER_CLANG_SCAN_DEPS": "clang-scan-deps",
    "CMAKE_AR": "ar",
    # For link-time optimisation, CMake would look for llvm-ar on PATH.
    **{f"CMAKE_{lang}_COMPILER_{t.upper()}": t for lang in ("C", "CXX") for t in ("ar", "ranlib")},
    "CMAKE_RANLIB": "ranlib",
    "CMAKE_STRIP": "strip",
    "CMAKE_RC_COMPILER": "windres",
    "PKG_CONFIG_EXECUTABLE": "pkg-config",
}
_CMAKE_MICROSOFT_TOOLS = {
    **{f"CMAKE_{language}_COMPILER": "clang-cl" for language in ("C", "CXX", "ASM")},
    "CMAKE_LINKER": "lld-link",
    "CMAKE_AR": "llvm-lib",
    **{f"CMAKE_{language}_COMPILER_AR": "llvm-lib" for language in ("C", "CXX")},
}
_CMAKE_APPLE_TOOLS = {
    "CMAKE_OBJC_COMPILER": "cc",
    "CMAKE_OBJCXX_COMPILER": "c++",
    "CMAKE_INSTALL_NAME_TOOL": "install_name_tool",
    "CMAKE_OTOOL": "otool",
    "CMAKE_LINKER": "ld64.lld",
}
_MESON_APPLE_TOOLS = {"objc": "cc", "objcpp": "c++", "otool": "otool", "nm": "nm"}
# In a cross build, CMake's FindPython starts even this machine's Python through the emulator.
_REFUSING_EMULATOR = """\
case $(od -A n -t x1 -N 4 "$1") in
*"cf fa ed fe") ;;
*) head -c 4096 "$1" | grep -aq /lib/ld-musl- || exec "$@" ;;
esac
echo "portwright: $1 is for the target, and can't be run on this machine" >&2
if [ "$record" ]; then echo "${1##*/}" >>"$record"; fi
exit 126
"""
_MESON_MICROSOFT_TOOLS = {
    **dict.fromkeys(("c", "cpp"), "clang-cl"),
    **dict.fromkeys(("c_ld", "cpp_ld"), "lld-link"),
    "ar": "llvm-lib",
}
_MESON_TOOLS = {
    "c": "cc",
    "cpp": "c++",
    "ar": "ar",
    "strip": "strip",
    "windres": "windres",
    "pkg-config": "pkg-config",
}


def cmake_uses_clang_cl(toolchain: Toolchain, *, with_cuda: bool) -> bool:
    """Return whether CMake gets clang-cl, or else the compilers that take GCC's options.

    CMake wants all its compilers to take one kind, and the one for CUDA takes GCC's.
    """
    return isinstance(toolchain, MsvcToolchain) and not with_cuda


def write_refusing_emulator(path: Path, log_folder: Path | None) -> Path:
    """Write an emulator that runs this machine's programs, and logs those that it can't run."""
    record = f"{log_folder}{NOT_RUN_SUFFIX}" if log_folder else ""
    return write_script(path, _REFUSING_EMULATOR, {"record": record})


def cmake_toolchain_file(
    tools: Path,
    toolchain: Toolchain,
    prefixes: Sequence[Path],
    emulator: Path | None,
    *,
    with_cuda: bool = False,
) -> str:
    """Return the text of a toolchain file for a CMake that runs on this machine."""
    is_msvc = isinstance(toolchain, MsvcToolchain)
    names = dict(_CMAKE_TOOLS)
    if is_msvc:  # without the second, CMake would follow the rules for this machine's llvm-rc
        names |= dict.fromkeys(("CMAKE_RC_COMPILER", "CMAKE_RC_COMPILER_INIT"), "rc")
    if cmake_uses_clang_cl(toolchain, with_cuda=with_cuda):
        names |= _CMAKE_MICROSOFT_TOOLS
    if isinstance(toolchain, MacosToolchain):
        names |= _CMAKE_APPLE_TOOLS
    values: dict[str, object] = {key: tools / name for key, name in names.items()}
    if isinstance(toolchain, MacosToolchain):
        values["CMAKE_OSX_SYSROOT"] = toolchain.sysroot
        values["CMAKE_OSX_ARCHITECTURES"] = toolchain.platform.arch
        values["CMAKE_SYSTEM_VERSION"] = toolchain.platform.markers["platform_release"]
        values["CMAKE_FRAMEWORK_PATH"] = toolchain.sysroot / "System/Library/Frameworks"
    if toolchain.spec is not BUILD_MACHINE:
        values["CMAKE_SYSTEM_NAME"] = toolchain.spec.system_name
        values["CMAKE_SYSTEM_PROCESSOR"] = toolchain.platform.markers["platform_machine"]
    if emulator:
        values["CMAKE_CROSSCOMPILING_EMULATOR"] = emulator
    # This machine's libraries are not the target's. Programs are still found through PATH.
    values["CMAKE_FIND_USE_CMAKE_SYSTEM_PATH"] = "OFF"
    values["CMAKE_IGNORE_PREFIX_PATH"] = "/usr/local/lib;/usr/lib"
    lines = [f'set({name} [=[{value}]=] CACHE STRING "")' for name, value in values.items()]
    if toolchain.spec.binary_format == "PE":  # so that DLLs are named as by MSVC
        rules = WINDOWS_CMAKE_FILES / ("msvc_rules.cmake" if is_msvc else "rules.cmake")
        lines.append(f"set(CMAKE_USER_MAKE_RULES_OVERRIDE [=[{rules}]=])")
    if emulator:
        include = f"  set(CMAKE_PROJECT_INCLUDE [=[{_ASK_PYTHON}]=])"
        lines += ["if(NOT CMAKE_PROJECT_INCLUDE)", include, "endif()"]
    lines += [f"list(APPEND CMAKE_PREFIX_PATH [=[{prefix}]=])" for prefix in prefixes]
    if isinstance(toolchain, MsvcToolchain):
        headers = toolchain.system_include_folders
        lines += [f"list(APPEND CMAKE_INCLUDE_PATH [=[{folder}]=])" for folder in headers]
    for root in (toolchain.sysroot / "usr", toolchain.sysroot):
        lines.append(f"list(APPEND CMAKE_INCLUDE_PATH [=[{root / 'include'}]=])")
        lines.append(f"list(APPEND CMAKE_LIBRARY_PATH [=[{root / 'lib'}]=])")
    return "".join(f"{line}\n" for line in lines)


def module_settings(names: Collection[str]) -> str:
    """Return the line that spares a C++20 project with no modules from being scanned for them."""
    if any(name.endswith(_MODULE_SUFFIXES) for name in names):
        return ""
    return 'set(CMAKE_CXX_SCAN_FOR_MODULES OFF CACHE BOOL "")\n'


def _meson_string(value: object) -> str:
    return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"


def meson_cross_file(
    tools: Path,
    spec: PlatformSpec,
    emulator: Path | None,
    *,
    fortran: bool = False,
    msvc: bool = False,
) -> str:
    """Return the text of a cross file. With `tools` empty, Meson finds the tools on PATH."""
    names = _MESON_TOOLS | (_MESON_MICROSOFT_TOOLS if msvc else {})
    is_macos = spec.binary_format == "Mach-O"
    if is_macos:
        names |= _MESON_APPLE_TOOLS
    binaries: dict[str, object] = {key: tools / name for key, name in names.items()}
    if fortran:
        binaries["fortran"] = tools / "gfortran"
    if emulator:
        binaries["exe_wrapper"] = emulator
    machine: dict[str, object] = {
        "system": spec.system_name.lower(),
        "cpu_family": spec.meson_cpu_family,
        "cpu": spec.meson_cpu_family,
        "endian": spec.endian,
    }
    if is_macos:
        machine |= {"subsystem": "macos", "kernel": "xnu"}
    # Meson would otherwise ask the build's Python, which describes itself as the target's.
    needs_wrapper = "false" if spec is BUILD_MACHINE else "true"
    lines = ["[properties]", f"needs_exe_wrapper = {needs_wrapper}"]
    if spec.long_double and not emulator:
        lines.append(f"longdouble_format = {_meson_string(spec.long_double)}")
    for section, values in {"binaries": binaries, "host_machine": machine}.items():
        lines += ["", f"[{section}]"]
        lines += [f"{key} = {_meson_string(value)}" for key, value in values.items()]
    return "".join(f"{line}\n" for line in lines)
