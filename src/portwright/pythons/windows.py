"""Windows CPython from conda-forge or the user, laid out as bare as python.org's."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from portwright.formats.native import read_binary
from portwright.formats.pe import rename_imports
from portwright.host.context import Context
from portwright.host.folders import link_tree
from portwright.host.hashes import digest
from portwright.model.target import DEFAULT_PYTHON, Python, Target
from portwright.pythons.availability import cpython_packages
from portwright.pythons.supplied import find_supplied
from portwright.runners.wine.emulated import zlib_source
from portwright.toolchain.llvm import fetch_llvm, run_tool
from portwright.toolchain.mingw.install import fetch_mingw_toolchain
from portwright.toolchain.mingw.toolchain import MingwFacts
from portwright.toolchain.pins import unpack_packages, unpack_pinned

CACHE_VERSION = "3"
"""Raise this when a change here alters what is unpacked."""
# Where conda-forge has had these folders since 3.15, and where python.org has them.
_CFEP_27 = {
    "lib/python/lib-dynload/": "DLLs/",
    "lib/python/": "Lib/",
    "Lib/python/lib-dynload/": "DLLs/",
    "Lib/python/": "Lib/",
    "include/python/": "include/",
}
# What python.org's Python has at its top, and the UCRT, which is part of Windows.
_TOP_FILES = re.compile(r"pythonw?[\d.t]*\.(exe|dll)|vcruntime140(_1)?\.dll|ucrtbase\.dll")
_REDISTRIBUTABLE = re.compile(r"api-ms-|msvcp|vc|concrt|ucrtbase")
# pyconfig.h names its import library only to MSVC, and setuptools counts on that.
_AUTOLINK = """
#if defined(__MINGW32__) && !defined(_MSC_VER) && !defined(Py_NO_LINK_LIB)
#  if defined(Py_LIMITED_API) && !defined(Py_GIL_DISABLED)
#    pragma comment(lib, "python3.lib")
#  else
#    pragma comment(lib, "{library}.lib")
#  endif
#endif
"""


def _path_in_entry(member: str) -> str | None:
    """Return where a conda package's file goes in python.org's layout, or None to skip it."""
    folder, _, name = member.rpartition("/")
    if folder == "Library/bin":
        is_needed = name.endswith(".dll") and not _REDISTRIBUTABLE.match(name)
        return f"DLLs/{name}" if is_needed else None
    if re.match(r"Library/lib/(tcl|tk)[\d.]+/", member):
        return member.replace("Library/lib", "tcl", 1)
    # Without _wmi, which aborts Wine 8, the platform module asks Windows in other ways.
    if name.endswith(".pdb") or name.startswith("_wmi."):
        return None
    wanted = _TOP_FILES.fullmatch(member) or member.startswith(
        ("DLLs/", "Lib/", "include/", "libs/")
    )
    return member if wanted else None


def _hide_conda_dlls(folder: Path) -> None:
    """Rename zlib.dll and the like, so that a wheel that forgot its own can't borrow them."""
    dlls = list(folder.glob("DLLs/*.dll"))
    names = {dll.name.lower(): f"~{dll.name[1:]}" for dll in dlls}
    assert len(set(names.values())) == len(names)
    for path in (*folder.glob("python*.dll"), *folder.glob("DLLs/*.pyd"), *dlls):
        path.write_bytes(rename_imports(path.read_bytes(), names))
    for dll in dlls:
        dll.rename(folder / names[dll.name.lower()])


def _complete_without_dependencies(context: Context, target: Target, folder: Path) -> None:
    """Compile zlib, which CPython needs to start, and remove the modules that need other DLLs.

    This is for a platform where only CPython's own package is pinned.
    """
    sources = map(str, zlib_source(context, target.spec).glob("*.c"))
    toolchain = fetch_mingw_toolchain(context, target.platform_info)
    toolchain.compile_own(context, ["-shared", *sources, "-oDLLs/zlib.dll"], folder)
    for name in target.spec.missing_modules:
        (folder / f"DLLs/{name}.pyd").unlink()


