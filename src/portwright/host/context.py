"""The context that every part of one API call shares."""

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
"""An unfinished word is rewritten with each chunk of output, so its length is limited."""
_TAIL_LENGTH = 2**16


@dataclass(frozen=True)
class Context:
    """One call's cache, network client and progress callback."""

    cache: Cache
    network: Network
    progress: Progress
    compile_namespace: str = ""
    """Objects in the compile cache are shared only between calls with the same namespace."""

    def step(self, text: str) -> None:
        """Report that a new stage has begun."""
        self.progress(Step(redact(text)))


def _last_word_start(text: str) -> int:
    """Return where the last word starts, since the next chunk of output may continue it."""
    start = max(map(text.rfind, ' \t\n"')) + 1
    if len(text) - start <= _LONGEST_WORD:
        return start
    last_url = text.rfind("://", -_LONGEST_WORD // 2)
    return last_url if last_url >= 0 else len(text)


class Log:
    """The full output of one job, on disk. Its end is also kept in memory.

    Passwords are hidden, even if a chunk of output ends within one: the unfinished last word is
    rewritten with each chunk, and the part of it that may be secret is not sent to progress.
    """

    def __init__(self, context: Context, label: str) -> None:
        self.path = context.cache.new_log(redact(label))
        self.path.touch()
        self._progress = context.progress
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = threading.Lock()
        self._word = ""  # the unfinished last word
        self._word_shown = ""  # the part of it that was sent to progress
        self._tail = ""  # the end of the output before that word
        self._size = 0  # the bytes in the file before that word

    @property
    def tail(self) -> str:
        """The end of the current section."""
        return self._tail + redact(self._word)

    def write(self, data: bytes) -> None:
        """Append a chunk of output."""
        with self._lock:
            text = self._word + self._decoder.decode(data).replace("\r", "")
            self._add(text, _last_word_start(text))

    def flush(self) -> None:
        """Treat the last word as finished. Call this when a command has ended."""
        with self._lock:
            self._add(self._word, len(self._word))

    def _add(self, text: str, word_start: int) -> None:
        """Write the text up to `word_start` for good, and the rest provisionally."""
        finished = redact(text[:word_start])
        self._word = text[word_start:]
        with self.path.open("r+b") as file:
            file.seek(self._size)
            self._size += file.write(finished.encode())
            file.write(redact(self._word).encode())
            file.truncate()
        self._tail = (self._tail + finished)[-_TAIL_LENGTH:]
        # A secret can only follow a colon, which may be percent-encoded.
        safe_prefix = re.split("[:%]", self._word, maxsplit=1)[0]
        new_output = (finished + safe_prefix).removeprefix(self._word_shown)
        self._word_shown = safe_prefix
        if new_output:
            self._progress(Output(new_output))

    def section(self, title: str) -> None:
        """Start a new section, with a heading."""
        self.write(f"\n== {title}\n".encode(errors="replace"))
        self._tail = ""


def disk_full(place: object) -> Failure:
    """Return the error for a full disk."""
    return Failure(
        "disk-full",
        f"The disk that holds {place} is full.",
        "Free some space (`portwright cache` shows what Portwright stores), or set "
        "PORTWRIGHT_CACHE to a folder on a larger disk.",
    )


def unencodable(error: UnicodeEncodeError) -> Failure:
    """Return the error for a name or value that can't be passed to the system or written."""
    start = max(error.start - 40, 0)
    near = ascii(redact(error.object)[start : error.end + 20])
    encoding = sys.getfilesystemencoding()
    if encoding != "utf-8":
        message = f"{near} can't be encoded in the locale's encoding, {encoding}."
        return Failure("bad-encoding", message, "Start Python with -X utf8, or LC_ALL=C.UTF-8.")
    message = f"{near} has bytes that are not UTF-8."
    return Failure("bad-encoding", message, "Use a path or a value in UTF-8, or in ASCII.")


@contextmanager
def file_errors(place: Path) -> Iterator[None]:
    """Convert file system errors to Failure. `place` is blamed if an error has no path."""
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
            redact(f"Could not access {path}: {error.strerror or error}."),
            "Check the path and its permissions. PORTWRIGHT_CACHE sets the cache's folder.",
        ) from error
