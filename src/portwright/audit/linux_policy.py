"""Checks what Linux binaries require of the system against what their tag allows."""

from __future__ import annotations

from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.loader.clean_linux import (
    VersionTuple,
    first_glibc,
    is_limited_by_policy,
    libc_of,
    parse_version,
)
from portwright.loader.files import BinaryFile
from portwright.loader.linux import ORIGIN, SYSTEM
from portwright.model.wording import dotted, truncated_list

_NEVER = (99,)
"""Stands for the glibc of a symbol version that no manylinux allows."""
_LIBRARIES = {"GLIBC": "glibc", "GLIBCXX": "libstdc++"}


def _users_of_versions(simulation: LoadSimulation) -> dict[str, dict[BinaryFile, None]]:
    """Return the symbol versions that are needed from the system, with the files that need each."""
    users: dict[str, dict[BinaryFile, None]] = {}
    for edge in simulation.edges:
        if edge.supplier == SYSTEM and edge.parent.binary and libc_of(edge.parent.binary) != "musl":
            for version in filter(is_limited_by_policy, edge.need.versions):
                users.setdefault(version, {})[edge.parent] = None
    return users


def _check_versions(simulation: LoadSimulation, results: AuditResults) -> None:
    """Record the glibc and libstdc++ that are needed, and report versions too new for the tag."""
    users = _users_of_versions(simulation)
    floors: dict[str, VersionTuple] = {version: first_glibc(version) or _NEVER for version in users}
    oldest_first = sorted(users, key=lambda version: (floors[version], parse_version(version)))
    newest = {version.partition("_")[0]: version for version in oldest_first}
    for family, library in _LIBRARIES.items():
        if family not in newest:
            continue
        version = newest[family]
        if family == "GLIBC" and floors[version] != _NEVER:
            number = dotted(floors[version])
            results.record_need(library, number, [f"{library} {number} or later"])
        else:
            results.record_need(library, version, [f"{library} with {version}"])

    tagged = next(
        (p for p in simulation.package.platforms if p.libc == "glibc" and p.version), None
    )
    if not tagged or not tagged.version:
        return
    for version in newest.values():
        floor = floors[version]
        if floor <= tagged.version:
            continue
        files = list(users[version])
        message = (
            f"{truncated_list([file.name for file in files])} {'need' if files[1:] else 'needs'} "
            f"{version}, which a system that accepts {tagged} may not have."
        )
        tag = f"manylinux_{'_'.join(map(str, floor))}_{tagged.arch}"
        hint = "Build it on an older system" + ("." if floor == _NEVER else f", or tag it {tag}.")
        results.add("too-new-for-tag", "error", message, hint, files[0].path)


def check_linux(simulation: LoadSimulation, results: AuditResults) -> None:
    """Check the symbol versions, stack flags and search paths of ELF files."""
    _check_versions(simulation, results)
    absolute: dict[str, list[BinaryFile]] = {}
    for file, binary in simulation.package.matching_binaries("ELF"):
        if binary.executable_stack and not binary.is_program:
            results.add(
                "executable-stack",
                "error",
                f"{file.name} requires an executable stack, so glibc 2.41 and later, and systems "
                "with SELinux, refuse to load it.",
                "Link with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it. The "
                "cause is usually an assembly file with no .note.GNU-stack section.",
                file.path,
            )
        for path in (*binary.rpath, *binary.runpath):
            if not ORIGIN.match(path):
                absolute.setdefault(path or ".", []).append(file)
    if absolute:
        files = list(dict.fromkeys(file for group in absolute.values() for file in group))
        results.add(
            "absolute-search-path",
            "warning",
            f"{truncated_list([file.name for file in files])} will look for libraries outside the "
            f"package, in {truncated_list(list(absolute))}.",
            "Whatever is there on a user's machine gets loaded. Start each path with $ORIGIN.",
            files[0].path,
        )
