"""Explain the failures of pip, Poetry and conda that a log shows in full, with no index."""

from __future__ import annotations

import re
from collections.abc import Iterator

from portwright.advise.logs.text import captures, unwrap
from portwright.ecosystem.known_errors import explain_known_error, line_of
from portwright.model.findings import Finding
from portwright.model.wording import join_words, truncated_list

_CONDA_NOT_FOUND = (
    r"(?:PackagesNotFound\w*Error|ResolvePackageNotFound):.*\n((?:\s*- .+\n?|\s*\n)+)"
)
_CONDA_SUBDIR = r"\b((?:linux|osx|win)-(?:64|32|arm64|aarch64|ppc64le|armv7l))\b"
_VIRTUAL_PACKAGES = {
    "glibc": ("system-too-old", "Use a newer Linux, or an older release."),
    "osx": ("system-too-old", "Use a newer macOS, or an older release."),
    "cuda": (
        "needs-gpu-driver",
        "Install or update NVIDIA's driver. To prepare an environment for another machine, set "
        "CONDA_OVERRIDE_CUDA.",
    ),
}
_INSTALLER_OUTPUT = re.compile(
    r"(?m)^[ \t]*(Collecting |ERROR: [A-Z]|WARNING: Retrying|error: |\xd7 |Could not fetch URL)"
    r"|pip[._\\/]+(internal|vendor)|Conda\w+Error|is externally managed"
)
_MAX_EXCERPT_LINES = 8
_MAX_QUOTED = 700


def _conda_not_found(text: str) -> Finding | None:
    listed = re.search(_CONDA_NOT_FOUND, text)
    specs = re.findall(r"- (\S.*)", listed[1]) if listed else []
    specs += captures(
        r"nothing provides requested (\S+)|─ (\S.*?)[ ,]+(?:which )?does not exist \(perhaps", text
    )
    specs = list(dict.fromkeys(specs))
    if not specs:
        return None
    subdir = re.search(_CONDA_SUBDIR, text)
    where = f" for {subdir[1]}" if subdir else ""
    message = f"The conda channels in use have no {truncated_list(specs)}{where}."
    if any(re.search(r"=[^=]+=\w*(h[0-9a-f]{7}|py\d\d)", spec) for spec in specs):
        message += (
            " These name exact builds, which exist only for the system they were exported on."
        )
        hint = (
            "Remove the build strings and that system's own packages, or export with "
            "--from-history."
        )
    elif any(re.match(r"(pytorch-)?cuda|cudnn|nccl", spec) for spec in specs):
        hint = (
            "CUDA's packages exist only for Linux and Windows, and Apple silicon lacks many old "
            "versions. On a Mac, remove them and loosen the other pins. Elsewhere, add `-c "
            "conda-forge` or `-c nvidia`."
        )
    else:
        hint = (
            "Try `-c conda-forge`, the project's own channel or a looser version. Its name on "
            "conda "
            "may differ from pip's, and it may exist only for pip or for other platforms."
        )
    return Finding("no-such-release", "error", message, hint)


def _conda_unsatisfiable(text: str) -> Finding | None:
    if not re.search(r"UnsatisfiableError|Could not solve for env|problems while solving", text):
        return None
    if virtual := re.search(r"nothing provides __(glibc|osx|cuda) ?(\S*) needed by (\S+)", text):
        code, hint = _VIRTUAL_PACKAGES[virtual[1]]
        message = (
            f"{virtual[3]} needs {virtual[1]} {virtual[2]} from the system, which conda did not "
            "find."
        )
        return Finding(code, "error", message, hint, excerpt=line_of(virtual))
    if absent := re.search(r"nothing provides (.+?) needed by (\S+)", text):
        message = f"{absent[2]} needs {absent[1]}, which the conda channels in use don't have."
        hint = "Add the channel that has it, often conda-forge, or use another release."
        return Finding("no-such-release", "error", message, hint, excerpt=line_of(absent))
    python = r"- (\S+) -> python\[(?s:.*)Your python|package (\S+) requires python\b.* but none of"
    if needing := captures(python, text):
        message = f"conda has no build of {join_words(needing)} for this environment's Python."
        hint = "Create an environment with one of the Pythons that the log lists."
        return Finding("requires-python", "error", message, hint)
    hint = "Create a new environment with all the packages at once, from one channel."
    excerpt = "\n".join(
        re.findall(r"(?m)^.*(?:requires|conflicts| -> ).*", text)[:_MAX_EXCERPT_LINES]
    )
    message = "conda found no versions that satisfy all the requirements together."
    return Finding("version-conflict", "error", message, hint, excerpt=excerpt or None)


