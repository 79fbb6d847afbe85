"""The libraries and tools that a build's settings ask for."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from portwright.host.context import Context
from portwright.index.conda import conda_environment
from portwright.model.settings import Settings
from portwright.model.target import Target


@dataclass(frozen=True)
class Dependencies:
    """The conda-forge packages of one build."""

    libraries: Path | None
    """A conda environment for the target."""
    tools: Path | None
    """The folder of programs for this machine."""


def fetch_dependencies(
    context: Context, target: Target, settings: Settings, *, seen_as: str | None = None
) -> Dependencies:
    """Fetch `libraries` and `build-tools`. `seen_as` is the libraries' path under Wine."""
    libraries = tools = None
    if settings.libraries:
        libraries = conda_environment(context, settings.libraries, target.platform_info, seen_as)
    if settings.build_tools:
        tools = conda_environment(context, settings.build_tools, None, None) / "bin"
    return Dependencies(libraries, tools)
