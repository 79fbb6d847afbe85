"""Working out which outside software is in an unpacked wheel or a folder of programs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from portwright.formats.native import map_file, may_be_binary
from portwright.formats.openmp import is_common_registration
from portwright.formats.static_library import is_static_library
from portwright.host.context import Context
from portwright.loader.files import BinaryFile
from portwright.loader.openmp import MAY_BE_RUNTIME, registration_of
from portwright.loader.origins import BUNDLED_HASH
from portwright.model.component import Component
from portwright.model.settings import Abi
from portwright.model.target import Target
from portwright.repair.notices.headers import included_headers
from portwright.repair.notices.inventory import Inventory, unidentified
from portwright.repair.notices.owners import PrefixOwners, build_requirement_with
from portwright.toolchain.cuda.sdk import RUNTIME, CudaSdk
from portwright.toolchain.runtime_notices import ToolchainRuntime, describe_runtime, runtimes_for

_SHARED = re.compile(r"(?i)\.(dll|dylib|so[.\d]*)$")
_LINKED_SHARED = (".so", ".dylib", ".dll.a")
_CXX_SOURCES = (".cc", ".cpp", ".cxx", ".c++", ".C", ".cu")
# What a stripped binary keeps: the names of types, and the source paths in panic messages.
_CXX_SIGNS = (b"N10__cxxabiv1", b"St9exception")
_MINGW_SIGNS = (b"Mingw-w64 runtime failure",)  # a message of its start-up code
_RUST_SIGNS = (b"library/core/src", b"library\\core\\src", b"library/std/src", b"library\\std\\src")
# The package URL of a source library. One with a subpath is a part of a compiler.
_FROM_SOURCE = re.compile(r"pkg:generic/[^#]+")
_GCC_EXCEPTION = "GCC-exception"
_OWN_REGISTRATION = "Portwright changed the name under which it registers itself in a process."


@dataclass(frozen=True)
class BuildFacts:
    """What is known of a build that has ended, while its files are still there."""

    target: Target
    owners: PrefixOwners
    library_folders: Sequence[Path]
    """Where its shared libraries were taken from, in the order of the search."""
    sources: Collection[Path]
    """The project's files before the build."""
    linked: Collection[str]
    """The paths and -l options in the project's links."""
    outputs: Collection[Path]
    """What the compiler is known to have written."""
    sdk: CudaSdk | None
    abi: Abi = "mingw"


def binaries_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                start = file.read(8)
            if may_be_binary(start):
                yield path


def _any_has(files: Collection[Path], signs: Sequence[bytes]) -> bool:
    for path in files:
        with map_file(path) as data:
            if any(data.find(sign) >= 0 for sign in signs):
                return True
    return False


