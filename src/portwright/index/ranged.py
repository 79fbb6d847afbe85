"""Reading the few parts of a remote zip file that say what is in it."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from portwright.host.credentials import redact
from portwright.host.network import Network
from portwright.model.findings import Failure

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_LEAST = 2**16


class RangedFile(io.RawIOBase):
    def __init__(self, network: Network, url: str, tail: bytes, size: int) -> None:
        self._network, self._url, self._size = network, url, size
        self._parts = [(size - len(tail), tail)]
        self._position = 0

    @classmethod
    def open(cls, network: Network, url: str) -> RangedFile | None:
        answer = network.get_range(url, -_LEAST, _LEAST)
        return cls(network, url, *answer) if answer else None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def _held(self, at: int) -> memoryview | None:
        parts = ((at - start, data) for start, data in self._parts)
        return next((memoryview(data)[n:] for n, data in parts if 0 <= n < len(data)), None)

    def readinto(self, buffer: WriteableBuffer) -> int:
        view, at = memoryview(buffer), self._position
        if at >= self._size:
            return 0
        if not (data := self._held(at)):
            following = min((start for start, _ in self._parts if start > at), default=self._size)
            # What lies just before the list of members is usually the metadata, and is read next.
            start = max(at - 2 * _LEAST, 0) if at + len(view) >= following else at
            end = min(at + max(len(view), _LEAST), following)
            if answer := self._network.get_range(self._url, start, end - start):
                self._parts.append((start, answer[0]))
            if not (data := self._held(at)):
                message = f"{redact(self._url)} stopped serving parts of the file."
                raise Failure("unreachable", message, "Try again.")
        count = min(len(data), len(view))
        view[:count] = data[:count]
        self._position += count
        return count
