"""Copy, unpack or download the source that the user names, into a private folder."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from portwright.build.copy_project import copy_project
from portwright.build.git import fetch_repository, split_url
from portwright.build.ignored import is_clutter
from portwright.build.patches import apply_patches
from portwright.build.project import PROJECT_FILES, Project, read_project
from portwright.formats.archive import SUFFIXES, unpack
from portwright.formats.stub import STUB_FILE, parse_stub
from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.host.settings import SettingsStack
from portwright.index.client import Index
from portwright.index.pages import allows_python
from portwright.index.resolve import matching_files
from portwright.model.findings import Failure, Skipped

_NAMES_SHOWN = 8
_SOURCE_HINT = "Give a folder, an sdist, git+URL@REF or a requirement such as NAME==1.0."


@dataclass(frozen=True)
class Source:
    """A private copy of a project's source."""

    name: str
    tree: Path
    folder: str
    """The project's folder within `tree`."""
    project: Project
    given: str = ""
    """As the user named it."""
    left_out: tuple[str, ...] = ()
    """The paths that were not copied because git ignores them, except tools' clutter."""

    @property
    def path(self) -> Path:
        return self.tree / self.folder

    def skipped(self) -> tuple[Skipped, ...]:
        """Report the ignored files that were not copied, since the wheel may need them."""
        if not self.left_out:
            return ()
        reason = "Git ignores that. If the build or its tests need it, set copy-ignored."
        return (Skipped(f"Copying {_short_list(self.left_out)} of {self.name}", reason),)

    def patched(self, patches: Sequence[Path]) -> Source:
        """Apply patches, and read the project's metadata again, as they may have changed it."""
        apply_patches(patches, self.path)
        return replace(self, project=read_project(self.path, self.name))


def _short_list(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def unpack_sdist(sdist: Path, tree: Path) -> None:
    """Unpack an sdist as `tree`, without its one top-level folder."""
    if sdist.suffix == ".whl":
        raise Failure(
            "no-project",
            f"{sdist.name} is a wheel, which is built already.",
            "To try it on its platform, use `portwright test`.",
        )
    unpacked = tree.with_name("unpacked")
    unpacked.mkdir()
    unpack(sdist, unpacked)
    children = list(unpacked.iterdir())
    top = children[0] if len(children) == 1 and children[0].is_dir() else unpacked
    top.rename(tree)


def _find_sdist(index: Index, requirement: Requirement, pythons: Sequence[str]) -> Path:
    """Download the best sdist for a requirement, preferring one that supports these Pythons."""
    files = index.available_files(requirement.name)
    if not files:
        raise Failure(
            "no-project",
            f"{requirement.name} is not a folder or file here, nor a project on {index}.",
            f"Check the spelling. {_SOURCE_HINT}",
        )
    sdists = [file for file in files if not file.tags]
    found = matching_files(sdists, requirement.specifier)
    if not found:
        others = ", ".join(map(str, sorted({file.version for file in sdists})[-5:]))
        raise Failure(
            "no-sdist",
            f"{index} has no source distribution of {requirement}.",
            f"The latest versions with one are {others}."
            if others
            else "It publishes only wheels. Build from its repository, with git+URL@REF.",
        )
    fitting = (f for f in found if any(allows_python(f.link.requires_python, p) for p in pythons))
    return index.fetch(next(fitting, found[0]))


def _as_requirement(text: str) -> Requirement | None:
    """Parse a source as a requirement. Return None if it is not one, as with an archive's name."""
    if text.endswith((*SUFFIXES, ".whl")) and "://" not in text:
        return None
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def fetch_tree(
    context: Context, index: Index, text: str, tree: Path, *, pythons: Sequence[str]
) -> tuple[str, str]:
    """Unpack or download a source that is not a folder. Return its name, and its folder in `tree`.

    `pythons` guides the choice among a project's releases.
    """
    folder = "."
    path = Path(text)
    requirement = _as_requirement(text)
    name = _guess_name(text)
    url = None
    if requirement:
        url = requirement.url
    elif re.match(r"[\w+]+://|git\+", text):
        url = text
    if path.is_file() and not requirement:
        unpack_sdist(path, tree)
    elif url and url.startswith("git+"):
        address, ref, folder = split_url(url)
        name = requirement.name if requirement else Path(address).name.removesuffix(".git")
        fetch_repository(context, address, ref, tree)
    elif url:
        unpack_sdist(index.fetch_url(url), tree)
    elif requirement:
        unpack_sdist(_find_sdist(index, requirement, pythons), tree)
    else:
        raise Failure("no-project", f"There is no folder or file {redact(text)}.", _SOURCE_HINT)
    if not (tree / folder).resolve().is_relative_to(tree):
        raise Failure("no-project", f"{folder} lies outside the repository.", "Fix #subdirectory=.")
    return name, folder


def _guess_name(text: str) -> str:
    """Guess a project's name from its requirement, folder or sdist."""
    requirement = _as_requirement(text)
    return requirement.name if requirement else re.sub(r"-\d.*", "", Path(text).resolve().name)


def fetch_source(
    context: Context,
    index: Index,
    text: str,
    scratch: Path,
    *,
    pythons: Sequence[str],
    out: Path,
    settings: SettingsStack | None = None,
) -> Source:
    """Copy, unpack or download a source. `settings` say which ignored files to copy."""
    tree = scratch / "tree"
    path = Path(text)
    left_out: list[str] = []
    is_project = any((path / file).exists() for file in PROJECT_FILES)
    if path.is_dir() and (is_project or not _as_requirement(text)):
        # Check that it is a project first, or a whole home folder might be copied.
        name = read_project(path, text).name or _guess_name(text)
        patterns = settings.resolve(name, path).copy_ignored if settings else ()
        folder, left_out = copy_project(path, tree, {out.resolve(), context.cache.root}, patterns)
        if left_out:
            context.step(f"Left out what git ignores: {_short_list(left_out)}")
    else:
        name, folder = fetch_tree(context, index, text, tree, pythons=pythons)
    marker = tree / STUB_FILE
    if marker.is_file() and (stub := parse_stub(marker.read_bytes())):
        message = f"The sdist of {stub.release} is a stub, with no source code. {stub.words}"
        raise Failure("stub-sdist", message, "Build from its repository, with git+URL@REF.")
    project = read_project(tree / folder, redact(text))
    notable = tuple(each for each in left_out if not is_clutter(each))
    return Source(project.name or name, tree, folder, project, left_out=notable)
