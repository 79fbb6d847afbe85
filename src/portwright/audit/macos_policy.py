"""Checks Mach-O files against what their tag promises, and against what macOS requires."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from portwright.audit.package import AuditedPackage, is_extension_module
from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.formats.binary import Binary
from portwright.loader.clean_macos import (
    PYTHON_LIBRARY,
    MacVersion,
    floor_of,
    machines_of,
    oldest_macos,
    tag_version,
)
from portwright.loader.files import BinaryFile
from portwright.loader.macos import SYSTEM, shows_unbound_symbols
from portwright.loader.macos_findings import second_python, signature_findings
from portwright.model.findings import Severity, Skipped
from portwright.model.platform import Platform
from portwright.model.wording import dotted, join_words, truncated_list

_Slices = Sequence[tuple[BinaryFile, Binary]]
_FIRST_WITH_CHAINED_FIXUPS = (11, 0)
_FIRST_WITHOUT_DUPLICATES = (26, 0)
_SIGN = "Sign it after the last change to it: `portwright repair` does, as does `codesign -f -s -`."


def _names(files: Iterable[BinaryFile]) -> str:
    return truncated_list(list({file.path: file.name for file in files}.values()))


def _promised(package: AuditedPackage) -> dict[str, Platform]:
    """Return each processor that the tags promise, with its oldest tag."""
    tagged = (platform for platform in reversed(package.platforms) if platform.system == "macOS")
    return {machine: platform for platform in tagged for machine in machines_of(platform)}


def _check_slices(simulation: LoadSimulation, slices: _Slices, results: AuditResults) -> None:
    """Report files that have code for only some of the processors that the tags promise."""
    fat = {file.path for file in simulation.package.files if len(file.slices) > 1}
    # A library that something needs is checked where it is loaded.
    needed = {edge.file.path for edge in simulation.edges if edge.file}
    for machine, platform in sorted(_promised(simulation.package).items()):
        served = [file for file, binary in slices if binary.machine == machine]
        passed_over = needed | {file.path for file in served}
        # A package may have a thin file for each processor, and choose as it runs.
        names = {file.name for file in served if file.path not in fat}
        lacking = [
            file for file, _ in slices if file.path not in passed_over and file.name not in names
        ]
        if not lacking:
            continue
        modules = list(filter(is_extension_module, lacking))
        # No Mac has run the other processors since macOS 10.15, and Rosetta runs Intel's programs.
        is_current = machine in ("arm64", "x86_64")
        is_translated = machine == "arm64" and all(file.is_program for file in lacking)
        is_certain = is_current and not is_translated and bool(modules or not served)
        results.add(
            "wrong-architecture",
            "error" if is_certain else "warning",
            f"It is tagged {platform}, but has no {machine} code in {_names(modules or lacking)}.",
            "Build it for each processor, or tag the wheel for the one that it has.",
            (modules or lacking)[0].path,
        )


def _check_floor(package: AuditedPackage, slices: _Slices, results: AuditResults) -> None:
    """Report binaries that were built for a later macOS than the tag names."""
    groups: dict[tuple[Platform, MacVersion], list[tuple[BinaryFile, Binary]]] = {}
    for machine, platform in sorted(_promised(package).items()):
        claimed = oldest_macos(machine, platform.version)
        newer = [(f, b) for f, b in slices if b.machine == machine and floor_of(b) > claimed]
        if platform.version and newer:
            floor = max(floor_of(binary) for _, binary in newer)
            groups.setdefault((platform, floor), []).extend(newer)
    for (platform, floor), newer in groups.items():
        machines = sorted({binary.machine for _, binary in newer})
        claimed = min(oldest_macos(machine, platform.version) for machine in machines)
        files = [file for file, binary in newer if floor_of(binary) == floor]
        unreadable = [f for f, b in newer if b.chained_fixups and b.machine != "arm64"]
        severity: Severity = "warning"
        outcome = "An older macOS loads it only if it happens to use nothing newer."
        hint = (
            f"Build it with MACOSX_DEPLOYMENT_TARGET={dotted(claimed)}, or have `portwright "
            "repair` raise the tag."
        )
        if unreadable and claimed < _FIRST_WITH_CHAINED_FIXUPS:
            severity = "error"
            outcome = (
                f"Before macOS 11, dyld can't read the chained fixups of {_names(unreadable)}."
            )
        elif tag_version(floor) <= claimed:
            severity = "note"
            outcome = "A tag can't name a minor version of macOS."
            hint = f"Tell the users of macOS {floor[0]} to install its updates."
        message = (
            f"It is tagged {platform}, but the {join_words(machines)} code of {_names(files)} was "
            f"built for macOS {dotted(floor)} and later. {outcome}"
        )
        results.add("too-new-for-tag", severity, message, hint, files[0].path)


def _record_floor(slices: _Slices, results: AuditResults) -> None:
    floors: dict[str, MacVersion] = {}
    for _, binary in slices:
        if binary.oldest_system:
            floors[binary.machine] = max(floor_of(binary), floors.get(binary.machine, (0, 0)))
    if not floors:
        return
    versions = {machine: dotted(floor) for machine, floor in sorted(floors.items())}
    lines = [f"macOS {version} or later on {machine}" for machine, version in versions.items()]
    if len(set(versions.values())) == 1:
        lines = [f"macOS {dotted(max(floors.values()))} or later"]
    results.record_need("macos", versions, lines)


def _check_rpaths(simulation: LoadSimulation, results: AuditResults) -> None:
    """Warn of rpaths outside the package that are tried before a library is found inside it."""
    edges = [
        edge
        for edge in simulation.edges
        if edge.searched_outside and not edge.off_path and (edge.file or edge.supplier == SYSTEM)
    ]
    if not edges:
        return
    folders = list(dict.fromkeys(path for edge in edges for path in edge.searched_outside))
    libraries = list(dict.fromkeys(edge.need.file_name for edge in edges))
    results.add(
        "absolute-search-path",
        "warning",
        f"{_names(edge.parent for edge in edges)} will look for {truncated_list(libraries)} "
        f"outside the package first, in {truncated_list(folders)}.",
        "Whatever is there on a user's machine gets loaded. Start each rpath with @loader_path, "
        "or have `portwright repair` drop the others.",
        edges[0].parent.path,
    )


def _check_duplicates(slices: _Slices, results: AuditResults) -> None:
    """Report a file that names an rpath or a library twice, where dyld no longer allows that."""
    for file, binary in slices:
        counts = Counter([*binary.rpath, *(need.name for need in binary.needs)])
        repeated = [path for path, count in counts.items() if count > 1]
        if repeated and binary.sdk >= _FIRST_WITHOUT_DUPLICATES:
            message = (
                f"{file.name} names {truncated_list(repeated)} twice. macOS 26 refuses that in a "
                "binary that was linked with its SDK or a later one."
            )
            hint = "Name each path once. `portwright repair` removes a repeated rpath."
            results.add("duplicate-path", "error", message, hint, file.path)


def _check_bundled_python(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report a wheel's modules that load a Python library from the wheel."""
    for edge in simulation.edges if simulation.package.wheel else ():
        is_found = edge.parent.is_mach_o and edge.file and not edge.off_path
        if (
            is_found
            and PYTHON_LIBRARY.search(edge.need.name)
            and is_extension_module(edge.chain[0])
        ):
            results.findings.append(second_python(edge))


