"""What the systems share whose builds run on this machine's own Linux CPython."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from portwright.host.context import Context
from portwright.host.folders import link_tree
from portwright.model.target import Target
from portwright.pythons.crossenv import make_crossenv
from portwright.pythons.linux import fetch_linux_cpython
from portwright.pythons.linux_venv import LinuxVirtualEnv
from portwright.pythons.venv import PackageSource, VirtualEnv
from portwright.runners.native import NativeRunner
from portwright.toolchain.wrappers.script_file import write_script

_UNAME = """\
if [ "$1$2" = -r ] && [ "$release" ]; then echo "$release"; exit; fi
"$program" "$@" | sed "s/$own/$machine/g$names"
"""
_PYTHON_CONFIG = """\
for option; do
    case $option in
    --prefix | --exec-prefix) echo "$prefix" ;;
    --includes | --cflags) echo "-I$headers" ;;
    --extension-suffix) echo "$suffix" ;;
    --abiflags) echo "$abiflags" ;;
    --configdir) echo "$prefix/lib" ;;
    --libs | --ldflags) echo ;;
    --help) echo "Usage: $0 --prefix|--includes|--cflags|--libs|--extension-suffix|--abiflags" ;;
    *) exit 1 ;;
    esac
done
"""


class UnixLayout:
    """The parts of a `PlatformSupport` that are the same for Linux and macOS."""

    conda_root = ""
    shared_library_folder = "lib"
    archive_suffix = ".tar.gz"

    def python_link_flags(self, context: Context, target: Target) -> Sequence[str]:
        return ()


@contextmanager
def private_home(context: Context) -> Iterator[Path]:
    """Yield a new folder for a runner."""
    with context.cache.scratch(context.home_name) as home:
        for name in ("portwright", "temp"):
            (home / name).mkdir()
        yield home


def add_program(venv: VirtualEnv, name: str, body: str, values: Mapping[str, object]) -> None:
    """Put a script on an environment's PATH, where it hides this machine's program."""
    folder = venv.home / "portwright/bin"
    folder.mkdir(exist_ok=True)
    write_script(folder / name, body, values)
    if folder not in venv.path:
        venv.path.append(folder)


def _describe_machine(venv: VirtualEnv, target: Target, platform: str) -> None:
    """Report the target's system and processor to tools that don't ask `sysconfig`."""
    values = {
        "program": shutil.which("uname"),
        "own": venv.target.platform_info.arch,
        "machine": target.platform_info.arch,
        "names": r"; s/\(GNU.\)*Linux/Darwin/g" if target.is_macos else "",
        "release": target.platform_info.markers["platform_release"] if target.is_macos else "",
    }
    add_program(venv, "uname", _UNAME, values)
    venv.variables["_PYTHON_HOST_PLATFORM"] = platform
    venv.variables["PYO3_CROSS_PYTHON_VERSION"] = str(target.python)


def _add_python_config(venv: VirtualEnv, target: Target, suffix: object) -> None:
    """Hide this machine's python3-config, which CMake and Makefiles would believe."""
    python = target.python
    values = {
        "prefix": venv.base,
        "headers": venv.base / f"include/python{python}",
        "suffix": suffix,
        "abiflags": python.suffix,
    }
    for name in {"python", "python3", f"python{python.version}", f"python{python}"}:
        add_program(venv, f"{name}-config", _PYTHON_CONFIG, values)


@contextmanager
def open_crossenv(
    context: Context,
    target: Target,
    packages: PackageSource,
    headers: Path,
    platform: str,
    config_vars: Callable[[Path], Mapping[str, object]],
) -> Iterator[VirtualEnv]:
    """Open an environment of this machine's CPython that describes itself as the target's.

    `headers` has the target's include/, `platform` is what `sysconfig.get_platform` is to return,
    and `config_vars` gives the variables for a prefix.
    """
    build_cpython = fetch_linux_cpython(context, target.build_target)
    with private_home(context) as home:
        base = home / "python"
        link_tree(build_cpython, base, exclude="include", deep=False)
        (base / "include").symlink_to(headers / "include")
        venv = LinuxVirtualEnv(NativeRunner(home), target.build_target, base, packages)
        variables = config_vars(base)
        make_crossenv(venv, target, platform, variables)
        if target.spec.is_cross:
            _add_python_config(venv, target, variables["EXT_SUFFIX"])
            _describe_machine(venv, target, platform)
        shared = venv.share_large_wheels(context.cache)
        yield venv
        shared.keep_bytecode()
