"""Putting what was made into the user's folder."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from portwright.build.records import Rejected
from portwright.host.cache import sha256_of
from portwright.host.context import Log, file_errors
from portwright.model.findings import Failure, Skipped


def deliver(wheel: Path, out: Path) -> Path:
    """Put a wheel into a folder whole, or not at all."""
    with file_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".portwright-", dir=out) as staging:
            return Path(shutil.copy(wheel, staging)).replace(out / wheel.name)


def reject(file: Path, log: Log) -> tuple[Rejected, Skipped]:
    """Keep a file that failed beside its log."""
    kept = Path(shutil.move(file, log.path.parent))
    skipped = Skipped(f"Delivering {file.name}", f"It failed. See {kept}")
    return Rejected(file.name, sha256_of(kept)), skipped


def check_out(out: Path, original: Path | None = None) -> None:
    """Refuse, before any work, a folder that could not take the result, or a copy of `original`."""
    if out.exists() and not out.is_dir():
        raise Failure("file-error", f"{out} is not a folder.", "Give --out a folder.")
    if original and out.resolve() in (original.parent.resolve(), original.resolve().parent):
        message = f"The copy would take the place of {original} itself."
        raise Failure("file-error", message, "Give --out another folder.")
