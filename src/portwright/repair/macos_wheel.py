"""Bundling libraries into an unpacked macOS wheel, in delocate's layout, and choosing its tags."""

from __future__ import annotations

import posixpath
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from portwright.formats.macho_edit import PathChanges
from portwright.formats.macho_image import is_mach_o
from portwright.formats.wheel import Wheel, installed_path
from portwright.loader.clean_macos import (
    floor_of,
    is_outside_package,
    is_part_of_macos,
    machines_of,
    oldest_macos,
    package_manager_of,
    tag_version,
)
from portwright.loader.files import BinaryFile
from portwright.loader.macos import LOADER_PATH, RPATH, best_copy
from portwright.model.findings import Finding
from portwright.model.platform import Platform
from portwright.model.wording import dotted, truncated_list
from portwright.repair.macos_binaries import relink
from portwright.repair.plan import RepairPlan

_BUNDLED_PREFIX = "/DLC/"
"""Starts a bundled library's install name, so that no other package's binary is given this copy."""


def _read(place: str, path: Path) -> BinaryFile:
    return replace(BinaryFile.at(path), path=place)


def _own_files(folder: Path, wheel: Wheel) -> Iterator[tuple[BinaryFile, Path]]:
    """Yield the wheel's binaries for macOS, by their installed paths, and where each is now."""
    for member in sorted(wheel.members):
        with (folder / member).open("rb") as stream:
            if not is_mach_o(stream.read(8)):
                continue
        file = _read(installed_path(member, on_windows=False), folder / member)
        if any(binary.apple_system == "macOS" for _, binary in file.slices):
            yield file, folder / member


def _library_folder(wheel: Wheel) -> str:
    """Return NAME/.dylibs if the wheel has a package of its own name, and else NAME.dylibs."""
    name = wheel.path.name.partition("-")[0]
    inits = (member for member in wheel.members if member.lower() == f"{name.lower()}/__init__.py")
    return next((f"{posixpath.dirname(init)}/.dylibs" for init in inits), f"{name}.dylibs")


def _in_site_packages(file: BinaryFile) -> bool:
    """Return whether a file's place relative to the package is the same in every installation."""
    return not file.path.startswith("../")


@dataclass(frozen=True)
class _Relinker:
    """Works out the changes to each file, once all the libraries are in place."""

    plan: RepairPlan
    own: Sequence[BinaryFile]
    bundled: Mapping[str, BinaryFile]
    """By the file name under which each is needed."""
    is_new: bool

    def _library_for(self, name: str, user: BinaryFile, machine: str) -> BinaryFile | None:
        file_name = name.rpartition("/")[2]
        if file_name in self.bundled:
            return self.bundled[file_name]
        copies = (
            file
            for file in self.own
            if file is not user and _in_site_packages(file) and file.for_mac(machine)
            if file_name.lower() == file.name.lower()
            or any(file_name == posixpath.basename(b.soname or "") for _, b in file.slices)
        )
        return best_copy(name, user.path, copies)

    def _new_paths(self, file: BinaryFile) -> Iterator[tuple[str, str]]:
        is_bundled = file in self.bundled.values()
        for _, binary in file.slices if _in_site_packages(file) else ():
            for name in (need.name for need in binary.needs):
                if is_part_of_macos(name):
                    continue
                if not is_bundled and (file.path, name) not in self.plan.relink:
                    continue
                if library := self._library_for(name, file, binary.machine):
                    # The leading slashes keep the current folder out of it.
                    relative = posixpath.relpath(f"/{library.path}", f"/{file.folder}")
                    yield name, f"{LOADER_PATH}/{relative}"

    def _install_name(self, file: BinaryFile) -> str | None:
        if file in self.bundled.values():
            return f"{_BUNDLED_PREFIX}{file.path}"
        old = file.slices[0][1].soname or ""
        # A new library is often named after its build folder, which would differ in each build.
        if self.is_new and old.startswith("/") and not old.startswith(_BUNDLED_PREFIX):
            return f"{RPATH}{posixpath.basename(old)}"
        return None

    def changes(self, file: BinaryFile) -> PathChanges:
        libraries = dict(self._new_paths(file))
        names = {need.name for _, binary in file.slices for need in binary.needs}
        external = (names - libraries.keys()) & self.plan.exclude
        rpaths = {rpath for _, binary in file.slices for rpath in binary.rpath}
        dropped = set(filter(is_outside_package, rpaths))
        if any(name.startswith(RPATH) for name in external):
            # A library that is left to the user may well be Homebrew's.
            dropped = {p for p in dropped if not ((m := package_manager_of(p)) and m.shared)}
        return PathChanges(libraries, self._install_name(file), frozenset(dropped))


