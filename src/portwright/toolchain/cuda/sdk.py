"""A CUDA SDK for a target, put together from NVIDIA's packages.

The programs are Linux's, and the headers and libraries are the target's. Each package is a cache
entry, with include/, loaded/ for what is loaded, and the folders direct/ and lazy/ for the two ways
to link that.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from portwright.cuda.builds import architectures, every_architecture, parts_used, with_needs
from portwright.cuda.toolkits import Toolkit, cuda_library, oldest_driver
from portwright.cuda.variants import describe
from portwright.formats.native import mapped, read_binary
from portwright.host.context import Context
from portwright.model.findings import Failure, Finding
from portwright.model.platform_table import PLATFORM_TABLE
from portwright.model.settings import Job
from portwright.model.wording import series
from portwright.toolchain.cuda import libraries as linking
from portwright.toolchain.cuda.nvcc import FOR_CMAKE, Nvcc
from portwright.toolchain.pins import (
    entry_name,
    is_pinned,
    pinned,
    unpack_pinned,
    unpack_pinned_wheels,
)
from portwright.toolchain.wrappers.scripts import write_python_tool

LAYOUT = "2"
"""Raise this when a change here alters what is unpacked."""
LICENCE = Finding(
    "nvidia-licence",
    "note",
    "CUDA's compiler, headers and libraries are NVIDIA's, and using them means accepting NVIDIA's "
    "terms: https://docs.nvidia.com/cuda/eula/",
    "The terms say which files may be shipped, and they apply to what you build. Each package's "
    "own copy is kept in the cache, as License.txt.",
)
_WITH_CUDA = series(name for name, spec in PLATFORM_TABLE.items() if spec.cuda)
CUDA_PLATFORMS_ONLY = f"CUDA builds are for {_WITH_CUDA}."
RUNTIME = "cuda-runtime"
# By header: what its functions return where there is no driver, and its library on each system.
_DRIVER = {
    "cuda*.h": (100, "libcuda.so.1", "nvcuda.dll"),  # CUDA_ERROR_NO_DEVICE
    "nvml.h": (9, "libnvidia-ml.so.1", "nvml.dll"),  # NVML_ERROR_DRIVER_NOT_LOADED
}
_SHARED = re.compile(r"(?!cudart32).*\.dll|lib.*\.so[.\d]+")


def _merge(source: Path, target: Path) -> None:
    """By symbolic links, to whole folders where only one package has them."""
    target.mkdir(parents=True, exist_ok=True)
    for child in source.glob("*"):
        link = target / child.name
        if link.is_symlink() and link.is_dir():
            earlier = link.readlink()
            link.unlink()
            _merge(earlier, link)
        if link.is_dir():
            _merge(child, link)
        elif not link.exists():
            link.symlink_to(child)


def _unpack(context: Context, group: str, folder: Path, places: Mapping[str, str]) -> None:
    """`places` gives the new path of each member that matches a pattern."""
    context.step(f"Fetching {group}")
    unpack_pinned_wheels(context, group, unpacked := folder.with_name("unpacked"))
    for file in [path for path in unpacked.rglob("*") if path.is_file()]:
        member = file.relative_to(unpacked).as_posix()
        for pattern, place in {**places, r".*/(License\.txt)": r"\1"}.items():
            if (match := re.fullmatch(pattern, member)) and file.exists():
                (new := folder / match.expand(place)).parent.mkdir(parents=True, exist_ok=True)
                file.replace(new)
                if new.parent.name == "loaded":
                    (folder / "place").write_text(member.rpartition("/")[0], encoding="utf-8")


def _install_programs(context: Context, name: str, folder: Path) -> None:
    wanted = r"nvidia/\w+/(bin/(?:ptxas|fatbinary)|nvvm/libdevice/.*)"
    _unpack(context, f"{name}-programs", folder, {wanted: r"\1"})
    if is_pinned(f"{name}-fatbinary"):
        unpack_pinned(context, f"{name}-fatbinary", folder, {"bin/fatbinary": "bin/fatbinary"}.get)
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)


def _link_files(context: Context, folder: Path, *, windows: bool) -> None:
    for way in ("direct", "lazy"):
        (folder / way).mkdir()
    for path in folder.glob("loaded/*"):
        library, name = cuda_library(path.name), linking.link_name(path.name)
        with mapped(path) as data:
            binary = read_binary(data)
        functions = [
            f for f in (binary.exports if binary else ()) if re.fullmatch(r"(__)?(cu|nv)\w+", f)
        ]
        if not library or not functions:
            continue
        advice = f"Install {library.product} and set CUDA_PATH, or use a build for the CPU."
        linking.write_lazy_library(context, path.name, functions, folder / "lazy" / name, advice)
        if windows:
            linking.write_import_library(context, path.name, functions, folder / "direct" / name)
        else:
            (folder / "direct" / name).symlink_to(f"../loaded/{path.name}")


def _complete_runtime(context: Context, toolkit: Toolkit, folder: Path, *, windows: bool) -> None:
    """Add the driver, and what builds link by habit."""
    advice = (
        f"To use a GPU, install NVIDIA's driver {oldest_driver(toolkit, windows=windows)} or later."
    )
    (static := folder / "static").mkdir(exist_ok=True)
    for header, (status, *names) in _DRIVER.items():
        text = "".join(
            path.read_text("utf-8", "replace") for path in folder.glob(f"include/{header}")
        )
        library, functions = names[windows], linking.driver_functions(text)
        name = linking.link_name(library).replace("nvcuda.dll", "cuda.lib").replace(".dll", ".lib")
        linking.write_lazy_library(context, library, functions, static / name, advice, status)
    for extra in folder.glob("loaded/*"):
        if not cuda_library(extra.name):  # OpenCL's loader, and the like
            extra.unlink()
    target_path = "{}.lib" if windows else "lib{}.a"
    # The static runtime names Microsoft's libraries, in a case that only Windows would find.
    named = ("LIBCMT", "OLDNAMES", "Shell32", "Advapi32") if windows else ("culibos",)
    empty = [target_path.format("cudadevrt"), *(f"lib{name}.a" for name in named)]
    for file in (static / name for name in empty if not (static / name).exists()):
        file.write_bytes(b"!<arch>\n")
    if not (static / target_path.format("cudart_static")).exists():  # 11.8's wheel has none
        for way in ("direct", "lazy"):
            shared = "cudart.lib" if windows else "libcudart.so"
            (folder / way / target_path.format("cudart_static")).symlink_to(shared)


@dataclass(frozen=True)
class CudaSdk:
    toolkit: Toolkit
    windows: bool
    programs: Path
    parts: Mapping[str, Path]
    """By the name of NVIDIA's wheel, as `CudaLibrary.component` has it."""
    architectures: Sequence[str]
    is_set: bool

    @property
    def _name(self) -> str:
        return _group(self.toolkit)

    def shared_folder(self, part: str = RUNTIME) -> Path:
        return self.parts[part] / "loaded"

    def place_in_wheel(self, part: str) -> str:
        """The folder of its libraries in NVIDIA's own wheel."""
        return (self.parts[part] / "place").read_text(encoding="utf-8")

    def requirement(self, part: str) -> str:
        """Later releases with the same major have the same libraries, with all their functions."""
        filename = next(iter(pinned(_part_group(self.toolkit, part, self.windows))))
        name, version = filename.split("-")[:2]
        return f"{name.replace('_', '-')}>={version},<{int(version.partition('.')[0]) + 1}"

    def lay_out(self, root: Path, target_path: str, *, lazy: bool) -> Nvcc:
        """Make a folder like an installed toolkit, which the build knows as `target_path`."""
        shutil.rmtree(root, ignore_errors=True)
        _merge(self.programs, root)
        (root / "bin").unlink()
        _merge(self.programs / "bin", root / "bin")
        libraries = root / ("lib/x64" if self.windows else "lib64")
        for part in self.parts.values():
            _merge(part / "include", root / "include")
            for way in ("static", "lazy" if lazy else "direct"):
                _merge(part / way, libraries)
        (root / "include/cccl").mkdir(exist_ok=True)
        if not self.windows:
            (libraries / "stubs").mkdir()
            (libraries / "stubs/libcuda.so").symlink_to("../libcuda.so")
            (root / "lib").symlink_to("lib64")
        version = next(iter(pinned(f"{self._name}-programs"))).split("-")[1]
        (root / "version.json").write_text(json.dumps({"cuda": {"version": version}}))
        gpus = self.architectures, self.is_set, every_architecture(self.toolkit)
        return Nvcc(version, str(root), target_path, self.windows, *gpus)


