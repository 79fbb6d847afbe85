"""The settings of the job that would have built a given wheel."""

from __future__ import annotations

import os
from pathlib import Path

from portwright.formats.wheel import Wheel
from portwright.model.overrides import settings_for
from portwright.model.platform import Platform
from portwright.model.platform_table import find_spec
from portwright.model.settings import Settings
from portwright.model.target import Target, possible_pythons


def _oldest_target(wheel: Wheel) -> Target | None:
    """Find the oldest Python that a wheel serves, on the platform that it was built for."""
    tags = sorted(tag.platform for tag in wheel.tags)
    for platform in filter(None, map(Platform.of_tag, tags)):
        if spec := find_spec(platform):
            name = str(platform) if str(platform) in spec.tags else spec.tags[0]
            abis = {(tag.interpreter, tag.abi) for tag in wheel.tags}
            for target in (Target(name, python) for python in sorted(possible_pythons())):
                if any((tag.interpreter, tag.abi) in abis for tag in target.tags):
                    return target
    return None


def settings_for_wheel(settings: Settings, wheel: Wheel | None) -> Settings:
    """Apply the overrides that select a wheel, and the excludes of the current folder's table."""
    if not wheel or not (settings.overrides or settings.cibuildwheel):
        return settings
    target = _oldest_target(wheel)
    if not target:
        return settings
    if settings.cibuildwheel:
        from portwright.build.cibuildwheel.config import Config  # slow, and seldom needed
        from portwright.build.cibuildwheel.job_settings import with_repair_excludes

        settings = with_repair_excludes(settings, Config.read(Path.cwd(), os.environ), target)
    parts = (wheel.version.local or "").split(".")
    start = next((n for n, part in enumerate(parts) if part.startswith(("cu", "cpu"))), len(parts))
    return settings_for(settings, target, ".".join(parts[start:]))
