"""Generate the import libraries and lazy-loading stubs for NVIDIA's shared libraries."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path

from portwright.host.context import Context
from portwright.toolchain.glibc import fetch_native_toolchain
from portwright.toolchain.llvm import fetch_llvm, run_tool
from portwright.toolchain.mingw.install import fetch_mingw_toolchain

LAZY_SOURCE = Path(__file__).parent / "on_target/lazy.c"


def link_name(library: str) -> str:
    """Return the name by which a shared library is linked.

    For cublasLt64_12.dll it is cublasLt.lib, and for libcudart.so.11.0 it is libcudart.so.
    """
    return re.sub(r"(64)?_[\d_]+\.dll$", ".lib", re.sub(r"(?<=\.so)[.\d]+$", "", library))


def driver_functions(header: str) -> set[str]:
    """Return the functions that a driver's header declares, and those that its macros map to."""
    named = re.findall(
        r"(?:(?:CUDAAPI|DECLDIR)\s+(?:char\s*\*\s*)?|#\s*define\s+cu\w+\s+)((?:cu|nvml)[A-Z]\w+)",
        header,
    )
    # With per-thread default streams, these macros add a suffix to a function's name.
    for suffix, name in re.findall(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)", header):
        named += [name, f"{name}_{suffix.lower()}"]
    return set(named)


def write_import_library(
    context: Context, dll: str, functions: Collection[str], path: Path
) -> None:
    """Write a Windows import library for these functions of a DLL."""
    exports = path.with_suffix(".def")
    exports.write_text(
        "".join(f"{line}\n" for line in (f"LIBRARY {dll}", "EXPORTS", *sorted(functions)))
    )
    args = ["-m", "i386:x86-64", "-d", exports.name, "-l", path.name]
    run_tool(context, fetch_llvm(context) / "bin/llvm-dlltool", args, path.parent)
    exports.unlink()


def write_lazy_library(
    context: Context,
    library: str,
    functions: Collection[str],
    path: Path,
    advice: str,
    status: int | None = None,
) -> None:
    """Write a static library that loads `library` on the first call of one of its functions.

    If that fails, it prints `advice`, and returns `status` or else exits. Linkers accept the
    archive whatever the extension of `path`.
    """
    listed = " ".join(f"X({number}, {name})" for number, name in enumerate(sorted(functions)))
    defines = {"LIBRARY": json.dumps(library), "ADVICE": json.dumps(advice), "FUNCTIONS(X)": listed}
    if status:
        defines["STATUS"] = str(status)
    llvm = fetch_llvm(context)
    with context.cache.scratch() as work:
        (work / "lazy.h").write_text("".join(f"#define {k} {v}\n" for k, v in defines.items()))
        args = ["-I.", "-O1", "-c", str(LAZY_SOURCE), "-olazy.o"]
        if library.endswith(".dll"):
            fetch_mingw_toolchain(context).compile_own(context, args, work)
        else:
            target = fetch_native_toolchain(context).flags.target
            run_tool(context, llvm / "bin/clang", [*target, *args], work)
        run_tool(context, llvm / "bin/llvm-ar", ["rcs", str(path), "lazy.o"], work)