def _add_conda_layout(folder: Path) -> None:
    """Link CFEP-27's paths to python.org's, since such a CPython looks for its library there."""
    for name in ("Lib", "include"):
        children = list((folder / name).iterdir())
        (folder / name / "python").mkdir()
        for child in children:
            (folder / name / "python" / child.name).symlink_to(f"../{child.name}")
    (folder / "Lib/python/lib-dynload").symlink_to("../../DLLs")


def _unpack_from_conda(
    context: Context, target: Target, files: Mapping[str, str], folder: Path
) -> None:
    moved = []

    def path_in_entry(member: str) -> str | None:
        for new, old in _CFEP_27.items():
            if member.startswith(new):
                moved.append(member)
                return _path_in_entry(old + member.removeprefix(new))
        return _path_in_entry(member)

    folder.mkdir()
    unpack_packages(context, str(target), files, folder, path_in_entry)
    if target.spec.missing_modules and len(files) == 1:
        _complete_without_dependencies(context, target, folder)
    _hide_conda_dlls(folder)
    if moved:
        _add_conda_layout(folder)


def _copy_supplied(context: Context, target: Target, source: Path, folder: Path) -> None:
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("_wmi.*"))
    if not target.spec.is_cross:
        # Microsoft's UCRT is part of Windows, so python.org has no copy of it.
        group = Target(target.platform, DEFAULT_PYTHON).cpython_pin_name
        unpack_pinned(context, group, folder, _path_in_entry, only="ucrt-")


def fetch_windows_cpython(context: Context, target: Target) -> Path:
    """Download the target's CPython, or take the user's, and patch it for Wine and MinGW."""
    supplied = find_supplied(context, target)
    files = {} if supplied else cpython_packages(context, target)
    inner = target.python.library.capitalize()

    def fill(entry: Path) -> None:
        folder = entry / inner
        if supplied:
            _copy_supplied(context, target, supplied.folder, folder)
        else:
            _unpack_from_conda(context, target, files, folder)
        # Wine 8 aborts in CopyFile2. Without it, shutil copies files the portable way.
        module = folder / "Lib/shutil.py"
        module.write_bytes(module.read_bytes().replace(b'hasattr(_winapi, "CopyFile2")', b"False"))
        with (folder / "include/pyconfig.h").open("a", encoding="utf-8") as header:
            header.write(_AUTOLINK.format(library=target.python.library))

    key = digest(*([supplied.key] if supplied else files.values()), CACHE_VERSION)
    return context.cache.ensure("python", f"{target}-{key}", fill) / inner


def python_defines(python: Python) -> list[str]:
    """Return the macros that Windows' pyconfig.h leaves to the build, or defines only for MSVC."""
    return ["MS_WIN64=", "Py_GIL_DISABLED=1"] if python.free_threaded else ["MS_WIN64="]


def fetch_build_cpython(context: Context, target: Target) -> Path:
    """Fetch the CPython that runs a build.

    Another processor's has the same headers and exports, so only its import libraries are made.
    """
    cpython = fetch_windows_cpython(context, target.build_target)
    if not target.spec.is_cross:
        return cpython
    machine = MingwFacts(**target.spec.toolchain).dlltool_machine

    def fill(entry: Path) -> None:
        link_tree(cpython, entry / cpython.name, exclude="libs")
        libs, definitions = entry / cpython.name / "libs", entry.parent / "exports.def"
        libs.mkdir()
        for dll in cpython.glob("python3*.dll"):
            binary = read_binary(dll.read_bytes())
            exports = "".join(f"{name}\n" for name in sorted(binary.exports if binary else ()))
            definitions.write_text(f"LIBRARY {dll.name}\nEXPORTS\n{exports}")
            args = ["-m", machine, "-d", str(definitions), "-l", f"{dll.stem}.lib"]
            run_tool(context, fetch_llvm(context) / "bin/llvm-dlltool", args, libs)

    name = f"{cpython.parent.name}-for-{target.platform_info.machine}"
    return context.cache.ensure("python", name, fill) / cpython.name
