"""Convert file system and encoding errors to findings."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from portwright.host.credentials import redact
from portwright.model.findings import Failure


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
