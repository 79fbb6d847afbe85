"""`env`: the toolchain for a target, for build systems that Portwright does not drive."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from portwright.build.abi import abi_notes, with_abi_for
from portwright.build.bazel import write_bazel
from portwright.build.dependencies import fetch_dependencies
from portwright.build.diagnosis import DiagnosedError
from portwright.build.libraries.prefix import PrefixPart
from portwright.build.libraries.source_libraries import build_source_libraries
from portwright.build.libraries.variables import library_variables
from portwright.build.shell.setup import python_variables
from portwright.build.toolchain_files import write_toolchain_files
from portwright.cuda.builds import toolkit_to_build
from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.host.log import Log
from portwright.host.os_errors import file_errors
from portwright.host.settings import SettingsFile, SettingsStack
from portwright.host.textfile import write_atomically
from portwright.model.events import Progress
from portwright.model.findings import Failure, Report
from portwright.model.job import Job
from portwright.model.overrides import settings_for
from portwright.model.target import Python, Target, preferred_pythons
from portwright.platforms.base import support_for
from portwright.toolchain.cuda.sdk import fetch_cuda_sdk
from portwright.toolchain.macos.install import check_sdk
from portwright.toolchain.msvc.sdk import find_sdk
from portwright.workflows.shared.context import Access, StrPath, open_context

# A folder with this file was written by `env`, and may be overwritten.
_MARK = "toolchain.cmake"


def _shell_lines(
    files: Mapping[str, Path], variables: Mapping[str, str], path: Sequence[Path]
) -> list[str]:
    """Return the lines that a shell evaluates to use the toolchain."""
    lines = [f"# {system}: {file}" for system, file in files.items()]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    return [*lines, f'export PATH={shlex.quote(os.pathsep.join(map(str, path)))}:"$PATH"']


def _cargo_settings(variables: Mapping[str, str]) -> str:
    """Return a Cargo configuration file with the same effect as the variables."""
    quoted = {name: json.dumps(value) for name, value in variables.items()}
    lines = [f"build.target = {quoted['CARGO_BUILD_TARGET']}", f"build.rustc = {quoted['RUSTC']}"]
    for name, value in quoted.items():
        if name.endswith("_LINKER"):
            triple = name.removeprefix("CARGO_TARGET_").removesuffix("_LINKER").lower()
            triple = triple.replace("_", "-").replace("x86-64", "x86_64")
            lines.append(f"target.{triple}.linker = {value}")
        elif name.startswith(("CC_", "CXX_", "AR_", "CMAKE_", "PYO3_")):
            lines.append(f"env.{name} = {value}")
    return "".join(f"{line}\n" for line in lines)


def source_libraries_of(context: Context, job: Job) -> list[PrefixPart]:
    """Build a job's source libraries, or raise Failure."""
    if not (job.settings.source_libraries or job.settings.libraries):
        return []
    log = Log(context, str(job))
    try:
        return build_source_libraries(context, job, log)
    except DiagnosedError as error:
        cause = error.diagnosis.finding
        hint = f"{cause.hint} Its log is {log.path}."
        raise Failure(
            cause.code, cause.message, hint, excerpt=cause.excerpt, exit_code=1
        ) from error


def export_toolchain(
    *,
    out: StrPath | None = None,
    rust: bool = False,
    settings: Mapping[str, object] | None = None,
    access: Access | None = None,
    progress: Progress | None = None,
) -> Report:
    """Write a target's compilers and their settings into `out`, or else into the cache.

    The report's `details` have `toolchain`, with its `variables` and `files`. Rust is included with
    `rust`, or if the current folder has a Cargo.toml.
    """
    with open_context(access, progress) as context:
        stack = SettingsStack(settings, SettingsFile.find(Path.cwd()))
        chosen = stack.resolve()
        stack.check_sdk_is_used(chosen)
        if chosen.targets[1:] or chosen.pythons[1:] or chosen.cuda[1:]:
            hint = "Give one --target, one --python and one --cuda."
            raise Failure("bad-setting", "`env` is for one target and one Python.", hint)
        python = (
            Python.parse(chosen.pythons[0])
            if chosen.pythons
            else preferred_pythons(chosen.targets[0])[0]
        )
        target = Target(chosen.targets[0], python)
        chosen = with_abi_for(settings_for(chosen, target), target.spec)
        of_abi: list[object] = [find_sdk(chosen.sdk, target.spec)] if chosen.abi == "msvc" else []
        rust = rust or Path("Cargo.toml").exists()
        job = Job("env", Path.cwd(), ".", target, chosen, toolkit_to_build(chosen.cuda[0]))
        sdk = fetch_cuda_sdk(context, job)
        libraries = (chosen.libraries, chosen.source_libraries, chosen.library_prefixes)
        of_abi += [check_sdk(chosen.macos_sdk)] if chosen.macos_sdk else []
        key = (rust, chosen.rust_toolchain, sdk, libraries, chosen.build_tools, *of_abi)
        name = f"env-{target}-{digest(str(key))}"
        folder = Path(out).absolute() if out else context.cache.path("tools", name)
        if folder.exists() and not (folder / _MARK).exists() and out and any(folder.glob("*")):
            raise Failure("file-error", f"{out} has other files in it.", "Give --out a new folder.")
        with file_errors(folder), context.cache.lock("tools", name):
            names = ["CMakeLists.txt", *(["Cargo.toml"] if rust else [])]
            names += (path.name for path in Path.cwd().glob("configure"))
            dependencies = fetch_dependencies(
                context, job, source_libraries_of(context, job), folder
            )
            written = write_toolchain_files(context, job, dependencies, folder, names, sdk)
            python_files = support_for(target).fetch_python_files(
                context.with_pythons_of(job.settings), target
            )
            variables = {
                **written.variables,
                **library_variables(dependencies),
                **python_variables(python_files),
            }
            files = {"cmake": written.cmake_file, "meson": written.cross_file}
            files["bazel"] = write_bazel(written, python_files)
            if rust:
                variables["PYO3_CROSS_PYTHON_VERSION"] = str(python)
                if python_files.import_libraries:
                    variables["PYO3_CROSS_LIB_DIR"] = str(python_files.import_libraries)
                files["cargo"] = folder / "cargo.toml"
                write_atomically(files["cargo"], _cargo_settings(variables))
            lines = _shell_lines(files, variables, written.path)
            files["shell"] = folder / "env.sh"
            write_atomically(files["shell"], "".join(f"{line}\n" for line in lines))
    toolchain = {
        "target": target.platform,
        "variables": variables,
        "path": list(map(str, written.path)),
        "files": {system: str(path) for system, path in files.items()},
        "shell": lines,
    }
    return Report(abi_notes(chosen), details={"toolchain": toolchain})
