"""Fetching gfortran: conda-forge's for Linux, and Debian's for Windows."""

from __future__ import annotations

import re
from pathlib import Path

from portwright.host.apt import SUITE, AptError, is_debian, open_debian
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.hashes import digest
from portwright.host.network import offline_failure
from portwright.host.process import last_lines
from portwright.model.component import Component
from portwright.model.findings import Failure
from portwright.toolchain.base import Toolchain
from portwright.toolchain.fortran.compiler import FortranCompiler
from portwright.toolchain.llvm import run_tool
from portwright.toolchain.mingw.long_double import original_functions
from portwright.toolchain.pins import entry_name, is_pinned, unpack_pinned
from portwright.toolchain.wrappers.script_file import write_script

CACHE_VERSION = "1"
"""Raise this when a change here alters what is unpacked."""
_FROM_CONDA = re.compile(
    r"bin/.*-(gfortran|as)|[\w-]+/bin/as|libexec/.*/(f951|cc1)|lib/gcc/.*/finclude/.*"
    r"|lib/lib(z|zstd)\.so.*"
)
_MINGW = "x86_64-w64-mingw32ucrt"
_DEBIAN_COMPILER = (
    "gfortran-mingw-w64-ucrt64",
    "gcc-mingw-w64-ucrt64",
    "gcc-mingw-w64-base",
    "binutils-mingw-w64-ucrt64",
)
_EXCEPTION = "GPL-3.0-or-later WITH GCC-exception-3.1"
# Each runtime, GCC's libraries that make it up, and their licence. Meson links only -lgfortran, and
# under its usual name libgomp would be taken to mean LLVM's OpenMP.
_RUNTIMES = {
    "libgfortran": (("libgfortran", "libquadmath"), f"{_EXCEPTION} AND LGPL-2.1-or-later"),
    "libgomp-static": (("libgomp",), _EXCEPTION),
}
# Debian's programs need a newer glibc than this machine may have, so they get their own.
_WITH_OWN_LIBC = """\
here=$(dirname "$0")
libraries=$here/usr/lib/x86_64-linux-gnu
start() { "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$@"; }
"""
# real(10) has 80 bits, so its calls must reach the functions that were made for those.
_ASSEMBLER = """\
start "$here/$program" "$@" || exit
while [ $# -gt 1 ] && [ "$1" != -o ]; do shift; done
if [ -f "$2" ]; then "$objcopy" "--redefine-syms=$here/long-double.txt" "$2"; fi
"""


def _unavailable(cause: str, hint: str, output: str = "") -> Failure:
    excerpt = redact(last_lines(output)) or None
    return Failure("no-fortran", f"This build needs Fortran, but {cause}.", hint, excerpt=excerpt)


def _for_linux(context: Context, toolchain: Toolchain, group: str) -> FortranCompiler:
    def fill(folder: Path) -> None:
        unpack_pinned(context, group, folder, lambda n: n if _FROM_CONDA.fullmatch(n) else None)
        # With its debug information, a cross compiler takes 400 MB.
        programs = map(str, filter(Path.is_file, folder.glob("libexec/**/*")))
        run_tool(context, toolchain.llvm / "bin/llvm-strip", list(programs), folder)
        program = next(folder.glob("bin/*-gfortran")).name
        body = 'exec "$(dirname "$0")/bin/$program" -fPIC "--sysroot=$(dirname "$0")" "$@"\n'
        write_script(folder / "gfortran", body, {"program": program})

    folder = context.cache.ensure("tools", entry_name(group, CACHE_VERSION), fill)
    # Its static runtime can't go into a shared object. -fopenmp makes clang link LLVM's OpenMP,
    # which has GCC's entry points too.
    return FortranCompiler(folder / "gfortran", ["-lgfortran"], ["-fopenmp"], ["libgfortran5 >=15"])


