"""Put finished files into the output folder."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from portwright.build.records import Rejected
from portwright.build.symbol_files import symbols_file
from portwright.host.hashes import sha256_of
from portwright.host.log import Log
from portwright.host.os_errors import file_errors
from portwright.model.findings import Failure, Skipped


def deliver(wheel: Path, out: Path) -> Path:
    """Copy an artifact and its symbols into a folder atomically, and return its new path."""
    with file_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".portwright-", dir=out) as staging:
            if (symbols := symbols_file(wheel)).exists():
                kept = symbols_file(out / wheel.name)
                kept.parent.mkdir(exist_ok=True)
                Path(shutil.copy(symbols, staging)).replace(kept)
            return Path(shutil.copy(wheel, staging)).replace(out / wheel.name)


def reject(file: Path, log: Log) -> tuple[Rejected, Skipped]:
    """Move a file that failed its audit or its tests next to its log, for inspection."""
    kept = Path(shutil.move(file, log.path.parent))
    if (symbols := symbols_file(file)).exists():
        shutil.move(symbols, log.path.parent)
    skipped = Skipped(f"Delivering {file.name}", f"It failed. See {kept}")
    return Rejected(file.name, sha256_of(kept)), skipped


def check_out(out: Path, original: Path | None = None) -> None:
    """Fail early if `out` is not a folder, or if writing to it would overwrite `original`."""
    if out.exists() and not out.is_dir():
        raise Failure("file-error", f"{out} is not a folder.", "Give --out a folder.")
    if original and out.resolve() in (original.parent.resolve(), original.resolve().parent):
        message = f"The copy would take the place of {original} itself."
        raise Failure("file-error", message, "Give --out another folder.")
