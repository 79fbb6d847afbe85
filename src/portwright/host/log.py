"""The log of a job's output, with passwords hidden."""

from __future__ import annotations

import codecs
import re
import threading

from portwright.host.context import Context
from portwright.host.credentials import redact
from portwright.model.events import Output

_LONGEST_WORD = 2**14
"""An unfinished word is rewritten with each chunk of output, so its length is limited."""
_TAIL_LENGTH = 2**16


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
