"""Writing a reproducible copy of a wheel with its libraries bundled."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from portwright.formats.archive import unpack
from portwright.formats.native import map_file
from portwright.formats.wheel import Wheel, read_wheel, retag, unpack_wheel, write_wheel
from portwright.host.process import Sink
from portwright.loader.clean_windows import absent_group
from portwright.loader.files import BinaryFile
from portwright.loader.origins import BUNDLED_HASH
from portwright.model.findings import Finding
from portwright.model.platform import LEGACY_MANYLINUX, Platform
from portwright.repair.macos_wheel import bundle_dylibs, signed_over_changes, tags_by_floor
from portwright.repair.openmp import isolate_openmp
from portwright.repair.plan import RepairPlan
from portwright.repair.tools import HIDDEN_SUFFIX, run_auditwheel, run_delvewheel

WheelEdit = Callable[[Path], list[Finding]]
"""Changes an unpacked wheel just before it is packed, and returns any warnings."""


def _needed(path: Path, bundled: Mapping[str, Path], found: set[Path]) -> set[Path]:
    """Add to `found` the bundled DLLs that a binary needs, directly or indirectly."""
    binary = BinaryFile.at(path).binary
    for need in binary.needs if binary else ():
        if (dll := bundled.get(need.name.lower())) and dll not in found:
            found.add(dll)
            _needed(dll, bundled, found)
    return found


def _put_beside_users(folder: Path, original: Wheel) -> None:
    """Move bundled DLLs beside the programs and plain DLLs that need them.

    delvewheel's folder is searched only for extension modules, not for a program or for a DLL that
    is loaded through PATH.
    """
    own = {folder / member for member in original.members}
    bundled = {p.name.lower(): p for p in folder.rglob("*.[dD][lL][lL]") if p not in own}
    kept = set[Path]()
    for path in sorted(own):
        if path.suffix.lower() == ".pyd":
            kept |= _needed(path, bundled, set())
        elif path.suffix.lower() in (".dll", ".exe"):
            for dll in _needed(path, bundled, set()):
                copy = path.with_name(dll.name)
                kept.add(copy)
                if not copy.exists():
                    shutil.copyfile(dll, copy)
    needed = {path.name for path in kept}
    for dll in bundled.values():
        if dll not in kept and dll.name in needed:
            dll.unlink()


def _local_paths(folder: Path, private: Path) -> Iterator[Finding]:
    """Warn of files that mention the folder `private`, in any spelling."""
    root = os.fsencode(private)
    spellings = [root, root.replace(b"/", b"\\"), root.replace(b"/", b"\\\\")]
    for path in filter(Path.is_file, sorted(folder.rglob("*"))):
        with map_file(path) as data:
            found = any(data.find(text) >= 0 for text in spellings)
        if found:
            message = "The project wrote a path of this machine into its wheel."
            hint = "It is likely harmless, but the wheel's bytes will differ between machines."
            member = path.relative_to(folder).as_posix()
            yield Finding("local-path", "warning", message, hint, member)


def bundled_members(copy: Wheel, original: Wheel, plan: RepairPlan) -> dict[str, str]:
    """Return the member that each planned library became. The tools skip some."""
    added = sorted(set(copy.members) - set(original.members))
    by_stem = {BUNDLED_HASH.sub("", m.rpartition("/")[2]).lower(): m for m in added}
    return {name: by_stem[name.lower()] for name in plan.bundle if name.lower() in by_stem}


def _licences(copies: Mapping[str, str]) -> Iterator[Finding]:
    """Warn of bundled parts of Microsoft's C++ runtime."""
    for name, member in copies.items():
        if absent_group(name) == "vc-redist":
            message = f"{name}, a part of Microsoft's C++ runtime, was bundled."
            hint = "Check that Microsoft's terms let you ship it, or name it in --external."
            yield Finding("microsoft-runtime", "warning", message, hint, member)


def _oldest(wheel: Wheel) -> Platform:
    platforms = filter(None, (Platform.of_tag(tag.platform) for tag in wheel.tags))
    return min(platforms, key=lambda platform: platform.version or (99, 0))


def _input_tag(platform: Platform) -> str:
    """Return the tag under which auditwheel gets a wheel."""
    # Where neither the tag nor a binary names a C library, auditwheel assumes this machine's.
    return str(platform) if platform.libc == "musl" else f"linux_{platform.arch}"


