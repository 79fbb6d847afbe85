"""The causes of a failed build for macOS that no other target has."""

from __future__ import annotations

import re
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from portwright.build.compile_errors import PATCH_HINT
from portwright.model.findings import Finding
from portwright.model.job import Job

SDK_CODES = ("apple-sdk-needed", "newer-macos-api")
# With these codes, a finding says what became of the build, and then gives the cause.
_CONSEQUENCES = ("pure-fallback", "optional-part-failed")
_TOO_NEW = re.compile(
    r"'([^']+)' is (?:only available on macOS|unavailable: introduced in macOS) (\d+)(?:\.(\d+))?"
)
_RAN_ITS_OUTPUT = re.compile(r"Exec format error|cannot execute binary file|check-TESTS\] Error")
_NAME_AN_SDK = (
    "Name a copy of Apple's SDK with --macos-sdk DIR, if Apple's licence lets you use it here. "
    "Otherwise turn that part of the project off, or build it on a Mac."
)


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _lacking(said: str) -> str | None:
    """Describe the part of Apple's SDK that an error says was not found, if any."""
    table = _table()
    if header := re.search(r"'(.+)' file not found", said):
        folder = header[1].rpartition("/")[0].partition("/")[0]
        if folder in table["frameworks"]:
            return (
                f"<{header[1]}> is a header of the {folder} framework, which only Apple's SDK has."
            )
        if folder in table["header_folders"] or header[1] in table["headers"]:
            return (
                f"<{header[1]}> is not among the headers of macOS that Portwright can fetch. If "
                "macOS has it, it is in Apple's SDK."
            )
        return None
    if re.search(r"undefined symbol: _*(objc_|OBJC_(META)?CLASS_)", said):
        return "Objective-C needs the runtime and frameworks that only Apple's SDK describes."
    library = re.search(r"library not found for -l(\S+)", said)
    if library and library[1] in table["libraries"]:
        return f"The build links macOS's lib{library[1]}, which only Apple's SDK describes."
    # The words of lld, of CMake's find_library, and of Meson.
    named = re.search(
        r"(?:framework not found for -framework|following\s+names:|Dependency)\s+\"?(\w+)", said
    )
    is_linkers = bool(named and named[0].startswith("framework"))
    if named and (is_linkers or named[1] in table["frameworks"]):
        return f"The build needs the {named[1]} framework, which only Apple's SDK has."
    if named and named[1].lower() == "appleframeworks":
        return "The build needs a framework that only Apple's SDK has."
    return None


def _too_new(match: re.Match[str]) -> tuple[str, str]:
    needed = f"{match[2]}.{match[3] or 0}"
    message = f"The code uses {match[1]}, which came with macOS {needed}."
    hint = (
        f"Give up older Macs with --env MACOSX_DEPLOYMENT_TARGET={needed}, or have the code check "
        "with __builtin_available."
    )
    return message, hint


def _with_likely_framework(finding: Finding, job: Job) -> Finding:
    """Add to an error that names what a Mac has as a framework."""
    frameworks = _table()["provided_by"]
    named = re.search(rf"\b({'|'.join(frameworks)})\b", finding.message)
    if not named or finding.severity != "error" or job.settings.macos_sdk:
        return finding
    more = (
        f"For macOS, the project may expect {named[1]} from the {frameworks[named[1]]} framework, "
        "which needs a copy of Apple's SDK: --macos-sdk DIR."
    )
    return replace(finding, message=f"{finding.message} {more}")


def with_apple_cause(finding: Finding, job: Job) -> Finding:
    """Replace a finding's cause, if the error that it quotes shows one in the SDK."""
    said = finding.excerpt or ""
    if too_new := _TOO_NEW.search(said):
        code = "newer-macos-api"
        message, hint = _too_new(too_new)
    elif finding.code == "build-failed" and _RAN_ITS_OUTPUT.search(said):
        code, message = finding.code, "The build runs what it compiles, and that is for macOS."
        hint = (
            "Have the project skip that step, or use a library from `libraries` in place of its "
            "own copy. Its documentation may name a variable for either."
        )
    elif header := next((h for h in _table()["linux_headers"] if f"'{h}' file not" in said), None):
        code, message = "compile-error", f"<{header}> is a header of Linux, which macOS lacks."
        hint = f"That code has to be left out or ported. {PATCH_HINT}"
    elif not job.settings.macos_sdk and (lacking := _lacking(said)):
        code, message, hint = "apple-sdk-needed", lacking, _NAME_AN_SDK
    else:
        return _with_likely_framework(finding, job)
    if finding.code in _CONSEQUENCES:
        return replace(finding, hint=f"{message} {hint}")
    return replace(finding, code=code, message=message, hint=hint)
