"""Read users' text files in the encodings that editors save, and write files atomically."""

from __future__ import annotations

import codecs
import os
import stat
import tomllib
from pathlib import Path
from typing import Any

from portwright.model.findings import Failure

MAX_BYTES = 8 * 2**20
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}


def too_large(name: str) -> Failure:
    """Return the error for an input that is larger than MAX_BYTES."""
    message = f"{name} is larger than the limit of {MAX_BYTES // 2**20} MB."
    return Failure("too-large", message, "Check that this is the file you meant.")


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """Return the mark that `data` starts with, if any, and the encoding that it declares."""
    return next((mark, name) for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark))


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or what a byte order mark declares. PowerShell writes UTF-16 with one.

    Nothing is guessed. `errors` is as for `bytes.decode`.
    """
    mark, encoding = byte_order_mark(data)
    return data[len(mark) :].decode(encoding, errors)


def read_text(path: Path, errors: str = "strict") -> str:
    """Read a user's file. Give errors="replace" where other bytes may stand in a comment."""
    if path.stat().st_size > MAX_BYTES:
        raise too_large(path.name)
    data = path.read_bytes()
    try:
        return decode(data, errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Failure(
            "bad-encoding",
            f"{path.name} is not UTF-8: line {line} has the byte {error.object[error.start]:#04x}.",
            "Save it as UTF-8.",
            path=path.name,
            line=line,
        ) from error


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, and raise Failure if it is invalid."""
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Failure(
            "bad-toml",
            f"{path.name} is not valid TOML: {error}.",
            "Fix the file and try again.",
            path=path.name,
        ) from error


def write_atomically(path: Path, text: str) -> None:
    """Write a file atomically, so that a full disk or an interruption leaves it unchanged."""
    path = path.resolve()  # a symbolic link stays one
    staged = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with staged.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())  # a network file system may report a full disk only now
        if path.exists():
            staged.chmod(stat.S_IMODE(path.stat().st_mode))
        staged.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        staged.unlink(missing_ok=True)