def bundle_dylibs(
    folder: Path, wheel: Wheel, plan: RepairPlan, *, is_new: bool
) -> list[BinaryFile]:
    """Copy a plan's libraries into an unpacked wheel, relink and sign.

    Return its Mach-O files, as they were before.
    """
    places = dict(_own_files(folder, wheel))
    own = list(places)
    copies: dict[Path, BinaryFile] = {}
    for name, source in sorted(plan.bundle.items()):
        # Two names may be links to one library, of which a process must have only one copy.
        if source.resolve() not in copies:
            place = f"{_library_folder(wheel)}/{name}"
            (folder / place).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, folder / place)
            copies[source.resolve()] = copy = _read(place, folder / place)
            places = {file: path for file, path in places.items() if file.path != place}
            places[copy] = folder / place
    bundled = {name: copies[source.resolve()] for name, source in plan.bundle.items()}
    relinker = _Relinker(plan, own, bundled, is_new)
    for file, path in places.items():
        relink(path, file, relinker.changes(file))
    return list(places)


def signed_over_changes(files: Iterable[BinaryFile], plan: RepairPlan) -> list[Finding]:
    """Warn of the wheel's files that didn't match their signatures, since new ones hide that."""
    names = [
        file.name
        for file in files
        if file.name not in plan.bundle and any(b.signature == "broken" for _, b in file.slices)
    ]
    if not names:
        return []
    message = f"{truncated_list(names)} had changed since being signed, and got a new signature."
    hint = "That is harmless after a tool such as `strip`. If nothing explains it, build it again."
    return [Finding("bad-signature", "warning", message, hint)]


def _raised(platform: Platform, files: Iterable[BinaryFile]) -> tuple[Platform, Finding | None]:
    """Return a platform with the version that its binaries need, and a warning if that is later."""
    # No tag need say more than 10.x for the arm64 half of a universal wheel to get macOS 11.
    newer = [
        (floor_of(binary), file)
        for file in files
        for _, binary in file.slices
        if binary.machine in machines_of(platform)
        and floor_of(binary) > oldest_macos(binary.machine, platform.version)
    ]
    floor = max((version for version, _ in newer), default=None)
    stated = platform.version or oldest_macos(platform.machine, None)
    before = replace(platform, version=tag_version(stated))
    if not floor:
        return before, None
    after = replace(platform, version=tag_version(floor))
    causes = list(dict.fromkeys(file.name for version, file in newer if version == floor))
    cause = f"{truncated_list(causes)} {'were' if causes[1:] else 'was'} built for macOS"
    hint = f"Use binaries that were built with MACOSX_DEPLOYMENT_TARGET={dotted(stated)}."
    if after == before:
        message = f"{cause} {dotted(floor)}, but no tag can say more than {after}."
        return after, Finding("too-new-for-tag", "warning", message, hint)
    message = f"It is tagged {after} in place of {before}, since {cause} {dotted(floor)}."
    return after, Finding("retagged", "warning", message, hint)


def tags_by_floor(
    tags: Iterable[str], files: Sequence[BinaryFile]
) -> tuple[set[str], list[Finding]]:
    """Raise each macosx tag to the macOS that the binaries were built for. Return any warnings."""
    raised = set()
    findings = []
    for tag in tags:
        platform = Platform.of_tag(tag)
        if not platform or platform.system != "macOS":
            raised.add(tag)
            continue
        platform, finding = _raised(platform, files)
        raised.add(str(platform))
        findings += [finding] if finding else []
    return raised, findings
