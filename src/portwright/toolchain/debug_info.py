"""The flags that decide how much debug information a build has."""

from __future__ import annotations

from portwright.model.job import Job
from portwright.toolchain.base import Flags


def debug_info_flags(job: Job) -> Flags:
    """Return the flags that keep or strip a job's debug information."""
    if job.settings.debug or job.settings.profile == "debug":
        return Flags(overrides=["-O0", "-g"])
    if job.settings.abi == "msvc":  # lld-link writes none unless it is asked to
        return Flags()
    return Flags(link=["-s" if job.target.is_windows else "-Wl,--strip-debug"])
