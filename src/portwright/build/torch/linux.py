"""Making a Linux extension share PyTorch's C++ and OpenMP runtimes."""

from __future__ import annotations

import shutil
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.model.job import Job
from portwright.platforms.base import toolchain_for
from portwright.toolchain.base import Flags, Toolchain
from portwright.toolchain.llvm import run_tool
from portwright.toolchain.shared_libstdcxx import shared_libstdcxx_flags

_ON_TARGET = Path(__file__).with_name("on_target")
_BRIDGE = "libgomp_bridge.a"
# Since version 18, clang mangles templates such as const_data_ptr<T> otherwise than GCC does.
_MANGLE_AS_GCC = "-fclang-abi-compat=17"


def _compile_bridge(context: Context, toolchain: Toolchain) -> Path:
    """Compile the library that passes clang's calls of OpenMP on to GCC's runtime."""
    source = _ON_TARGET / "gomp_bridge.c"

    def fill(folder: Path) -> None:
        args = [*toolchain.flags.target, "-O2", "-fvisibility=hidden", "-c", str(source)]
        run_tool(context, toolchain.llvm / "bin/clang", [*args, "-obridge.o"], folder)
        run_tool(context, toolchain.llvm / "bin/llvm-ar", ["rcs", _BRIDGE, "bridge.o"], folder)

    key = digest(source.read_bytes(), toolchain.llvm.name, toolchain.sysroot.name)
    return context.cache.ensure("tools", f"gomp-bridge-{key}", fill) / _BRIDGE


def _replace_openmp(bridge: Path, libgomp: Path, prefix: Path) -> None:
    """Make -fopenmp find PyTorch's runtime in the build's prefix, before LLVM's."""
    script, header = prefix / "lib/libomp.so", prefix / "include/omp.h"
    for file in (script, header):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)  # it may be a link into the cache
    script.write_text(f'INPUT("{bridge}" AS_NEEDED("{libgomp}"))\n', "utf-8")
    shutil.copyfile(_ON_TARGET / "omp.h", header)


def link_on_linux(context: Context, job: Job, torch: Path, prefix: Path) -> Flags:
    """Return the flags for an extension of the PyTorch in the folder `torch`."""
    toolchain = toolchain_for(context, job)
    flags = shared_libstdcxx_flags(context, toolchain) + Flags(compile=[_MANGLE_AS_GCC])
    runtimes = [*torch.glob("lib/libgomp*"), *torch.parent.glob("torch.libs/libgomp*")]
    if not runtimes:
        return flags
    bridge = _compile_bridge(context, toolchain)
    _replace_openmp(bridge, runtimes[0], prefix)
    # With GCC, an extension need not link OpenMP at all, since PyTorch brings it.
    return flags + Flags(libraries=[f"-Wl,{bridge}"])