@dataclass
class _Survey:
    context: Context
    build: BuildFacts
    inventory: Inventory = field(default_factory=Inventory)

    def __post_init__(self) -> None:
        self.runtimes = runtimes_for(self.build.target)
        # By lower-case name, the shared libraries anywhere in the prefix.
        self.shared = {
            PurePosixPath(path).name.lower(): path
            for path in sorted(filter(_SHARED.search, self.build.owners.by_path))
        }

    def _describe(self, runtime: ToolchainRuntime) -> Component:
        return describe_runtime(self.context, runtime, self.build.target)

    def _with_gcc_notice(self, component: Component) -> Component:
        """Give one of GCC's runtimes that has no licence file the text that they all share."""
        if component.notices or _GCC_EXCEPTION not in (component.license or ""):
            return component
        same = (runtime for runtime in self.runtimes if _GCC_EXCEPTION in runtime.license)
        runtime = next(same, None)
        return replace(component, notices=self._describe(runtime).notices) if runtime else component

    def _supplier(self, name: str) -> Component | None:
        """Return the component that has a shared library, or None if it is the project's own.

        Names are compared, since a project or its backend may do the bundling itself.
        """
        build = self.build
        owners = build.owners
        low = name.lower()
        pinned = next((runtime for runtime in self.runtimes if low in runtime.files), None)
        for folder in build.library_folders:
            files = (path for path in folder.glob("*") if path.name.lower() == low)
            if not (file := next(files, None)):
                continue
            if relative := owners.relative(file):
                return self._with_gcc_notice(owners.owner(relative))
            if file in build.outputs or file in build.sources:
                return None
            if pinned:
                return self._describe(pinned)
        if build.sdk:
            for part in build.sdk.parts:
                if (build.sdk.shared_folder(part) / name).exists():
                    return build.sdk.component(part)
        return owners.known_owner(self.shared[low]) if low in self.shared else None

    def add_bundled(self, folder: Path) -> list[Path]:
        """Add the owners of the bundled libraries, and return the other binaries."""
        others = []
        for path in binaries_in(folder):
            name = BUNDLED_HASH.sub("", path.name)
            component = self._supplier(name) if _SHARED.search(name) else None
            if not component:
                others.append(path)
                continue
            ingredient = self.inventory.add(component, "bundled")
            ingredient.members.add(path.relative_to(folder).as_posix())
            registration = MAY_BE_RUNTIME.search(name) and registration_of(BinaryFile.at(path))
            if registration and not is_common_registration(registration):
                ingredient.changes.add(_OWN_REGISTRATION)
        return others

    def _files_named_by(self, option: str) -> Iterator[Path]:
        """Yield the files of the prefix that an -l option may have linked statically."""
        name = option.removeprefix("-l")
        static = (f"lib{name}.a", f"{name}.lib", f"lib{name}.lib", f"{name}.a")
        for folder in (self.build.owners.prefix / "lib", self.build.owners.prefix / "lib64"):
            if name.startswith(":"):
                yield folder / name[1:]
                continue
            has_shared = any((folder / f"lib{name}{end}").exists() for end in _LINKED_SHARED)
            for file in (folder / each for each in static):
                # The linker prefers the shared one, unless options that are not recorded forbid it.
                if not has_shared or self.build.owners.relative(file) in self.build.owners.by_path:
                    yield file

    def _owner_of_static(self, path: Path) -> Component | None:
        """Return a static library's component, or None for the project's or the toolchain's."""
        if relative := self.build.owners.relative(path):
            return self._with_gcc_notice(self.build.owners.owner(relative))
        if requirement := build_requirement_with(path):
            return requirement
        # The build's own folders are in the cache, as the toolchain is.
        is_known = path.resolve().is_relative_to(self.context.cache.root.resolve())
        # The sysroot for MSVC's ABI has links to the user's SDK.
        is_known |= path.is_relative_to(self.context.cache.root / "tools")
        is_crates = "/registry/src/" in path.as_posix()  # crates are not listed
        return None if is_known or is_crates else unidentified(path.name)

    def add_linked(self) -> None:
        for named in self.build.linked:
            files = self._files_named_by(named) if named.startswith("-l") else [Path(named)]
            for file in filter(is_static_library, files):
                if component := self._owner_of_static(file):
                    self.inventory.add(component, "linked")

    def add_headers(self) -> None:
        owners = self.build.owners
        examples = {}
        for path in included_headers(self.build.sources, owners):
            if not owners.is_replaced(path):
                examples[owners.by_path[path].purl] = path
        for path in examples.values():
            self.inventory.add(owners.owner(path), "headers")

    def add_parts_of_source_libraries(self, folder: Path) -> list[Path]:
        """Add what may be inside the source libraries that went in, and return their binaries.

        Their own links are not recorded, so every library that can't be loaded separately counts.
        """
        owners = self.build.owners
        compiled_here = {c.purl for c in owners.components if _FROM_SOURCE.fullmatch(c.purl)}
        went_in = [each for each in self.inventory if each.component.purl in compiled_here]
        if not went_in:
            return []
        for component in owners.components:
            if any(map(_SHARED.search, component.files)):
                continue
            files = sorted(component.files)
            archives = [path for path in files if path.endswith((".a", ".lib"))]
            static = (path for path in archives if is_static_library(owners.prefix / path))
            headers = (path for path in files if path.startswith("include/"))
            if path := next(static if archives else headers, None):
                owner = self._with_gcc_notice(owners.owner(path))
                self.inventory.add(owner, "linked" if archives else "headers")
        return [folder / member for each in went_in for member in each.members]

    def add_runtimes(self, binaries: Collection[Path]) -> None:
        build = self.build
        has_cxx = any(file.suffix in _CXX_SOURCES for file in build.sources)
        has_crate = any(file.name == "Cargo.toml" for file in build.sources)
        applies = {
            "always": True,
            "c++": has_cxx or _any_has(binaries, _CXX_SIGNS),
            "rust": has_crate and _any_has(binaries, _RUST_SIGNS),
            "bundled": False,
        }
        # With MSVC's ABI, a source library or one of the user's may still have been built by MinGW.
        has_mingw = build.abi == "mingw" or _any_has(binaries, _MINGW_SIGNS)
        for runtime in self.runtimes:
            if applies[runtime.when] and (has_mingw or runtime.abi != "mingw"):
                self.inventory.add(self._describe(runtime), "linked")
        if build.sdk:
            self.inventory.add(build.sdk.component(RUNTIME), "linked")


def survey(context: Context, build: BuildFacts, folder: Path) -> Inventory:
    """List what went into the files in `folder`. What may or may not have is listed too."""
    found = _Survey(context, build)
    binaries = found.add_bundled(folder)
    if not build.outputs:  # those that came with the source were not linked by this build
        prebuilt = {file.name for file in build.sources}
        binaries = [path for path in binaries if path.name not in prebuilt]
    if binaries:
        found.add_linked()
        found.add_headers()
    binaries += found.add_parts_of_source_libraries(folder)
    if binaries:
        found.add_runtimes(binaries)
    return found.inventory