def write_compilers(nvcc: Nvcc, tools: Path) -> None:
    """As scripts of this machine, which call the compilers in `tools`."""
    facts = json.dumps(asdict(nvcc))
    for name in ("nvcc", FOR_CMAKE):
        write_python_tool(Path(nvcc.root, "bin", name), Nvcc.__module__, facts, tools, name)


def cuda_variables(nvcc: Nvcc, suffix: str) -> dict[str, str]:
    """The names by which build systems look for a toolkit. `suffix` is that of programs."""
    roots = ("CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDNN_PATH", "CUDNN_HOME")
    return {
        **dict.fromkeys(roots, nvcc.target_path),
        "CUDACXX": f"{nvcc.target_path}/bin/{FOR_CMAKE}{suffix}",
        "CUDA_COMPUTE_CAP": nvcc.architectures[0].rstrip("af"),  # or Rust crates ask nvidia-smi
        "CUDAARCHS": ";".join(
            [*(f"{a}-real" for a in nvcc.architectures[:-1]), nvcc.architectures[-1]]
        ),
    }


CMAKE_ARCHITECTURES = 'set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "")\n'
"""For a toolchain file, since a project that finds it unset may ask this machine's GPU."""


def _group(toolkit: Toolkit) -> str:
    return f"cuda-{toolkit[0]}.{toolkit[1]}"


