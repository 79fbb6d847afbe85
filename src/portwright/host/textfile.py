"""Reading text files as people save them, and writing them whole."""

from __future__ import annotations

import codecs
import os
import stat
import tomllib
from pathlib import Path
from typing import Any

from portwright.model.findings import Failure

MAX_BYTES = 8 * 2**20


def too_large(name: str) -> Failure:
    message = f"{name} is larger than the limit of {MAX_BYTES // 2**20} MB."
    return Failure("too-large", message, "Check that this is the file you meant.")


def decode(data: bytes, *, legacy: bool = False) -> str:
    """UTF-8, with or without a BOM, or UTF-16 as PowerShell writes it.

    With `legacy`, other bytes are let through, as they may stand in a comment.
    """
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if utf16 else "utf-8-sig", "replace" if legacy else "strict")


def read_text(path: Path, *, legacy: bool = False) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise too_large(path.name)
    data = path.read_bytes()
    try:
        return decode(data, legacy=legacy)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Failure(
            "bad-encoding",
            f"{path.name} is not UTF-8: line {line} has the byte {data[error.start]:#04x}.",
            "Save it as UTF-8.",
            path=path.name,
            line=line,
        ) from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Failure(
            "bad-toml",
            f"{path.name} is not valid TOML: {error}.",
            "Mend the file at that place and try again.",
            path=path.name,
        ) from error


def write_whole(path: Path, text: str) -> None:
    """Write a file so that a full disk or an interruption leaves it as it was."""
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
