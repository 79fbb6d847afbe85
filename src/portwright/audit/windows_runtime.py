"""Windows' C runtimes, the versions and editions of Windows, and what may be shipped."""

from __future__ import annotations

import re

from portwright.audit.loading import Loading
from portwright.audit.subject import is_module
from portwright.audit.verdict import Verdict
from portwright.loader.clean_windows import (
    NEW_MUTEX,
    is_known_dll,
    is_old_msvcp,
    oldest_windows,
    optional_feature,
)
from portwright.loader.origins import RENAMED, origin_of
from portwright.model.findings import Finding
from portwright.model.wording import dotted, listing

_UNIVERSAL = "the Universal C Runtime"
_RUNTIME = re.compile(r"(api-ms-win-crt-.*|ucrtbase)|(msvcr(?:t|\d+))(?:-\w+)?")
_STILL_SUPPORTED = 7


def _runtime(dll: str) -> str | None:
    match = _RUNTIME.fullmatch(dll.lower().removesuffix(".dll"))
    return match and (_UNIVERSAL if match[1] else f"{match[2]}.dll")


def _check_mixture(loading: Loading, verdict: Verdict) -> None:
    pythons = "msvcr90.dll" if loading.subject.is_for_python_2 else _UNIVERSAL
    mixtures: dict[frozenset[str], tuple[dict[str, str], str]] = {}
    for graph in loading.graphs:
        users = {pythons: "Python"} if is_module(graph.root) else {}
        links = [(link, own) for link in graph.links if (own := _runtime(link.need.name))]
        for link, runtime in links:
            users.setdefault(runtime, link.parent.name)
        if len(users) > 1:
            odd = next(link for link, runtime in links if runtime != pythons)
            mixtures.setdefault(frozenset(users), (users, odd.parent.path))
    for users, path in mixtures.values():
        uses = ", and ".join(f"{user} uses {runtime}" for runtime, user in users.items())
        verdict.add(
            "mixed-runtimes",
            "warning",
            f"One process will have several C runtimes: {uses}.",
            "Build all for the same one, or pass no memory, FILE or file descriptor between them.",
            path,
        )


def _check_msvcp(loading: Loading, verdict: Verdict) -> None:
    hint = "Bundle version 14.40 or later under a name of its own, as `portwright repair` does."
    for file, binary in loading.subject.fitting("PE"):
        if not is_old_msvcp(RENAMED.sub("", file.name), binary):
            continue
        start = f"It bundles msvcp140.dll {dotted(binary.file_version[:2])}"
        locking = (
            k.parent for k in loading.links if k.file is file and "_Mtx_lock" in k.need.symbols
        )
        if user := next(
            (f for f in locking if f.binary and (f.binary.msvc or ()) >= NEW_MUTEX), None
        ):
            message = (
                f"{start}, but {user.name} was built for a newer one and may crash in std::mutex."
            )
            verdict.add("old-msvcp", "warning", message, hint, file.path)
        elif file.name.lower() == "msvcp140.dll":
            message = (
                f"{start} under its own name. If that loads first, all of the process gets it, and "
                "code from Visual Studio 2022 17.10 or later crashes in std::mutex."
            )
            verdict.add("old-msvcp", "warning", message, hint, file.path)


def check_redistribution(loading: Loading, verdict: Verdict) -> None:
    if loading.subject.kind == "binary":
        return
    for file, binary in loading.subject.binaries():
        name = RENAMED.sub("", file.name)
        origin = origin_of(name)
        if origin and (origin.kind == "debug" or origin.source == "NVIDIA's driver"):
            source, hint = origin.source, origin.to_ship
        elif binary.format == "PE" and is_known_dll(name) and name.lower() != "gdiplus.dll":
            source, hint = "Windows", "Leave it out. Windows loads its own copy in any case."
        else:
            continue
        message = f"{file.name} is part of {source}, and may not be redistributed."
        verdict.add("not-redistributable", "error", message, hint, file.path)


def _check_editions(loading: Loading, verdict: Verdict) -> None:
    features: dict[str, Finding] = {}
    for link in loading.links:
        if link.supplier and not link.delayed and (feature := optional_feature(link.need.name)):
            needs = link.parent.binary.needs if link.parent.binary else ()
            names = [need.name for need in needs if optional_feature(need.name) == feature]
            message = (
                f"{link.parent.name} needs {listing(names)} from {feature}, which Windows N and "
                "Windows Server lack until it is installed."
            )
            hint = "Delay-load it. Users can add the Media Feature Pack, or the server feature."
            finding = Finding(
                "optional-windows-feature",
                "warning",
                message,
                hint,
                link.parent.path,
                chain=link.names,
            )
            features.setdefault(feature, finding)
    verdict.findings += features.values()
    if features:
        verdict.need("windows_features", list(features), *features)


def _check_version(loading: Loading, verdict: Verdict) -> None:
    fitting = loading.subject.fitting("PE")
    found = [(floor, file) for file, binary in fitting if (floor := oldest_windows(binary))]
    (version, causes), file = max(found, key=lambda f: float(f[0][0]), default=(("7", []), None))
    verdict.need("windows", version, f"Windows {version} or later")
    if file and float(version) > _STILL_SUPPORTED:
        message = f"{file.name} needs Windows {version} or later, for {listing(causes, 8)}."
        hint = "To support older ones, look such functions up with GetProcAddress."
        verdict.add("minimum-windows", "note", message, hint, file.path)


def check_windows(loading: Loading, verdict: Verdict) -> None:
    if not any(loading.subject.fitting("PE")):
        return
    _check_mixture(loading, verdict)
    _check_msvcp(loading, verdict)
    _check_version(loading, verdict)
    _check_editions(loading, verdict)
