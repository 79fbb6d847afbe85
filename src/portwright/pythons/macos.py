"""What a build needs of CPython for macOS, from conda-forge: headers, variables and exports."""

from __future__ import annotations

import re
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.model.target import Target
from portwright.model.wording import dotted
from portwright.pythons.availability import cpython_packages
from portwright.pythons.linux import config_vars
from portwright.toolchain.macos.stubs import read_exports
from portwright.toolchain.pins import unpack_packages

CACHE_VERSION = "1"
"""Raise this when a change here alters what is unpacked."""
SYMBOLS_FILE = "symbols.rsp"
"""The linker's options that leave CPython's own symbols to be found when a module is loaded."""
_WANTED = re.compile(r"include/python|lib/python3\.\d+t?/_sysconfigdata_t?_darwin_darwin\.py$")
_BUNDLE = "-bundle -undefined dynamic_lookup"


def fetch_macos_cpython(context: Context, target: Target) -> Path:
    """Download the target's CPython, and keep its include/, its variables and SYMBOLS_FILE."""
    packages = cpython_packages(context, target)
    files = {name: sha256 for name, sha256 in packages.items() if re.search(r"/python-\d", name)}

    def path_in_entry(member: str) -> str | None:
        if member == f"bin/python{target.python.version}":
            return "python"
        return member if _WANTED.match(member) else None

    def fill(folder: Path) -> None:
        unpack_packages(context, target.cpython_pin_name, files, folder, path_in_entry)
        # conda-forge's program also exports what it has of its libraries, which others lack.
        names = (n for n in read_exports(context, folder / "python") if re.match(r"__?Py|_PY", n))
        (folder / SYMBOLS_FILE).write_text("".join(f"-U {name}\n" for name in sorted(names)))
        (folder / "python").unlink()

    name = f"{target.cpython_pin_name}-{digest(*files.values(), CACHE_VERSION)}"
    return context.cache.ensure("python", name, fill)


def macos_config_vars(target: Target, cpython: Path, prefix: Path) -> dict[str, object]:
    """Return the variables as they would be for a CPython that is installed in `prefix`."""
    return config_vars(target, cpython, prefix) | {
        "LDSHARED": f"cc {_BUNDLE}",
        "BLDSHARED": f"cc {_BUNDLE}",
        "LDCXXSHARED": f"c++ {_BUNDLE}",
        "MACOSX_DEPLOYMENT_TARGET": dotted(target.platform_info.version or ()),
    }
