"""Checks that the binaries are intact, and are for the platform that the package is tagged for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from portwright.audit.package import SYSTEMS, AuditedPackage, is_extension_module
from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.formats.binary import Binary
from portwright.formats.wheel import Wheel
from portwright.loader.clean_linux import libc_of
from portwright.loader.files import BinaryFile
from portwright.loader.findings import damaged_binary
from portwright.model.findings import Skipped
from portwright.model.platform import Platform
from portwright.model.wording import truncated_list


class _BinaryPlatform(NamedTuple):
    """The platform that a binary was built for."""

    system: str
    machine: str
    musl: bool

    def __str__(self) -> str:
        name = f"{self.system} {self.machine}"
        return f"{name} with musl" if self.musl else name


def _by_platform(
    binaries: Iterable[tuple[BinaryFile, Binary]],
) -> dict[_BinaryPlatform, list[BinaryFile]]:
    groups: dict[_BinaryPlatform, list[BinaryFile]] = {}
    for file, binary in binaries:
        musl = binary.format == "ELF" and libc_of(binary) == "musl"
        system = binary.apple_system if file.is_mach_o else SYSTEMS[binary.format]
        platform = _BinaryPlatform(system, binary.machine, musl)
        groups.setdefault(platform, []).append(file)
    return dict(sorted(groups.items()))


def _names(files: list[BinaryFile]) -> str:
    return truncated_list(list({file.path: file.name for file in files}.values()))


def _check_any(package: AuditedPackage, results: AuditResults) -> None:
    """Report native code in a package that is tagged for any platform."""
    for platform, files in _by_platform(package.binaries()).items():
        # Installers, for one, carry Windows programs as data.
        programs = all(file.is_program for file in files)
        results.add(
            "native-in-any",
            "warning" if programs else "error",
            f"It is tagged for any platform, but has native code for {platform}: {_names(files)}.",
            "Build one for each platform, with that platform's tag.",
            files[0].path,
        )


def _check_tagged_platform(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report binaries for another platform than the package is tagged for."""
    package = simulation.package
    native_stems = {file.path.partition(".")[0] for file, _ in package.matching_binaries()}
    # A fat file's other slices do no harm.
    passed_over = {file.path for file, _ in package.matching_binaries()}
    passed_over |= {edge.unusable.path for edge in simulation.edges if edge.unusable}
    needed = {edge.file for edge in simulation.edges}
    native_names = {file.name.partition(".")[0] for file, _ in package.matching_binaries()}
    foreign = (
        (file, binary)
        for file, binary in package.binaries()
        if not package.matches_platform(binary) and file.path not in passed_over
    )
    for platform, files in _by_platform(foreign).items():
        only_libc_differs = any(
            (tagged.system, tagged.machine) == (platform.system, platform.machine)
            for tagged in package.platforms
        )
        # An extra copy for another platform is never loaded. A module, or the only copy, will be.
        loaded = [
            file
            for file in files
            if file in needed
            or (is_extension_module(file) and file.path.partition(".")[0] not in native_stems)
            or (only_libc_differs and file.name.partition(".")[0] not in native_names)
        ]
        are_spares = bool(native_stems) and not loaded
        libc = " with glibc" if only_libc_differs and not platform.musl else ""
        are_launchers = (
            package.kind != "wheel"
            and platform.system != package.platforms[0].system
            and all(file.is_program for file in files)
        )
        harmless = are_spares or are_launchers
        results.add(
            "wrong-architecture",
            "warning" if harmless else "error",
            f"It is tagged {package.platforms[0]}, but has code for {platform}{libc}: "
            f"{_names(loaded or files)}.",
            "Leave it out, unless it is data." if harmless else "Build it for the tag's platform.",
            (loaded or files)[0].path,
        )


def _check_mixture(package: AuditedPackage, results: AuditResults) -> None:
    """Report folders that have binaries for several architectures."""
    folders: dict[tuple[str, str], list[tuple[BinaryFile, Binary]]] = {}
    fat = {file.path for file in package.files if len(file.slices) > 1}
    for file, binary in package.binaries():
        if file.path not in fat:
            folders.setdefault((file.folder, binary.format), []).append((file, binary))
    for pairs in folders.values():
        groups = _by_platform(pairs)
        if len(groups) > 1:
            parts = (f"{_names(files)} for {platform}" for platform, files in groups.items())
            message = f"One folder has {'; '.join(parts)}."
            hint = "A process can load only one architecture. Give each its own folder."
            path = min(groups.values(), key=len)[0].path
            results.add("mixed-architectures", "warning", message, hint, path)


def _check_wheel_tags(wheel: Wheel, results: AuditResults) -> None:
    for tag in sorted({tag.platform for tag in wheel.tags} - {"any"}):
        if not re.fullmatch(r"\w+", tag):
            message = f"No installer knows the platform {tag!r} in the wheel's name."
            results.add("bad-wheel", "error", message, "Restore the file's original name.")
        elif not Platform.of_tag(tag):
            results.skipped.append(Skipped(f"The tag {tag}", "Its platform is not modelled."))


def _record_platforms(package: AuditedPackage, results: AuditResults) -> None:
    found = _by_platform(package.matching_binaries())
    # A binary that links no libc runs with musl too, so beside musl ones it adds no platform.
    names = [str(each) for each in found if each.musl or each._replace(musl=True) not in found]
    results.record_need("platforms", names, [" or ".join(names)] if names else [])


def check_architecture(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report damaged binaries, and binaries for the wrong platform."""
    package = simulation.package
    for file in package.files:
        if file.damage:
            results.findings.append(damaged_binary(file, "Download or build it again."))
    if package.is_tagged_any:
        _check_any(package, results)
    elif package.platforms:
        _check_tagged_platform(simulation, results)
    else:
        _check_mixture(package, results)
    if package.wheel:
        _check_wheel_tags(package.wheel, results)
    _record_platforms(package, results)
    if mobile := [f for f, b in package.matching_binaries("Mach-O") if b.apple_system != "macOS"]:
        reason = "Of Apple's systems, only the loader of macOS is modelled."
        results.skipped.append(Skipped(_names(mobile), reason))
    if portable := [file for file in package.files if file.binary and file.binary.portable]:
        results.skipped.append(Skipped(_names(portable), "It has only resources or .NET code."))
