"""Finding the changes after which nothing of an earlier build can be trusted."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path

from portwright.build.incremental.kept_build import KeptBuild
from portwright.build.incremental.mirror import SourceChanges, fingerprint
from portwright.workflows.dev_loop.installed_wheel import InstalledWheel

# These choose requirements, tools or options, some of which a build folder would remember.
_SETS_UP_THE_BUILD = re.compile(
    r"(.*/)?((pyproject|portwright|Cargo|rust-toolchain)\.toml|setup\.(py|cfg)|MANIFEST\.in"
    r"|build\.rs|rust-toolchain|\.cargo/config(\.toml)?|CMakeLists\.txt|CMake(User)?Presets\.json"
    r"|meson(\.build|\.options|_options\.txt)|(GNU)?[Mm]akefile(\.[^/]*)?|configure(\.ac|\.in)?"
    r"|[^/]*\.(cmake|wrap|mk|patch|diff))"
)
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")
_COMPILED_SUFFIXES = (*_HEADER_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".s")
_PATH_IN_COMMAND = re.compile(r"[\w./+-]+")
_PROJECT_IN_COMMAND = re.compile(r"\{(project|package)\}")


def _may_be_read_by_before_all(file: Path, kept: KeptBuild) -> bool:
    """Return whether the hook names a file or its folder, or it is code that has no known use."""
    if not (commands := kept.env.job.settings.before_all):
        return False
    project = kept.env.source.project
    words = _PATH_IN_COMMAND.findall(_PROJECT_IN_COMMAND.sub(".", " ".join(commands)))
    named = {Path(os.path.normpath(project / word)) for word in words}
    folders = set(file.parents).difference([project, *project.parents])
    if file in named or (file.suffix != ".py" and not named.isdisjoint(folders)):
        return True
    return file.suffix.lower() in _COMPILED_SUFFIXES and not kept.graph.users_of(file)


def _is_part_of_setup_py(file: Path, kept: KeptBuild, installed: InstalledWheel | None) -> bool:
    """Return whether a module is only there for the build, whose options it may then choose."""
    if file.suffix != ".py" or file not in kept.other_reads.paths or kept.is_built_by_ninja:
        return False
    return not (installed and installed.has_namesake(file))


def _is_vendored_crate(file: Path, tree: Path) -> bool:
    """Cargo takes such a crate never to change."""
    folders = (folder for folder in file.parents if folder.is_relative_to(tree))
    return any((folder / ".cargo-checksum.json").exists() for folder in folders)


def why_start_again(
    kept: KeptBuild,
    installed: InstalledWheel | None,
    changes: SourceChanges,
    named: Collection[Path],
) -> str | None:
    """Name a changed file after which the environment itself must be set up again.

    `named` are the files and folders that the settings name, relative to the tree.
    """
    tree = kept.env.source.tree
    for name in sorted(changes.paths):
        file = tree / name
        if (
            _SETS_UP_THE_BUILD.fullmatch(name)
            or any(map(Path(name).is_relative_to, named))
            or (name.endswith(_HEADER_SUFFIXES) and kept.may_miss_headers)
            or _may_be_read_by_before_all(file, kept)
            or _is_part_of_setup_py(file, kept, installed)
            or _is_vendored_crate(file, tree)
            or file.is_symlink()  # it may now lead to a file that looks older than its objects
            # A patch, a hook or the build has changed the build's copy, or made such a file itself.
            or (name in changes.modified and fingerprint(file) != changes.modified[name])
        ):
            return name
    return None
