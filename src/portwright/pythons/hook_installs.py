"""Carrying out the `pip install` commands of a hook, as the target's Python has no pip."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import InvalidRequirement, Requirement

from portwright.formats.requirements import RequirementSet
from portwright.host.hook_commands import Hook, split_steps
from portwright.host.log import Log
from portwright.host.placeholders import fill_placeholders
from portwright.host.textfile import read_toml
from portwright.model.findings import Failure
from portwright.pythons.venv import VirtualEnv

_PIP_INSTALL = re.compile(
    r"(?:PIP_\w+= +)*(?:python3? -m |uv )?pip3? install +"
    r"(?P<args>(?:'[^']*'|\"[^\"$`]*\"|\\\n|[^&|;<>$`\n'\"])++)(?P<optional>\|\| *(?:true|:))?"
)
_HARMLESS_OPTION = re.compile(
    r"-[Uqv]+|--(upgrade|quiet|verbose|no-cache(-dir)?|prefer-binary|only-binary=.*|system"
    r"|disable-pip-version-check|progress-bar=.*)"
)
_OPTION_WITH_VALUE = re.compile(r"(-r|--requirement|--group|--only-binary)=?(.*)")


class _NeedsPipError(Exception):
    """Only pip itself could do what is asked."""


def _missing(name: str, hook: str) -> Failure:
    return Failure(
        "missing-file",
        f"{hook} installs from {name}, which the source does not have.",
        "An sdist may have left it out. Name the packages in test-requires or build-requires.",
    )


def _read_file(file: Path) -> list[str]:
    found = RequirementSet()
    found.read(file)
    has_index = found.index_url or found.extra_index_urls or found.find_links
    if has_index or found.projects or found.unread or found.hashes or found.constraints:
        raise _NeedsPipError
    return list(map(str, found.requirements))


def _read_group(file: Path, group: str) -> list[str]:
    try:
        return list(resolve_dependency_groups(read_toml(file).get("dependency-groups", {}), group))
    except ExceptionGroup as errors:
        message = f"The dependency group {group} can't be read: {errors.exceptions[0]}."
        raise Failure("bad-pyproject", message, "Check [dependency-groups].") from errors


def _requirements(args: str, hook: str, folder: Path, paths: Mapping[str, str]) -> list[str]:
    """Return what the arguments of `pip install` ask for."""
    requirements: list[str] = []
    words = iter(shlex.split(args.replace("\\\n", " ").replace("\\", "/")))
    for word in words:
        if _HARMLESS_OPTION.fullmatch(word):
            continue
        if not (option := _OPTION_WITH_VALUE.fullmatch(word)):
            try:
                requirements.append(str(Requirement(word)))
            except InvalidRequirement as error:  # another option, or a path
                raise _NeedsPipError from error
            continue
        value = option[2] or next(words, "")
        if option[1] == "--only-binary":
            continue
        name, _, group = value.rpartition(":") if option[1] == "--group" else (value, "", "")
        name = name or "pyproject.toml"
        file = folder / fill_placeholders(name, paths)
        if not file.is_file():
            raise _missing(name, hook)
        requirements += _read_group(file, group) if group else _read_file(file)
    return requirements


def take_installs(name: str, commands: Sequence[str], project: Path, package: Path) -> Hook:
    """Make a hook of the commands, with its `pip install`s taken out as requirements."""
    paths = {"project": str(project), "package": str(package)}
    left: list[str] = []
    requirements: list[str] = []
    optional: list[Sequence[str]] = []
    for step in (step for command in commands for step in split_steps(command)):
        install = _PIP_INSTALL.fullmatch(step)
        # An earlier step may have changed the folder, or written the file.
        if not install or (left and re.search(r"(?<!\S)(-r|--requirement|--group)", step)):
            left.append(step)
            continue
        try:
            asked = _requirements(install["args"], name, package, paths)
        except _NeedsPipError:
            left.append(step)
            continue
        if install["optional"]:
            optional.append(asked)
        else:
            requirements += asked
    return Hook(name, left, requirements, optional)


def install_for_hook(venv: VirtualEnv, others: Sequence[str], hook: Hook, log: Log) -> list[str]:
    """Make an environment hold `others` and what a hook asks for. Return all those."""
    requirements = [*others, *hook.requirements]
    venv.install(requirements)
    for more in hook.optional:
        try:
            venv.install([*requirements, *more])
        except Failure as failure:
            log.write(f"{hook.name} goes on without {' '.join(more)}: {failure}\n".encode())
        else:
            requirements += more
    return requirements
