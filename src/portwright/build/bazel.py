"""A Bazel repository with a C++ toolchain for a target, and the target's Python."""

from __future__ import annotations

import shutil
from pathlib import Path

from portwright.build.toolchain_files import ToolchainFiles
from portwright.platforms.base import PythonFiles
from portwright.toolchain import base
from portwright.toolchain.wrappers.script_file import write_script

_FILES = Path(__file__).parent / "on_target/bazel"
# Bazel has one driver for all. clang++ would take C for C++, and clang would link no C++ runtime.
_DRIVER = 'case " $* " in *" -c "*) exec "$tools/cc" "$@" ;; esac\nexec "$tools/c++" "$@"\n'


def write_bazel(files: ToolchainFiles, python: PythonFiles) -> Path:
    """Write the repository, and return a .bazelrc that chooses its toolchain."""
    toolchain = files.toolchain
    folder = files.folder / "bazel"
    shutil.copytree(python.headers, folder / "python", dirs_exist_ok=True)
    shutil.copy(_FILES / "toolchain.bzl", folder)
    shutil.copy(_FILES / "BUILD.in", folder / "BUILD")
    write_script(files.tools / "c++-or-cc", _DRIVER, {"tools": files.tools})
    own_headers = Path(base.__file__).parent
    includes = (toolchain.llvm, toolchain.sysroot, *files.prefixes, own_headers)
    facts = {
        "TRIPLE": toolchain.spec.triple,
        "CPU": toolchain.spec.bazel_cpu,
        "SYSTEM": toolchain.platform.system.lower(),
        "TOOLS": str(files.tools),
        "INCLUDES": list(map(str, includes)),
        "PYTHON_DEFINES": list(python.defines),
        "PYTHON_LINKOPTS": [f"-L{python.import_libraries}"] if python.import_libraries else [],
    }
    (folder / "facts.bzl").write_text("".join(f"{k} = {v!r}\n" for k, v in facts.items()), "utf-8")
    (folder / "WORKSPACE").write_text('workspace(name = "portwright")\n')
    options = (
        f"'--override_repository=portwright={folder}'",
        "--extra_toolchains=@portwright//:toolchain",
        "--platforms=@portwright//:platform",
        "--incompatible_enable_cc_toolchain_resolution",
    )
    (files.folder / "bazelrc").write_text(
        "".join(f"build {option}\n" for option in options), "utf-8"
    )
    return files.folder / "bazelrc"
