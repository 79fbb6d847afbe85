"""Putting libraries that are loaded by name into a wheel, with a module that finds them there."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from portwright.formats.guard import with_facts
from portwright.formats.library_hook import hook_module
from portwright.formats.wheel import (
    ZIP_EPOCH,
    Wheel,
    installed_path,
    read_wheel,
    retag,
    unpack_wheel,
    write_wheel,
)
from portwright.host.context import Context
from portwright.loader.graph import LoadEdge
from portwright.loader.origins import BUNDLED_HASH
from portwright.model.findings import Failure, Finding
from portwright.model.platform import Platform
from portwright.repair.named_libraries import NamedLibrary
from portwright.repair.plan import plan_repair
from portwright.repair.python_source import EDIT_ERRORS, insert_at_top
from portwright.toolchain.llvm import patch_elf

_SOURCE = Path(__file__).parent / "on_target/library_hook.py"


def _brings(library: NamedLibrary, other: NamedLibrary, folders: Sequence[Path]) -> bool:
    """Return whether bundling one library's dependencies would bundle the other."""
    needs = library.file.binary.needs if library.file.binary else ()
    edges = (LoadEdge((library.file,), need) for need in needs)
    plan = plan_repair(edges, lambda name: False, folders, ambient=False)
    return other.name.lower() in map(str.lower, plan.bundle)


def libraries_to_add(
    wheel: Wheel,
    libraries: Sequence[NamedLibrary],
    planned: Collection[str],
    folders: Sequence[Path],
) -> list[NamedLibrary]:
    """Leave out those that the wheel has or will get as dependencies, so none is there twice."""
    present = {name.lower() for name in planned}
    present |= {BUNDLED_HASH.sub("", PurePosixPath(path).name).lower() for path in wheel.installed}
    chosen = [library for library in libraries if library.name.lower() not in present]
    for library in list(chosen):
        if any(_brings(other, library, folders) for other in chosen if other is not library):
            chosen.remove(library)
    return chosen


def add_libraries(
    context: Context,
    wheel: Wheel,
    libraries: Sequence[NamedLibrary],
    platform: Platform,
    scratch: Path,
) -> Wheel:
    """Copy a wheel with the libraries in NAME.libs. A pure wheel gets the platform's tag."""
    folder = scratch / "unpacked"
    programs = unpack_wheel(wheel, folder)
    place = folder / f"{wheel.path.name.partition('-')[0]}.libs"
    place.mkdir(exist_ok=True)
    for library in libraries:
        shutil.copyfile(library.file.path, place / library.name)
        binary = library.file.binary
        # They may name this machine's folders. Those of a Mach-O file go when it is relinked.
        if binary and binary.format == "ELF" and (binary.rpath or binary.runpath):
            patch_elf(context, place / library.name, "--remove-rpath")
    name = wheel.path.name
    if name.endswith("-any.whl"):
        name = retag(folder, wheel, platform.tags[:1])
        (file,) = folder.glob("*.dist-info/WHEEL")
        file.write_bytes(
            re.sub(rb"(?im)^(Root-Is-Purelib:) *true", rb"\1 false", file.read_bytes())
        )
    write_wheel(folder, scratch / name, ZIP_EPOCH, programs)
    return read_wheel(scratch / name)


def _outermost_modules(paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and path of each module that runs before any other of its package."""
    for path in sorted(paths):
        file = PurePosixPath(path)
        module = file.parent if file.name == "__init__.py" else file.with_suffix("")
        is_inner = any(f"{parent}/__init__.py" in paths for parent in module.parents[:-1])
        is_module = (
            file.suffix == ".py" and module.parts and all(map(str.isidentifier, module.parts))
        )
        if is_module and not is_inner:
            yield ".".join(module.parts), path


def _member_for(library: NamedLibrary, paths: Collection[str]) -> str:
    """Return where a library is in the wheel, perhaps under a name that a repair tool gave it."""
    for path in sorted(paths, key=lambda path: (".libs/" not in path, path)):
        name = BUNDLED_HASH.sub("", PurePosixPath(path).name)
        if name.lower() == library.name.lower() and not path.startswith("../"):
            return path
    message = f"The repair tool did not bundle {library.name}."
    hint = "Check that external-dlls doesn't name it. -v shows the tool's output."
    raise Failure("repair-failed", message, hint, exit_code=1)


def add_library_hook(
    wheel: Wheel, libraries: Sequence[NamedLibrary], folder: Path
) -> list[Finding]:
    """Have each package of an unpacked wheel import the module that finds its libraries."""
    files = {
        installed_path(file.relative_to(folder).as_posix(), on_windows=True): file
        for file in folder.rglob("*")
        if file.is_file()
    }
    hook = hook_module(wheel.name)
    hint = "Have the package load the library by its path, in the wheel's folder NAME.libs."
    modules = []
    findings = []
    for module, path in _outermost_modules(files):
        try:
            files[path].write_bytes(insert_at_top(files[path].read_bytes(), [f"import {hook}"]))
            modules.append(module)
        except EDIT_ERRORS as error:
            message = f"{path} could not be edited, so it won't find the libraries: {error}."
            findings.append(Finding("repair-failed", "warning", message, hint, path))
    if not modules:
        cause = findings[0].message if findings else "The wheel has no Python module to load it."
        message = f"{libraries[0].name} can't be made findable by name. {cause}"
        raise Failure("repair-failed", message, hint, exit_code=1)
    members = [_member_for(library, files) for library in libraries]
    names = {
        alias: member
        for library, member in reversed(list(zip(libraries, members, strict=True)))
        for alias in library.aliases
    }
    facts = {"modules": modules, "preload": members, "names": dict(sorted(names.items()))}
    (folder / f"{hook}.py").write_bytes(with_facts(_SOURCE.read_bytes(), facts))
    return findings
