"""The events that the library sends to a progress callback."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """A new stage of the work has begun."""

    text: str
    detail: bool = False
    """Whether this is a status line from another program, rather than a stage."""


@dataclass(frozen=True)
class Transfer:
    """A download has advanced. The last event of each has `finished` set."""

    name: str
    done: int
    total: int | None
    finished: bool = False


@dataclass(frozen=True)
class Output:
    """A build or its tests printed some output, which is also in the log."""

    text: str


Event = Step | Transfer | Output
Progress = Callable[[Event], None]
"""A progress callback. It may be called from any thread."""


def ignore_progress(event: Event) -> None:
    """Ignore an event. This is the default progress callback."""
