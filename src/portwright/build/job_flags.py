"""The compiler flags that a job's settings add to those of its toolchain."""

from __future__ import annotations

from pathlib import Path

from portwright.host.context import Context
from portwright.model.job import Job
from portwright.platforms.base import toolchain_for
from portwright.toolchain.base import Flags
from portwright.toolchain.debug_info import debug_info_flags
from portwright.toolchain.sanitizers.flags import sanitizer_flags
from portwright.toolchain.width_warnings import WIDTH_WARNINGS


def job_flags(context: Context, job: Job, home: Path) -> Flags:
    """Return the flags that every kind of wrapper adds, for a build in the folder `home`."""
    warnings = WIDTH_WARNINGS if job.warns_of_widths else Flags()
    sanitizers = Flags()
    if job.settings.sanitize:
        sanitizers = sanitizer_flags(context, job, toolchain_for(context, job))
    return debug_info_flags(context, job, home) + sanitizers + warnings
