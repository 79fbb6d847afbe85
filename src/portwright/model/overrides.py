"""From a project's settings to those of one job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from portwright.model.selectors import job_names, matches
from portwright.model.settings import Settings
from portwright.model.target import Target

INHERIT_RULES = ("append", "prepend", "none")
COMMAND = "test-command"
"""The one setting that is a string, and can still be added to."""


def _combine(inherited: Any, value: Any, rule: str | None) -> object:
    """Combine two values. With no rule, tables are merged and all else is replaced."""
    if rule == "none" or not (rule or isinstance(value, Mapping)):
        return value
    first, second = (value, inherited) if rule == "prepend" else (inherited, value)
    if isinstance(value, Mapping):
        return {**first, **second}
    if isinstance(value, str):
        return " && ".join(filter(None, (first, second)))
    return (*first, *second)


def replaced_for(settings: Settings, target: Target, variant: str) -> set[str]:
    """Return the settings that a job's overrides give, without adding to an earlier value."""
    names = job_names(target, variant) if settings.overrides else []
    return {
        key
        for override in settings.overrides
        if matches(override.select, *names)
        for key in override.values
        if override.inherit.get(key, "none") == "none"
    }


def settings_for(settings: Settings, target: Target, variant: str = "") -> Settings:
    """Apply the overrides that select a job, in order.

    No pattern is left in the result, so it changes only with what concerns this job.
    """
    if not (settings.overrides or settings.build or settings.skip or settings.test_skip):
        return settings
    names = job_names(target, variant)
    for override in settings.overrides:
        if matches(override.select, *names):
            changes: dict[str, Any] = {}
            for key, value in override.values.items():
                name = key.replace("-", "_")
                changes[name] = _combine(getattr(settings, name), value, override.inherit.get(key))
            settings = replace(settings, **changes)
    if matches(settings.test_skip, *names):
        settings = replace(settings, why_untested="test-skip names this build.")
    return replace(settings, overrides=(), build=(), skip=(), test_skip=())


def with_extras(wheel: Path, settings: Settings) -> str:
    """Return the requirement that installs a wheel with its `test-extras`."""
    return f"{wheel}[{','.join(settings.test_extras)}]" if settings.test_extras else str(wheel)
