"""The flags that instrument a build."""

from __future__ import annotations

from portwright.host.context import Context
from portwright.model.job import Job
from portwright.toolchain.base import Flags


def sanitizer_flags(context: Context, job: Job) -> Flags:
    """Return the flags for the sanitizers that a job asks for."""
    return Flags(overrides=[f"-fsanitize={kind}" for kind in job.settings.sanitize])