def _for_linux(
    wheel: Wheel, plan: RepairPlan, scratch: Path, log: Sink
) -> tuple[Wheel, list[Finding]]:
    """Repair an existing Linux wheel, and warn if it needs a newer tag than it had."""
    if not plan.bundle and not plan.retag:
        return wheel, []
    before = _oldest(wheel)
    after = read_wheel(run_auditwheel(wheel, _input_tag(before), plan, scratch, log))
    if before.version and (_oldest(after).version or ()) > before.version:
        message = f"It was tagged {before}, and the copy is for {_oldest(after)}."
        hint = "To keep the tag, build and repair it on a system as old as that."
        return after, [Finding("retagged", "warning", message, hint)]
    return after, []


def _for_linux_build(
    wheel: Wheel,
    platform: Platform,
    plan: RepairPlan,
    scratch: Path,
    epoch: int,
    log: Sink,
    edits: Sequence[WheelEdit],
) -> tuple[Wheel, list[Finding]]:
    """Repair a new Linux wheel, and tag it for the C library that it was linked against."""
    source = wheel
    if plan.bundle:
        source = read_wheel(run_auditwheel(wheel, _input_tag(platform), plan, scratch, log))
    folder = scratch / "unpacked"
    programs = unpack_wheel(source, folder)
    name = wheel.path.name
    if not name.endswith("-any.whl"):
        # pip before 20.3 knows only the legacy name, such as manylinux2014, which comes second.
        has_legacy_name = platform.version in LEGACY_MANYLINUX.values()
        name = retag(folder, wheel, platform.tags[: 2 if has_legacy_name else 1])
    findings = [finding for edit in edits for finding in edit(folder)]
    write_wheel(folder, scratch / name, epoch, programs)
    return read_wheel(scratch / name), findings


def _for_macos(
    wheel: Wheel,
    platform: Platform | None,
    plan: RepairPlan,
    scratch: Path,
    epoch: int,
    private: Path | None,
    edits: Sequence[WheelEdit],
) -> tuple[Wheel, list[Finding]]:
    """Repair a macOS wheel, and tag it by its binaries. `platform` is the target of a new one."""
    folder = scratch / "unpacked"
    programs = unpack_wheel(wheel, folder)
    name = wheel.path.name
    findings: list[Finding] = []
    if not name.endswith("-any.whl"):
        files = bundle_dylibs(folder, wheel, plan, is_new=platform is not None)
        own = {tag.platform for tag in wheel.tags}
        tags, findings = tags_by_floor([str(platform)] if platform else sorted(own), files)
        if not platform:
            findings += signed_over_changes(files, plan)
        if tags != own:
            name = retag(folder, wheel, tags)
    findings += [finding for edit in edits for finding in edit(folder)]
    write_wheel(folder, scratch / name, epoch, programs)
    paths = _local_paths(folder, private) if private else ()
    return read_wheel(scratch / name), [*findings, *paths]


def bundle(
    wheel: Wheel,
    plan: RepairPlan,
    scratch: Path,
    *,
    epoch: int,
    log: Sink,
    private: Path | None = None,
    platform: Platform | None = None,
    edits: Sequence[WheelEdit] = (),
) -> tuple[Wheel, list[Finding]]:
    """Carry out a plan. Return the repaired wheel, which may be in `scratch`, and any warnings.

    For a wheel that was just built, `platform` is its target, `private` is a folder that it should
    not mention, and `edits` are made once its libraries are in place.
    """
    if platform and platform.system == "Linux":
        return _for_linux_build(wheel, platform, plan, scratch, epoch, log, edits)
    is_tagged_macos = any(tag.platform.startswith("macosx") for tag in wheel.tags)
    if platform.system == "macOS" if platform else is_tagged_macos:
        return _for_macos(wheel, platform, plan, scratch, epoch, private, edits)
    if any("linux" in tag.platform for tag in wheel.tags):
        return _for_linux(wheel, plan, scratch, log)
    folder = scratch / "unpacked"
    unpack(run_delvewheel(wheel, plan, scratch, log) if plan.bundle else wheel.path, folder)
    if plan.bundle:
        for member in plan.foreign:
            (folder / f"{member}{HIDDEN_SUFFIX}").rename(folder / member)
        _put_beside_users(folder, wheel)
        own = {folder / member for member in wheel.members}
        isolate_openmp(set(folder.rglob("*.dll")) - own, wheel.name)
    for record in folder.glob("*.dist-info/DELVEWHEEL"):
        # Its second line is the command, with this machine's paths.
        record.write_bytes(b"".join(record.read_bytes().splitlines(keepends=True)[:1]))
    findings = [finding for edit in edits for finding in edit(folder)]
    write_wheel(folder, scratch / wheel.path.name, epoch)
    written = read_wheel(scratch / wheel.path.name)
    paths = _local_paths(folder, private) if private else ()
    return written, [*findings, *paths, *_licences(bundled_members(written, wheel, plan))]
