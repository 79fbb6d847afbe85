"""Why a process died."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from portwright.diagnose.child import Ending
from portwright.formats.native import mapped
from portwright.formats.x86 import can_decode, read_cpu_use
from portwright.host.cpu import cpu_sets
from portwright.host.process import last_lines
from portwright.loader.clean_windows import decode_status, is_old_msvcp
from portwright.loader.files import File
from portwright.model.findings import Finding
from portwright.model.wording import dotted


def _illegal_instruction(start: str, files: Sequence[File]) -> Finding:
    have, suspects = cpu_sets(), []
    for file in files if have is not None and can_decode() else ():
        with mapped(Path(file.path)) as data:
            use = read_cpu_use(data, file.binary) if file.binary else None
        if use and (lacking := [name for name in use.sets if name not in (have or ())]):
            suspects.append((use.dispatch, file, lacking))
    if suspects:
        dispatch, file, lacking = min(suspects, key=lambda suspect: bool(suspect[0]))
        message = f"{start} {file.name} uses {', '.join(lacking)}, which this CPU lacks."
        message += " It shows signs of checking first, so a trap may be the cause." * bool(dispatch)
        hint = "Use a build for older CPUs, or build it here. In a VM, pass the host's CPU through."
        return Finding("illegal-instruction", "error", message, hint, file.path)
    if have is None or not can_decode():
        message = f"{start} It was built for a newer CPU, or stopped itself with a trap."
        hint = "Install iced-x86 into Portwright's environment on x86-64 to have the set named."
    else:
        message = f"{start} This CPU has every set that it uses, so it likely ran into a trap."
        hint = "Debug builds stop so when a check fails, or when they mix debug and release "
        hint += (
            "runtimes. Use a release build. A part of AVX-512 that this CPU lacks is possible too."
        )
    return Finding("illegal-instruction", "error", message, hint, files[0].path if files else None)


def old_msvcp(files: Sequence[File]) -> Finding | None:
    for file in files:
        if file.binary and is_old_msvcp(file.name, file.binary):
            message = (
                f"It got msvcp140.dll {dotted(file.binary.file_version[:2])} from {file.folder}. "
                "Code from Visual Studio 2022 17.10 or later crashes on it."
            )
            hint = "Update the Visual C++ Redistributable. If a package brought this copy, "
            hint += "update that package or import it last."
            return Finding("old-msvcp", "warning", message, hint, file.path)
    return None


def explain_crash(what: str, ending: Ending, files: Sequence[File], code: str) -> list[Finding]:
    """`files` are the suspects, the likeliest first."""
    start = f"{what} ended with {ending}."
    if ending.illegal_instruction:
        return [_illegal_instruction(start, files)]
    decoded = decode_status(ending.code or 0) if (ending.code or 0) > 0 else None
    hint = decoded[1] if decoded else "Its libraries were all found. Report it to its makers."
    path, excerpt = files[0].path if files else None, last_lines(ending.output, 4) or None
    crash = Finding(code, "error", start, hint, path, excerpt=excerpt)
    return [crash, *filter(None, [old_msvcp(files)])]
