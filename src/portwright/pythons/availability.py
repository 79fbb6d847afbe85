"""Which CPython is available for a target, according to the pins."""

from __future__ import annotations

import re

from portwright.model.findings import Failure
from portwright.model.target import PYTHONS, Target
from portwright.model.wording import join_words
from portwright.toolchain.pins import is_pinned, pinned


def can_run(target: Target) -> bool:
    """Return whether there is a CPython for the target."""
    return is_pinned(target.cpython_pin_name)


def require_cpython(target: Target) -> None:
    """Raise Failure with the code `no-emulator` if there is no CPython for the target."""
    if not can_run(target):
        others = [str(python) for python in PYTHONS if can_run(Target(target.platform, python))]
        message = f"Portwright has no CPython {target.python} for {target.platform}."
        raise Failure("no-emulator", message, f"Pass --python with {join_words(others, 'or')}.")


def full_version(target: Target) -> str:
    """Return the version, such as 3.12.14, of the CPython that runs or builds for the target."""
    group = (target if can_run(target) else target.build_target).cpython_pin_name
    matches = (re.match(r"[\w-]+/python-([\d.]+)-", name) for name in pinned(group))
    return next(match[1] for match in matches if match)
