"""Compiling CPython and its libraries for musl, from the archives that Debian has."""

from __future__ import annotations

import os
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from portwright.formats.archive import unpack
from portwright.host.apt import AptError, DebianSources, is_debian
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.folders import remove_tree
from portwright.host.hashes import digest
from portwright.host.os_errors import disk_full
from portwright.host.process import capture, last_lines, usable_cpus
from portwright.index.conda import conda_environment
from portwright.model.findings import Failure
from portwright.model.target import Python, Target
from portwright.pythons.linux import fetch_linux_cpython
from portwright.toolchain.llvm import bare_variables
from portwright.toolchain.musl import MuslToolchain, fetch_musl_toolchain
from portwright.toolchain.wrappers.scripts import write_build_machine_tools, write_tools

SUPPLY_ONE = "Supply a musl CPython, or python.org's archive of its source, with --musl-python."
_TABLE = Path(__file__).with_name("sources.toml")
# configure can't run the programs that would answer for these variables.
_CPYTHON = """\
./configure $cross --prefix=/usr --with-build-python="$python" $options \\
  --disable-test-modules --without-ensurepip --without-static-libpython \\
  --with-openssl=$prefix --with-pkg-config=no \\
  ac_cv_file__dev_ptmx=yes ac_cv_file__dev_ptc=no ac_cv_buggy_getaddrinfo=no \\
  ac_cv_computed_gotos=yes ac_cv_working_tzset=yes ac_cv_pthread_system_supported=yes \\
  ac_cv_posix_semaphores_enabled=yes ac_cv_broken_sem_getvalue=no ac_cv_aligned_required=no \\
  OPT="-DNDEBUG -fwrapv" CPPFLAGS=-I$prefix/include LDFLAGS="-L$prefix/lib -s"
$make
$make altbininstall libinstall inclinstall sharedinstall \
DESTDIR="$PWD/staged" COMPILEALL_OPTS=-j0 \\
  TESTSUBDIRS=
mv staged/usr/* "$out"
cp $prefix/lib/libz.so.1 "$out/lib"
"""


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(_TABLE.read_text(encoding="utf-8"))


def has_source(python: Python) -> bool:
    """Return whether Debian has the source of a CPython."""
    return str(python.minor) in _table()["pythons"]


def _cannot_compile(cause: str, output: str = "") -> Failure:
    excerpt = redact(last_lines(output)) or None
    message = f"A CPython for musl could not be compiled: {cause}."
    return Failure("no-emulator", message, SUPPLY_ONE, excerpt=excerpt)


class _CrossBuild:
    """Runs build scripts with a musl toolchain, in one scratch folder."""

    def __init__(self, context: Context, toolchain: MuslToolchain, scratch: Path) -> None:
        if not is_debian():
            raise _cannot_compile("its libraries' sources come through Debian's apt")
        if lacking := [name for name in ("make", "perl") if not shutil.which(name)]:
            raise _cannot_compile(f"this machine has no {lacking[0]}")
        if context.network.offline:
            raise _cannot_compile("its sources are not in the cache, and --offline is set")
        self.context = context
        self.scratch = scratch
        self.prefix = scratch / "prefix"
        self._sources = DebianSources(scratch / "apt")
        write_tools(scratch / "tools/bin", toolchain)
        write_build_machine_tools(context, scratch / "tools/host")
        self._variables = {
            **bare_variables(scratch),
            **{name.upper(): name for name in ("cc", "ar", "ranlib", "nm", "strip")},
            "CXX": "c++",
            "READELF": "true",
            "CC_FOR_BUILD": str(scratch / "tools/host/cc"),
            "CFLAGS": "-O1 -w",
            # CPython 3.11 names its extensions after the C library of --build.
            "cross": f"--build=x86_64-pc-linux-musl --host={toolchain.spec.triple}",
            "make": f"make -s -j{usable_cpus()}",
            "prefix": str(self.prefix),
        }

    def download(self, suites: Sequence[str], package: str) -> Path:
        """Return a package's archive from the first release of Debian that gives it."""
        for suite in suites:
            try:
                return self._sources.download(suite, package)
            except AptError as error:
                cause, output = error.args
        raise _cannot_compile(f"Debian's {package} could not be fetched, as {cause}", output)

    def run(
        self, archive: Path, script: str, programs: Sequence[Path], variables: Mapping[str, str]
    ) -> None:
        """Unpack an archive, and run a script in its top folder, with `programs` on PATH."""
        path = os.pathsep.join(
            map(str, [self.scratch / "tools/bin", *programs, os.environ["PATH"]])
        )
        tree = self.scratch / "source"
        unpack(archive, tree)
        top = next(path for path in tree.iterdir() if path.is_dir())
        result = capture(
            ["sh", "-ec", script], cwd=top, env={**self._variables, **variables, "PATH": path}
        )
        if "No space left on device" in result.text:
            raise disk_full(self.scratch)
        if result.code:
            raise _cannot_compile(f"the build of {archive.name} failed", result.text)
        remove_tree(tree)


def _compile_libraries(context: Context, toolchain: MuslToolchain) -> Path:
    """Compile the libraries that every CPython of a platform links, and return their prefix."""

    def fill(folder: Path) -> None:
        build = _CrossBuild(context, toolchain, folder.parent)
        for part in ("include", "lib"):
            (build.prefix / part).mkdir(parents=True)
        for name, library in _table()["libraries"].items():
            context.step(f"Compiling {name} for the CPythons of {toolchain.platform}, once")
            tools = library.get("tools")
            programs = [conda_environment(context, tools, None, None) / "bin"] if tools else []
            build.run(build.download([library["suite"]], name), library["script"], programs, {})
        for part in ("include", "lib"):
            (build.prefix / part).rename(folder / part)

    key = digest(repr(_table()["libraries"]), toolchain.sysroot.name)
    return context.cache.ensure("python", f"libraries-{toolchain.spec.name}-{key}", fill)


def compile_cpython(
    context: Context, target: Target, archive: Path | None = None, archive_hash: str = ""
) -> Path:
    """Compile a target's CPython from an archive, or else from Debian's. Return its prefix."""
    toolchain = fetch_musl_toolchain(context, target.platform_info)
    python = target.python

    def fill(folder: Path) -> None:
        build = _CrossBuild(context, toolchain, folder.parent)
        suites = _table()["pythons"].get(str(python.minor))
        source = archive or build.download(suites, f"python{python.version}")
        build.prefix.symlink_to(_compile_libraries(context, toolchain))
        context.step(f"Compiling CPython {python} for {target.platform}, which takes minutes, once")
        programs = fetch_linux_cpython(context, target.build_target) / "bin"
        variables = {
            "python": str(programs / "python"),
            "options": "--disable-gil" if python.free_threaded else "",
            "out": str(folder),
        }
        build.run(source, _CPYTHON, [programs], variables)

    key = digest(_CPYTHON, _TABLE.read_bytes(), toolchain.sysroot.name, archive_hash)
    return context.cache.ensure("python", f"{python.abi}-{target.spec.name}-{key}", fill)
