"""Recover the requirements and the machine from pasted output of pip or uv."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from portwright.host.credentials import redact
from portwright.model.findings import Finding, Skipped
from portwright.model.platform import Platform

# Some patterns would be slow on a huge line.
_MAX_LINE = 2000
_MAX_URLS_SHOWN = 300
_PLAUSIBLE_MINORS = range(6, 40)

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
_BUILD_FAILED = (
    r"Failed (?:building wheel for|to (?:download and )?build) [`']?(?!installable|one or)"
    + _REQUIREMENT
)
_FAILED_REQUIREMENT = (
    rf"No matching distribution found for {_REQUIREMENT}",
    rf"satisfies the requirement {_REQUIREMENT}",
    _BUILD_FAILED,
    rf"Distribution `{_REQUIREMENT} @|Package '{_REQUIREMENT}' requires a different Python",
    rf"Because {_REQUIREMENT} (?:was not found|has no)",
)
# Signs that what failed may be a dependency, and not something that the user requested.
_MAY_BE_A_DEPENDENCY = r"satisfies the requirement \S+ \(from (?!versions|-r)|Failed |Because "
# Both installers start an error with a multiplication sign, or an x on older consoles.
_ERROR = r"(?im)^[^\w\n]*(error|x|\xd7)\b|No matching dist|ResolutionImpossible"
# Most reliable first: messages, then version banners, then paths, then the wheels downloaded.
_PYTHON_MINOR = (
    r"requires a different Python: 3\.(\d+)|Using (?:C?Python) 3\.(\d+)|Python version \(3\.(\d+)",
    r"Python ABI tag \(e\.g\., `cp3(\d+t?)`\)|\(python 3\.(\d+)\)|^Python 3\.(\d+)",
    r"(?i)python ?3\.?(\d+t?)(?:-32|-arm64|[\\/ _])|Python\.3\.(\d+)_|cpython-3\.?(\d+)",
    r"(?:Downloading|Using cached) \S+-cp3(\d+)-cp3\d+m?-",
)
# uv's hints, the wheels downloaded, and setuptools' build folders.
_PLATFORM_TAG = (
    r"platform tag \(e\.g\., `(\w+)`\)|You're on \w+ \(`(\w+)`\)",
    r"(?:Downloading|Using cached) \S+-cp3\w+-\w+-(win\w+|musllinux\w+)\.",
    r"(?:lib|temp|bdist)\.(win32|win-amd64|win-arm64|linux-(?:x86_64|aarch64|i686|armv7l))",
)
# Weaker signs, each with the tag that it suggests. A wheel's minimum version is not the machine's.
_PLATFORM_HINTS = (
    (r"(?:Downloading|Using cached) \S+manylinux\w*?_(x86_64|aarch64|i686)", r"linux_\1"),
    (r"(?:Downloading|Using cached) \S+-macosx_\d+_\d+_(arm64|x86_64)", r"macosx_\1"),
    (r"(?i)python3\d+-32\\", "win32"),
    (r"(?i)python3\d+-arm64\\", "win_arm64"),
    (r"\b[A-Za-z]:\\|Microsoft Visual C\+\+", "win_amd64"),
    (r"/opt/homebrew/", "macosx_arm64"),
)
_PIP_VERSION = (
    r"(?m)(?:You are using pip version|release of pip (?:is )?available:|^pip) (\d+\.[\d.]*\d)"
)
# An optional shell prompt or Dockerfile RUN, then `[python -m | uv] pip install` or `uv add`.
_INSTALL_COMMAND = (
    r"(?m)^(?:[^\n]{0,200}?[$%>#!+] ?|RUN )?(?:\S*py\S* (?:-\S+ )?-m |uv )?"
    r"(?:\S*pip[\d.]*(?:\.exe)? install|uv add) (.+)"
)
_OPTION_WITH_VALUE = re.compile(
    r"-[rcefiCt]|--(requirement|constraint|editable|find-links|(extra-|default-)?index(-url)?"
    r"|target|prefix|python.*|platform|(only|no)-binary|trusted-host|proxy|cert|timeout"
    r"|config-settings|upgrade-strategy|index-strategy)"
)
# A pattern, a message and a hint. Only the first that matches is reported.
_NETWORK_ERRORS = (
    (
        r"CERTIFICATE_VERIFY_FAILED|SSLError|invalid peer certificate|ssl module in Python is not",
        "The log shows that TLS failed, so the installer never reached the index.",
        "Give pip your network's certificate with --cert, or use uv --native-tls, and try again.",
    ),
    (
        r"(NewConnection|Proxy|Timeout)Error|dns error|error sending request|Could not fetch URL",
        "The log shows that the index could not be reached, which pip reports as no versions.",
        "Check the network, the proxy and the index URL, and try again.",
    ),
    (
        r"\b40[13] (?:Error|Client Error|Unauthorized|Forbidden)|HTTP error 40[13]",
        "The log shows that the index denied access.",
        "Check the credentials in the URL or in ~/.netrc.",
    ),
)


@dataclass(frozen=True)
class InstallerLog:
    """What a log shows. The defaults stand for no log."""

    requirements: list[str] = field(default_factory=list)
    unsupported_wheels: list[str] = field(default_factory=list)
    """The file names of the wheels that the installer rejected for their tags."""
    python: str | None = None
    platform: str | None = None
    pip: str | None = None
    pre: bool = False
    failed: bool = False
    failed_builds: list[str] = field(default_factory=list)
    """The names of the projects whose builds failed."""
    findings: list[Finding] = field(default_factory=list)
    """Causes that have nothing to do with the packages."""
    skipped: list[Skipped] = field(default_factory=list)


def _captures(pattern: str, text: str) -> list[str]:
    """Return, for each match, the first group that took part in it."""
    matches = re.finditer(pattern, text)
    return [next(group for group in match.groups() if group is not None) for match in matches]


def _first_captures(patterns: Iterable[str], text: str) -> list[str]:
    """Return the captures of the first pattern that matches."""
    for pattern in patterns:
        if found := _captures(pattern, text):
            return found
    return []


def _command_arguments(text: str) -> Iterator[str]:
    """Yield the positional arguments of the last install command that the user typed."""
    commands = _captures(_INSTALL_COMMAND, text)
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
        for listed in _captures(_REQUIREMENT_LIST, premises)
        for word in re.split(r",? and |, ", listed)
        if word not in _NOT_PROJECTS
    ]
    requested = _parse_requirements(_command_arguments(text))
    if not requested:
        requested = _parse_requirements([*_captures(_COLLECTED, text), *in_conflict])
    failed = {}
    if not (requested and re.search(_MAY_BE_A_DEPENDENCY, unwrapped)):
        failed = _parse_requirements(_first_captures(_FAILED_REQUIREMENT, unwrapped))
    requirements = list((failed | requested).values())
    # In a conflict, one project may have been requested twice, and both count.
    for word in (*_captures(_USER_REQUESTED, text), *in_conflict):
        requirements += _parse_requirements([word]).values()
    return list(dict.fromkeys(requirements))


def _python(text: str) -> str | None:
    for minor in _first_captures(_PYTHON_MINOR, text):
        if int(minor.rstrip("t")) in _PLAUSIBLE_MINORS:
            return f"3.{minor}"
    return None


def _platform(text: str) -> str | None:
    tags = [tag.replace("-", "_") for tag in _first_captures(_PLATFORM_TAG, text)]
    for pattern, template in _PLATFORM_HINTS:
        if match := re.search(pattern, text):
            tags.append(match.expand(template))
    return next(filter(Platform.of_tag, tags), None)


def _environment_errors(text: str) -> Iterator[Finding]:
    for pattern, message, hint in _NETWORK_ERRORS:
        if re.search(pattern, text):
            yield Finding("unreachable", "error", message, hint)
            break
    if "externally-managed-environment" in text or "is externally managed" in text:
        message = "The log shows that the system's Python does not allow installing any package."
        hint = "Create a virtual environment with `python3 -m venv .venv`, and install there."
        yield Finding("externally-managed", "error", message, hint)


def _ignored_urls(text: str) -> list[Skipped]:
    reason = "URLs in a log are not followed. Give them with --index-url or --find-links."
    lines = _captures(r"Looking in (?:indexes|links): (.+)", text)
    shown = dict.fromkeys(redact(line)[:_MAX_URLS_SHOWN] for line in lines)
    return [Skipped(f"Looking in {urls}", reason) for urls in shown]


def _strip_decoration(raw: str) -> str:
    text = raw.replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", text)  # terminal colours
    # The time stamps of CI and Docker, and the marks of quoted mail.
    text = re.sub(r"(?m)^(?:\d{4}-\d\d-\d\dT\S+ |#\d+ [\d.]+ |> )", "", text)
    return "\n".join(line[:_MAX_LINE] for line in text.splitlines())


def read_log(raw: str) -> InstallerLog:
    """Parse an installer's output. No URL in it is followed, and no command is run."""
    text = _strip_decoration(raw)
    # uv and consoles wrap sentences, and uv draws a tree to their left.
    unwrapped = re.sub(r"\s*\n[\s│╰─▶]*", " ", text)
    return InstallerLog(
        requirements=_requirements(text, unwrapped),
        unsupported_wheels=re.findall(r"([\w.+!-]+\.whl) is not a supported wheel", unwrapped),
        python=_python(text),
        platform=_platform(unwrapped),
        pip=next(iter(_captures(_PIP_VERSION, text)), None),
        pre=bool(re.search(r"install .*--pre\b", text)),
        failed=bool(re.search(_ERROR, text)),
        failed_builds=list(_parse_requirements(_captures(_BUILD_FAILED, unwrapped))),
        findings=list(_environment_errors(unwrapped)),
        skipped=_ignored_urls(text),
    )
