"""Rewrite pins.toml from the specs below: `python scripts/refresh_pins.py [PATTERN]`.

Only the groups whose names match PATTERN change. Each spec is solved against the configured conda
channel or looked up on the configured index.
Run the tests and the corpus benchmark before committing the result.
"""

import asyncio
import os
import re
import sys
import tomllib
from functools import partial
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

from portwright.cuda.toolkits import cuda_tables
from portwright.formats.metadata import parse_metadata
from portwright.index.client import Index
from portwright.index.conda import channel_url
from portwright.model.platform import Platform
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.target import PYTHONS, Target
from portwright.model.wording import dotted
from portwright.pythons.availability import UNUSED_PACKAGES, cpython_specs
from portwright.workflows.shared.context import Access, open_context

PINS = Path(__file__).parents[1] / "src/portwright/toolchain/pins.toml"
HEADER = """\
# Every tool that is downloaded, by file name and SHA-256. Written by scripts/refresh_pins.py
# from conda-forge's repodata and the package index. Names with a folder are conda packages.
"""
LLVM = "22.*"
GCC = "15.2.*"
MINGW = [f"mingw-w64-ucrt-x86_64-{part}-git 12.*" for part in ("crt", "headers", "winpthreads")]
ZIG = "0.15.2"
RUST = "==1.96.0"
# Each toolkit's release of NVIDIA's cuda-toolkit package, which names the versions of its parts,
# then its cuDNN, and the conda-forge release with a fatbinary for it where its wheels have none.
CUDA = {
    "11.8": ("11.8.0", "9.10.2.21", "12.4.131"),
    "12.9": ("12.9.1", "9.10.2.21", "12.9.86"),  # the last cuDNN for Pascal and Volta
    "13.0": ("13.0.2", "9.19.0.56", None),
}
# Solved for, but of no use to us: Linux runtimes of the compiler.
UNUSED = {"compiler-rt22", "compiler-rt22_linux-64"}


def solve(channel, subdir, specs, *, dependencies=True, glibc="2.17", unused=UNUSED):
    virtual = {
        "linux": [("__unix", "0"), ("__linux", "4"), ("__glibc", glibc)],
        "win": [("__win", "10")],
    }
    packages = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in virtual[subdir.partition("-")[0]]
    ]
    records = asyncio.run(
        rattler.solve([channel], specs, platforms=[subdir, "noarch"], virtual_packages=packages)
    )
    asked = {spec.split()[0] for spec in specs}
    return sorted(
        (f"{record.subdir}/{record.file_name}", record.sha256.hex())
        for record in records
        if record.name.normalized not in unused
        and not UNUSED_PACKAGES.fullmatch(record.name.normalized)
        and (dependencies or record.name.normalized in asked)
    )


def newest(channel, subdir, spec):
    found = asyncio.run(rattler.Gateway().query([channel], [subdir], [spec], recursive=False))
    best = max((record for records in found for record in records), key=lambda r: r.version)
    return [(f"{subdir}/{best.file_name}", best.sha256.hex())]


def compiler_rt(channel, subdir):
    """The sanitizers' runtimes for a platform, and their headers."""
    runtimes = newest(channel, "noarch", f"compiler-rt22_{subdir} {LLVM}")
    return runtimes + newest(channel, "linux-64", f"compiler-rt22 {LLVM}")


def libcxx(channel, subdir):
    """libc++'s headers, and two builds for their exports: toolchain/macos/install.py says why."""
    builds = [newest(channel, subdir, f"libcxx {version}") for version in ("16.*", LLVM)]
    return [*newest(channel, "noarch", f"libcxx-headers {LLVM}"), *builds[0], *builds[1]]


def wheel(index, name, platform, version=None):
    files = [f for f in index.files(name) if re.search(rf"-py3-none-.*{platform}", f.filename)]
    files = [f for f in files if not f.version.is_prerelease and version in (None, str(f.version))]
    best = max(files, key=lambda f: f.version)
    return [(best.filename, best.sha256)]


def cpython(channel, target):
    subdir, specs = target.spec.conda_subdir, cpython_specs(target)
    try:
        # Nothing runs the one for macOS, so it needs none of its dependencies.
        return (
            newest(channel, subdir, specs[0]) if target.is_macos else solve(channel, subdir, specs)
        )
    except (SolverError, ValueError):
        print(f"The channel has no {target.cpython_pin_name}. Builds will look for it themselves.")
        return []


def cuda(only, index, toolkit):
    release, cudnn, fatbinary = CUDA[toolkit]
    (file,) = (f for f in index.files("cuda-toolkit") if str(f.version) == release)
    parts = {
        re.sub(r"nvidia-|-cu1\d", "", r.name): (r.name, str(r.specifier).strip("=.*"))
        for r in parse_metadata(index.metadata(file)).requires
    }
    parts["cudnn"] = (f"nvidia-cudnn-cu{toolkit[:2]}", cudnn)

    def wheels(names, tag):
        found = (parts[name] for name in names if name in parts)
        return [pin for name, version in found for pin in wheel(index, name, tag, version)]

    name, linux = f"cuda-{toolkit}", "manylinux.*x86_64"
    yield f"{name}-programs", partial(wheels, ["cuda-nvcc", "nvvm"], linux)
    if fatbinary:
        yield f"{name}-fatbinary", partial(only, [f"cuda-nvcc-tools =={fatbinary}"])
    headers = ["cuda-crt" if "cuda-crt" in parts else "cuda-nvcc", "cuda-cccl"]
    headers += ["cuda-profiler-api", "nvml-dev", "nvtx"]
    for platform, tag in (("win_amd64", "win_amd64"), ("linux_x86_64", linux)):
        yield f"{name}-runtime-{platform}", partial(wheels, ["cuda-runtime", *headers], tag)
        for part in filter(parts.get, cuda_tables()["parts"]):
            yield f"{name}-{part.removeprefix('cuda-')}-{platform}", partial(wheels, [part], tag)


