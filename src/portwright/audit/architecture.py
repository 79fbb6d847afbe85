"""Whether the binaries are whole, and for the platform that the package claims."""

from __future__ import annotations

import re

from portwright.audit.loading import Loading
from portwright.audit.subject import SYSTEMS, Subject, is_module
from portwright.audit.verdict import Verdict
from portwright.formats.binary import Binary
from portwright.loader.clean_linux import libc_of
from portwright.loader.faults import damaged
from portwright.loader.files import File
from portwright.model.findings import Skipped
from portwright.model.platform import Platform
from portwright.model.wording import listing


def _platform(binary: Binary) -> str:
    musl = " with musl" if binary.format == "ELF" and libc_of(binary) == "musl" else ""
    return f"{SYSTEMS[binary.format]} {binary.machine}{musl}"


def _by_platform(pairs: list[tuple[File, Binary]]) -> dict[str, list[File]]:
    groups: dict[str, list[File]] = {}
    for file, binary in pairs:
        groups.setdefault(_platform(binary), []).append(file)
    return dict(sorted(groups.items()))


def _names(files: list[File]) -> str:
    return listing([file.name for file in files])


def _check_any(subject: Subject, verdict: Verdict) -> None:
    for platform, files in _by_platform(list(subject.binaries())).items():
        # Installers, for one, carry Windows programs as data.
        programs = all(file.binary and file.binary.is_program for file in files)
        verdict.add(
            "native-in-any",
            "warning" if programs else "error",
            f"It is tagged for any platform, but has native code for {platform}: {_names(files)}.",
            "Make one for each platform, with that platform's tag.",
            files[0].path,
        )


def _check_claim(loading: Loading, verdict: Verdict) -> None:
    subject = loading.subject
    fitting = {file.path.partition(".")[0] for file, _ in subject.fitting()}
    refused = {link.unusable for link in loading.links}
    foreign = [(f, b) for f, b in subject.binaries() if not subject.fits(b) and f not in refused]
    for platform, files in _by_platform(foreign).items():
        modules = [f for f in files if is_module(f) and f.path.partition(".")[0] not in fitting]
        # An extra copy for another platform is never loaded. A module, or the only one, will be.
        launchers = subject.kind != "wheel" and all(f.binary and f.binary.is_program for f in files)
        own_system = subject.platforms[0].system in platform
        harmless = (fitting and not modules) or (launchers and not own_system)
        verdict.add(
            "wrong-architecture",
            "warning" if harmless else "error",
            f"It is tagged {subject.platforms[0]}, but has code for {platform}: "
            f"{_names(modules or files)}.",
            "Leave it out, unless it is data." if harmless else "Build it for the tag's platform.",
            (modules or files)[0].path,
        )


def _check_mixture(subject: Subject, verdict: Verdict) -> None:
    folders: dict[tuple[str, str], list[tuple[File, Binary]]] = {}
    for file, binary in subject.binaries():
        folders.setdefault((file.folder, binary.format), []).append((file, binary))
    for pairs in folders.values():
        if len(groups := _by_platform(pairs)) > 1:
            parts = (f"{_names(files)} for {platform}" for platform, files in groups.items())
            message = f"One folder has {'; '.join(parts)}."
            hint = "A process can load only its own kind. Give each architecture a folder."
            path = min(groups.values(), key=len)[0].path
            verdict.add("mixed-architectures", "warning", message, hint, path)


def check_architecture(loading: Loading, verdict: Verdict) -> None:
    subject = loading.subject
    for file in subject.files:
        if file.damage:
            verdict.findings.append(damaged(file, "Download or build it again."))
    if subject.claims_any:
        _check_any(subject, verdict)
    elif subject.platforms:
        _check_claim(loading, verdict)
    else:
        _check_mixture(subject, verdict)
    platforms = list(_by_platform(list(subject.fitting())))
    platforms = [name for name in platforms if f"{name} with musl" not in platforms]
    for tag in {tag.platform for tag in subject.wheel.tags} - {"any"} if subject.wheel else ():
        if not re.fullmatch(r"\w+", tag):
            message = f"No installer knows the platform {tag!r} in the wheel's name."
            verdict.add("bad-wheel", "error", message, "Give the file its own name back.")
        elif not Platform.of_tag(tag):
            verdict.skipped.append(Skipped(f"The tag {tag}", "Its platform is not modelled."))
    verdict.need("platforms", platforms, *([" or ".join(platforms)] if platforms else []))
    if apple := [file for file, _ in subject.binaries("Mach-O")]:
        verdict.skipped.append(Skipped(_names(apple), "The loader of macOS is not modelled."))
    if portable := [file for file in subject.files if file.binary and file.binary.portable]:
        verdict.skipped.append(Skipped(_names(portable), "It has only resources or .NET code."))
