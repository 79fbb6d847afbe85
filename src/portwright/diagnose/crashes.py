"""Explaining why a process crashed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from portwright.diagnose.child import ChildResult
from portwright.formats.native import map_file
from portwright.formats.x86 import CpuUse, can_decode, read_cpu_use
from portwright.host.cpu import cpu_features
from portwright.host.process import last_lines
from portwright.loader.clean_windows import decode_status, is_old_msvcp
from portwright.loader.files import BinaryFile
from portwright.model.findings import Finding
from portwright.model.wording import dotted


def _unsupported_sets(
    files: Sequence[BinaryFile], supported: Collection[str]
) -> Iterator[tuple[BinaryFile, CpuUse, list[str]]]:
    """Yield each file that uses instruction sets which this CPU doesn't support, with those."""
    for file in files:
        with map_file(Path(file.path)) as data:
            use = read_cpu_use(data, file.binary) if file.binary else None
        if use and (unsupported := [name for name in use.sets if name not in supported]):
            yield file, use, unsupported


def _illegal_instruction(start: str, files: Sequence[BinaryFile]) -> Finding:
    """Name the file and the instruction set if possible. `start` is the first sentence."""
    supported = cpu_features()
    path = files[0].path if files else None
    if supported is None or not can_decode():
        message = f"{start} It was built for a newer CPU, or stopped itself with a trap."
        hint = "On x86-64, install iced-x86 into Portwright's environment to find out which."
    elif suspects := list(_unsupported_sets(files, supported)):
        # A file with no sign of checking the CPU first is the likelier cause.
        file, use, unsupported = min(suspects, key=lambda suspect: bool(suspect[1].dispatch))
        path = file.path
        message = (
            f"{start} {file.name} uses {', '.join(unsupported)}, which this CPU doesn't support."
        )
        if use.dispatch:
            message += " It shows signs of checking first, so a trap may be the cause."
        hint = "Use a build for older CPUs, or build it here. In a VM, pass the host's CPU through."
    else:
        message = f"{start} This CPU supports every set that it uses, so it likely hit a trap."
        hint = (
            "Debug builds stop this way when a check fails, or when they mix debug and release "
            "runtimes. Use a release build. A part of AVX-512 that this CPU doesn't support is "
            "possible too."
        )
    return Finding("illegal-instruction", "error", message, hint, path)


def old_msvcp(files: Sequence[BinaryFile]) -> Finding | None:
    """Warn if the files include a msvcp140.dll that recent code crashes on."""
    for file in files:
        if file.binary and is_old_msvcp(file.name, file.binary):
            message = (
                f"It got msvcp140.dll {dotted(file.binary.file_version[:2])} from {file.folder}. "
                "Code from Visual Studio 2022 17.10 or later crashes on it."
            )
            hint = "Update the Visual C++ Redistributable. If a package bundles this copy, "
            hint += "update that package or import it last."
            return Finding("old-msvcp", "warning", message, hint, file.path)
    return None


def explain_crash(
    what: str, result: ChildResult, files: Sequence[BinaryFile], code: str
) -> list[Finding]:
    """Report a crash of `what`. `files` are the suspects, the likeliest first."""
    start = f"{what} ended with {result}."
    if result.illegal_instruction:
        return [_illegal_instruction(start, files)]
    decoded = decode_status(result.code or 0) if (result.code or 0) > 0 else None
    hint = decoded[1] if decoded else "Its libraries were all found. Report it to its maintainers."
    path = files[0].path if files else None
    excerpt = last_lines(result.output, 4) or None
    crash = Finding(code, "error", start, hint, path, excerpt=excerpt)
    return [crash, *filter(None, [old_msvcp(files)])]
