"""Read parts of a remote zip file with HTTP range requests."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from portwright.host.credentials import redact
from portwright.host.network import Network
from portwright.model.findings import Failure

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# The least that is requested at once. It holds the whole central directory of most wheels.
_CHUNK = 2**16


class RemoteFile(io.RawIOBase):
    """A seekable file that downloads only the ranges that are read."""

    def __init__(self, network: Network, url: str, tail: bytes, size: int) -> None:
        self._network = network
        self._url = url
        self._size = size
        self._ranges = [(size - len(tail), tail)]
        """The offset and content of each range that was downloaded."""
        self._position = 0

    @classmethod
    def open(cls, network: Network, url: str) -> RemoteFile | None:
        """Download the end of a file. Return None if the server doesn't support ranges."""
        response = network.get_range(url, -_CHUNK, _CHUNK)
        if not response:
            return None
        tail, size = response
        return cls(network, url, tail, size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def _downloaded_from(self, offset: int) -> memoryview | None:
        for start, data in self._ranges:
            if start <= offset < start + len(data):
                return memoryview(data)[offset - start :]
        return None

    def _download(self, offset: int, length: int) -> memoryview:
        later_starts = (start for start, _ in self._ranges if start > offset)
        next_start = min(later_starts, default=self._size)
        start = offset
        if offset + length >= next_start:
            # METADATA usually lies just before the central directory, and is read next.
            start = max(offset - 2 * _CHUNK, 0)
        end = min(offset + max(length, _CHUNK), next_start)
        if response := self._network.get_range(self._url, start, end - start):
            self._ranges.append((start, response[0]))
        data = self._downloaded_from(offset)
        if not data:
            message = f"{redact(self._url)} stopped answering range requests."
            raise Failure("unreachable", message, "Try again.")
        return data

    def readinto(self, buffer: WriteableBuffer) -> int:
        if self._position >= self._size:
            return 0
        view = memoryview(buffer)
        data = self._downloaded_from(self._position) or self._download(self._position, len(view))
        count = min(len(data), len(view))
        view[:count] = data[:count]
        self._position += count
        return count
