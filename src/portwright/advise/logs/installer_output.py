"""Recover the requirements and the machine from pasted output of pip, uv or Poetry."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from portwright.advise.logs.machine_clues import pip_of, platform_of, python_of
from portwright.advise.logs.text import captures, first_captures, strip_decoration, unwrap
from portwright.host.credentials import redact
from portwright.model.findings import Skipped

_MAX_URLS_SHOWN = 300

# A name, then optional extras, then any version clauses.
_REQUIREMENT = r"([A-Za-z0-9][\w.-]*(?:\[[\w,. -]*\])?(?:(?:[<>=!~]=|[<>]|===)[\w.*+!-]*[\w*],?)*)"
# How both report a conflict: "you require a, b and c".
_REQUIREMENT_LIST = (
    r"(?:you require|project depends on|Cannot install) (\S+(?:(?: and|(?<=,)) \S+){0,40})"
)
# Words that may follow such a list, and would parse as project names.
_NOT_PROJECTS = ("", "you", "your", "only", "all", "we", "And", "and", "hint:")
_USER_REQUESTED = rf"The user requested {_REQUIREMENT}"
# pip adds "(from parent)" to a dependency's line, so these are the user's requirements.
_COLLECTED = rf"(?m)^Collecting {_REQUIREMENT}(?: \(from -r .*\))?\s*$|{_USER_REQUESTED}"
# The lookahead skips pip's summaries, such as "Failed to build installable wheels".
BUILD_FAILED = (
    r"(?:Failed (?:building wheel for|to (?:download and )?build)|Could not build wheels for) "
    rf"[`']?(?!installable|one or){_REQUIREMENT}"
)
_BEING_BUILT = (
    r"trying to install package\.\W+([\w.-]+)|generating package metadata\.\W+(?!See)([\w.-]+)",
    r"(?:Building wheel|setup\.py install) for ([\w.-]+) (?:\S+ )?(?:did not run|\.\.\. error)",
    r"Project name: ([\w.-]+)",
    r"pip-install-\w+[\\/]+([A-Za-z][\w.-]*?)(?:_[0-9a-f]{32})?[\\/]",
)
_BEING_FETCHED = r"(?:Collecting|Building wheel for) ([\w.-]+)(?= ?[=<>~(\[\n])"
_BUILD_OUTPUT = (
    r"subprocess-exited|Failed (building|to build)|errored out|egg_info|legacy-install|meson\.build"
)
_FAILED_REQUIREMENT = (
    rf"No matching distribution found for {_REQUIREMENT}",
    rf"satisfies the requirement {_REQUIREMENT}",
    BUILD_FAILED,
    rf"Distribution `{_REQUIREMENT} @|Package '{_REQUIREMENT}' requires a different Python",
    rf"Because {_REQUIREMENT} (?:was not found|has no)",
)
# Signs that what failed may be a dependency, and not something that the user requested.
_MAY_BE_A_DEPENDENCY = r"satisfies the requirement \S+ \(from (?!versions|-r)|Failed |Because "
# Both installers start an error with a multiplication sign, or an x on older consoles.
_ERROR = r"(?im)^[^\w\n]*(error|x|\xd7)\b|No matching dist|ResolutionImpossible"
_SUCCEEDED = r"(?m)^(?:Successfully installed |Installed \d+ packages? in ).*"
_UNRESOLVED = (
    r"No matching distribution|satisfies the requirement|ResolutionImpossible|No solution found"
    r"|can't be installed because|requires a different Python|not a supported wheel"
)
# An optional shell prompt or Dockerfile RUN, then `[python -m | uv] pip install` or `uv add`.
_INSTALL_COMMAND = (
    r"(?m)^(?:[^\n]{0,200}?[$%>#!+] ?|RUN )?(?:\S*py\S* (?:-\S+ )?-m |uv )?"
    r"(?:\S*pip[\d.]*(?:\.exe)? install|uv add|poetry add) (.+)"
)
_OPTION_WITH_VALUE = re.compile(
    r"-[rcefiCt]|--(requirement|constraint|editable|find-links|(extra-|default-)?index(-url)?"
    r"|target|prefix|python.*|platform|(only|no)-binary|trusted-host|proxy|cert|timeout"
    r"|config-settings|upgrade-strategy|index-strategy)"
)


@dataclass(frozen=True)
class InstallerLog:
    """What a log shows. The defaults stand for no log."""

    text: str = ""
    """The log without colours and time stamps."""
    ending: str = ""
    """What follows the last installation that succeeded. Failures before that were overcome."""
    requirements: list[str] = field(default_factory=list)
    unsupported_wheels: list[str] = field(default_factory=list)
    """The file names of the wheels that the installer rejected for their tags."""
    python: str | None = None
    platform: str | None = None
    pip: str | None = None
    pre: bool = False
    failed: bool = False
    is_unresolved: bool = False
    """Whether the installer found no versions that fit."""
    skipped: list[Skipped] = field(default_factory=list)


def _command_arguments(text: str) -> Iterator[str]:
    """Yield the positional arguments of the last install command that the user typed."""
    commands = captures(_INSTALL_COMMAND, text)
    # pip itself prints the command to upgrade it.
    commands = [line for line in commands if not re.search(r"(--upgrade|-U) pip\W*$", line)]
    if not commands:
        return
    try:
        words = shlex.split(commands[-1].replace("\\", "/"))  # Windows paths are not escapes
    except ValueError:
        return
    for previous, word in zip(["", *words], words, strict=False):
        if word in ("&&", "||", ";", "|"):
            return
        if not word.startswith("-") and not _OPTION_WITH_VALUE.fullmatch(previous):
            yield word


def _parse_requirements(texts: Iterable[str]) -> dict[str, str]:
    """Keep the first valid requirement for each project, by normalized name."""
    found: dict[str, str] = {}
    for text in texts:
        with suppress(InvalidRequirement):
            requirement = Requirement(text.rstrip(",."))
            if not requirement.url and not text.endswith(".whl"):
                found.setdefault(canonicalize_name(requirement.name), str(requirement))
    return found


def _requirements(text: str, unwrapped: str) -> list[str]:
    """Return what the user requested, and what failed unless that follows from it."""
    # uv's conclusions name versions that it derived, not ones that were requested.
    premises = re.sub(r"we can conclude that .*?\.(?: |$)", "", unwrapped)
    in_conflict = [
        word
        for listed in captures(_REQUIREMENT_LIST, premises)
        for word in re.split(r",? and |, ", listed)
        if word not in _NOT_PROJECTS
    ]
    requested = _parse_requirements(_command_arguments(text))
    if not requested:
        requested = _parse_requirements([*captures(_COLLECTED, text), *in_conflict])
    failed = {}
    if not (requested and re.search(_MAY_BE_A_DEPENDENCY, unwrapped)):
        failed = _parse_requirements(first_captures(_FAILED_REQUIREMENT, unwrapped))
    requirements = list((failed | requested).values())
    # In a conflict, one project may have been requested twice, and both count.
    for word in (*captures(_USER_REQUESTED, text), *in_conflict):
        requirements += _parse_requirements([word]).values()
    # pip names a requirements file's line, and not the package on it, except among the causes.
    dependents = re.findall(r"(?m)^[^\S\n]*([\w.-]+) (\d\S*) depends on", text)
    for name, version in dependents:
        is_only = sum(other == name for other, _ in dependents) == 1
        if is_only and canonicalize_name(name) not in _parse_requirements(requirements):
            requirements += _parse_requirements([f"{name}=={version}"]).values()
    return list(dict.fromkeys(requirements))


def failed_project(text: str) -> str | None:
    """Name the project whose build failed, or else the last that was being fetched or built."""
    names = first_captures((BUILD_FAILED, *_BEING_BUILT), unwrap(text))
    if names:
        return re.split(r"[=<>!~\[]", names[0])[0].rstrip(".")
    before = re.split(r"(?i)\berror\b", text, maxsplit=1)[0]
    return next(reversed(captures(_BEING_FETCHED, before)), None)


def _as_logged(text: str, requirements: list[str]) -> list[str]:
    """Pin a failed build to the release that was built then, and make sure that it is listed."""
    name = failed_project(text) if re.search(_BUILD_OUTPUT, text) else None
    if not name or re.search(r"git\+|file://|Processing [./]|Obtaining ", text):
        return requirements
    spelled = re.sub(r"[-_.]+", "[-_.]+", name)
    versions = (
        rf"(?i)\b{spelled}-(\d[\w.]*?)\.(?:tar\.gz|zip)"
        rf"|Project name: {spelled}\s+Project version: (\d[\d.]*\d)\b"
    )
    version = next(reversed(captures(versions, text)), None)
    listed = _parse_requirements(requirements)
    if version and canonicalize_name(name) in listed:
        requirements = [each for each in requirements if each != listed[canonicalize_name(name)]]
    if version or not requirements:
        return [
            *requirements,
            *_parse_requirements([f"{name}=={version}" if version else name]).values(),
        ]
    return requirements


def _ignored_urls(text: str) -> list[Skipped]:
    reason = "URLs in a log are not followed. Give them with --index-url or --find-links."
    lines = captures(r"Looking in (?:indexes|links): (.+)", text)
    shown = dict.fromkeys(redact(line)[:_MAX_URLS_SHOWN] for line in lines)
    return [Skipped(f"Looking in {urls}", reason) for urls in shown]


def _poetry_as_pip(text: str) -> str:
    """Reword Poetry's failures as pip would put them."""
    text = re.sub(
        r"Unable to find installation candidates for (\S+) \(([\w.+!]+)\)",
        r"ERROR: No matching distribution found for \1==\2",
        text,
    )
    text = re.sub(
        r"but with ([\w.-]+) \(([\w.+!]+)\) not supporting PEP 517",
        r"Failed to build \1==\2 ",
        text,
    )

    def unmatched(match: re.Match[str]) -> str:
        # ^1.2 and ~1.2 start at 1.2, and a bare version is exact.
        clauses = re.sub(r"^(?=\d)", "==", re.sub(r"^[~^](?!=)", ">=", match[2])).replace(" ", "")
        return f"\nERROR: No matching distribution found for {match[1]}{clauses}\n"

    return re.sub(r"depends on ([\w.-]+) \(([^()]+)\) which doesn't match any", unmatched, text)


def read_log(raw: str) -> InstallerLog:
    """Parse an installer's output. No URL in it is followed, and no command is run."""
    text = _poetry_as_pip(strip_decoration(raw))
    unwrapped = unwrap(text)
    ending = re.split(_SUCCEEDED, text)[-1]
    return InstallerLog(
        text=text,
        ending=ending,
        requirements=_as_logged(text, _requirements(text, unwrapped)),
        unsupported_wheels=re.findall(r"([\w.+!%-]+\.whl) is not a supported wheel", unwrapped),
        python=python_of(text),
        platform=platform_of(unwrapped),
        pip=pip_of(text),
        pre=bool(re.search(r"install .*--pre\b", text)),
        failed=bool(re.search(_ERROR, ending)),
        is_unresolved=bool(re.search(_UNRESOLVED, unwrap(ending))),
        skipped=_ignored_urls(text),
    )
