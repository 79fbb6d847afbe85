"""Writing a wheel that has its libraries, in a form that is the same on every machine."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.utils import parse_wheel_filename

from portwright.formats.archive import unpack
from portwright.formats.native import mapped
from portwright.formats.wheel import Wheel, read_wheel, unpack_wheel, write_wheel
from portwright.host.process import Sink
from portwright.loader.clean_windows import absent_group
from portwright.loader.files import File
from portwright.loader.origins import RENAMED
from portwright.model.findings import Finding
from portwright.model.platform import LEGACY_MANYLINUX, Platform
from portwright.repair.plan import Plan
from portwright.repair.tools import ASIDE, auditwheel, delvewheel


def _needed(path: Path, bundled: Mapping[str, Path], found: set[Path]) -> set[Path]:
    """Add the bundled DLLs that a binary needs, directly or through one another."""
    binary = File.at(path).binary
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


def copies_in(copy: Wheel, original: Wheel, plan: Plan) -> dict[str, str]:
    """The member that each planned library became. The tools pass over some."""
    added = sorted(set(copy.members) - set(original.members))
    by_stem = {RENAMED.sub("", m.rpartition("/")[2]).lower(): m for m in added}
    return {name: by_stem[name.lower()] for name in plan.bundle if name.lower() in by_stem}


def _licences(copies: Mapping[str, str]) -> Iterator[Finding]:
    for name, member in copies.items():
        if absent_group(name) == "vc-redist":
            message = f"{name}, a part of Microsoft's C++ runtime, was bundled."
            hint = "Check that Microsoft's terms let you ship it, or name it in --external."
            yield Finding("microsoft-runtime", "warning", message, hint, member)


def _oldest(wheel: Wheel) -> Platform:
    platforms = filter(None, (Platform.of_tag(tag.platform) for tag in wheel.tags))
    return min(platforms, key=lambda platform: platform.version or (99, 0))


def _for_linux(wheel: Wheel, plan: Plan, scratch: Path, log: Sink) -> tuple[Wheel, list[Finding]]:
    if not plan.bundle and not plan.retag:
        return wheel, []
    before = _oldest(wheel)
    after = read_wheel(auditwheel(wheel, f"linux_{before.arch}", plan, scratch, log))
    if before.version and (_oldest(after).version or ()) > before.version:
        message = f"It was tagged {before}, and the copy is for {_oldest(after)}."
        hint = "To keep the tag, build and repair it on a system as old as that."
        return after, [Finding("retagged", "warning", message, hint)]
    return after, []


def _as_built_for(
    wheel: Wheel, platform: Platform, plan: Plan, scratch: Path, epoch: int, log: Sink
) -> Wheel:
    """The tag is that of the glibc which it was linked against, and will be tested on."""
    source = wheel
    if plan.bundle:
        source = read_wheel(auditwheel(wheel, f"linux_{platform.arch}", plan, scratch, log))
    programs = unpack_wheel(source, folder := scratch / "unpacked")
    name = wheel.path.name
    if not name.endswith("-any.whl"):
        tags = platform.tags[: 1 + (platform.version in LEGACY_MANYLINUX.values())]
        name = re.sub(r"[^-]+$", f"{'.'.join(sorted(tags))}.whl", name)
        (file,) = folder.glob("*.dist-info/WHEEL")
        kept = [line for line in file.read_bytes().splitlines() if line and line[:4] != b"Tag:"]
        kept += sorted(f"Tag: {tag}".encode() for tag in parse_wheel_filename(name)[3])
        file.write_bytes(b"".join(line + b"\n" for line in kept))
    write_wheel(folder, scratch / name, epoch, programs)
    return read_wheel(scratch / name)


def bundle(
    wheel: Wheel,
    plan: Plan,
    scratch: Path,
    *,
    epoch: int,
    log: Sink,
    private: Path | None = None,
    platform: Platform | None = None,
) -> tuple[Wheel, list[Finding]]:
    """The result may lie in `scratch`.

    For a wheel that was just built, `platform` is what for, and `private` is a folder that it
    should not mention.
    """
    if platform and platform.system == "Linux":
        return _as_built_for(wheel, platform, plan, scratch, epoch, log), []
    if any("linux" in tag.platform for tag in wheel.tags):
        return _for_linux(wheel, plan, scratch, log)
    folder = scratch / "unpacked"
    unpack(delvewheel(wheel, plan, scratch, log) if plan.bundle else wheel.path, folder)
    if plan.bundle:
        for member in plan.foreign:
            (folder / f"{member}{ASIDE}").rename(folder / member)
        _put_beside_users(folder, wheel)
    for record in folder.glob("*.dist-info/DELVEWHEEL"):
        # Its second line is the command, with this machine's paths.
        record.write_bytes(b"".join(record.read_bytes().splitlines(keepends=True)[:1]))
    write_wheel(folder, scratch / wheel.path.name, epoch)
    written = read_wheel(scratch / wheel.path.name)
    paths = _local_paths(folder, private) if private else ()
    return written, [*paths, *_licences(copies_in(written, wheel, plan))]
