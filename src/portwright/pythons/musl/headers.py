"""The headers and `sysconfig` variables of a CPython for musl, from those of one for glibc."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from portwright.host.context import Context
from portwright.host.hashes import digest
from portwright.model.target import Target
from portwright.pythons.linux import config_vars, fetch_linux_cpython
from portwright.toolchain.glibc import fetch_sysroot
from portwright.toolchain.musl import fetch_musl_toolchain

_FIRST_WITH_MUSL_SUFFIX = 11
"""Before this version, CPython named its extensions *-linux-gnu.so on musl too."""
_FEATURE = re.compile(r"(?m)^#define (HAVE_(\w+)) 1$")


def _features(sysroot: Path) -> set[str]:
    """Return a C library's headers and identifiers, as they would end a HAVE_ macro."""
    include = sysroot / "usr/include"
    headers = [*include.glob("*.h"), *include.glob("sys/*.h")]
    paths = {re.sub(r"\W", "_", str(header.relative_to(include))) for header in headers}
    text = "".join(header.read_text("latin-1") for header in headers)
    return {name.upper() for name in (*paths, *re.findall(r"\b([a-z]\w+) ?\(", text))}


def fetch_musl_headers(context: Context, target: Target) -> Path:
    """Return a folder with include/, whose pyconfig.h promises nothing that only glibc has."""
    cpython = fetch_linux_cpython(context, target)
    musl = fetch_musl_toolchain(context, target.platform_info).sysroot

    def fill(folder: Path) -> None:
        shutil.copytree(cpython / "include", folder / "include")
        glibc = fetch_sysroot(context, target.with_glibc.platform_info)
        absent = _features(glibc) - _features(musl)
        file = folder / f"include/python{target.python}/pyconfig.h"
        text = _FEATURE.sub(
            lambda line: f"/* #undef {line[1]} */" if line[2] in absent else line[0],
            file.read_text(encoding="utf-8"),
        )
        file.write_text(text, encoding="utf-8")

    name = f"headers-{target.python.abi}-{target.spec.name}-{digest(cpython.name, musl.name)}"
    return context.cache.ensure("python", name, fill)


def musl_config_vars(context: Context, target: Target, prefix: Path) -> dict[str, object]:
    """Return the variables as they would be for a CPython that is installed in `prefix`."""
    found = config_vars(target, fetch_linux_cpython(context, target), prefix)
    names = ["HOST_GNU_TYPE", "BUILD_GNU_TYPE"]
    if target.python.minor >= _FIRST_WITH_MUSL_SUFFIX:
        names += ["EXT_SUFFIX", "SO", "SOABI", "SOABI_PLATFORM", "MULTIARCH"]
    present = (name for name in names if name in found)
    return found | {name: str(found[name]).replace("linux-gnu", "linux-musl") for name in present}
