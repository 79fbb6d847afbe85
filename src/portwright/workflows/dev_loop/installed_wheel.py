"""A project's wheel in a test environment, where single files of it can be replaced."""

from __future__ import annotations

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from portwright.audit.reader import read_package
from portwright.audit.simulation import LoadSimulation
from portwright.build.builders.dispatch import BackendResult
from portwright.build.incremental.kept_build import KeptBuild
from portwright.build.incremental.replacing import (
    remove_file,
    remove_with_empty_folders,
    replace_file,
)
from portwright.build.torch.release import exact_requirement
from portwright.build.torch.setup import TorchSetup
from portwright.formats.wheel import Wheel, installed_path, read_wheel
from portwright.host.folders import remove_tree
from portwright.host.hashes import sha256_of
from portwright.loader.files import BinaryFile
from portwright.loader.graph import LoadEdge
from portwright.model.overrides import with_extras
from portwright.pythons.venv import VirtualEnv
from portwright.repair.named_libraries import find_named_libraries
from portwright.repair.plan import may_bundle, plan_repair
from portwright.verify.hooks import before_test
from portwright.workflows.shared.repair_plan import plan_wheel_repair

_BINARY_STARTS = (b"MZ", b"\x7fELF", b"!<arch>")
_DISTINCTIVE_BYTES = 200
"""Two files that are smaller, such as an empty __init__.py, may be the same by chance."""


def _is_binary(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(8).startswith(_BINARY_STARTS)


def _needs(file: Path) -> set[str]:
    binary = BinaryFile.at(file).binary
    return {need.name for need in binary.needs} if binary else set()


def _shared_end(one: Path, other: Path) -> int:
    """Count the parts that two paths have in common at their ends."""
    pairs = zip(reversed(one.parts), reversed(other.parts), strict=False)
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(one.parts))


def _outside_packages(wheel: Wheel) -> dict[str, int]:
    """Checksum the members that an installer does more with than to unpack into site-packages."""
    unpacked = set(wheel.installed)
    with zipfile.ZipFile(wheel.path) as zip_:
        return {
            member.filename: member.CRC
            for member in zip_.infolist()
            if installed_path(member.filename, on_windows=True) not in unpacked
            if not member.filename.endswith(".dist-info/RECORD")
        }


def _is_laid_out_alike(one: Wheel, other: Wheel) -> bool:
    """Return whether two wheels differ only within their packages and modules."""
    has_start_up_files = any(path.endswith(".pth") for path in (*one.installed, *other.installed))
    if has_start_up_files or one.top_level != other.top_level:
        return False
    return _outside_packages(one) == _outside_packages(other)


