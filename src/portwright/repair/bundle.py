"""Bundling a wheel's DLLs with delvewheel, and making the result the same on every machine."""

from __future__ import annotations

import mmap
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from portwright.formats.archive import unpack
from portwright.formats.wheel import Wheel, read_wheel, write_wheel
from portwright.host.context import Host, Log, disk_full
from portwright.host.process import capture, last_lines
from portwright.model.findings import Failure, Finding

_WITH_PYTHON = ("vcruntime140.dll", "vcruntime140_1.dll")
_MICROSOFT = re.compile(r"(msvcp|vcomp|concrt)140.*\.dll", re.IGNORECASE)


def _delvewheel(
    wheel: Wheel, folders: Sequence[Path], external: Sequence[str], scratch: Path, log: Log
) -> Path:
    # Links with plain names, because delvewheel splits its path list at colons.
    for number, folder in enumerate(folders):
        (scratch / str(number)).symlink_to(folder)
    command = [
        sys.executable,
        "-P",
        "-m",
        "delvewheel",
        "repair",
        str(wheel.path),
        "-w",
        "repaired",
    ]
    command += [
        "--ignore-existing",
        "--analyze-existing",
        "--analyze-existing-exes",
        "--with-mangle",
    ]
    command += ["--add-path", os.pathsep.join(map(str, range(len(folders))))]
    command += ["--exclude", os.pathsep.join([*_WITH_PYTHON, *external])]
    result = capture(command, cwd=scratch, env={**os.environ, "PATH": "", "TMPDIR": str(scratch)})
    log.section("delvewheel")
    log.write(result.text.encode())
    if not result.code:
        return scratch / "repaired" / wheel.path.name
    if "No space left on device" in result.text:
        raise disk_full(scratch)
    if missing := re.search(r"Unable to find library: (\S+)", result.text):
        raise Failure(
            "missing-dll",
            f"The wheel needs {missing[1]}, which is not in it, in Windows or in its libraries.",
            "Name the conda-forge package that has it in the `libraries` setting. If another "
            "wheel or a driver supplies it, list it in `external-dlls`.",
            exit_code=1,
        )
    raise Failure(
        "repair-failed",
        "delvewheel could not bundle the wheel's DLLs.",
        "List the DLL that it stops at in the `external-dlls` setting.",
        excerpt=last_lines(result.text, 3),
        exit_code=1,
    )


def _embeds(path: Path, texts: Sequence[bytes]) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(text) >= 0 for text in texts)


def _review(host: Host, wheel: Wheel, folder: Path) -> list[Finding]:
    findings = []
    root = os.fsencode(host.cache.root)
    for path in sorted(folder.rglob("*")):
        member = path.relative_to(folder).as_posix()
        if _embeds(path, [root, root.replace(b"/", b"\\"), root.replace(b"/", b"\\\\")]):
            message = "The project wrote a path of this machine into its wheel."
            hint = "It is likely harmless, but the wheel's bytes will differ between machines."
            findings.append(Finding("local-path", "warning", message, hint, member))
        if _MICROSOFT.fullmatch(path.name) and member not in wheel.members:
            message = "A library needs this part of Microsoft's C++ runtime, so it was bundled."
            hint = "Check that Microsoft's terms let you ship it, or list it in `external-dlls`."
            findings.append(Finding("microsoft-runtime", "warning", message, hint, member))
    return findings


def finish_wheel(
    host: Host,
    wheel: Wheel,
    out: Path,
    *,
    dll_folders: Sequence[Path],
    external: Sequence[str],
    epoch: int,
    log: Log,
) -> tuple[Wheel, list[Finding]]:
    """Write a self-contained, reproducible copy of a wheel into `out`."""
    with host.cache.scratch() as scratch:
        path = wheel.path
        if wheel.is_native and all(tag.platform != "any" for tag in wheel.tags):
            path = _delvewheel(wheel, dll_folders, external, scratch, log)
        folder = scratch / "unpacked"
        unpack(path, folder)
        for record in folder.glob("*.dist-info/DELVEWHEEL"):
            # Its second line is the command, with this machine's paths.
            record.write_bytes(record.read_bytes().splitlines(keepends=True)[0])
        write_wheel(folder, out / path.name, epoch)
        return read_wheel(out / path.name), _review(host, wheel, folder)
