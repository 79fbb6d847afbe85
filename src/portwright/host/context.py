"""What every part of one call shares."""

from __future__ import annotations

import codecs
import errno
import re
import sys
import threading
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

_LONGEST_WORD = 2**14


@dataclass(frozen=True)
class Context:
    cache: Cache
    network: Network
    progress: Progress
    compile_namespace: str = ""
    """Objects in the compile cache are shared only between calls with the same namespace."""

    def step(self, text: str) -> None:
        self.progress(Step(redact(text)))


def _last_word_start(text: str) -> int:
    """Find where the word begins that the next output may continue."""
    start = max(map(text.rfind, ' \t\n"')) + 1
    if len(text) - start <= _LONGEST_WORD:
        return start
    last_url = text.rfind("://", -_LONGEST_WORD // 2)
    return last_url if last_url >= 0 else len(text)


class Log:
    """The full output of one job, on disk, with its end also kept in memory.

    Passwords are hidden, though a chunk of output may end within one. So the unfinished last word
    is written again with each chunk, and progress is not told the part of it that may be secret.
    """

    def __init__(self, context: Context, label: str) -> None:
        self.path = context.cache.new_log(redact(label))
        self.path.touch()
        self._progress = context.progress
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = threading.Lock()
        self._tail, self._size = "", 0  # both without the unfinished word
        self._word, self._shown = "", ""  # that word, and what progress was told of it

    @property
    def tail(self) -> str:
        return self._tail + redact(self._word)

    def write(self, data: bytes) -> None:
        with self._lock:
            text = self._word + self._decoder.decode(data).replace("\r", "")
            self._add(text, _last_word_start(text))

    def flush(self) -> None:
        """Take the last word to be finished, as it is when a command has ended."""
        with self._lock:
            self._add(self._word, len(self._word))

    def _add(self, text: str, word_start: int) -> None:
        finished, self._word = redact(text[:word_start]), text[word_start:]
        with self.path.open("r+b") as file:
            file.seek(self._size)
            self._size += file.write(finished.encode())
            file.write(redact(self._word).encode())
            file.truncate()
        self._tail = (self._tail + finished)[-(2**16) :]
        harmless = re.split("[:%]", self._word, maxsplit=1)[0]
        news, self._shown = (finished + harmless).removeprefix(self._shown), harmless
        if news:
            self._progress(Output(news))

    def section(self, title: str) -> None:
        self.write(f"\n== {title}\n".encode(errors="replace"))
        self._tail = ""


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
            redact(f"Can't use {path}: {error.strerror or error}."),
            "Check the path and its permissions. PORTWRIGHT_CACHE moves the cache.",
        ) from error