class InstalledWheel:
    """The wheel as the backend made it. The libraries that `build` would bundle are in a folder."""

    def __init__(self, venv: VirtualEnv, kept: KeptBuild, torch: TorchSetup | None) -> None:
        self.venv = venv
        self.libraries = venv.home / "libraries"
        self.copies: dict[Path, list[Path]] = {}
        """For each of the project's files that is installed as it is, where."""
        self.products: dict[Path, list[Path]] = {}
        """The same for each file that the linker wrote."""
        self._wheel: Wheel | None = None
        self._library_stamps: dict[str, tuple[Path, int]] = {}
        self._kept = kept
        self._torch = torch
        self.libraries.mkdir()
        if venv.target.is_windows:
            venv.path.append(self.libraries)
            folder = venv.runner.target_path(self.libraries)
            line = f"import os; os.add_dll_directory({folder!a})\n"
            venv.add_files({"_portwright_libraries.pth": line})

    @property
    def wheel(self) -> Wheel:
        assert self._wheel, "nothing is installed"
        return self._wheel

    @property
    def variables(self) -> Mapping[str, str]:
        """What lets a Linux program find the libraries."""
        is_needed = not self.venv.target.is_windows and any(self.libraries.iterdir())
        return {"LD_LIBRARY_PATH": str(self.libraries)} if is_needed else {}

    def has_namesake(self, file: Path) -> bool:
        """Return whether the wheel has a file of this name, in any folder."""
        return any(path.rpartition("/")[2] == file.name for path in self.wheel.members)

    def _install_whole(self, wheel: Wheel) -> None:
        job = self._kept.env.job
        requirements = [with_extras(wheel.path, job.settings), *job.settings.test_requires]
        requirements += before_test(job).requirements
        if self._torch:
            requirements.append(exact_requirement(self._torch.release.for_target))
        self.venv.install(requirements)

    def _install_differences(self, earlier: Wheel, wheel: Wheel) -> None:
        """Write only the files that differ, so that all others keep their bytecode."""
        site_packages = self.venv.site_packages
        unpacked = set(wheel.installed)
        for path in set(earlier.installed) - unpacked:
            remove_with_empty_folders(site_packages / path, site_packages)
        with zipfile.ZipFile(wheel.path) as zip_:
            for member in zip_.infolist():
                path = installed_path(member.filename, on_windows=True)
                if path not in unpacked or member.is_dir():
                    continue
                file, content = site_packages / path, zip_.read(member)
                if not file.is_file() or file.read_bytes() != content:
                    remove_file(file)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
                    file.chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)

    def _libraries_to_copy(self, built: BackendResult) -> dict[str, Path]:
        job = self._kept.env.job
        external = (*job.settings.external_dlls, *(self._torch.provided if self._torch else ()))
        settings = replace(job.settings, external_dlls=external)
        folders = built.library_folders
        loading = LoadSimulation(read_package(self.wheel.path), settings)
        wanted = plan_wheel_repair(loading, folders, ambient=False).bundle
        for named in find_named_libraries(settings.bundle_libraries, folders, job.target):
            wanted |= dict.fromkeys((named.name, *named.aliases), Path(named.file.path))
            needs = named.file.binary.needs if named.file.binary else ()
            edges = (LoadEdge((named.file,), need) for need in needs)
            wanted |= plan_repair(edges, lambda name: False, folders, ambient=False).bundle
        return wanted

    def _installed_files(self) -> Iterator[Path]:
        files = (self.venv.site_packages / path for path in self.wheel.installed)
        return filter(Path.is_file, files)

    def _trace_files(self, libraries: Mapping[str, Path]) -> None:
        """Find where each installed file came from, by its contents."""
        graph = self._kept.graph
        by_name: dict[str, list[Path]] = {}
        for file in graph.originals:
            by_name.setdefault(file.name, []).append(file)
        self.copies, self.products = {}, {}
        # A program in the wheel's scripts could not be replaced.
        is_all_traced = not any(".data/" in name for name in _outside_packages(self.wheel))
        own = [self.libraries / name for name, file in libraries.items() if graph.covers(file)]
        for file in (*self._installed_files(), *own):
            sha256 = sha256_of(file)
            same = [each for each in by_name.get(file.name, ()) if graph.hash_of(each) == sha256]
            closest = max((_shared_end(file, each) for each in same), default=0)
            origins = {each.resolve() for each in same if _shared_end(file, each) == closest}
            is_nested = file.parent not in (self.venv.site_packages, self.libraries)
            if closest == 1 and is_nested and file.stat().st_size < _DISTINCTIVE_BYTES:
                origins.clear()
            if _is_binary(file) and (output := graph.output_with_hash(sha256)):
                self.products.setdefault(output, []).append(file)
            elif len(origins) == 1:
                self.copies.setdefault(origins.pop(), []).append(file)
            elif _is_binary(file):
                is_all_traced = False
        if is_all_traced:
            self._kept.allow_replay(self.products)

    def install(self, built: BackendResult, *, before_starting_anew: Callable[[], None]) -> None:
        """Install the wheel of a build, in place of any earlier one.

        The function is called before a change that a running Python would not see.
        """
        assert isinstance(built.output, Wheel)
        # The environment takes a wheel with the same path to be the same.
        folder = Path(tempfile.mkdtemp(dir=self.venv.home / "portwright"))
        wheel = read_wheel(Path(shutil.move(built.output.path, folder)))
        earlier, self._wheel = self._wheel, None
        if earlier and earlier.members != wheel.members:
            before_starting_anew()
        if earlier and _is_laid_out_alike(earlier, wheel):
            self._install_differences(earlier, wheel)
        else:
            before_starting_anew()
            self._install_whole(wheel)
        self._wheel = wheel
        if earlier:
            remove_tree(earlier.path.parent)
        libraries = self._libraries_to_copy(built)
        present = {file.name for file in self.libraries.iterdir()}
        if present != libraries.keys():
            before_starting_anew()
        for name in present - libraries.keys():
            (self.libraries / name).unlink()
        for name, file in libraries.items():
            # A hook may have installed it again, outside the folders that the graph covers.
            stamp = file, file.stat().st_ctime_ns
            is_the_same = self._library_stamps.get(name) == stamp and name in present
            if self._kept.graph.covers(file) or not is_the_same:
                replace_file(file.resolve(), self.libraries / name)
            self._library_stamps[name] = stamp
        self._trace_files(libraries)

    def first_outdated(self, copies: Mapping[Path, list[Path]]) -> Path | None:
        """Find a file among earlier `copies` that is still installed, but not as it is now."""
        hash_of = self._kept.graph.hash_of
        for source, files in copies.items():
            lost = set(files).difference(self.copies.get(source, ()))
            if any(file.exists() and hash_of(file) != hash_of(source) for file in lost):
                return source
        return None

    def replace_copies(self, source: Path) -> None:
        """Install a changed file of the project wherever it was installed before."""
        for file in self.copies.get(source, ()):
            replace_file(source, file)

    def replace_products(self) -> bool:
        """Install what was linked again. Return False if it now needs other libraries."""
        hash_of = self._kept.graph.hash_of
        for output, files in self.products.items():
            for file in files:
                if hash_of(file) != hash_of(output):
                    added = _needs(output) - _needs(file)
                    binary = BinaryFile.at(output).binary if added else None
                    if binary and any(may_bundle(name, binary) for name in added):
                        return False
                    replace_file(output, file)
        return True