def _poetry_python_range(text: str) -> Finding | None:
    own = re.search(
        r"current project's (?:supported )?Python \w+ \((.+?)\) is not compatible", text
    )
    other = re.search(r"- (\S+) requires Python (.+?), so it will not be", text)
    if not (own and other):
        return None
    message = (
        f"The project allows Python {own[1]}, but {other[1]} only {other[2]}. Poetry resolves for "
        "the whole range, whichever Python is in use."
    )
    hint = f"In pyproject.toml, narrow the project's Python to within {other[2]}."
    return Finding("requires-python", "error", message, hint)


def _poetry_conflict(text: str) -> Finding | None:
    reasoning = re.search(r"Because (?:(?!Because).)+ version solving failed", text)
    if not reasoning or "No matching distribution" in text:
        return None
    message = f"Poetry found no versions that fit together. {reasoning[0][:_MAX_QUOTED]}."
    hint = "Loosen one of those requirements, or use separate environments."
    return Finding("version-conflict", "error", message, hint)


def left_broken(text: str) -> Iterator[Finding]:
    """Explain pip's complaint after an installation that did finish."""
    broken = re.findall(
        r"(?m)^[^\S\n]*(\S+ \S+) requires (.+?), but you have (\S+ \S+) which is", text
    )
    if not broken:
        return
    listed = truncated_list([f"{who} needs {what} and has {had}" for who, what, had in broken])
    message = f"pip installed what it was asked to, and that broke other packages: {listed}."
    hint = "Install them all in one command. `portwright doctor --all` on that machine gives it."
    yield Finding("broken-requirement", "error", message, hint)


def installer_errors(text: str) -> Iterator[Finding]:
    """Yield the cause of an installer's own failure, if the log states one."""
    unwrapped = unwrap(text)
    # A program that was installed long ago can have network errors too.
    is_installer = _INSTALLER_OUTPUT.search(text)
    finding = (
        (explain_known_error(text, "install") if is_installer else None)
        or _conda_not_found(text)
        or _conda_unsatisfiable(text)
        or _poetry_python_range(unwrapped)
        or _poetry_conflict(unwrapped)
    )
    if finding:
        yield finding


def stated_failure(log: str) -> Finding | None:
    """Report the cause that an installer itself states, for when the index doesn't show it."""
    text = unwrap(log)
    if causes := re.search(
        r"The conflict is caused by:((?:\s+(?:The user|\S+ \S+ depends on).*)+)", log
    ):
        listed = truncated_list([line.strip() for line in causes[1].strip().splitlines()], 4)
        message = f"pip found no versions that satisfy all of these: {listed}."
        hint = "Loosen one of those requirements, or use separate environments."
        return Finding("version-conflict", "error", message, hint)
    if python := re.search(
        r"Package '(\S+)' requires a different Python: (\S+) not in '(.+?)'", text
    ):
        message = f"{python[1]} requires Python {python[3]}, not {python[2]}."
        return Finding(
            "requires-python", "error", message, "Use another Python, or another release."
        )
    pinned = re.search(r"satisfies the requirement (\S+?)(?:==|>=)([\d.]+)", text)
    ignored = pinned and re.search(
        rf"(?<![\d.]){re.escape(pinned[2])}(?:\.0)* Requires-Python ([^;]+?)(?:;| ERROR)", text
    )
    if pinned and ignored:
        message = (
            f"{pinned[1]} {pinned[2]} requires Python {ignored[1]}, which the Python that ran pip "
            "is not."
        )
        return Finding(
            "requires-python", "error", message, "Use such a Python, or another release."
        )
    if reasoning := re.search(
        r"No solution found when resolving.*?(Because .+?unsatisfiable)", text
    ):
        message = f"uv found no versions that fit together: {reasoning[1][:_MAX_QUOTED]}."
        hint = (
            "Loosen one of those requirements. For a project, uv resolves for every Python and "
            "platform that it allows."
        )
        return Finding("version-conflict", "error", message, hint)
    return None
