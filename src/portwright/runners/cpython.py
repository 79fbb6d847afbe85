"""Windows CPython from conda-forge, laid out as bare as python.org's."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from portwright.formats.pe import rename_imports
from portwright.host.context import Host
from portwright.model.target import Target
from portwright.toolchain.pins import entry_name, pinned, unpack_pinned

LAYOUT = "2"
"""Raise this when a change here alters what is unpacked."""
_SITECUSTOMIZE = Path(__file__).parent / "on_target/sitecustomize.py"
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


def full_version(target: Target) -> str:
    matches = (re.match(r"win-64/python-([\d.]+)-", name) for name in pinned(str(target)))
    return next(match[1] for match in matches if match)


def _place(member: str) -> str | None:
    folder, _, name = member.rpartition("/")
    if folder == "Library/bin":
        return (
            f"DLLs/{name}" if name.endswith(".dll") and not _REDISTRIBUTABLE.match(name) else None
        )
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


def fetch_cpython(host: Host, target: Target) -> Path:
    inner = target.python.library.capitalize()

    def fill(entry: Path) -> None:
        folder = entry / inner
        folder.mkdir()
        unpack_pinned(host, str(target), folder, _place)
        _hide_conda_dlls(folder)
        shutil.copy(_SITECUSTOMIZE, folder / "Lib")
        with (folder / "include/pyconfig.h").open("a", encoding="utf-8") as header:
            header.write(_AUTOLINK.format(library=target.python.library))

    name = entry_name(str(target), LAYOUT, _SITECUSTOMIZE.read_bytes())
    return host.cache.ensure("python", name, fill) / inner
