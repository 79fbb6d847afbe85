"""What the library tells a progress callback."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """A new stage of the work has begun."""

    text: str
    detail: bool = False
    """It is a line that another program printed along the way."""


@dataclass(frozen=True)
class Transfer:
    """A download has advanced. The last event of each has `finished` set."""

    name: str
    done: int
    total: int | None
    finished: bool = False


@dataclass(frozen=True)
class Output:
    """A build or its tests printed something, which also goes to the log."""

    text: str


Event = Step | Transfer | Output
Progress = Callable[[Event], None]


def unwatched(event: Event) -> None:
    """The progress of a caller who gave none."""
