"""How much debug information a build has, and where it goes.

Every build compiles with line tables, and each link moves them into a folder of symbols. A debug
build is unoptimised, and its binaries also keep their debug information.
"""

from __future__ import annotations

import json
import posixpath
import re
from pathlib import Path

from portwright.host.context import Context
from portwright.model.job import Job
from portwright.model.settings import Settings
from portwright.toolchain import link_symbols
from portwright.toolchain.base import Flags
from portwright.toolchain.llvm import fetch_llvm
from portwright.toolchain.windows import fetch_windows_toolchain
from portwright.toolchain.wrappers.script_file import write_script
from portwright.toolchain.wrappers.scripts import write_python_tool

SOURCES_FILE = "sources.json"
"""In a folder of symbols: the names that the project's folder has in them."""
FORMAT = 1
# A build system's probes are many, and nobody needs their symbols.
_LINKER = """\
case "$PWD $*" in
*/CMakeFiles/CMakeScratch/* | */CMakeFiles/[0-9]*/CompilerId* | *meson-private* | *" -o conftest"*)
    exec "$lld" "$@" ;;
esac
exec "$with_symbols" "$@"
"""


def is_debug(settings: Settings) -> bool:
    """Return whether a build is unoptimised, and has full debug information."""
    return settings.debug or settings.profile == "debug"


def symbols_folder(home: Path) -> Path:
    """Return where the links of the build in the private folder `home` leave their symbols."""
    return home / "portwright/symbols"


def build_label(settings: Settings) -> str | None:
    """Return the word that goes into the name of an artifact that is not for release."""
    if settings.sanitize:
        return "sanitized"
    return "debug" if is_debug(settings) else None


def _keeps_debug_info(job: Job) -> bool:
    # A sanitizer reads it from the binary itself.
    return is_debug(job.settings) or bool(job.settings.sanitize)


def _write_linker(context: Context, job: Job, home: Path) -> Path:
    """Write the linker that saves symbols, unless this build already has it."""
    real = fetch_llvm(context) / "bin/ld.lld"
    linker = home / "portwright/link/ld.lld"  # CMake looks for that name in clang's output
    if job.settings.abi == "msvc":
        real = fetch_windows_toolchain(context, job).program("lld-link")
        linker = linker.with_name("lld-link-with-symbols")
    if linker.exists():
        return linker
    folder = symbols_folder(home)
    for each in (folder, linker.parent):
        each.mkdir(parents=True, exist_ok=True)
    # Under Wine, in the shell wrappers, and for rustc.
    roots = [posixpath.normpath(f"{top}/src/{job.project}") for top in ("C:", "", home.resolve())]
    (folder / SOURCES_FILE).write_text(json.dumps({"format": FORMAT, "roots": roots}), "utf-8")
    with_symbols = write_python_tool(
        linker.with_name("with-symbols"),
        link_symbols.__name__,
        real,
        folder,
        home,
        job.target.spec.binary_format,
        "keep" if _keeps_debug_info(job) else "strip",
    )
    return write_script(linker, _LINKER, {"lld": real, "with_symbols": with_symbols})


def _for_cpu(job: Job, *flags: str) -> list[str]:
    """Keep flags away from GPU code, whose debug information could not be stripped."""
    return [word for flag in flags for word in ("-Xarch_host", flag)] if job.cuda else list(flags)


def debug_info_flags(context: Context, job: Job, home: Path) -> Flags:
    """Return the flags that give debug information to the build in the private folder `home`."""
    overrides = _for_cpu(job, "-O0", "-g") if is_debug(job.settings) else []
    if job.target.is_macos:  # a Mach-O file never holds its debug information
        return Flags(overrides=overrides)
    linker = _write_linker(context, job, home)
    formats = []
    finds_linker = []
    if job.settings.abi == "msvc":
        # For MSVC's triples, clang ignores --ld-path. Portwright's own wrappers don't.
        finds_linker = [f"-B{linker.parent}", f"-fuse-ld={linker.name}"]
    elif job.target.is_windows:  # Microsoft's tools read the first, and gdb the second
        formats = ["-gcodeview", "-gdwarf-4"] if _keeps_debug_info(job) else ["-gcodeview"]
    return Flags(
        # These come before the project's flags, so that its own -g gives more.
        compile=_for_cpu(job, *formats, "-gline-tables-only"),
        link=[*finds_linker, f"--ld-path={linker}"],
        overrides=overrides,
        strip=["--no-strip-all"] if is_debug(job.settings) else [],
    )


def rustc_debug_info(job: Job) -> str:
    """Return the level of debug information for a crate whose profile asks for none.

    Cargo must not know of it. It would tell build scripts that DEBUG is true, and then the crate
    `cmake` builds RelWithDebInfo in place of Release, and the crate `cc` keeps frame pointers.
    """
    version = re.match(r"1\.(\d+)", job.settings.rust_toolchain or "")
    has_names = not version or int(version[1]) >= 71  # an older rustc takes only numbers
    return "line-tables-only" if has_names else "1"


def debug_info_variables(job: Job) -> dict[str, str]:
    """Return the variables that ask Cargo for a debug build, if the job is one."""
    if not is_debug(job.settings):
        return {}
    # Backends build Cargo's release profile, whatever the wheel is for.
    release = {"DEBUG": "2", "OPT_LEVEL": "0", "LTO": "off", "STRIP": "none"}
    return {f"CARGO_PROFILE_RELEASE_{name}": value for name, value in release.items()}