def _record_unchecked(simulation: LoadSimulation, slices: _Slices, results: AuditResults) -> None:
    system = sorted({edge.need.file_name for edge in simulation.edges if edge.supplier == SYSTEM})
    if system:
        what = f"Whether macOS has {truncated_list(system)}, and the symbols that are used"
        reason = "Portwright has no list of them. Run `portwright doctor` on a Mac to find out."
        results.skipped.append(Skipped(what, reason))
    if flat := [f for f, binary in slices if binary.undefined and not shows_unbound_symbols(f)]:
        reason = "They name no library, so any of them may be the system's."
        results.skipped.append(Skipped(f"The symbols that {_names(flat)} needs", reason))


def check_macos(simulation: LoadSimulation, results: AuditResults) -> None:
    """Check the slices, deployment targets, signatures and paths of Mach-O files."""
    package = simulation.package
    slices = [(f, b) for f, b in package.matching_binaries("Mach-O") if b.apple_system == "macOS"]
    if not slices:
        return
    _check_slices(simulation, slices, results)
    _check_floor(package, slices, results)
    _record_floor(slices, results)
    # A single binary's neighbours are only in its graph.
    loaded = (file for graph in simulation.graphs for file in graph.files)
    results.findings += signature_findings([*(file for file, _ in slices), *loaded], _SIGN)
    _check_rpaths(simulation, results)
    _check_duplicates(slices, results)
    _check_bundled_python(simulation, results)
    _record_unchecked(simulation, slices, results)
