"""Turn cibuildwheel's `test-requires` and `test-groups` into plain requirements."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import InvalidRequirement, Requirement

from portwright.formats.requirements import RequirementSet
from portwright.host.textfile import read_toml
from portwright.model.findings import Failure

_TAKES_A_VALUE = (
    *("-c", "--constraint", "-e", "--editable", "-f", "--find-links", "-i", "--index-url"),
    *("--extra-index-url", "--only-binary", "--no-binary", "-C", "--config-settings"),
)


def group_requirements(folder: Path, names: Sequence[str]) -> list[str]:
    """List the requirements of some dependency groups, and of those that they include."""
    if not names:
        return []
    path = folder / "pyproject.toml"
    groups = read_toml(path).get("dependency-groups", {}) if path.is_file() else {}
    try:
        return list(resolve_dependency_groups(groups, *names))
    except (ExceptionGroup, LookupError, ValueError, TypeError, AttributeError) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        message = f"cibuildwheel's test-groups can't be read: {str(cause).splitlines()[0]}."
        hint = "Compare it with [dependency-groups] in pyproject.toml."
        raise Failure("bad-setting", message, hint) from error


def _file_requirements(folder: Path, name: str) -> tuple[list[str], list[str]]:
    path = folder / re.sub(r"\{(project|package)\}", ".", name).replace("\\", "/")
    if not path.is_file():
        message = f"cibuildwheel's test-requires names {name}, which the source doesn't have."
        raise Failure("missing-file", message, "Build from a checkout, or set test-requires.")
    wanted = RequirementSet()
    wanted.read(path)
    unfollowed = {
        "constraints": wanted.constraints,
        "hashes": wanted.hashes,
        "folders and archives": wanted.projects or wanted.unread,
        "indexes": wanted.index_url or wanted.extra_index_urls or wanted.find_links,
        "options": wanted.pre or wanted.no_index or wanted.only_binary or wanted.skipped,
    }
    left_out = [f"the {kind} in {name}" for kind, present in unfollowed.items() if present]
    return list(map(str, wanted.requirements)), left_out


def read_pip_arguments(folder: Path, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the requirements among arguments for pip, and what else they have."""
    requirements: list[str] = []
    left_out: list[str] = []
    # A list may have "-r FILE" as one item.
    words = (w for item in arguments for w in (item.split(None, 1) if item[:1] == "-" else [item]))
    for word in words:
        if option := re.fullmatch(r"(?:-r|--requirement=?)(.*)", word):
            listed, others = _file_requirements(folder, option[1] or next(words, ""))
            requirements += listed
            left_out += others
        elif option := re.fullmatch(r"--group=?(.*)", word):
            requirements += group_requirements(folder, [option[1] or next(words, "")])
        elif word in _TAKES_A_VALUE:
            left_out.append(f"{word} {next(words, '')}")
        else:
            try:
                Requirement(word)
                requirements.append(word)
            except InvalidRequirement:
                left_out.append(word)
    return requirements, left_out
