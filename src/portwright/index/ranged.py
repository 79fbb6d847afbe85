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

    def readinto(self, buffer: WriteableBuffer) -> int:
        view, at = memoryview(buffer), self._position
        if at >= self._size:
            return 0
        held = (data[at - start :] for start, data in self._parts if 0 <= at - start < len(data))
        if not (data := next(held, b"")):
            size = min(max(len(view), _LEAST), self._size - at)
            if not (answer := self._network.get_range(self._url, at, size)) or not answer[0]:
                message = f"{redact(self._url)} stopped serving parts of the file."
                raise Failure("unreachable", message, "Try again.")
            self._parts.append((at, data := answer[0]))
        count = min(len(data), len(view))
        view[:count] = data[:count]
        self._position += count
        return count
