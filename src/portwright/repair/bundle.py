"""Writing a wheel that has its libraries, in a form that is the same on every machine."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from portwright.formats.archive import unpack
from portwright.formats.native import mapped
from portwright.formats.wheel import Wheel, read_wheel, write_wheel
from portwright.host.process import Sink
from portwright.loader.clean_windows import absent_group
from portwright.loader.files import File
from portwright.model.findings import Finding
from portwright.repair.plan import Plan
from portwright.repair.tools import auditwheel, delvewheel


def _needed(path: Path, bundled: Mapping[str, Path], found: set[Path]) -> set[Path]:
    """Add the bundled DLLs that a binary needs, directly or through one another."""
    with mapped(path) as data:
        binary = File.read(path.name, data).binary
    for need in binary.needs if binary else ():
        if (dll := bundled.get(need.name.lower())) and dll not in found:
            found.add(dll)
            _needed(dll, bundled, found)
    return found


def _put_beside_users(folder: Path, original: Wheel) -> None:
    """delvewheel's folder serves extension modules. A program doesn't search it, nor does a DLL
    that is loaded through PATH, but whatever finds those finds what lies beside them.
    """
    own = {folder / member for member in original.members}
    bundled = {p.name.lower(): p for p in folder.rglob("*.[dD][lL][lL]") if p not in own}
    kept = set[Path]()
    for path in sorted(own):
        if path.suffix.lower() == ".pyd":
            kept |= _needed(path, bundled, set())
        elif path.suffix.lower() in (".dll", ".exe"):
            for dll in _needed(path, bundled, set()):
                kept.add(copy := path.with_name(dll.name))
                if not copy.exists():
                    shutil.copyfile(dll, copy)
    needed = {path.name for path in kept}
    for dll in bundled.values():
        if dll not in kept and dll.name in needed:
            dll.unlink()


def _local_paths(folder: Path, private: Path) -> Iterator[Finding]:
    root = os.fsencode(private)
    spellings = [root, root.replace(b"/", b"\\"), root.replace(b"/", b"\\\\")]
    for path in filter(Path.is_file, sorted(folder.rglob("*"))):
        with mapped(path) as data:
            found = any(data.find(text) >= 0 for text in spellings)
        if found:
            message = "The project wrote a path of this machine into its wheel."
            hint = "It is likely harmless, but the wheel's bytes will differ between machines."
            member = path.relative_to(folder).as_posix()
            yield Finding("local-path", "warning", message, hint, member)


def _licences(plan: Plan, wheel: Wheel) -> Iterator[Finding]:
    for name in filter(lambda name: absent_group(name) == "vc-redist", plan.bundle):
        message = f"{name}, a part of Microsoft's C++ runtime, was bundled."
        hint = "Check that Microsoft's terms let you ship it, or name it in --external."
        stem = re.escape(name.rpartition(".")[0])
        copies = (m for m in wheel.members if re.search(rf"(?i)(^|/){stem}(-\w+)?\.dll$", m))
        yield Finding("microsoft-runtime", "warning", message, hint, next(copies, None))


def bundle(
    wheel: Wheel, plan: Plan, scratch: Path, *, epoch: int, log: Sink, private: Path | None = None
) -> tuple[Wheel, list[Finding]]:
    """Write the copy into `scratch`. `private` is a folder that it should not mention."""
    platforms, out = {tag.platform for tag in wheel.tags}, scratch / "out"
    out.mkdir()
    if any("linux" in platform for platform in platforms):
        # Only auditwheel can tell which manylinux tag a plain linux wheel has earned.
        untagged = plan.is_native and all(platform.startswith("linux") for platform in platforms)
        path = auditwheel(wheel, plan, scratch, log) if plan.bundle or untagged else wheel.path
        return read_wheel(Path(shutil.copyfile(path, out / path.name))), []
    path = delvewheel(wheel, plan, scratch, log) if plan.bundle else wheel.path
    unpack(path, folder := scratch / "unpacked")
    if plan.bundle:
        _put_beside_users(folder, wheel)
    for record in folder.glob("*.dist-info/DELVEWHEEL"):
        # Its second line is the command, with this machine's paths.
        record.write_bytes(b"".join(record.read_bytes().splitlines(keepends=True)[:1]))
    write_wheel(folder, out / path.name, epoch)
    written = read_wheel(out / path.name)
    return written, [*(_local_paths(folder, private) if private else ()), *_licences(plan, written)]
