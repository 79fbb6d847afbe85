"""What the settings `abi`, `sdk` and `macos-sdk` mean for the jobs of one platform."""

from __future__ import annotations

from dataclasses import replace

from portwright.model.findings import Failure, Finding
from portwright.model.platform_table import PlatformSpec
from portwright.model.settings import Settings

EXPERIMENTAL = Finding(
    "experimental-toolchain",
    "note",
    "The toolchain for MSVC's ABI is experimental: Portwright's own tests run it with a substitute "
    "for Microsoft's SDK, and never with the real one.",
    "Test the result on Windows before you release it.",
)


def with_abi_for(settings: Settings, spec: PlatformSpec) -> Settings:
    """Return the settings with an ABI that the platform has, and an SDK only if that needs one."""
    if spec.binary_format != "Mach-O":
        settings = replace(settings, macos_sdk=None)
    elif settings.debug:
        message = (
            "--debug can't be used for macOS, where nothing here could read or run the result."
        )
        raise Failure("bad-setting", message, "Debug on another target, or leave --debug out.")
    if settings.abi == "msvc" and spec.binary_format == "PE":
        # Such code needs Microsoft's DLLs, which Portwright never bundles.
        return replace(settings, vc_redist=True)
    return replace(settings, abi="mingw", sdk=None)


def abi_notes(settings: Settings) -> tuple[Finding, ...]:
    """Return what a user is to be told of a job's toolchain."""
    is_due = settings.abi == "msvc" and EXPERIMENTAL.code not in settings.ignore
    return (EXPERIMENTAL,) if is_due else ()
