"""What every part of one call shares."""

from __future__ import annotations

import codecs
import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from portwright.host.credentials import redact
from portwright.model.events import Output, Progress, Step
from portwright.model.findings import Failure

if TYPE_CHECKING:
    from portwright.host.cache import Cache
    from portwright.host.network import Network


@dataclass(frozen=True)
class Host:
    cache: Cache
    network: Network
    progress: Progress
    compile_namespace: str = ""
    """Objects in the compile cache are shared only between calls with the same namespace."""

    def step(self, text: str) -> None:
        self.progress(Step(text))


class Log:
    """The full output of one job, on disk, with its end also kept in memory."""

    def __init__(self, host: Host, label: str) -> None:
        self.path = host.cache.new_log(label)
        self.path.touch()
        self.tail = ""
        self._progress = host.progress
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: bytes) -> None:
        text = self._decoder.decode(data).replace("\r", "")
        with self.path.open("a", encoding="utf-8") as file:
            file.write(text)
        self.tail = (self.tail + text)[-(2**16) :]
        self._progress(Output(text))

    def section(self, title: str) -> None:
        self.write(f"\n== {title}\n".encode(errors="replace"))
        self.tail = ""


def disk_full(place: object) -> Failure:
    return Failure(
        "disk-full",
        f"The disk that holds {place} is full.",
        "Free some space (`portwright cache` shows what Portwright holds), or set "
        "PORTWRIGHT_CACHE to a folder on a larger disk.",
    )


def unencodable(error: UnicodeEncodeError) -> Failure:
    """Explain a name or value that this process can't hand to the system or write to a file."""
    start = max(error.start - 40, 0)
    near = ascii(redact(error.object)[start : error.end + 20])
    if (encoding := sys.getfilesystemencoding()) != "utf-8":
        message = f"{near} can't be written in the locale's encoding, {encoding}."
        return Failure("bad-encoding", message, "Start Python with -X utf8, or LC_ALL=C.UTF-8.")
    message = f"{near} has bytes that are not UTF-8."
    return Failure("bad-encoding", message, "Use a path or a value in UTF-8, or in ASCII.")


@contextmanager
def file_errors(place: Path) -> Iterator[None]:
    """Turn what the file system refuses into a Failure. `place` is where most writes go."""
    try:
        yield
    except BrokenPipeError:
        raise
    except UnicodeEncodeError as error:
        raise unencodable(error) from error
    except OSError as error:
        path = error.filename2 or error.filename or place
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(path) from error
        raise Failure(
            "file-error",
            f"Can't use {path}: {error.strerror or error}.",
            "Check the path and its permissions. PORTWRIGHT_CACHE moves the cache.",
        ) from error