def pin_groups(channel, index):
    """Each group's name, and a function that gives its files."""
    conda = partial(solve, channel, "linux-64")
    only = partial(conda, dependencies=False, glibc="2.28")
    llvm = [f"{name} {LLVM}" for name in ("clang-22", "lld", "llvm-tools-22")]
    gcc = [f"libgcc-devel_{{}} {GCC}", f"libstdcxx-devel_{{}} {GCC}"]
    yield "clang", partial(conda, [*llvm, "pkgconf", "libxml2-16 * hbdfff7e*"])
    yield "ccache", partial(conda, ["ccache 4.*"])
    yield "sysroot-win_amd64", partial(only, MINGW + [name.format("win-64") for name in gcc])
    yield (
        "openmp-win_amd64",
        partial(solve, channel, "win-64", ["llvm-openmp 22.*"], dependencies=False),
    )
    yield "openmp-linux_x86_64", partial(conda, ["llvm-openmp 22.*"], dependencies=False)
    for spec in PLATFORM_TABLE.values():
        if spec.module == "linux" or spec.name == "win_amd64":
            yield f"compiler-rt-{spec.name}", partial(compiler_rt, channel, spec.conda_subdir)
    yield "windows-headers", partial(wheel, index, "ziglang", "manylinux.*x86_64")
    yield "meson", partial(wheel, index, "meson", "any")
    yield "zig", partial(wheel, index, "ziglang", "manylinux.*x86_64", ZIG)
    yield "zig-win_amd64", partial(wheel, index, "ziglang", "win_amd64", ZIG)
    for platform, tag in (("win_amd64", "win_amd64"), ("linux_x86_64", "manylinux.*x86_64")):
        yield (
            f"cmake-{platform}",
            lambda tag=tag: wheel(index, "cmake", tag) + wheel(index, "ninja", tag),
        )
    for spec in PLATFORM_TABLE.values():
        subdir = spec.conda_subdir
        for platform in map(Platform.parse, spec.tags):
            if platform.libc == "glibc":
                specs = [
                    f"sysroot_{subdir} =={dotted(platform.version)}",
                    f"kernel-headers_{subdir}",
                ]
                specs += [name.format(subdir) for name in gcc]
                yield f"sysroot-{platform}", partial(only, specs)
        if spec.module == "macos":
            yield f"libcxx-{spec.name}", partial(libcxx, channel, subdir)
        if spec.module == "linux":
            specs = [f"{part}_impl_{subdir} {GCC}" for part in ("gfortran", "gcc")]
            specs += [f"binutils_impl_{subdir}", "zstd", "libzlib"]
            yield f"gfortran-{spec.name}", partial(only, specs)
            runtimes = partial(solve, channel, subdir, ["libgcc", "libstdcxx"], dependencies=False)
            yield f"gcc-runtime-{spec.name}", runtimes
        if spec.emulator and spec.module == "linux":
            arch, unused = spec.emulator.arch, {f"sysroot_{subdir}", f"kernel-headers_{subdir}"}
            specs = [f"qemu-execve-{arch}"]
            yield f"qemu-{arch}", partial(conda, specs, glibc="2.28", unused=UNUSED | unused)
    yield "rust", partial(only, [f"rust {RUST}", "rust-std-x86_64-unknown-linux-gnu"])
    for name in ("rust-std-x86_64-pc-windows-msvc", "rust-std-aarch64-apple-darwin", "rust-src"):
        yield name, partial(only, [f"{name} {RUST}"])
    for python in ("3.14", "3.14t"):  # mirrors may lack its dependencies, so none is pinned
        abi = f"cp{python.replace('.', '')}"
        yield f"{abi}-win_arm64", partial(newest, channel, "win-arm64", f"python 3.14.* *_{abi}")
    for toolkit in CUDA:
        yield from cuda(only, index, toolkit)
    for spec in PLATFORM_TABLE.values():
        if spec.name == "win_arm64" or spec.glibc_row:  # pinned alone above, or another row's
            continue
        for target in (Target(spec.tags[0], python) for python in PYTHONS):
            yield target.cpython_pin_name, partial(cpython, channel, target)


def main():
    groups = tomllib.loads(PINS.read_text(encoding="utf-8"))
    with open_context(Access()) as context:
        for name, files in pin_groups(channel_url(context), Index(context)):
            if re.search(sys.argv[1] if sys.argv[1:] else "", name):
                groups[name] = dict(files()) or groups.get(name)
    tables = [
        f'\n["{name}"]\n' + "".join(f'"{file}" = "{digest}"\n' for file, digest in files.items())
        for name, files in groups.items()
        if files
    ]
    PINS.write_text(HEADER + "".join(tables), encoding="utf-8")
    print(f"Wrote {PINS}")


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # py-rattler's threads can crash an orderly exit
