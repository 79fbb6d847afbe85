"""`env`: the toolchain for a target, for build systems that Portwright does not drive."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from portwright.build.bazel import write_bazel
from portwright.build.kit import make_kit
from portwright.cuda.builds import buildable
from portwright.host.cache import digest
from portwright.host.context import Host, file_errors
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.host.textfile import write_whole
from portwright.model.events import Progress
from portwright.model.findings import Failure, Report
from portwright.model.settings import Job
from portwright.model.target import DEFAULT_PYTHON, Python, Target
from portwright.runners.cpython import cpython_to_build_with, python_defines
from portwright.runners.linux_cpython import fetch_linux_cpython
from portwright.toolchain.cuda_sdk import fetch_sdk
from portwright.workflows.options import Access, Place, open_host

_MARK = "toolchain.cmake"


def _python_files(host: Host, target: Target) -> tuple[Path, Path | None, str]:
    """The folder of its headers, that of its import libraries, and the suffix of its modules."""
    if target.is_windows:
        base = cpython_to_build_with(host, target)
        return base / "include", base / "libs", f".{target}.pyd"
    headers = fetch_linux_cpython(host, target) / f"include/python{target.python}"
    return headers, None, f".cpython-{target.python.abi[2:]}-{target.described.arch}-linux-gnu.so"


def _cargo_settings(variables: Mapping[str, str]) -> str:
    quoted = {name: json.dumps(value) for name, value in variables.items()}
    lines = [f"build.target = {quoted['CARGO_BUILD_TARGET']}", f"build.rustc = {quoted['RUSTC']}"]
    for name, value in quoted.items():
        if name.endswith("_LINKER"):
            triple = name.removeprefix("CARGO_TARGET_").removesuffix("_LINKER").lower()
            lines.append(
                f"target.{triple.replace('_', '-').replace('x86-64', 'x86_64')}.linker = {value}"
            )
        elif name.startswith(("CC_", "CXX_", "AR_", "CMAKE_", "PYO3_")):
            lines.append(f"env.{name} = {value}")
    return "".join(f"{line}\n" for line in lines)


def export_toolchain(
    *,
    out: Place | None = None,
    rust: bool = False,
    settings: Mapping[str, object] | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Write a target's compilers and their settings into `out`, or else into the cache.

    The report's `details` have `toolchain`, with its `variables` and `files`. Rust is included with
    `rust`, or if the current folder has a Cargo.toml.
    """
    with open_host(access, progress) as host:
        chosen = SettingsStack(settings, SettingsFile.find(Path.cwd())).resolve()
        if chosen.targets[1:] or chosen.pythons[1:] or chosen.cuda[1:]:
            hint = "Give one --target, one --python and one --cuda."
            raise Failure("bad-setting", "`env` is for one target and one Python.", hint)
        python = Python.parse(chosen.pythons[0]) if chosen.pythons else DEFAULT_PYTHON
        target, rust = Target(chosen.targets[0], python), rust or Path("Cargo.toml").exists()
        sdk = fetch_sdk(host, Job("", Path.cwd(), ".", target, chosen, buildable(chosen.cuda[0])))
        name = f"env-{target}-{digest(str((rust, sdk)), *chosen.libraries, *chosen.build_tools)}"
        folder = Path(out).absolute() if out else host.cache.path("tools", name)
        if folder.exists() and not (folder / _MARK).exists() and out and any(folder.glob("*")):
            raise Failure("file-error", f"{out} has other files in it.", "Give --out a new folder.")
        with file_errors(folder), host.cache.lock("tools", name):
            names = ["CMakeLists.txt", *["Cargo.toml"] * rust]
            kit = make_kit(host, target, chosen, folder, names, sdk=sdk)
            headers, libraries, suffix = _python_files(host, target)
            defines = python_defines(target)
            variables = {
                **kit.variables,
                "PYTHON_CFLAGS": shlex.join([f"-I{headers}", *(f"-D{name}" for name in defines)]),
                "PYTHON_LDFLAGS": shlex.quote(f"-L{libraries}") if libraries else "",
                "PYTHON_EXT_SUFFIX": suffix,
            }
            files = {"cmake": folder / _MARK, "meson": kit.cross_file}
            files["bazel"] = write_bazel(kit, headers, defines, libraries)
            if rust:
                variables["PYO3_CROSS_PYTHON_VERSION"] = str(python)
                variables |= {"PYO3_CROSS_LIB_DIR": str(libraries)} if libraries else {}
                files["cargo"] = folder / "cargo.toml"
                write_whole(files["cargo"], _cargo_settings(variables))
            lines = [f"# {system}: {path}" for system, path in files.items()]
            lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
            lines.append(f'export PATH={shlex.quote(os.pathsep.join(map(str, kit.path)))}:"$PATH"')
            files["shell"] = folder / "env.sh"
            write_whole(files["shell"], "".join(f"{line}\n" for line in lines))
    toolchain = {
        "target": target.platform,
        "variables": variables,
        "path": list(map(str, kit.path)),
        "files": {system: str(path) for system, path in files.items()},
        "shell": lines,
    }
    return Report(details={"toolchain": toolchain})