def _unpack_debians(context: Context, folder: Path) -> None:
    if not is_debian():
        raise _unavailable(
            "its compiler for Windows comes from Debian, and this machine is not Debian",
            "Run Portwright in a Debian container.",
        )
    if context.network.offline:
        raise offline_failure("gfortran for Windows")
    context.step("Fetching gfortran for Windows through apt")
    try:
        apt = open_debian(folder.with_name("apt"), "amd64")
        packages = [*_DEBIAN_COMPILER, *apt.libraries_of(_DEBIAN_COMPILER)]
        apt.unpack(context, "gfortran", packages, folder)
    except AptError as error:
        cause, output = error.args
        hint = "Check that `apt-get update` works."
        raise _unavailable(f"gfortran could not be downloaded: {cause}", hint, output) from error


def _install_for_windows(context: Context, toolchain: Toolchain, folder: Path) -> None:
    _unpack_debians(context, folder)
    gcc = next(folder.glob(f"usr/lib/gcc/{_MINGW}/*"))
    for unused in (gcc / "lto1", folder / f"usr/bin/{_MINGW}-lto-dump"):
        unused.unlink(missing_ok=True)
    names = original_functions(toolchain.sysroot)
    renames = folder / "long-double.txt"
    renames.write_text("".join(f"{old} {new}\n" for old, new in names.items()), "ascii")
    objcopy = toolchain.llvm / "bin/llvm-objcopy"
    (folder / "runtime/lib").mkdir(parents=True)
    for name, (parts, _) in _RUNTIMES.items():
        copy = folder / f"runtime/lib/{name}.a"
        archives = (str(gcc / f"{part}.a") for part in parts)
        run_tool(context, toolchain.llvm / "bin/llvm-ar", ["qcL", str(copy), *archives], folder)
        run_tool(context, objcopy, [f"--redefine-syms={renames}", str(copy)], folder)
    start = 'start "$here/$program" {}"$@"\n'
    scripts = {
        "gfortran": (f"usr/bin/{_MINGW}-gfortran", start.format('"-B$here/" ')),
        "f951": (gcc.relative_to(folder) / "f951", start.format("")),
        "cc1": (gcc.relative_to(folder) / "cc1", start.format("")),  # Meson asks it for its macros
        "as": (f"usr/bin/{_MINGW}-as", _ASSEMBLER),
    }
    for name, (program, body) in scripts.items():
        write_script(folder / name, _WITH_OWN_LIBC + body, {"program": program, "objcopy": objcopy})


def _for_windows(context: Context, toolchain: Toolchain) -> FortranCompiler:
    name = f"gfortran-{SUITE}-{digest(CACHE_VERSION, toolchain.sysroot.name, str(toolchain.llvm))}"
    folder = context.cache.ensure(
        "tools", name, lambda staged: _install_for_windows(context, toolchain, staged)
    )
    version = next(folder.glob(f"usr/lib/gcc/{_MINGW}/*")).name
    notices = (folder / "usr/share/doc/gcc-mingw-w64-base/copyright",)
    components = [
        Component(
            name,
            version,
            licence,
            f"pkg:generic/gcc@{version}#{parts[0]}",
            notices,
            frozenset({f"lib/{name}.a"}),
        )
        for name, (parts, licence) in _RUNTIMES.items()
    ]
    return FortranCompiler(
        folder / "gfortran",
        ["-lgfortran"],
        ["-lgomp-static"],
        static_runtime=folder / "runtime",
        components=components,
    )


def fetch_fortran(context: Context, toolchain: Toolchain) -> FortranCompiler:
    """Download gfortran for a toolchain's platform, or raise Failure if there is none."""
    spec = toolchain.spec
    if is_pinned(group := f"gfortran-{spec.name}"):
        return _for_linux(context, toolchain, group)
    if spec.triple == _MINGW.removesuffix("ucrt"):
        return _for_windows(context, toolchain)
    raise _unavailable(
        f"there is no gfortran for {spec.title}",
        "Turn off the project's Fortran part, if it can be.",
    )
