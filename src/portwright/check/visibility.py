"""Whether Windows compiles or runs a piece of code, in three-valued logic."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from functools import reduce
from typing import NamedTuple


class Visibility(IntEnum):
    """How certainly a Windows build reaches some code. Higher values report less."""

    VISIBLE = 0
    OPTIONAL = 1
    """It depends on a build option."""
    FEATURE_TESTED = 2
    """It depends on a feature test, whose result is not known."""
    WINDOWS_ONLY = 3
    """Only Windows reaches it, so it was written for Windows."""
    HIDDEN = 4
    """Windows never reaches it."""


def _both(a: bool | None, b: bool | None) -> bool | None:
    if a is False or b is False:
        return False
    return True if a and b else None


def _negated(value: bool | None) -> bool | None:
    return None if value is None else not value


class Truth(NamedTuple):
    """The truth value of a condition on Windows and on other systems. None means unknown."""

    windows: bool | None
    elsewhere: bool | None
    feature_tested: bool = False
    """Whether an unknown value comes from a feature test, and not from an option."""

    def __invert__(self) -> Truth:
        return Truth(_negated(self.windows), _negated(self.elsewhere), self.feature_tested)

    def __and__(self, other: Truth) -> Truth:
        feature_tested = any(side.feature_tested and side.windows is None for side in (self, other))
        return Truth(
            _both(self.windows, other.windows),
            _both(self.elsewhere, other.elsewhere),
            feature_tested,
        )

    def __or__(self, other: Truth) -> Truth:
        return ~(~self & ~other)

    @property
    def visibility(self) -> Visibility:
        """The visibility of the code under this condition."""
        if self.windows is False:
            return Visibility.HIDDEN
        if self.elsewhere is False:
            return Visibility.WINDOWS_ONLY
        if self.windows:
            return Visibility.VISIBLE
        return Visibility.FEATURE_TESTED if self.feature_tested else Visibility.OPTIONAL


ALWAYS = Truth(windows=True, elsewhere=True)
NEVER = Truth(windows=False, elsewhere=False)
UNKNOWN = Truth(windows=None, elsewhere=None)
FEATURE_TEST = Truth(windows=None, elsewhere=None, feature_tested=True)
WINDOWS = Truth(windows=True, elsewhere=False)
ANOTHER_SYSTEM = Truth(windows=False, elsewhere=None)


def any_of(truths: Iterable[Truth]) -> Truth:
    return reduce(Truth.__or__, truths, NEVER)


def all_of(truths: Iterable[Truth]) -> Truth:
    return reduce(Truth.__and__, truths, ALWAYS)
