"""Rewrite pins.toml from the wishes below: `python scripts/refresh_pins.py`.

Each wish is solved against the configured conda channel or looked up on the configured index.
Run the tests and the corpus benchmark before committing the result.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
from packaging.version import Version

from portwright.index.client import Index
from portwright.index.conda import channel_url
from portwright.workflows.options import Access, open_host

PINS = Path(__file__).parents[1] / "src/portwright/toolchain/pins.toml"
HEADER = """\
# Every tool that is downloaded, by file name and SHA-256. Written by scripts/refresh_pins.py
# from conda-forge's repodata and the package index. Names with a folder are conda packages.
"""
LLVM = "22.*"
MINGW = [f"mingw-w64-ucrt-x86_64-{part}-git 12.*" for part in ("crt", "headers", "winpthreads")]
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
# Solved for, but of no use to us: Linux runtimes of the compiler, and packages with no files.
UNUSED = {
    "compiler-rt22",
    "compiler-rt22_linux-64",
    "_openmp_mutex",
    "libgomp",
    "libxml2",
    "python_abi",
    "tzdata",
    "vc",
    "vcomp14",
    "ca-certificates",
}


def solve(channel, subdir, specs, *, dependencies=True):
    virtual = [("__unix", "0"), ("__linux", "4"), ("__glibc", "2.17")]
    packages = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (virtual if subdir == "linux-64" else [("__win", "10")])
    ]
    records = asyncio.run(
        rattler.solve([channel], specs, platforms=[subdir, "noarch"], virtual_packages=packages)
    )
    asked = {spec.split()[0] for spec in specs}
    return sorted(
        (f"{record.subdir}/{record.file_name}", record.sha256.hex())
        for record in records
        if record.name.normalized not in UNUSED
        and (dependencies or record.name.normalized in asked)
    )


def newest_wheel(index, name):
    files = [file for file in index.files(name) if file.filename.endswith("win_amd64.whl")]
    best = max((f for f in files if not f.version.is_prerelease), key=lambda f: f.version)
    return [(best.filename, best.sha256)]


def main():
    with open_host(Access()) as host:
        channel, index = channel_url(host), Index(host)
        llvm = [f"{name} {LLVM}" for name in ("clang-22", "lld", "llvm-tools-22")]
        gcc = ["libgcc-devel_win-64 15.*", "libstdcxx-devel_win-64 15.*"]
        groups = {
            "clang": solve(channel, "linux-64", [*llvm, "pkgconf", "libxml2-16 * hbdfff7e*"]),
            "sysroot-win_amd64": solve(channel, "linux-64", MINGW + gcc, dependencies=False),
            "openmp-win_amd64": solve(channel, "win-64", ["llvm-openmp 22.*"], dependencies=False),
            "cmake-win_amd64": newest_wheel(index, "cmake") + newest_wheel(index, "ninja"),
        }
    for python in PYTHONS:
        version = Version(python.rstrip("t"))
        abi = f"cp{version.major}{version.minor}" + ("t" if python.endswith("t") else "")
        build = f"*_{abi}" if version.minor >= 13 else "*_cpython"
        groups[f"{abi}-win_amd64"] = solve(channel, "win-64", [f"python {version}.* {build}"])
    tables = [
        f"\n[{name}]\n" + "".join(f'"{file}" = "{digest}"\n' for file, digest in files)
        for name, files in groups.items()
    ]
    PINS.write_text(HEADER + "".join(tables), encoding="utf-8")
    print(f"Wrote {PINS}")


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # py-rattler's threads can crash an orderly exit