def _part_group(toolkit: Toolkit, part: str, windows: bool) -> str:
    platform = "win_amd64" if windows else "linux_x86_64"
    return f"{_group(toolkit)}-{part.removeprefix('cuda-')}-{platform}"


def fetch_cuda_sdk(context: Context, job: Job) -> CudaSdk | None:
    """None for a build with no CUDA."""
    if not (toolkit := job.cuda):
        return None
    if not job.target.spec.cuda:
        raise Failure("no-cuda-build", CUDA_PLATFORMS_ONLY, "Choose one of them, or --cuda none.")
    settings, windows, name = job.settings, job.target.is_windows, _group(toolkit)
    chosen = architectures(toolkit, settings.cuda_architectures)
    files = (Path(folder, file) for folder, _, names in os.walk(job.tree) for file in names)
    wanted = with_needs([*parts_used(files), *settings.cuda_libraries])

    def install(part: str, folder: Path) -> None:
        places = {
            r"nvidia/\w+/(include/.*(?<!\.py))": r"\1",
            r".*/((?:lib)?(?:cudart_static|cudadevrt|culibos)\.(?:a|lib))": r"static/\1",
            rf"nvidia/\w+/(?:bin|lib)/(?:x86_64/)?({_SHARED.pattern})": r"loaded/\1",
        }
        _unpack(context, _part_group(toolkit, part, windows), folder, places)
        _link_files(context, folder, windows=windows)
        if part == RUNTIME:
            _complete_runtime(context, toolkit, folder, windows=windows)

    def fetch(part: str) -> Path:
        entry = entry_name(
            _part_group(toolkit, part, windows), LAYOUT, linking.LAZY_SOURCE.read_bytes()
        )
        return context.cache.ensure("cuda", entry, lambda folder: install(part, folder))

    def install_programs(folder: Path) -> None:
        context.step(f"{describe(toolkit)} is about to be fetched. {LICENCE.message}")
        _install_programs(context, name, folder)

    programs = context.cache.ensure(
        "cuda", entry_name(f"{name}-programs", LAYOUT), install_programs
    )
    # 11.8 has no nvJitLink, and nothing in it needs that.
    parts = {p: fetch(p) for p in (RUNTIME, *wanted) if is_pinned(_part_group(toolkit, p, windows))}
    return CudaSdk(toolkit, windows, programs, parts, chosen, bool(settings.cuda_architectures))
