"""Write a change to a file as a patch that `git apply` accepts."""

from __future__ import annotations

import difflib
import io
import os
import re
from collections.abc import Iterator


def _quote_name(name: str) -> bytes:
    """Quote a file name as git does if it has spaces, quotes or bytes outside printable ASCII."""
    data = os.fsencode(name)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % ord(match[0]), data)
    return data if escaped == data and b" " not in data else b'"%s"' % escaped


def _lines(data: bytes) -> list[bytes]:
    """Split at newlines only, as git does. `splitlines` would split at carriage returns too."""
    return io.BytesIO(data).readlines()


def file_patch(path: str, old: bytes | None, new: bytes) -> Iterator[bytes]:
    """Yield the lines of a unified diff. `old` is None for a new file."""
    old_name = _quote_name(f"a/{path}")
    new_name = _quote_name(f"b/{path}")
    yield b"diff --git %s %s\n" % (old_name, new_name)
    if old is None:
        yield b"new file mode 100644\n"
        old_name = b"/dev/null"
    before, after = _lines(old or b""), _lines(new)
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, old_name, new_name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
