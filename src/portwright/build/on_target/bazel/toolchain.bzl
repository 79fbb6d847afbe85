"""Portwright's clang as a C++ toolchain. facts.bzl, beside this, says for what."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "artifact_name_pattern", "tool_path")
load(":facts.bzl", "CPU", "INCLUDES", "SYSTEM", "TOOLS", "TRIPLE")

_TOOLS = {"gcc": "c++-or-cc", "cpp": "cc", "ld": "c++", "gcov": "cc"}
_BINUTILS = ["ar", "nm", "objcopy", "objdump", "strip"]
_WINDOWS_NAMES = [
    artifact_name_pattern(category_name = "executable", prefix = "", extension = ".exe"),
    artifact_name_pattern(category_name = "dynamic_library", prefix = "", extension = ".dll"),
]

def _configuration(ctx):
    tools = dict(_TOOLS, **{name: name for name in _BINUTILS})
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = TRIPLE,
        host_system_name = "local",
        target_system_name = TRIPLE,
        target_cpu = CPU,
        target_libc = SYSTEM,
        compiler = "clang",
        abi_version = "local",
        abi_libc_version = "local",
        cxx_builtin_include_directories = INCLUDES,
        tool_paths = [tool_path(name = name, path = TOOLS + "/" + file) for name, file in tools.items()],
        artifact_name_patterns = _WINDOWS_NAMES if SYSTEM == "windows" else [],
    )

configuration = rule(implementation = _configuration, provides = [CcToolchainConfigInfo])
