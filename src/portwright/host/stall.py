"""Give up on a server that responds too slowly to ever finish.

An HTTP client's timeout counts from the last byte, so one byte a second never triggers it. The
client can't be interrupted while it reads headers, so each request runs on a thread that can be
abandoned.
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


class ServerStalled(Exception):
    """The server sent almost nothing for a whole period."""


def _disconnect(response: httpx2.Response) -> None:
    """Wake the thread that waits for more of the body. Closing the socket would not."""
    if stream := response.extensions.get("network_stream"):
        with suppress(OSError):
            stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def read_unless_stalled(
    request: AbstractContextManager[httpx2.Response],
    read: Callable[[httpx2.Response], T],
    period: float,
) -> T:
    """Send a request and `read` its response, as long as enough arrives every `period` seconds."""
    response: httpx2.Response | None = None
    abandoned = False

    def work() -> T:
        nonlocal response
        with request as response:
            if abandoned:
                raise ServerStalled
            return read(response)

    task = Task(work)
    before = 0
    try:
        while not task.wait(period):
            received = response.num_bytes_downloaded if response else 0
            if received - before < MIN_BYTES_PER_SECOND * period:
                raise ServerStalled(
                    f"the server sent only {received - before} bytes in {period:g} seconds"
                )
            before = received
    except BaseException:  # Ctrl-C too
        abandoned = True
        if response and not response.is_closed:
            _disconnect(response)
            task.wait(1)  # so that it writes nothing once the caller has moved on
        raise
    return task.result()
