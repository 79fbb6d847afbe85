"""Checks of Windows' C runtimes, versions and editions, and of what may be redistributed."""

from __future__ import annotations

import re

from portwright.audit.package import is_extension_module
from portwright.audit.results import AuditResults
from portwright.audit.simulation import LoadSimulation
from portwright.loader.clean_windows import (
    NEW_MUTEX,
    is_known_dll,
    is_old_msvcp,
    oldest_windows,
    optional_feature,
)
from portwright.loader.graph import LoadEdge
from portwright.loader.origins import BUNDLED_HASH, origin_of
from portwright.model.findings import Finding
from portwright.model.wording import dotted, truncated_list

_UNIVERSAL = "the Universal C Runtime"
_RUNTIME = re.compile(r"(api-ms-win-crt-.*|ucrtbase)|(msvcr(?:t|\d+))(?:-\w+)?")
_OLDEST_WINDOWS = "7"
"""What a package is said to need when nothing shows a need for more."""


def _runtime(dll: str) -> str | None:
    """Return the name of the C runtime that a DLL belongs to, if any."""
    match = _RUNTIME.fullmatch(dll.lower().removesuffix(".dll"))
    if not match:
        return None
    return _UNIVERSAL if match[1] else f"{match[2]}.dll"


def _check_mixture(simulation: LoadSimulation, results: AuditResults) -> None:
    """Warn when one process would load several C runtimes."""
    pythons = "msvcr90.dll" if simulation.package.is_for_python_2 else _UNIVERSAL
    mixtures: dict[frozenset[str], tuple[dict[str, str], str]] = {}
    for graph in simulation.graphs:
        users = {pythons: "Python"} if is_extension_module(graph.root) else {}
        edges = [(edge, own) for edge in graph.edges if (own := _runtime(edge.need.name))]
        for edge, runtime in edges:
            users.setdefault(runtime, edge.parent.name)
        if len(users) > 1:
            odd = next(edge for edge, runtime in edges if runtime != pythons)
            mixtures.setdefault(frozenset(users), (users, odd.parent.path))
    for users, path in mixtures.values():
        uses = ", and ".join(f"{user} uses {runtime}" for runtime, user in users.items())
        results.add(
            "mixed-runtimes",
            "warning",
            f"One process will have several C runtimes: {uses}.",
            "Build all for the same one, or pass no memory, FILE or file descriptor between them.",
            path,
        )


def _uses_new_mutex(edge: LoadEdge) -> bool:
    binary = edge.parent.binary
    return bool(binary and "_Mtx_lock" in edge.need.symbols and (binary.msvc or ()) >= NEW_MUTEX)


def _check_msvcp(simulation: LoadSimulation, results: AuditResults) -> None:
    """Warn of a bundled msvcp140.dll that is too old for code from recent compilers."""
    hint = "Bundle version 14.40 or later under a unique name, as `portwright repair` does."
    for file, binary in simulation.package.matching_binaries("PE"):
        if not is_old_msvcp(BUNDLED_HASH.sub("", file.name), binary):
            continue
        start = f"It bundles msvcp140.dll {dotted(binary.file_version[:2])}"
        users = [
            edge.parent for edge in simulation.edges if edge.file is file and _uses_new_mutex(edge)
        ]
        if users:
            message = (
                f"{start}, but {users[0].name} was built for a newer one and may crash in "
                "std::mutex."
            )
            results.add("old-msvcp", "warning", message, hint, file.path)
        elif file.name.lower() == "msvcp140.dll":
            message = (
                f"{start} under its own name. If that loads first, the whole process uses it, and "
                "code from Visual Studio 2022 17.10 or later crashes in std::mutex."
            )
            results.add("old-msvcp", "warning", message, hint, file.path)


def check_redistribution(simulation: LoadSimulation, results: AuditResults) -> None:
    """Report bundled libraries whose licences forbid shipping them."""
    if simulation.package.kind == "binary":
        return
    for file, binary in simulation.package.binaries():
        name = BUNDLED_HASH.sub("", file.name)
        origin = origin_of(name)
        if origin and not origin.is_redistributable:
            assert origin.maintainer_hint
            source = origin.source
            hint = origin.maintainer_hint
        # GDI+ is the one known DLL that Microsoft has offered as a redistributable.
        elif binary.format == "PE" and is_known_dll(name) and name.lower() != "gdiplus.dll":
            source = "Windows"
            hint = "Leave it out. Windows always loads its own copy."
        else:
            continue
        message = f"{file.name} is part of {source}, and may not be redistributed."
        results.add("not-redistributable", "error", message, hint, file.path)


def _check_editions(simulation: LoadSimulation, results: AuditResults) -> None:
    """Warn of DLLs that only some editions of Windows include."""
    features: dict[str, Finding] = {}
    for edge in simulation.edges:
        if edge.supplier and not edge.delayed and (feature := optional_feature(edge.need.name)):
            needs = edge.parent.binary.needs if edge.parent.binary else ()
            names = [need.name for need in needs if optional_feature(need.name) == feature]
            message = (
                f"{edge.parent.name} needs {truncated_list(names)} from {feature}, which "
                "Windows N and Windows Server don't include by default."
            )
            hint = "Delay-load it. Users can add the Media Feature Pack, or the server feature."
            finding = Finding(
                "optional-windows-feature",
                "warning",
                message,
                hint,
                edge.parent.path,
                chain=edge.names,
            )
            features.setdefault(feature, finding)
    results.findings += features.values()
    if features:
        results.record_need("windows_features", list(features), features)


def _check_version(simulation: LoadSimulation, results: AuditResults) -> None:
    """Record the oldest Windows that the package runs on, with a note if that is recent."""
    floors = []
    for file, binary in simulation.package.matching_binaries("PE"):
        if floor := oldest_windows(binary):
            floors.append((file, *floor))
    newest = max(floors, key=lambda floor: float(floor[1]), default=None)
    version = newest[1] if newest else _OLDEST_WINDOWS
    results.record_need("windows", version, [f"Windows {version} or later"])
    if newest and version != _OLDEST_WINDOWS:
        file, _, causes = newest
        message = f"{file.name} needs Windows {version} or later, for {truncated_list(causes, 8)}."
        hint = "To support older versions, look such functions up with GetProcAddress."
        results.add("minimum-windows", "note", message, hint, file.path)


def check_windows(simulation: LoadSimulation, results: AuditResults) -> None:
    """Run the checks for Windows binaries, if the package has any."""
    if not any(simulation.package.matching_binaries("PE")):
        return
    _check_mixture(simulation, results)
    _check_msvcp(simulation, results)
    _check_version(simulation, results)
    _check_editions(simulation, results)
