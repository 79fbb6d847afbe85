"""Giving up on a server that answers too slowly to ever finish.

An HTTP client's time-out counts from the last byte, so a byte a second never trips it. Nor can the
client be interrupted while it reads headers, so each request runs on a thread that can be left.
"""

from __future__ import annotations

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, TypeVar

from portwright.host.background import Task

if TYPE_CHECKING:
    import httpx2

MIN_BYTES_PER_SECOND = 500
T = TypeVar("T")


class TooSlow(Exception):
    """The server sent next to nothing for a whole period."""


def _hang_up(response: httpx2.Response) -> None:
    """End the thread's wait for more of the body, which closing the socket would not."""
    if stream := response.extensions.get("network_stream"):
        with suppress(OSError):
            stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def read_at_pace(
    request: AbstractContextManager[httpx2.Response],
    read: Callable[[httpx2.Response], T],
    period: float,
) -> T:
    """Send a request and `read` its response, for as long as each `period` brings enough of it."""
    response: httpx2.Response | None = None
    abandoned = False

    def work() -> T:
        nonlocal response
        with request as response:
            if abandoned:
                raise TooSlow
            return read(response)

    task, before = Task(work), 0
    try:
        while not task.wait(period):
            received = response.num_bytes_downloaded if response else 0
            if received - before < MIN_BYTES_PER_SECOND * period:
                raise TooSlow(
                    f"the server sent only {received - before} bytes in {period:g} seconds"
                )
            before = received
    except BaseException:  # Ctrl-C too
        abandoned = True
        if response and not response.is_closed:
            _hang_up(response)
            task.wait(1)  # so that it writes nothing once the caller has moved on
        raise
    return task.result()
